//! The firewalls of the cluster and its nodes, security groups, aliases and IP sets.

use crate::support::*;

const RULES: &str = "/cluster/firewall/rules";

fn cluster(options: &[&str], rules: &[&str]) -> String {
    let rules = format!("rules: [{}]", rules.join(", "));
    block("firewall", "cluster", &[options, &[&rules]].concat())
}

fn port(action: &str, port: u32) -> String {
    format!("{{ type: in, action: {action}, proto: tcp, dport: {port} }}")
}

/// The rules of a firewall in the dump, each as its action and its port or macro. A disabled one starts with `|`.
pub fn rules(lab: &Lab, firewall: &str) -> Vec<String> {
    let line = |rule: &Value| {
        let words: Vec<_> = ["action", "macro", "dport"].iter().filter_map(|name| rule[name].as_str()).collect();
        format!("{}{}", if rule["enable"] == "0" { "|" } else { "" }, words.join(" "))
    };
    lab.dump()["firewalls"][firewall]["rules"].as_array().into_iter().flatten().map(line).collect()
}

fn writes(run: &Run) -> Vec<String> {
    run.writes()
        .iter()
        .map(|write| format!("{} {}", write.method, write.path.replace("/cluster/firewall", "")))
        .collect()
}

fn example() -> &'static str {
    include_str!("../../examples/manifests/datacenter/firewall.yaml")
}

#[test]
fn the_example_settles_and_is_destroyed_without_a_trace() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(example());
        let run = lab.converge();
        let last = run.writes().into_iter().rfind(|write| !write.path.contains("/groups")).unwrap();
        assert_eq!((last.path.as_str(), last.param("enable")), ("/cluster/firewall/options", Some("1")));
        assert_eq!(rules(&lab, "cluster"), ["ACCEPT 22,8006", "ACCEPT Ping"]);
        assert_eq!(rules(&lab, "nodes/pve1"), ["ACCEPT 9100"]);
        let made = &lab.dump()["firewalls"]["cluster"];
        assert_eq!(made["groups"]["web"]["entries"][1]["source"], "+admins");
        assert_eq!(made["ipsets"]["admins"]["entries"][0]["nomatch"], "1");
        let run = lab.pxctl("destroy --yes");
        let first = run.succeeds().writes().into_iter().find(|write| !write.path.contains("/groups")).unwrap();
        assert!(first.param("delete").unwrap().contains("enable") && first.path.starts_with("/cluster"), "{first:?}");
        assert_eq!(lab.dump()["firewalls"], json!({}));
    }
}

#[test]
fn the_manuals_manifest_settles() {
    let page = include_str!("../../docs/firewall.md");
    let lab = Lab::applied(page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    assert_eq!(rules(&lab, "vms/100"), ["web", "ACCEPT SSH"]);
}

#[test]
fn a_rule_inserted_above_two_group_rules_leaves_them_untouched() {
    let groups = ["{ type: group, action: web }", "{ type: group, action: mail }"];
    let manifest =
        |rules: &[&str]| format!("firewall_group: {{ web: {{}}, mail: {{}} }}\n{}", cluster(&["enable: true"], rules));
    let lab = Lab::applied(manifest(&groups));
    let (first, second) = (port("DROP", 23), port("DROP", 25));
    lab.manifest(manifest(&[&first, groups[0], groups[1]]));
    assert_eq!(writes(&lab.converge()), ["POST /rules"]);
    lab.manifest(manifest(&[&first, groups[0], &second, groups[1]]));
    let run = lab.converge();
    assert_eq!(writes(&run), ["POST /rules", "PUT /rules/0", "PUT /rules/2"]);
    assert_eq!(run.writes()[0].param("enable"), Some("0"));
    assert_eq!(rules(&lab, "cluster"), ["DROP 23", "web", "DROP 25", "mail"]);
    lab.manifest(manifest(&[&first, &second, groups[1]]));
    assert_eq!(writes(&lab.converge()), ["DELETE /rules/1"]);
    lab.edit(&second, "{ type: out, action: REJECT, macro: SMTP, enable: false }");
    assert_eq!(writes(&lab.converge()), ["PUT /rules/1"]);
    assert_eq!(rules(&lab, "cluster"), ["DROP 23", "|REJECT SMTP", "mail"]);
}

#[test]
fn a_policy_changes_between_the_new_rules_and_the_old_and_switching_off_comes_first() {
    let lab = Lab::applied(cluster(&["enable: true", "policy_in: ACCEPT"], &[&port("DROP", 23)]));
    lab.manifest(cluster(&["enable: true", "policy_in: DROP"], &[&port("ACCEPT", 22)]));
    assert_eq!(writes(&lab.converge()), ["POST /rules", "PUT /options", "DELETE /rules/1"]);
    lab.manifest(cluster(&["enable: false"], &[]));
    assert_eq!(writes(&lab.converge_with("--allow-destroy cluster")), ["PUT /options", "DELETE /rules/0"]);
    assert_eq!(lab.dump()["firewalls"], json!({}));
}

#[test]
fn a_lost_reply_or_a_kill_at_any_step_duplicates_no_rule() {
    let manifest = cluster(&["enable: true"], &[&port("ACCEPT", 22), &port("DROP", 23), &port("DROP", 23)]);
    // Claiming, three rules and switching on; then an insertion and a removal.
    for (changes, steps) in [(false, 5), (true, 4)] {
        for (skip, kills) in (0..steps).flat_map(|skip| [(skip, false), (skip, true)]) {
            let lab = Lab::new();
            if changes {
                lab.manifest(cluster(&["enable: true"], &[&port("DROP", 21), &port("ACCEPT", 22), &port("DROP", 23)]));
                lab.apply("").succeeds();
            }
            lab.manifest(&manifest);
            let methods =
                if changes { &["POST", "PUT", "PUT", "DELETE"][..] } else { &["PUT", "POST", "POST", "POST", "PUT"] };
            let earlier = methods[..skip].iter().filter(|method| **method == methods[skip]).count();
            let mut rule =
                if kills { json!({ "effect": "hold", "at": "after" }) } else { json!({ "effect": "lost_reply" }) };
            rule["skip"] = json!(earlier);
            let fault = lab.fault(&format!("{} /firewall/", methods[skip]), rule);
            if kills {
                lab.start_apply("").until(&fault).kill();
                fault.release();
            }
            lab.converge();
            assert!(fault.has_struck());
            assert_eq!(rules(&lab, "cluster"), ["ACCEPT 22", "DROP 23", "DROP 23"]);
        }
    }
}

#[test]
fn a_rule_that_someone_inserts_meanwhile_does_not_make_the_wrong_one_go() {
    let lab = Lab::applied(cluster(&["enable: true"], &[&port("ACCEPT", 22), &port("DROP", 23)]));
    lab.manifest(cluster(&["enable: true"], &[&port("ACCEPT", 22)]));
    let hold = lab.hold("DELETE /rules/1$", "before");
    let apply = lab.start_apply("").until(&hold);
    lab.admin(&format!("POST {RULES} type=in action=DROP macro=FTP enable=1"));
    hold.release();
    let run = apply.finish();
    assert!(
        run.exits(3).says("was added to its `rules`").writes().iter().all(|write| write.method == "DELETE"),
        "{run}"
    );
    assert_eq!(run.writes()[0].status, 500);
    assert_eq!(rules(&lab, "cluster"), ["DROP FTP", "ACCEPT 22", "DROP 23"]);
    lab.converge();
    assert_eq!(rules(&lab, "cluster"), ["ACCEPT 22"]);
}

#[test]
fn a_firewall_that_someone_set_up_is_a_collision_and_later_edits_are_drift() {
    let lab = Lab::with(cluster(&[], &[&port("ACCEPT", 22)]));
    lab.plan().is(&["create firewall.cluster"]);
    lab.admin(&format!("POST {RULES} type=in action=ACCEPT proto=tcp dport=22 enable=1"));
    lab.admin("PUT /cluster/firewall/options enable=1798200000");
    lab.plan().is(&["adopt firewall.cluster"]).exits(3);
    lab.admin(&format!("POST {RULES} type=in action=DROP macro=FTP"));
    lab.plan().is(&["overwrite firewall.cluster"]);
    lab.refuses("--adopt firewall.cluster");
    lab.converge_with("--overwrite firewall.cluster");
    lab.admin(&format!("PUT {RULES}/0 dport=2222"));
    lab.pxctl("plan").says("dport 2222").says("outside pxctl");
    lab.converge();
    assert_eq!(rules(&lab, "cluster"), ["ACCEPT 22"]);
    lab.apply("--replace firewall.cluster").exits(1).writes_nothing().says("cannot be replaced");
    lab.pxctl("destroy --yes --restart firewall.cluster").succeeds();
    assert_eq!(lab.dump()["firewalls"]["cluster"]["options"], json!({ "enable": "1798200000" }));
    assert!(rules(&lab, "cluster").is_empty());
}

#[test]
fn what_is_unstated_is_left_alone_and_what_leaves_the_manifest_is_reset() {
    let lab = Lab::applied("firewall: { one: { node: pve1 }, two: { node: pve2, enable: true } }");
    assert_eq!(lab.dump()["firewalls"], json!({}));
    lab.admin("POST /nodes/pve1/firewall/rules type=in action=DROP macro=FTP enable=1");
    lab.edit("node: pve1", "node: pve1, enable: false, nf_conntrack_helpers: [tftp, ftp]");
    lab.converge_with("--allow-destroy firewall.one");
    let options = || lab.dump()["firewalls"]["nodes/pve1"]["options"].clone();
    assert_eq!(options(), json!({ "enable": "0", "nf_conntrack_helpers": "ftp,tftp" }));
    lab.edit(", enable: false", "");
    lab.converge();
    assert_eq!(options(), json!({ "nf_conntrack_helpers": "ftp,tftp" }));
    lab.set_online("pve2", false);
    lab.plan().is(&["deferred firewall.two"]);
    lab.set_online("pve2", true);
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!((options(), rules(&lab, "nodes/pve1")), (json!({}), vec!["DROP FTP".to_owned()]));
}

#[test]
fn other_spellings_are_no_change() {
    let lab = Lab::applied(
        r#"
        firewall_alias:
          Office: { cidr: 198.51.100.7/32 }
        firewall_ipset:
          Admins: { entries: { 203.0.113.9/24: {}, "2001:DB8:0::1/128": { nomatch: yes }, dc/OFFICE: {} } }
        firewall_group:
          Web:
            rules:
              - { type: IN, action: accept, macro: ssh, source: +Admins, log: nolog }
              - { type: in, action: accept, macro: SSH, source: +admins }
              - { type: in, action: DROP, proto: TCP, dport: "443,80", dest: 192.0.2.1/32, comment: "a, b=c & #d é" }
        "#,
    );
    assert_eq!(lab.dump()["firewalls"]["cluster"]["groups"]["web"]["entries"][2]["comment"], "a, b=c & #d é");
    lab.admin("PUT /cluster/firewall/groups/web/2 proto=6 dport=80:80,443 dest=192.0.2.1");
    lab.assert_settled();
    lab.edit("203.0.113.9/24", "203.0.113.0/24");
    lab.edit("Office", "office");
    lab.converge().writes_nothing();
}

#[test]
fn comments_and_entries_change_in_place_and_a_nomatch_never_lapses() {
    let manifest = |comment: &str, cidr: &str, entries: &str| {
        format!(
            "firewall_alias: {{ visitors: {{ cidr: {cidr} }} }}\nfirewall_group: {{ web: {{ {comment} }} }}\n\
             firewall_ipset: {{ admins: {{ entries: {{ {entries} }}, {comment} }} }}"
        )
    };
    let old = "10.0.0.0/8: {}, 10.1.0.0/16: { nomatch: true }, 192.0.2.1: { nomatch: true, comment: x }";
    let lab = Lab::applied(manifest("comment: Old", "172.16.1.0/24", old));
    let new = "172.16.0.0/12: {}, visitors: { nomatch: true }, 192.0.2.1: {}";
    lab.manifest(manifest("comment: Old", "172.16.1.0/24", new));
    let run = lab.converge();
    let touched = |write: &&Request| {
        write.path.strip_prefix("/cluster/firewall/ipset/admins/").or(write.param("cidr")).unwrap().to_owned()
    };
    let touched: Vec<_> = run.writes().iter().map(touched).collect();
    assert_eq!(touched, ["192.0.2.1", "visitors", "172.16.0.0/12", "10.0.0.0/8", "10.1.0.0/16"]);
    lab.admin("PUT /cluster/firewall/aliases/visitors cidr=172.16.1.0/24 comment=Theirs");
    for (stated, kept) in [("comment: New", "New"), ("", "")] {
        lab.manifest(manifest(stated, "172.16.2.0/24", new));
        lab.converge();
        let now = &lab.dump()["firewalls"]["cluster"];
        assert_eq!([&now["groups"]["web"]["comment"], &now["ipsets"]["admins"]["comment"]], [kept, kept]);
        assert_eq!(
            now["aliases"]["visitors"],
            json!({ "name": "visitors", "cidr": "172.16.2.0/24", "comment": "Theirs" })
        );
    }
}

#[test]
fn everything_can_be_imported_and_then_destroyed() {
    let lab = Lab::applied(example());
    lab.cd("other");
    lab.run("import firewall pve2").exits(1).says("there are cluster, pve1");
    for object in
        ["firewall cluster", "firewall pve1", "firewall_group web", "firewall_alias Office", "firewall_ipset admins"]
    {
        lab.run(&format!("import {object}")).succeeds().writes_nothing().never_says("differs");
    }
    lab.converge().writes_nothing();
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.dump()["firewalls"], json!({}));
    lab.converge();
    assert_eq!(rules(&lab, "cluster"), ["ACCEPT 22,8006", "ACCEPT Ping"]);
}

#[test]
fn nothing_is_deleted_while_a_rule_or_a_set_names_it() {
    let objects = "firewall_alias: { office: { cidr: 192.0.2.1 } }\nfirewall_ipset: { admins: {} }\nfirewall_group: { web: {} }\n";
    let own = cluster(
        &[],
        &["{ type: in, action: ACCEPT, source: +dc/admins, dest: Office }", "{ type: group, action: web }"],
    );
    let lab = Lab::applied(format!("{objects}{own}"));
    lab.manifest(&own);
    lab.refuses("").says("it is in use by firewall.cluster").says("3 conflicts");
    lab.manifest(cluster(&[], &[]));
    lab.create_vm(200, "");
    lab.admin("POST /cluster/firewall/ipset name=theirs");
    for (made, undone, user) in [
        (
            "/nodes/pve1/qemu/200/firewall/rules type=group action=web",
            "/nodes/pve1/qemu/200/firewall/rules/0",
            "VMID 200",
        ),
        (
            "/nodes/pve2/firewall/rules type=in action=DROP source=+admins",
            "/nodes/pve2/firewall/rules/0",
            "firewall pve2",
        ),
        (
            "/cluster/firewall/ipset/theirs cidr=office",
            "/cluster/firewall/ipset/theirs force=1",
            "firewall_ipset theirs",
        ),
    ] {
        lab.admin(&format!("POST {made}"));
        lab.refuses("").says(&format!("is in use by {user}"));
        lab.admin(&format!("DELETE {undone}"));
    }
    lab.set_online("pve3", false);
    assert_eq!(lab.plan().change("firewall_group.web")["action"], "deferred");
    lab.set_online("pve3", true);
    assert_eq!(
        writes(&lab.converge_with("--allow-destroy firewall.cluster"))[..2],
        ["DELETE /rules/1", "DELETE /rules/0"]
    );
    assert_eq!(lab.dump()["firewalls"], json!({}));
}

#[test]
fn what_proxmox_would_refuse_or_drop_is_reported_at_its_line() {
    let lab = Lab::new();
    for (rule, complaint) in [
        ("type: in, action: ACCEPT, dport: 80", "`dport` needs a `proto`"),
        ("type: in, action: ACCEPT, proto: gre, sport: 80", "has no ports"),
        ("type: in, action: ACCEPT, proto: tcp, dport: 80-89", "a range such as 80:89"),
        ("type: in, action: ACCEPT, proto: tcp, dport: 0", "any port"),
        ("type: in, action: ACCEPT, icmp_type: any", "needs `proto: icmp`"),
        ("type: in, action: ALLOW", "expected ACCEPT"),
        ("type: forward, action: REJECT", "cannot REJECT"),
        ("type: group, action: web, source: 192.0.2.1", "cannot have `source`"),
        ("type: in, action: DROP, source: 192.0.2.1/24", "did you mean 192.0.2.0/24"),
        ("type: in, action: DROP, source: 192.0.2.1, dest: '2001:db8::1'", "mixes IPv4 and IPv6"),
        ("type: in, action: DROP, source: [office, 192.0.2.1]", "stand alone"),
        ("type: in, action: DROP, source: 192.0.2.300", "is no address"),
        ("type: in, action: DROP, source: office", "no alias `office`"),
        ("type: in, action: DROP, dest: +dc/admins", "no IP set `admins`"),
        ("type: group, action: web", "no security group `web`"),
        ("type: in, action: DROP, macro: HTTPZ", "did you mean `http"),
    ] {
        lab.manifest(block(
            "firewall",
            "cluster",
            &["rules:", "- { type: out, action: DROP }", &format!("- {{ {rule} }}")],
        ));
        lab.rejects_at(rule).says(complaint);
    }
    for (kind, attribute, complaint) in [
        ("firewall", "nosmurfs: true", "a node's firewall"),
        ("firewall", "node: pve9", "no node `pve9`"),
        ("firewall_group", "rules: [{ type: group, action: web }]", "cannot hold another"),
        ("firewall_ipset", "entries: { 0.0.0.0/0: {} }", "too wide"),
        ("firewall_ipset", "entries: { 192.0.2.1: {}, 192.0.2.1/32: {} }", "the same as another"),
        ("firewall_ipset", "entries: { office: {} }", "no alias `office`"),
        ("firewall_ipset", "entries: { 192.0.2.1: { comment: '${sensitive(\"x\")}' } }", "cannot be sensitive"),
    ] {
        lab.manifest(block(kind, "one", &[attribute]));
        lab.rejects_at(attribute).says(complaint);
    }
}

#[test]
fn missing_privileges_stop_the_plan() {
    let lab = Lab::with("firewall: { one: { node: pve1, tcpflags: true } }");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/nodes/pve1", "PVEAuditor")]));
    lab.apply("").exits(1).writes_nothing().says("lacks Sys.Modify on /nodes/pve1");
    lab.manifest(cluster(&[], &[]));
    lab.refuses("").says("lacks Sys.Audit on /");
}

#[test]
fn what_the_clusters_firewall_merely_follows_can_be_removed() {
    let cluster = "firewall:\n  cluster: { enable: true }\n";
    let lab = Lab::applied(format!(
        "{cluster}  one: {{ node: pve1, nosmurfs: false }}\nfirewall_ipset: {{ management: {{}} }}"
    ));
    lab.manifest(cluster);
    lab.converge();
    assert_eq!(lab.admin("GET /cluster/firewall/ipset"), json!([]));
    assert_eq!(lab.admin("GET /nodes/pve1/firewall/options").get("nosmurfs"), None);
}

#[test]
fn the_rules_of_a_firewall_that_stays_on_go_only_by_consent() {
    let lab = Lab::applied("firewall: { cluster: { rules: [{ type: in, action: ACCEPT, macro: SSH }] } }");
    lab.admin("PUT /cluster/firewall/options enable=1");
    lab.manifest(NOTHING);
    lab.refuses("--allow-destroy cluster").says("out of SSH");
    lab.refuses("--restart cluster").says("loses all of its firewall rules");
}
