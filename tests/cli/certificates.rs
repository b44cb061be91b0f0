//! `certificate`, `acme_account` and `acme_plugin`, and the run's own connection while a certificate changes.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::common::certificates::{FIRST, KEY, SECOND, THIRD};
use crate::support::*;

const UPLOADED: &str = "
    certificate:
      it: { node: pve1, certificate: '${file(\"../cert.pem\")}', key: '${file(\"../key.pem\")}' }
";
const ORDERED: &str = "
    acme_account:
      default: { contact: [ops@example.net], directory: 'https://acme.example/directory' }
    acme_plugin:
      dns: { api: cf, data: { CF_Token: '${file(\"../token\")}' } }
    certificate:
      it: { node: pve1, domains: [www.example, { domain: pve1.example, plugin: dns }] }
";
/// These come after the certificate, and each failing read makes the sandbox close a connection.
const LATER: &str = "
    vm:
      later: { count: 6, node: pve1, state: stopped, description: '${certificate.it.fingerprint}' }
";
const TOKEN: &str = "zq7k-dns-token";

fn lab_with(manifest: &str) -> Lab {
    let lab = Lab::with(manifest);
    lab.log_in_as_root();
    for (name, text) in [("cert.pem", FIRST), ("key.pem", KEY), ("token", TOKEN)] {
        lab.write(&format!("../{name}"), text);
    }
    lab
}

fn served(lab: &Lab) -> String {
    lab.admin("GET /nodes")[0]["ssl_fingerprint"].as_str().unwrap().to_owned()
}

/// Applies under the present pin, and then pins what pve1 serves, as the user has to.
#[track_caller]
pub fn converge_and_pin(lab: &Lab, flags: &str) -> Run {
    let run = lab.apply(flags);
    run.succeeds();
    lab.set_env("PXCTL_FINGERPRINT", &served(lab));
    lab.assert_settled();
    run
}

fn settings(lab: &Lab) -> Value {
    lab.dump()["node_settings"]["pve1"].take()
}

fn data(lab: &Lab) -> Value {
    lab.admin("GET /cluster/acme/plugins/dns")["data"].take()
}

fn set_data(lab: &Lab, data: &str) {
    lab.admin_with("PUT /cluster/acme/plugins/dns", &[("data", &BASE64_STANDARD.encode(data))]);
}

/// From the next request on, the connection that pxctl is using is closed, so that it meets the new certificate.
fn lose_reply_to<'a>(lab: &'a Lab, target: &str) -> Fault<'a> {
    lab.fault(target, json!({ "effect": "lost_reply" }))
}

#[test]
fn an_upload_and_its_removal_keep_the_pinned_run_connected_and_the_plan_gives_each_fingerprint() {
    let lab = lab_with(&format!("{UPLOADED}{LATER}"));
    let (own, plan) = (served(&lab), lab.pxctl("plan"));
    let fault = lose_reply_to(&lab, "POST /certificates/custom");
    lab.apply("").succeeds();
    assert!(fault.has_struck());
    let new = served(&lab);
    assert_ne!(new, own);
    plan.says(&format!("its fingerprint will be {new}"));
    assert!(lab.config(100, "description").contains(&new));
    // Only the run that uploaded it trusts it unasked.
    lab.pxctl("plan").exits(1).says("not trusted").says(&new);
    lab.set_env("PXCTL_FINGERPRINT", &new);
    lab.assert_settled();
    lab.assert_never_leaked(&KEY[80..100]);

    lab.manifest("pool: { stays: {} }");
    lab.refuses("--allow-destroy vm.later").says("--allow-destroy certificate.it").says(&own);
    let _fault = lose_reply_to(&lab, "DELETE /certificates/custom");
    converge_and_pin(&lab, "--allow-destroy cluster");
    assert_eq!(served(&lab), own);
}

#[test]
fn an_order_keeps_the_pinned_run_connected_and_the_apply_gives_the_fingerprint() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.log_in_as_root();
        lab.write("../token", TOKEN);
        lab.manifest(format!("{ORDERED}{LATER}"));
        let (untouched, own) = (lab.dump(), served(&lab));
        let task = lab.hold("POST /certificates/acme/certificate", "task");
        let running = lab.start_apply("-vv").until(&task);
        // The poll that would show the task's end needs a new connection.
        let _lost = lab.fault("GET /tasks/UPID.*/status$", json!({ "effect": "lost_reply", "times": 2 }));
        task.release();
        let run = running.finish();
        assert_ne!(served(&lab), own);
        run.succeeds().says(&format!("pve1 now has the fingerprint {}", served(&lab)));
        lab.set_env("PXCTL_FINGERPRINT", &served(&lab));
        lab.assert_settled();
        let options =
            json!({ "acme": "account=default,domains=www.example", "acmedomain0": "domain=pve1.example,plugin=dns" });
        assert_eq!(settings(&lab)["options"], options);

        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), untouched);
        lab.assert_never_leaked(TOKEN);
    }
}

#[test]
fn a_certificate_that_the_run_did_not_bring_about_stays_untrusted() {
    let lab = lab_with(&ORDERED.replace("node: pve1", "node: pve2"));
    let task = lab.hold("POST /certificates/acme/certificate", "task");
    let running = lab.start_apply("").until(&task);
    lab.admin_with("POST /nodes/pve1/certificates/custom", &[("certificates", THIRD), ("key", KEY)]);
    let _lost = lab.fault("GET /tasks/UPID.*/status$", json!({ "effect": "lost_reply", "times": 0 }));
    running.finish().exits(1).says("not trusted");
}

#[test]
fn a_run_waits_for_the_cluster_to_learn_a_nodes_new_fingerprint() {
    let lab = lab_with(&UPLOADED.replace("pve1", "pve2"));
    let message = "error:0A000086:SSL routines::certificate verify failed";
    let rule = json!({ "effect": "status", "status": 596, "message": message, "skip": 2, "times": 5 });
    let fault = lab.fault("GET /nodes/pve2/certificates/info", rule);
    lab.converge();
    assert!(fault.has_struck());
}

#[test]
fn only_other_names_or_another_account_bring_a_new_order() {
    let lab = lab_with(ORDERED);
    converge_and_pin(&lab, "");
    let orders = |flags| converge_and_pin(&lab, flags).writes_to("/acme/certificate").len();
    lab.edit("plugin: dns", "plugin: dns, alias: acme.example");
    assert_eq!(orders(""), 0);
    lab.edit("www.example", "www.example, api.example");
    assert_eq!(orders(""), 1);
    assert_eq!(orders("--replace certificate.it --allow-destroy certificate.it"), 1);

    lab.admin("POST /cluster/acme/account name=other contact=a@example.net directory=https://other.example/directory");
    lab.edit("node: pve1", "node: pve1, account: other");
    let failure = lab.fault("POST /acme/certificate", json!({ "effect": "fail_task", "message": "status: invalid" }));
    lab.apply("").exits(1).says("status: invalid");
    failure.release();
    assert_eq!(orders(""), 1);
}

#[test]
fn an_upload_ends_the_renewals_that_would_replace_it_and_an_order_replaces_an_upload() {
    let lab = lab_with(ORDERED);
    converge_and_pin(&lab, "");
    let (acme, _) = ORDERED.split_once("    certificate:").unwrap();
    lab.manifest(format!("{acme}{UPLOADED}"));
    converge_and_pin(&lab, "");
    assert_eq!(settings(&lab)["options"], json!({}));
    let uploaded = served(&lab);
    lab.manifest(format!("{acme}    certificate: {{ it: {{ node: pve1, domains: [first.example] }} }}"));
    converge_and_pin(&lab, "");
    assert_ne!(served(&lab), uploaded);
}

#[test]
fn a_chain_is_uploaded_as_people_save_it_and_again_when_only_its_end_changes() {
    let lab = lab_with(&UPLOADED.replace("pve1", "pve2"));
    let saved = |text: String| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    lab.write("../cert.pem", saved(format!("subject=first\n{FIRST}\n\nsubject=second\n{SECOND}")));
    lab.write("../key.pem", saved(KEY.to_owned()));
    lab.converge();
    let chain = || lab.dump()["node_settings"]["pve2"]["certificate"]["chain"].take();
    assert_eq!(chain(), 2);
    lab.write("../cert.pem", format!("{FIRST}\n{SECOND}"));
    lab.assert_settled();
    lab.write("../cert.pem", FIRST);
    lab.converge();
    assert_eq!(chain(), 1);
    // A renewal for the same key does without it.
    lab.manifest("certificate: { it: { node: pve2, certificate: '${file(\"../cert.pem\")}' } }");
    lab.write("../cert.pem", SECOND);
    lab.converge();
    assert!(lab.admin("GET /nodes/pve2/certificates/info").to_string().contains("second.example"));
}

#[test]
fn a_certificate_that_could_not_be_served_fails_the_plan() {
    let lab = lab_with(UPLOADED);
    let other = rcgen::KeyPair::generate().unwrap().serialize_pem();
    for (certificate, key, message) in [
        (FIRST, other.as_str(), "is not the key of the first certificate"),
        (FIRST, SECOND, "no PEM private key"),
        ("nonsense", KEY, "no PEM certificate"),
        (&format!("{FIRST}\n{KEY}"), KEY, "holds a private key"),
    ] {
        lab.write("../cert.pem", certificate);
        lab.write("../key.pem", key);
        lab.rejects_at("it:").says(message).never_says(&KEY[80..100]);
    }
    lab.write("../cert.pem", FIRST);
    for (body, message) in [
        ("certificate: '${file(\"../cert.pem\")}'", "set `key`"),
        ("", "set either"),
        ("domains: [a.example], key: x", "goes with"),
        ("domains: [a.example, a.example]", "twice"),
        ("domains: ['*.example.net']", "without `*`"),
        ("domains: [a.example]", "no acme_account `default`"),
    ] {
        lab.manifest(format!("certificate:\n  it: {{ node: pve1, {body} }}"));
        lab.rejects_at("it:").says(message);
    }
}

#[test]
fn an_account_says_at_plan_that_it_takes_roots_password() {
    let lab = lab_with(&ORDERED.replace("node: pve1", "node: pve2"));
    lab.unset_env("PXCTL_USERNAME");
    lab.unset_env("PXCTL_PASSWORD");
    lab.connect_to(&lab);
    lab.rejects_at("default:").says("only root@pam").says("username: root@pam");
    lab.pxctl("doctor").says("only root@pam with a password").says("acme_account.default");
    lab.admin("POST /cluster/acme/account name=default contact=a@example.net directory=https://acme.example/directory");
    lab.refuses("").says("only root@pam");
    // A token can order with an account that is there.
    lab.manifest("certificate: { it: { node: pve2, domains: [pve2.example] } }");
    crate::doctor::follow_advice(&lab);
    lab.converge();
}

#[test]
fn the_plan_knows_what_an_authority_demands() {
    let lab = lab_with("acme_account:\n  it: { contact: [ops@example.net] }");
    lab.rejects_at("it:").says("tos_url: https://letsencrypt.org/repository/");
    lab.edit("contact", "directory: 'https://acme.zerossl.com/v2/DV90', contact");
    lab.rejects_at("it:").says("needs `eab_kid`");
    lab.edit("contact", "eab_kid: kid-1, eab_hmac_key: '${file(\"../token\")}', contact");
    lab.converge_with("-vv");
    lab.edit("zerossl.com", "example");
    lab.rejects_at("it:").says("cannot be changed in place");
    lab.assert_never_leaked(TOKEN);
}

#[test]
fn an_account_or_a_plugin_is_not_deleted_under_a_node_that_renews_with_it() {
    let lab = lab_with(ORDERED.split_once("    certificate:").unwrap().0);
    lab.converge();
    lab.admin("PUT /nodes/pve3/config acmedomain2=pve3.example,plugin=dns");
    lab.pxctl("destroy --yes").exits(3).writes_nothing().says("certificate pve3");
    lab.set_online("pve3", false);
    lab.plan_with("--destroy").is(&["deferred acme_account.default", "deferred acme_plugin.dns"]);
}

#[test]
fn dns_credentials_are_compared_and_kept_and_never_shown() {
    let lab = lab_with("acme_plugin:\n  dns: { api: cf, data: { CF_Token: '${file(\"../token\")}', Note: Grüße } }");
    lab.select("-f cluster.yaml -vv");
    lab.converge();
    // The last line looks like a variable, and is the end of a key.
    set_data(&lab, "CF_Token=zq7k-changed\nNote=Grüße\nCF_Zone_ID=zq7k-theirs\nzq7kLastLine==\n");
    lab.plan().is(&["update acme_plugin.dns"]).says("data.CF_Token");
    for command in ["plan", "plan --out saved.plan", "status", "export acme_plugin", "accept --yes"] {
        lab.pxctl(command).writes_nothing();
    }
    lab.edit(", Note: Grüße", "");
    lab.converge();
    assert_eq!(data(&lab), format!("CF_Zone_ID=zq7k-theirs\nzq7kLastLine==\nCF_Token={TOKEN}"));

    lab.pxctl("state rm acme_plugin.dns").succeeds();
    lab.needs_consent(&["--adopt acme_plugin.dns"]);
    lab.manifest("pool: { stays: {} }");
    lab.needs_consent(&["--allow-destroy acme_plugin.dns"]).says("credentials in its `data`");
    lab.pxctl("history").succeeds();
    lab.assert_never_leaked("zq7k");
    lab.assert_never_leaked(&BASE64_STANDARD.encode("CF_Zone_ID=zq7k"));
}

#[test]
fn a_plugin_takes_only_a_known_provider_and_lines() {
    let lab = lab_with("acme_plugin:\n  dns: { api: cf, disable: true, data: { CF_Token: '${file(\"../token\")}' } }");
    lab.converge();
    lab.write("../token", format!("{TOKEN}\nOTHER=1\n"));
    lab.rejects_at("dns:").says("has to be one line").never_says(TOKEN);
    lab.manifest("acme_plugin:\n  dns: { api: pnds }");
    lab.rejects_at("dns:").says("knows no DNS provider");
    lab.edit("pnds", "pdns");
    lab.converge();
    assert_eq!(lab.dump()["acme_plugins"]["dns"]["options"], json!({ "type": "dns", "api": "pdns" }));
}
