//! `notification_target` and `notification_matcher`. `registry.rs` takes both through their lives.

use crate::support::*;

const ROUTE: &str = "
notification_target:
  mail: { type: smtp, server: mail.example, from_address: pve@example.net, mailto: [a@example.net, b@example.net] }
notification_matcher:
  failures: { targets: [mail], match_severity: [error, warning] }
";
const HOOK: &str = r#"
notification_target:
  chat:
    type: webhook
    url: "https://chat.example/hooks/{{ secrets.path }}"
    body: '{"text": "Grüße, {{ escape title }}"}'
    headers: { Content-Type: application/json, Authorization: "Bearer header-in-clear" }
    secrets: { path: "hidden, path" }
"#;

fn stored(lab: &Lab, name: &str) -> Value {
    lab.dump()["notifications"][name].clone()
}

fn chat(lab: &Lab) -> Value {
    lab.admin("GET /cluster/notifications/endpoints/webhook/chat")
}

#[test]
fn a_route_is_made_in_order_and_its_target_is_not_taken_from_a_matcher() {
    let lab = Lab::applied(ROUTE);
    assert_eq!(
        lab.admin("GET /cluster/notifications/endpoints/smtp/mail")["mailto"],
        json!(["a@example.net", "b@example.net"])
    );
    // Two rules would both have to hold, and so never match.
    assert_eq!(lab.admin("GET /cluster/notifications/matchers/failures")["match-severity"], json!(["error,warning"]));
    lab.edit("type: smtp,", "type: smtp, disable: true,");
    lab.needs_consent(&["--allow-destroy notification_target.mail"]).says("that notification_matcher failures sends");

    lab.admin("POST /cluster/notifications/matchers name=theirs target=mail");
    lab.manifest(NOTHING);
    lab.refuses("--allow-destroy notification_target.mail").says("in use by notification_matcher theirs");
    lab.admin("DELETE /cluster/notifications/matchers/theirs");
    lab.converge_with("--allow-destroy notification_target.mail --allow-destroy notification_matcher.failures");
    assert_eq!(lab.dump()["notifications"], json!({}));
}

#[test]
fn options_are_unset_together_and_the_mode_goes_back_to_tls() {
    let lab = Lab::applied(ROUTE.replace("type: smtp,", "type: smtp, mode: starttls, port: 587, author: Ops,"));
    lab.manifest(ROUTE);
    lab.converge();
    let options = &stored(&lab, "mail")["options"];
    assert_eq!([&options["mode"], &options["port"], &options["author"]], [&json!("tls"), &Value::Null, &Value::Null]);
    lab.edit("type: smtp,", "type: smtp, mode: insecure,");
    lab.needs_consent(&["--allow-destroy notification_target.mail"]).says("the encryption");
}

#[test]
fn rules_keep_their_commas_and_spaces() {
    let rules = "match_field: ['regex:hostname=^pve(1|2){1,2} ?$', 'exact:type=vzdump, fencing'], match_calendar: ['sat,sun 8-17:30']";
    let lab = Lab::applied(format!("notification_matcher: {{ it: {{ {rules} }} }}"));
    let matcher = lab.admin("GET /cluster/notifications/matchers/it");
    assert_eq!(matcher["match-field"], json!(["exact:type=vzdump,fencing", "regex:hostname=^pve(1|2){1,2} ?$"]));
    assert_eq!(matcher["match-calendar"], json!(["sat,sun 8-17:30"]));
}

#[test]
fn two_rules_for_the_severity_do_not_pass_for_one() {
    let lab = Lab::applied(ROUTE);
    lab.admin("PUT /cluster/notifications/matchers/failures match-severity=error match-severity=warning");
    lab.plan().is(&["update notification_matcher.failures"]);
    lab.converge();
    assert_eq!(stored(&lab, "failures")["options"]["match-severity"], "error,warning");
}

#[test]
fn a_webhook_is_encoded_and_keeps_what_others_have_added() {
    let lab = Lab::applied(HOOK);
    assert_eq!(chat(&lab)["body"], "eyJ0ZXh0IjogIkdyw7zDn2UsIHt7IGVzY2FwZSB0aXRsZSB9fSJ9");
    assert_eq!(chat(&lab)["header"][1], "name=Content-Type,value=YXBwbGljYXRpb24vanNvbg==");
    let (headers, path) = (chat(&lab)["header"].clone(), stored(&lab, "chat")["secrets"]["path"].clone());
    let theirs = [("header", headers[0].as_str().unwrap()), ("header", headers[1].as_str().unwrap())];
    lab.admin_with("PUT /cluster/notifications/endpoints/webhook/chat header=name=X,value=eA== secret=name=path secret=name=own,value=eA==", &theirs);
    lab.assert_settled();

    lab.edit("Content-Type: application/json, ", "");
    lab.edit("secrets: { ", "secrets: { more: other-secret, ");
    lab.converge();
    assert_eq!(chat(&lab)["header"], json!([headers[0], "name=X,value=eA=="]));
    assert_eq!(chat(&lab)["secret"], json!(["name=more", "name=own", "name=path"]));
    assert_eq!(stored(&lab, "chat")["secrets"]["path"], path);
    lab.edit("hidden, path", "another");
    lab.converge();
    assert_ne!(stored(&lab, "chat")["secrets"]["path"], path);
}

#[test]
fn the_last_header_and_secret_of_a_webhook_can_go() {
    let lab = Lab::applied(HOOK);
    lab.manifest("notification_target: { chat: { type: webhook, url: 'https://chat.example/' } }");
    lab.converge();
    assert!(["header", "secret", "body"].iter().all(|option| chat(&lab)[option].is_null()), "{}", chat(&lab));
}

#[test]
fn a_header_is_fixed_and_never_shown() {
    let lab = Lab::new();
    lab.write("../outside.yaml", HOOK);
    lab.select("-f ../outside.yaml -vv");
    lab.converge();
    lab.admin("PUT /cluster/notifications/endpoints/webhook/chat header=name=Authorization,value=dGhlaXJzLWluLWNsZWFy");
    lab.pxctl("plan").says("headers.Authorization").says("outside pxctl");
    lab.run("export notification_target").succeeds().says("Grüße, {{ escape title }}").says("headers, secrets");
    lab.converge();
    assert_eq!(chat(&lab)["header"][0], "name=Authorization,value=QmVhcmVyIGhlYWRlci1pbi1jbGVhcg==");
    for secret in ["header-in-clear", "QmVhcmVy", "theirs-in-clear", "dGhlaXJz", "hidden, path", "aGlkZGVu"] {
        lab.assert_never_leaked(secret);
    }
}

#[test]
fn a_built_in_entry_is_taken_over_by_consent_and_left_alone_afterwards() {
    let lab = Lab::with("notification_matcher: { default-matcher: { disable: true } }");
    lab.run("export notification_matcher").never_says("default-matcher");
    lab.needs_consent(&["--overwrite notification_matcher.default-matcher"]);
    lab.manifest(NOTHING);
    lab.plan().is(&["forget notification_matcher.default-matcher"]);
    lab.converge();
    assert_eq!(stored(&lab, "default-matcher")["options"]["disable"], "1");
    lab.run("export notification_matcher").says("default-matcher");
}

#[test]
fn what_proxmox_would_refuse_is_refused_at_plan() {
    let lab = Lab::new();
    lab.admin("POST /cluster/notifications/matchers name=taken");
    let target = |body: &str| format!("notification_target:\n  it: {{ {body} }}");
    let matcher = |body: &str| format!("notification_matcher:\n  it: {{ {body} }}");
    for (manifest, message) in [
        (target("type: sendmail"), "needs `mailto` or `mailto_user`"),
        (target("type: gotify, server: 'https://push.example'"), "needs `token`"),
        (target("type: gotify, server: push.example, token: a"), "https:// URL"),
        (target("type: webhook, url: 'https://a.example/', headers: { 'a,b': c }"), "names of letters"),
        (target("type: sendmail, name: taken, mailto: [root]"), "share their names"),
        (matcher("targets: [mail-to-rot]"), "did you mean `mail-to-root`?"),
        (matcher("match_field: ['type=vzdump']"), "exact:FIELD"),
        (matcher("match_field: ['regex:type=(']"), "no valid regular expression"),
        (matcher("match_calendar: ['22-6']"), "ends before it starts"),
        (target("type: sendmail, mailto: [root]") + "\n" + &matcher(""), "claimed by both"),
    ] {
        lab.manifest(manifest);
        lab.apply("").exits(1).writes_nothing().says(message).says("cluster.yaml:");
    }
}

#[test]
fn a_token_in_the_url_of_a_webhook_is_never_shown_or_stored() {
    const TOKEN: &str = "x7Kq2Lm9-Pz4Rt8Vw1_Yb5Nc3";
    let stored_anywhere = |lab: &Lab| {
        let files =
            std::fs::read_dir(lab.path(".pxctl")).unwrap().filter_map(|it| std::fs::read(it.unwrap().path()).ok());
        files.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(TOKEN))
    };
    for url in [format!("https://chat.example/services/T01/{TOKEN}"), format!("https://chat.example/?key={TOKEN}")] {
        let lab = Lab::with(format!("notification_target: {{ chat: {{ type: webhook, url: '{url}' }} }}"));
        lab.pxctl("plan -vv").succeeds().never_says(TOKEN);
        lab.converge().never_says(TOKEN);
        assert_eq!(chat(&lab)["url"], url);
        assert!(!stored_anywhere(&lab));

        // The same for one that only the cluster has.
        let lab = Lab::with(
            "notification_target: { chat: { type: webhook, url: 'https://chat.example/backup-failures-channel' } }",
        );
        lab.admin(&format!("POST /cluster/notifications/endpoints/webhook name=chat method=post url={url}"));
        lab.pxctl("plan").exits(3).says("backup-failures-channel").never_says(TOKEN);
        lab.manifest(
            "data: { notification_target: { chat: {} } }\noutputs: { url: '${data.notification_target.chat.url}' }",
        );
        lab.pxctl("plan").never_says(TOKEN);
        lab.manifest(NOTHING);
        lab.pxctl("export --kind notification_target").succeeds().says("chat").never_says(TOKEN);
        lab.pxctl("import notification_target chat").succeeds().never_says(TOKEN);
        lab.converge().writes_nothing();
        assert!(!stored_anywhere(&lab) && !lab.read("cluster.yaml").contains(TOKEN));
    }
    Lab::with("notification_target: { chat: { type: webhook } }").rejects_at("type").says("needs `url`");
}
