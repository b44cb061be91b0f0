//! A state in PostgreSQL, shared between checkouts. These need `tests/with-postgres`.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::*;

const TWO: &str =
    "stack: prod\nvm: { a: { vmid: 101 }, b: { vmid: 102, depends_on: [vm.a] } }\noutputs: { id: '${vm.b.vmid}' }\n";

/// A lab with the same manifest in the folders `ann` and `ben`. It is in the first.
fn team(database: &Database) -> Lab {
    let lab = Lab::new().on_files();
    lab.set_env("PXCTL_STATE", &database.url());
    for name in ["ben", "ann"] {
        become_user(&lab, name);
        lab.manifest(TWO);
    }
    lab
}

fn become_user(lab: &Lab, name: &str) {
    lab.cd(name);
    lab.set_env("PXCTL_ACTOR", name);
}

#[test]
fn two_checkouts_cannot_apply_at_once_and_the_second_carries_on_after_a_kill() {
    let Some(database) = Database::new() else { return };
    let lab = team(&database);
    let create = lab.hold("POST /qemu$", "after");
    let first = lab.start_apply("").until(&create);

    become_user(&lab, "ben");
    lab.apply("").exits(1).writes_nothing().says("in use by ann, process").says(", since 20");
    lab.pxctl("plan").succeeds();
    first.kill();
    create.release();
    lab.converge().says("an earlier run ended");
    assert_eq!((lab.vmids(), lab.status(101), lab.status(102)), (vec![101, 102], "running".into(), "running".into()));

    become_user(&lab, "ann");
    lab.assert_settled();
    assert_eq!(lab.outputs(), json!({ "id": 102 }));
    lab.pxctl("history").says("by ann").says("by ben").says("cut off");
    assert!(!lab.path(".pxctl/prod.db").exists());
    lab.assert_not_stored(&database.password());
}

#[test]
fn an_apply_that_loses_its_lock_sends_nothing_more() {
    let Some(database) = Database::new() else { return };
    let lab = team(&database);
    lab.set_env("PXCTL_ACTOR", database.schema());
    let create = lab.hold("POST /qemu$", "after");
    let running = lab.start_apply("").until(&create);
    let ours = format!("application_name LIKE '%{}%'", database.schema());
    assert_eq!(
        database.sql(&format!("SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE {ours}")),
        "t"
    );
    database.sql(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}"));
    running.finish().exits(1).says("lost the lock");
    create.release();
    assert_eq!((lab.vmids(), lab.status(101)), (vec![101], "stopped".into()));

    become_user(&lab, "ben");
    lab.converge();
    assert_eq!(lab.vmids(), [101, 102]);
}

#[test]
fn stacks_share_a_database_without_sharing_a_lock() {
    let Some(database) = Database::new() else { return };
    let lab = team(&database);
    let create = lab.hold("POST /qemu$", "before");
    let first = lab.start_apply("").until(&create);
    lab.cd("other");
    lab.manifest("stack: other\npool: { team: {} }");
    lab.converge();
    lab.pxctl("state list").says("pool.team").never_says("vm.a");
    create.release();
    first.finish().succeeds();
    lab.cd("ann");
    lab.assert_settled();
}

#[test]
fn a_stack_is_pushed_and_pulled_whole_and_never_over_newer_work() {
    let Some(database) = Database::new() else { return };
    let (lab, url) = (team(&database), database.url());
    lab.unset_env("PXCTL_STATE");
    lab.pxctl("state push").exits(1).says("no database");
    lab.pxctl(&format!("state push {url}")).exits(1).says("no state");
    lab.converge();
    let (history, shown) = (lab.pxctl("history").stdout, lab.pxctl("state show vm.b").stdout);

    lab.set_env("PXCTL_STATE", &url);
    lab.pxctl("plan").exits(3).says("state push");
    lab.pxctl("state push").succeeds().writes_nothing().says("2 objects");
    become_user(&lab, "ben");
    lab.assert_settled();
    assert_eq!((lab.pxctl("history").stdout, lab.pxctl("state show vm.b").stdout), (history, shown));
    lab.edit("vmid: 101", "vmid: 101, tags: [new]");
    lab.converge();

    become_user(&lab, "ann");
    let before = database.content();
    lab.pxctl("state push").exits(3).says("1 change").says("by ben").says("--force");
    assert_eq!(database.content(), before);
    lab.pxctl("state pull").succeeds();
    lab.unset_env("PXCTL_STATE");
    lab.plan().is(&["update vm.a"]);
    lab.converge();
    assert_eq!((lab.config(101, "tags"), lab.outputs()), (String::new(), json!({ "id": 102 })));
    lab.pxctl(&format!("state pull {url}")).exits(3).says("by ann");
    lab.pxctl(&format!("state pull {url} --force")).succeeds();
}

#[test]
fn a_push_spares_another_stack_of_the_same_name() {
    let Some(database) = Database::new() else { return };
    let lab = team(&database);
    lab.converge();
    lab.unset_env("PXCTL_STATE");
    become_user(&lab, "ben");
    lab.manifest("stack: prod\npool: { team: {} }");
    lab.converge();
    lab.pxctl(&format!("state push {}", database.url())).exits(3).says("another stack");
}

#[test]
fn a_url_is_remembered_without_its_password() {
    let Some(database) = Database::new() else { return };
    let lab = Lab::with(TWO).on_files();
    lab.pxctl(&format!("plan --out saved.json --state {}", database.url())).succeeds().never_says(&database.password());
    lab.assert_not_stored(&database.password());
    lab.run("apply --yes").exits(1).writes_nothing().says("PGPASSWORD");
    lab.set_env("PGPASSWORD", "not-the-password");
    lab.run("apply --yes").exits(1).says("authentication failed").never_says("not-the-password");
    lab.set_env("PGPASSWORD", &database.password());
    lab.run("apply saved.json").succeeds();
    lab.run("plan --detailed-exitcode").succeeds();
    assert_eq!(database.sql("SELECT key FROM objects ORDER BY key"), "guest/101\nguest/102");
}

#[test]
fn the_servers_certificate_is_checked() {
    let Some(database) = Database::new() else { return };
    let (lab, url) = (Lab::with(TWO).on_files(), database.url());
    let root = url.split(['?', '&']).find(|pair| pair.starts_with("sslrootcert=")).unwrap();
    for untrusted in [url.replace(root, "sslmode=verify-full"), url.replace("@localhost", "@127.0.0.1")] {
        lab.apply(&format!("--state {untrusted}")).exits(1).writes_nothing().says("certificate");
    }
    lab.apply(&format!("--state {}", url.replace(root, "sslmode=disable"))).exits(1).says("pg_hba.conf");
    lab.plan_with(&format!("--state {}", url.replace(root, "sslmode=require"))).succeeds();
}

#[test]
fn a_plan_creates_nothing_and_a_newer_format_is_left_untouched() {
    let Some(database) = Database::new() else { return };
    let lab = team(&database);
    lab.plan().is(&["create vm.a", "create vm.b"]);
    assert_eq!(database.content(), "");
    lab.converge();
    database.sql("UPDATE pxctl_format SET version = 9999");
    let before = database.content();
    for command in ["plan", "apply --yes", "destroy --yes", "history", "state pull"] {
        lab.pxctl(command).exits(1).writes_nothing().says("newer");
    }
    assert_eq!(database.content(), before);
}

#[test]
fn a_manifest_copied_within_a_checkout_is_refused_and_a_sandbox_keeps_out() {
    let Some(database) = Database::new() else { return };
    let lab = team(&database);
    lab.converge();
    let before = database.content();
    become_user(&lab, "ben");
    lab.write("copy.yaml", TWO.replace("101", "201"));
    lab.run("apply --yes -f copy.yaml").exits(3).writes_nothing().says("cluster.yaml");
    lab.apply("--sandbox").succeeds().says("2 created");
    assert_eq!(database.content(), before);
}

/// The tables and rows of format 1. They have to open in every later version.
#[test]
fn format_1_opens_whole() {
    let Some(database) = Database::new() else { return };
    database.sql(&format!("CREATE SCHEMA {}", database.schema()));
    database.sql(
        r#"CREATE TABLE meta (stack text, name text, body text NOT NULL, PRIMARY KEY (stack, name));
        CREATE TABLE objects (stack text, key text, body text NOT NULL, PRIMARY KEY (stack, key));
        CREATE TABLE journal (
            stack text, id bigint, time text NOT NULL, actor text NOT NULL, address text NOT NULL, step text NOT NULL,
            request text NOT NULL, node text, subject text, task text, outcome text, PRIMARY KEY (stack, id));
        CREATE TABLE history (stack text, id bigint, body text NOT NULL, PRIMARY KEY (stack, id));
        CREATE TABLE pxctl_format (version bigint NOT NULL);
        INSERT INTO pxctl_format VALUES (1);
        INSERT INTO meta VALUES ('prod', 'outputs', '{"id":{"value":104,"sensitive":false}}'),
            ('prod', 'header', '{"stack":"prod","lineage":"00ff","salt":"a1","origin":{"path":null,"files":["cluster.yaml"],"cluster":"AA"}}');
        INSERT INTO objects VALUES ('prod', 'pool/team', '{"key":"pool/team","address":"pool.team","token":"c0","confirmed":true,
            "protect":false,"retain":false,"facts":{},"uses":[],"after":[],"leaves":{"comment":{"value":"Ours","written":true}}}');
        INSERT INTO journal VALUES ('prod', 2, '2026-01-01T00:00:00Z', 'root@pam', 'pool.team', 'updating', 'PUT /pools');
        INSERT INTO history VALUES ('prod', 1, '{"id":1,"time":"2026-01-01T00:00:00Z","person":"ann","actor":"root@pam",
            "action":"create","address":"pool.team","from":null,"key":"pool/team","attributes":[],"outcome":"ok"}');"#,
    );
    let lab = team(&database);
    lab.admin("POST /pools poolid=team comment=Ours");
    lab.manifest("stack: prod\npool: { team: {} }");
    assert_eq!(lab.outputs(), json!({ "id": 104 }));
    lab.pxctl("history").says("create pool.team  by ann");
    lab.pxctl("state claim").succeeds();
    lab.converge().says("an earlier run ended while updating").says("1 updated");
}

#[test]
fn two_repositories_that_never_named_their_stack_do_not_become_one() {
    let Some(database) = Database::new() else { return };
    let lab = team(&database);
    lab.manifest("pool: { ours: {} }");
    lab.converge();
    lab.create_vm(104, "");
    lab.cd("unrelated");
    lab.run("import vm 104").exits(3).writes_nothing().says("stack:");
    lab.manifest("pool: { theirs: {} }");
    lab.refuses("").says("know nothing of");
    lab.select("-f cluster.yaml --stack unrelated");
    lab.converge();
    assert_eq!(lab.admin("GET /pools").as_array().unwrap().len(), 2);
}

#[test]
fn a_pushed_file_changes_nothing_until_the_stack_is_pulled_back() {
    let Some(database) = Database::new() else { return };
    let lab = Lab::applied_on_files(TWO);
    lab.pxctl(&format!("state push --state {}", database.url())).succeeds();
    lab.pxctl("plan").succeeds().says("was pushed to postgres://").never_says(&database.password());
    lab.edit("vmid: 101", "vmid: 101, tags: [new]");
    for command in ["apply --yes", "destroy --yes", "state rm vm.a"] {
        lab.pxctl(command).exits(3).writes_nothing().says("was pushed");
    }
    lab.pxctl(&format!("state pull --state {}", database.url())).succeeds();
    lab.converge().never_says("pushed");

    lab.pxctl(&format!("state push --state {}", database.url())).succeeds();
    lab.pxctl("state claim").succeeds();
    lab.converge().never_says("pushed");
}

#[test]
fn libpqs_weaker_modes_check_the_authority_and_not_the_name() {
    let Some(database) = Database::new() else { return };
    let (lab, url) = (Lab::with(TWO).on_files(), database.url().replace("@localhost", "@127.0.0.1"));
    for mode in ["require", "verify-ca"] {
        lab.plan_with(&format!("--state {url}&sslmode={mode}&gssencmode=disable")).succeeds();
        let stranger = url.replace("ca.pem", "client.pem");
        lab.apply(&format!("--state {stranger}&sslmode={mode}")).exits(1).writes_nothing().says("certificate");
    }
    lab.apply(&format!("--state {url}&gssencmode=require")).exits(1).writes_nothing().says("no GSSAPI");
}

#[test]
fn a_client_certificate_logs_in() {
    let Some(database) = Database::new() else { return };
    let mut url = url::Url::parse(&database.url()).unwrap();
    url.set_username("certified").and(url.set_password(None)).unwrap();
    let root = url.query_pairs().find(|(name, _)| name == "sslrootcert").unwrap().1;
    let [certificate, key] = ["client.pem", "client.key"].map(|name| root.replace("ca.pem", name));
    let lab = Lab::with(TWO).on_files();
    lab.apply(&format!("--state {url}")).exits(1).writes_nothing().says("client certificate");
    lab.set_env("PXCTL_STATE", &format!("{url}&sslcert={certificate}&sslkey={key}"));
    lab.converge();
    assert_eq!(database.sql("SELECT count(*) FROM objects"), "2");
}

/// PgBouncer in front of the database, and the URL of the same state through it.
fn pooler(lab: &Lab, database: &Database, mode: &str) -> (Guard, String) {
    let server = url::Url::parse(&database.url()).unwrap().port().unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={server} user=pxctl password={}\n[pgbouncer]\n\
         listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
         server_tls_sslmode = require\npool_mode = {mode}\n",
        database.password()
    );
    lab.write("pooler.ini", settings);
    // It refuses to run as root.
    let is_root = lab.path("pooler.ini").metadata().unwrap().uid() == 0;
    let mut command = Command::new("pgbouncer");
    command.arg("-q").args(is_root.then_some("--user=nobody")).arg(lab.path("pooler.ini"));
    let pooler = Guard(command.spawn().unwrap());
    poll(|| TcpStream::connect(("127.0.0.1", port)).ok()).unwrap();
    (pooler, format!("postgres://pxctl@127.0.0.1:{port}/postgres?schema={}", database.schema()))
}

#[test]
fn a_pooler_has_to_keep_to_one_session() {
    let Some(database) = Database::new().filter(|_| is_installed("pgbouncer")) else { return };
    let lab = Lab::with(TWO).on_files();
    let (_sharing, url) = pooler(&lab, &database, "transaction");
    lab.apply(&format!("--state {url}")).exits(1).writes_nothing().says("session mode");
    let (_dedicating, url) = pooler(&lab, &database, "session");
    lab.set_env("PXCTL_STATE", &url);
    lab.converge();
    assert_eq!(database.sql("SELECT count(*) FROM objects"), "2");
}
