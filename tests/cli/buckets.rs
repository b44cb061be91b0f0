//! A state in S3. These need `tests/with-s3`.

use crate::support::*;

const TWO: &str =
    "stack: prod\nvm: { a: { vmid: 101 }, b: { vmid: 102, depends_on: [vm.a] } }\noutputs: { id: '${vm.b.vmid}' }\n";

/// A lab that has the bucket's keys, and does not use it yet.
fn with_keys(bucket: &Bucket, manifest: &str) -> Lab {
    let lab = Lab::with(manifest).on_files();
    bucket.variables().iter().for_each(|(name, value)| lab.set_env(name, value));
    lab
}

fn in_bucket(bucket: &Bucket, manifest: &str) -> Lab {
    let lab = with_keys(bucket, manifest);
    lab.set_env("PXCTL_STATE", &bucket.url());
    lab.set_env("PXCTL_ACTOR", "ann");
    lab
}

/// Goes on as Ben, in a checkout of his own.
fn become_ben(lab: &Lab, manifest: &str) {
    lab.cd("ben");
    lab.set_env("PXCTL_ACTOR", "ben");
    lab.manifest(manifest);
}

fn through(lab: &Lab, bucket: &Bucket, decide: impl FnMut(&Visit) -> Handling + Send + 'static) -> Gateway {
    let gateway = Gateway::to(&bucket.endpoint(), decide);
    lab.set_env("AWS_ENDPOINT_URL", &gateway.url);
    gateway
}

#[test]
fn two_checkouts_cannot_apply_at_once_and_the_second_carries_on_after_a_kill() {
    let Some(bucket) = Bucket::new() else { return };
    let lab = in_bucket(&bucket, TWO);
    let create = lab.hold("POST /qemu$", "after");
    let first = lab.start_apply("").until(&create);

    become_ben(&lab, TWO);
    lab.apply("").exits(1).writes_nothing().says("in use by ann, process").says(", since 20");
    lab.pxctl("plan").succeeds();
    lab.cd("other");
    lab.manifest("stack: other\npool: { team: {} }");
    lab.converge();

    first.kill();
    create.release();
    lab.cd("ben");
    lab.converge().says("an earlier run ended");
    assert_eq!((lab.vmids(), lab.status(101), lab.status(102)), (vec![101, 102], "running".into(), "running".into()));
    assert_eq!(lab.outputs(), json!({ "id": 102 }));
    lab.pxctl("history").says("by ann").says("by ben").says("cut off");
    assert!(!lab.path(".pxctl/prod.db").exists());
    assert!(!bucket.content().contains("holder"), "a lock is left");
    lab.assert_never_leaked(bucket.secret());
}

#[test]
fn the_lock_of_a_run_that_stalls_expires_and_that_run_then_writes_nothing() {
    let Some(bucket) = Bucket::new() else { return };
    let lab = in_bucket(&bucket, TWO);
    let create = lab.hold("POST /qemu$", "after");
    let stalled = lab.start_apply(&format!("--state {}?lease=2s", bucket.url())).until(&create);
    stalled.signal("STOP");
    create.release();

    become_ben(&lab, "stack: prod\nvm: { a: { vmid: 101 } }");
    // A renewal may have been on its way, which shows the holder as alive once more.
    poll(|| (lab.apply("").code == Some(0)).then_some(())).unwrap();
    let before = (lab.dump(), bucket.content());
    stalled.signal("CONT");
    stalled.finish().exits(1).says("lost the lock");
    assert_eq!((lab.dump(), bucket.content()), before);
    assert_eq!(lab.vmids(), [101]);
    lab.assert_settled();
}

#[test]
fn no_request_goes_to_the_cluster_before_its_intent_is_in_the_bucket() {
    let Some(bucket) = Bucket::new() else { return };
    let lab = in_bucket(&bucket, TWO);
    through(&lab, &bucket, |visit| {
        if visit.body.contains("/qemu") { Handling::Refuse(403, "ExpiredToken") } else { Handling::Pass }
    });
    lab.apply("").exits(1).writes_nothing().says("ExpiredToken");

    lab.set_env("AWS_ENDPOINT_URL", &bucket.endpoint());
    let create = lab.hold("POST /qemu$", "before");
    let running = lab.start_apply("").until(&create);
    assert!(bucket.content().contains("/qemu"));
    create.release();
    running.finish().succeeds();
    lab.assert_settled();
}

#[test]
fn a_server_that_does_not_honour_conditions_is_refused_before_the_state_is_written() {
    let Some(bucket) = Bucket::new() else { return };
    let lab = in_bucket(&bucket, TWO);
    for header in ["if-match", "if-none-match"] {
        through(&lab, &bucket, move |_| Handling::Strip(header));
        lab.apply("").exits(1).writes_nothing().says("ignores conditions");
    }
    for (status, complaint) in [(501, "has no conditions"), (412, "rejects correct conditions")] {
        through(
            &lab,
            &bucket,
            move |visit| {
                if visit.method == "PUT" { Handling::Refuse(status, "No") } else { Handling::Pass }
            },
        );
        lab.apply("").exits(1).writes_nothing().says(complaint);
    }
    assert!(!bucket.content().contains("head.json"));
}

#[test]
fn an_apply_outlasts_a_busy_server_and_replies_that_are_lost() {
    let Some(bucket) = Bucket::new() else { return };
    let lab = in_bucket(&bucket, TWO);
    let mut writes = 0;
    through(&lab, &bucket, move |visit| {
        let is_under_lock = visit.body.contains("guest/");
        writes += usize::from(is_under_lock);
        match writes % 6 {
            1 if is_under_lock => Handling::LoseReply,
            3 if is_under_lock => Handling::Refuse(503, "SlowDown"),
            4 if is_under_lock => Handling::Refuse(409, "ConditionalRequestConflict"),
            _ => Handling::Pass,
        }
    });
    lab.converge().never_says("lock");
    assert_eq!(lab.vmids(), [101, 102]);
    lab.converge().never_says("an earlier run");
}

#[test]
fn the_bytes_of_a_step_do_not_grow_with_the_stack() {
    const MOST_IN_HEAD: usize = 17 << 10;
    let Some(bucket) = Bucket::new() else { return };
    let many = format!("count: 120, name: 'p${{count.index}}', comment: {}", "x".repeat(500));
    let lab = in_bucket(&bucket, &format!("stack: prod\npool: {{ many: {{ {many} }}, one: {{ comment: first }} }}"));
    let gateway = through(&lab, &bucket, |_| Handling::Pass);
    lab.converge();
    let heads = gateway.take_visits().into_iter().filter(|visit| visit.path.contains("head.json"));
    assert!(heads.map(|visit| visit.body.len()).max().unwrap() < MOST_IN_HEAD);
    let objects = bucket.objects();
    assert!(objects.iter().any(|(_, text)| text.len() > 4 * MOST_IN_HEAD), "the stack is too small to tell");
    assert_eq!(objects.len(), 4, "the parts were not merged");

    lab.edit("comment: first", "comment: second");
    lab.converge();
    let written: String = gateway.take_visits().into_iter().map(|visit| visit.body).collect();
    assert!(written.contains("pool/one") && !written.contains("pool.many"));
    assert!(written.len() < 2 * MOST_IN_HEAD, "{} bytes", written.len());
    assert_eq!(lab.pxctl("history --format json").json()["changes"].as_array().unwrap().len(), 122);
}

#[test]
fn a_value_that_becomes_sensitive_is_erased_from_every_version() {
    let Some(bucket) = Bucket::with_versions() else { return };
    let lab = in_bucket(&bucket, &format!("variables: {{ x: {{}} }}\n{}", vm(&["description: ${var.x}"])));
    bucket.put("cluster/notes.txt", "Someone else's");
    lab.set_env("PXCTL_VAR_x", "zq7k-first");
    lab.converge();
    lab.set_env("PXCTL_VAR_x", "zq7k-second");
    lab.converge();

    lab.edit("x: {}", "x: { sensitive: true }");
    through(&lab, &bucket, |visit| {
        if visit.path.contains("versions=") { Handling::Refuse(403, "AccessDenied") } else { Handling::Pass }
    });
    lab.apply("").exits(1).says("s3:ListBucketVersions");
    assert!(bucket.content().contains("zq7k-first"));

    lab.set_env("AWS_ENDPOINT_URL", &bucket.endpoint());
    lab.converge();
    let content = bucket.content();
    assert!(!content.contains("zq7k") && content.contains("Someone else's"), "{content}");
    lab.pxctl("history").says("create vm.web");
}

#[test]
fn a_server_that_lists_no_versions_forgets_such_a_value_too() {
    let Some(bucket) = Bucket::new() else { return };
    let pools = "pool: { many: { count: 30, name: 'p${count.index}', comment: '${var.x}' } }";
    let lab = in_bucket(&bucket, &format!("variables: {{ x: {{ default: zq7k }} }}\n{pools}"));
    through(&lab, &bucket, |visit| {
        if visit.path.contains("versions=") { Handling::Refuse(501, "NotImplemented") } else { Handling::Pass }
    });
    lab.converge();
    assert!(bucket.objects().iter().any(|(name, text)| name.contains("part-") && text.contains("zq7k")));
    lab.edit("default: zq7k", "default: zq7k, sensitive: true");
    lab.converge();
    assert!(!bucket.content().contains("zq7k"));
}

#[test]
fn a_stack_is_pushed_and_pulled_between_any_two_stores() {
    let Some((bucket, database)) = Bucket::new().zip(Database::new()) else { return };
    let lab = with_keys(&bucket, TWO);
    lab.converge();
    let shown = || (lab.pxctl("history").stdout, lab.pxctl("state show vm.b").stdout, lab.outputs());
    let original = shown();
    let stores = [bucket.url(), database.url(), format!("{}/a b+ü", bucket.url()), format!("{}/last", bucket.url())];
    for url in &stores {
        lab.spawn_through(&format!("\"$@\" '{url}'"), "state push -f cluster.yaml")
            .finish()
            .succeeds()
            .says("2 objects");
        lab.apply("").exits(3).writes_nothing().says("was pushed");
        lab.set_env("PXCTL_STATE", url);
        lab.converge().writes_nothing();
        assert_eq!(shown(), original);
    }
    lab.edit("vmid: 101", "vmid: 101, tags: [new]");
    lab.converge();

    let last = &stores[3];
    lab.pxctl(&format!("state push {last} --state {}", database.url())).exits(3).says("1 change").says("--force");
    lab.pxctl(&format!("state pull {last} --state {}", database.url())).succeeds();
    lab.converge_with(&format!("--state {}", database.url())).writes_nothing();
    lab.pxctl("state pull").succeeds();
    lab.unset_env("PXCTL_STATE");
    lab.converge().writes_nothing();
    lab.pxctl("history").says("update vm.a");
}

/// The objects of format 1. They have to open in every later version.
#[test]
fn format_1_opens_whole_and_what_is_newer_or_damaged_is_left_untouched() {
    let Some(bucket) = Bucket::new() else { return };
    let lab = in_bucket(&bucket, "stack: prod\npool: { team: {} }");
    lab.plan().is(&["create pool.team"]);
    assert_eq!(bucket.content(), "");

    let step = json!({ "id": 2, "time": "2026-01-01T00:00:00Z", "actor": "root@pam", "address": "pool.team",
        "step": "updating", "request": "PUT /pools", "node": null, "subject": null, "task": null });
    let head = json!({ "format": 1, "revision": "1",
        "lock": { "holder": "ben", "lease_seconds": 1, "process": 1, "machine": "elsewhere" },
        "log": { "history": "part-a-history.json", "series": [{ "id": "a", "count": 1 }], "recent": [{ "journal": [step] }] } });
    for (text, complaint) in [
        (json!({ "format": 9999 }).to_string(), "newer"),
        ("{".to_owned(), "damaged"),
        (head.to_string(), ".json is missing"),
    ] {
        bucket.put("prod/head.json", &text);
        for command in ["plan", "history", "state pull", "apply --yes"] {
            assert_eq!(bucket.content(), format!("prod/head.json: {text}\n"));
            lab.pxctl(command).exits(1).writes_nothing().says(complaint);
        }
    }

    let header = r#"{"stack":"prod","lineage":"00ff","salt":"a1","origin":{"path":null,"files":["cluster.yaml"],"cluster":"AA"}}"#;
    let record = r#"{"key":"pool/team","address":"pool.team","token":"c0","confirmed":true,"protect":false,"retain":false,
        "facts":{},"uses":[],"after":[],"leaves":{"comment":{"value":"Ours","written":true}}}"#;
    let entry = r#"{"id":1,"time":"2026-01-01T00:00:00Z","person":"ben","actor":"root@pam","action":"create",
        "address":"pool.team","from":null,"key":"pool/team","attributes":[],"outcome":"ok"}"#;
    let meta = json!({ "header": header, "outputs": r#"{"id":{"value":104,"sensitive":false}}"# });
    bucket.put("prod/head.json", head);
    bucket.put("prod/part-a-0.json", json!([{ "meta": meta, "put": { "pool/team": record } }]));
    bucket.put("prod/part-a-history.json", json!([{ "history": { "1": entry } }]));
    lab.admin("POST /pools poolid=team comment=Ours");
    assert_eq!(lab.outputs(), json!({ "id": 104 }));
    lab.pxctl("history").says("create pool.team  by ben");
    lab.pxctl("state claim").succeeds();
    lab.converge().says("an earlier run ended while updating").says("1 updated");
}

#[test]
fn a_bucket_that_cannot_be_read_is_never_taken_for_empty() {
    let Some(bucket) = Bucket::new() else { return };
    let lab = in_bucket(&bucket, TWO);
    lab.apply("--state s3://absent/prefix").exits(1).writes_nothing().says("NoSuchBucket");
    lab.set_env("AWS_SECRET_ACCESS_KEY", "not-the-key");
    lab.pxctl("plan").exits(1).says("AWS_SECRET_ACCESS_KEY").never_says("not-the-key");
    lab.unset_env("AWS_SECRET_ACCESS_KEY");
    lab.unset_env("AWS_ACCESS_KEY_ID");
    lab.pxctl("plan").exits(1).says("there are no credentials");

    let profile = format!("[lab]\r\naws_access_key_id = pxctl\r\naws_secret_access_key = {}\r\n", bucket.secret());
    lab.write("home/.aws/credentials", profile);
    lab.set_env("HOME", lab.path("home").to_str().unwrap());
    lab.set_env("AWS_PROFILE", "lab");
    lab.converge();
    lab.set_env("AWS_ENDPOINT_URL", &Site::new(|_| (404, b"Not here".to_vec())).url);
    lab.pxctl("plan").exits(1).says("404");
}

#[test]
fn a_bad_url_is_refused_and_a_sandbox_keeps_out_of_the_bucket() {
    let server = Site::new(|_| (500, Vec::new()));
    let lab = Lab::with(TWO).on_files();
    lab.set_env("AWS_ENDPOINT_URL", &server.url);
    lab.set_env("AWS_ACCESS_KEY_ID", "id");
    lab.set_env("AWS_SECRET_ACCESS_KEY", "the-key");
    for (url, complaint) in [
        ("s3://id:hunter2@bucket/prefix", "AWS_ACCESS_KEY_ID"),
        ("s3://bucket/prefix?secret=hunter2", "only the options"),
        ("s3:/bucket/prefix", "s3://bucket/prefix"),
        ("s3://", "bucket's name"),
        ("s3://bucket/../other", "`..`"),
        ("s3://bucket?lease=0s", "1s to 1h"),
    ] {
        lab.pxctl(&format!("plan --state {url}")).exits(1).says(complaint).never_says("hunter2");
    }
    lab.assert_not_stored("hunter2");
    lab.apply("--sandbox --state s3://bucket/prefix").succeeds();
    lab.pxctl("state push s3://bucket/prefix --sandbox").exits(1);
    assert!(server.visits().is_empty());
}

#[test]
fn the_manuals_pages_on_a_shared_state_can_be_followed() {
    crate::manual::follow_pages_with_stores();
}
