//! `datacenter`, a singleton. `registry.rs` takes it through its life.

use crate::support::*;

fn options(body: &str) -> String {
    format!("datacenter:\n  it: {{ {body} }}\n")
}

#[test]
fn only_what_is_declared_is_managed() {
    let lab = Lab::with(options("keyboard: de, next_id: { lower: 500 }"));
    lab.admin("PUT /cluster/options language=fr next-id=upper=900");
    lab.plan().is(&["create datacenter.it"]);
    lab.converge();
    lab.edit("keyboard: de, ", "");
    lab.converge();
    assert_eq!(lab.dump()["datacenter"]["language"], "fr");
    assert!(lab.dump()["datacenter"]["keyboard"].is_null());
    assert_eq!(lab.admin("GET /cluster/options")["next-id"], json!({ "lower": "500", "upper": "900" }));
}

#[test]
fn an_option_that_someone_has_set_is_a_collision() {
    for (theirs, action, consent) in [("fr", "overwrite", "--overwrite"), ("de", "adopt", "--adopt")] {
        let lab = Lab::with(options("keyboard: de"));
        lab.admin(&format!("PUT /cluster/options keyboard={theirs}"));
        lab.plan().is(&[&format!("{action} datacenter.it")]);
        assert_eq!(lab.plan().change("datacenter.it")["code"], "taken");
        lab.needs_consent(&[&format!("{consent} datacenter.it")]).never_says("Choose another");
        assert_eq!(lab.dump()["datacenter"]["keyboard"], "de");
    }
}

#[test]
fn a_stack_has_one_and_cannot_replace_or_destroy_it() {
    let lab = Lab::applied(options("keyboard: de"));
    lab.apply("--replace datacenter.it").exits(1).says("cannot be replaced").writes_nothing();
    lab.manifest(options("keyboard: de") + "  other: { language: de }");
    lab.refuses("").says("claimed more than once");
    lab.manifest(options("keyboard: de"));
    lab.pxctl("destroy --yes").succeeds().writes_nothing();
    assert_eq!(lab.dump()["datacenter"]["keyboard"], "de");
}

#[test]
fn each_way_that_proxmox_spells_an_option_settles_and_is_exported() {
    let body = r#"description: "Two\nlines\n", max_workers: 4, mac_prefix: '02:AB', registered_tags: [prod, dmz],
        bwlimit: { clone: 1024 }, migration: { type: secure, network: 192.0.2.0/24 }, ha: { shutdown_policy: migrate },
        crs: { ha: static, ha_rebalance_on_start: true }, tag_style: { case_sensitive: true, color_map: 'a:FFFFFF;b:000000' },
        user_tag_access: { user_allow: list, user_allow_list: [web, db] }"#;
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(options(body));
        lab.converge();
        lab.edit("user_allow: list", "user_allow: existing");
        lab.converge();
        assert_eq!(
            lab.admin("GET /cluster/options")["user-tag-access"]["user-allow-list"].as_array().unwrap().len(),
            2
        );
        lab.run("export datacenter").succeeds().says("shutdown_policy: migrate").never_says("allowed-tags");
    }
}

#[test]
fn unencrypted_migrations_need_consent() {
    let lab = Lab::applied(options("migration: { type: secure }"));
    lab.edit("secure", "insecure");
    lab.needs_consent(&["--allow-destroy datacenter.it"]).says("the encryption");
}

/// Proxmox shows such a caller a few options, and no error.
#[test]
fn options_that_cannot_be_read_do_not_count_as_unset() {
    let lab = Lab::with(options("keyboard: de"));
    lab.admin("PUT /cluster/options keyboard=fr");
    lab.admin("POST /access/roles roleid=Writer privs=Sys.Modify");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "Writer")]));
    lab.refuses("").says("lacks Sys.Audit on /");
}

#[test]
fn the_password_of_a_proxy_is_never_shown() {
    let lab = Lab::with(options("http_proxy: 'http://proxy.example:3128'"));
    lab.admin("PUT /cluster/options http_proxy=http://me:zq7k-secret@old.example");
    lab.run("export datacenter").succeeds().says("http_proxy").never_says("zq7k");
    lab.needs_consent(&["--overwrite datacenter.it"]).never_says("zq7k");
    lab.assert_not_stored("zq7k-secret");
}
