//! `data.list`. `data_objects.rs` lists every kind.

use crate::support::*;

fn list(attributes: &str) -> String {
    format!("data:\n  list:\n    it: {{ {attributes} }}\noutputs: {{ ids: '${{data.list.it.items[*].id}}' }}")
}

fn with_guests() -> Lab {
    let lab = Lab::new();
    lab.admin("POST /pools poolid=team");
    lab.create_vm(1000, "tags=web;prod pool=team cpu=host");
    lab.create_vm(200, "tags=web");
    lab.admin("POST /nodes/pve2/qemu vmid=300 tags=db;prod");
    lab.add_template("local-lvm", "tags=web");
    lab
}

#[track_caller]
fn assert_lists(lab: &Lab, attributes: &str, ids: &[&str]) {
    lab.manifest(list(attributes));
    lab.converge().writes_nothing();
    assert_eq!(lab.outputs()["ids"], json!(ids), "{attributes}");
}

#[test]
fn an_item_passes_every_filter() {
    let lab = with_guests();
    lab.admin("POST /storage storage=spare type=dir path=/srv/spare content=snippets nodes=pve2");
    lab.add_file("iso", "a.iso");
    assert_lists(&lab, "kind: vm", &["200", "300", "1000", "9000"]);
    assert_lists(&lab, "kind: container", &[]);
    assert_lists(&lab, "kind: vm, tags: [WEB, prod]", &["1000"]);
    assert_lists(&lab, "kind: vm, pool: team", &["1000"]);
    assert_lists(&lab, "kind: vm, node: pve2, tags: [prod]", &["300"]);
    assert_lists(&lab, "kind: vm, tags: [web], where: { template: false }", &["200", "1000"]);
    assert_lists(&lab, "kind: vm, where: { cpu.cputype: host, tags: prod }", &["1000"]);
    assert_lists(&lab, "kind: interface, node: pve2, where: { type: bridge }", &["pve2/vmbr0"]);
    assert_lists(&lab, "kind: storage, node: pve2, where: { type: dir }", &["local", "spare"]);
    assert_lists(&lab, "kind: storage, node: pve1, where: { type: dir }", &["local"]);
    assert_lists(&lab, "kind: node, node: pve2", &["pve2"]);
    assert_lists(&lab, "kind: file, node: pve3", &["pve1/shared/iso/a.iso"]);
}

#[test]
fn a_list_gives_a_group_its_keys_in_the_first_round() {
    let lab = with_guests();
    lab.manifest(
        "
        data: { list: { prod: { kind: vm, tags: [prod] } } }
        pool: { own: { for_each: '${{ for it in data.list.prod.items : \"p${it.id}\" => it }}', comment: '${each.value.node}' } }",
    );
    lab.plan().is(&[r#"create pool.own["p1000"]"#, r#"create pool.own["p300"]"#]);
    lab.converge();
    assert_eq!(lab.dump()["pools"]["p300"]["comment"], "pve2");
}

#[test]
fn a_list_that_would_lack_an_item_is_an_error() {
    let lab = with_guests();
    lab.set_online("pve2", false);
    for attributes in ["kind: vm", "kind: vm, tags: [web]", "kind: interface"] {
        lab.manifest(list(attributes));
        lab.rejects_at("it:").says("incomplete").says("pve2 is offline");
    }
    assert_lists(&lab, "kind: vm, node: pve1", &["200", "1000", "9000"]);
    assert_lists(&lab, "kind: vm, pool: team", &["1000"]);
    lab.manifest(list("kind: vm, pool: team"));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/vms", "PVEAuditor")]));
    lab.rejects_at("it:").says("sees no pool `team`");
}

#[test]
fn a_filter_that_could_never_match_is_an_error() {
    for (attributes, message) in [
        ("kind: vms", "did you mean `vm`?"),
        ("kind: run", "expected"),
        ("kind: pool, tags: [a]", "`pool` has no `tags`"),
        ("kind: user, node: pve1", "`user` has no `node`"),
        ("kind: vm, where: { tempalte: true }", "did you mean `template`?"),
        ("kind: vm, where: { cpu: host }", "`cpu.cputype`"),
    ] {
        let lab = Lab::with(list(attributes));
        lab.pxctl("validate").exits(1).says(&lab.place_of("it:")).says(message);
    }
    Lab::with(list("kind: vm, node: pve9")).rejects_at("pve9").says("no node `pve9`");
}
