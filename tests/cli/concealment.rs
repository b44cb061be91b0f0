//! What the stack knows as sensitive stays hidden, wherever else the value turns up.

use crate::support::*;

const VARIABLE: &str = "variables: { x: { sensitive: true } }\n";

#[test]
fn no_part_of_an_identity_can_be_sensitive() {
    let lab = Lab::new();
    for (value, resource) in [
        ("zq7k@pve", "api_token: { a: { name: deploy, user: '${var.x}', secret_file: t } }"),
        ("zq7k", "api_token: { a: { user: ci@pve, name: '${var.x}', secret_file: t } }"),
        ("zq7k@pve", "api_token: { a: { user: '${var.x}', name: 'n${vm.b.vmid}', secret_file: t } }\nvm: { b: {} }"),
        ("zq7k", "sdn_subnet: { a: { vnet: '${var.x}', cidr: 192.0.2.0/24 } }"),
        ("192.0.2.0/24", "sdn_subnet: { a: { vnet: lan, cidr: '${var.x}' } }"),
        ("zq7k", "firewall_alias: { a: { name: '${var.x}', cidr: 192.0.2.0/24 } }"),
        ("zq7k", "file: { a: { node: pve1, storage: local, content: iso, source: '${var.x}.iso' } }"),
    ] {
        lab.manifest(format!("{VARIABLE}{resource}"));
        lab.pxctl("validate").exits(1).says("cannot be sensitive");
        lab.apply(&format!("--var x={value}")).exits(1).writes_nothing().says("cannot be sensitive").never_says("zq7k");
    }
    lab.assert_not_stored("zq7k");
}

#[test]
fn a_record_does_not_name_what_a_sensitive_attribute_refers_to() {
    let lab = Lab::with(format!("{VARIABLE}user: {{ ci: {{ name: ci@pve, groups: ['${{var.x}}'] }} }}"));
    lab.admin("POST /access/groups groupid=zq7k");
    lab.set_env("PXCTL_VAR_x", "zq7k");
    lab.converge().never_says("zq7k");
    lab.assert_not_stored("zq7k");
}

#[test]
fn a_title_hides_a_name_that_only_the_state_knows_as_sensitive() {
    for name in ["zq7k-name", "zq7"] {
        let lab = Lab::with(format!("{VARIABLE}pool: {{ kept: {{}} }}\n{}", vm(&["name: ${var.x}"])));
        lab.set_env("PXCTL_VAR_x", name);
        lab.converge();
        lab.set_env("PXCTL_VAR_x", "another");
        lab.edit("web:", "renamed:");
        lab.pxctl("plan").exits(3).says("(sensitive) (running)").never_says("zq7");
        lab.manifest("pool: { kept: {} }");
        for format in ["text", "json", "markdown"] {
            lab.pxctl(&format!("plan --format {format} --out saved.plan"))
                .succeeds()
                .says("(sensitive) (running)")
                .never_says("zq7");
        }
        lab.converge_with("--allow-destroy 104").never_says("zq7");
        lab.assert_not_stored("zq7");
    }
}

#[test]
fn export_and_import_leave_out_a_sensitive_value_and_say_so() {
    let lab = Lab::with(VARIABLE.to_owned() + &vm(&["name: ${var.x}", "description: ${var.x}", "cores: 3"]));
    lab.set_env("PXCTL_VAR_x", "zq7k");
    lab.converge();
    lab.create_vm(105, "name=copy description=zq7k");
    lab.pxctl("export").succeeds().says("cores: 3").says("description, name (sensitive)").never_says("zq7k");
    lab.unset_env("PXCTL_VAR_x");
    for what in ["", "vm 104", "vm 105", "--format hcl"] {
        lab.pxctl(&format!("export {what}")).succeeds().says("sensitive").never_says("zq7k");
    }
    lab.set_env("PXCTL_VAR_x", "zq7k");
    lab.pxctl("import vm 105").succeeds().never_says("zq7k");
    lab.assert_settled();
    lab.assert_not_stored("zq7k");
}

#[test]
fn the_credentials_in_a_query_are_secret() {
    for query in ["v=1&token=zq7k-token", "X-Amz-Signature=zq7k-signed", "s=zq7k0123456789abcdef0123"] {
        let site = Site::new(|visit| (if visit.path.starts_with("/gone") { 404 } else { 200 }, b"content".into()));
        let file =
            "file: { a: { node: pve1, storage: local, content: iso, url: '${var.site}/gone.iso?${var.query}' } }";
        let lab = Lab::with(format!("variables: {{ site: {{}}, query: {{}} }}\n{file}"));
        lab.set_env("PXCTL_VAR_site", &site.url);
        lab.set_env("PXCTL_VAR_query", query);
        lab.apply("-vv").exits(1);
        lab.edit("gone.iso", "tools.iso");
        lab.pxctl("plan --out saved.plan").succeeds();
        lab.converge_with("-vv");
        lab.converge_with("--sandbox");
        assert_eq!(site.visits().last().unwrap().path, format!("/tools.iso?{query}"));
        lab.assert_never_leaked("zq7k");
    }
}

/// The value is in the history, the journal, a record and an output before it is marked.
fn forgets(lab: &Lab) {
    let file =
        "file: { a: { node: pve1, storage: local, content: iso, name: a.iso, url: 'https://files.example/${var.y}' } }";
    let rest = format!("variables: {{ x: {{}}, y: {{}} }}\noutputs: {{ x: '${{var.x}}' }}\n{file}\n");
    lab.manifest(rest + &vm(&["description: ${var.x}", "cores: 3"]));
    lab.set_env("PXCTL_VAR_x", "zq7k-first");
    lab.set_env("PXCTL_VAR_y", "zq7k.iso");
    lab.fault("POST /qemu$", json!({ "effect": "status", "status": 400, "message": "cannot store zq7k-first" }));
    lab.apply("").exits(1);
    lab.converge();
    lab.set_env("PXCTL_VAR_x", "zq7k-second");
    lab.converge();
    lab.pxctl("history").says("zq7k-first").says("zq7k-second");

    lab.edit("x: {}, y: {}", "x: { sensitive: true }, y: { sensitive: true }");
    for command in ["history", "state show vm.web", "state show file.a"] {
        lab.pxctl(command).succeeds().never_says("zq7k");
    }
    lab.converge().writes_nothing();
    lab.assert_not_stored("zq7k");
    lab.pxctl("history").succeeds().says("cores").says("cannot store");
}

#[test]
fn a_file_forgets_a_value_that_has_become_sensitive() {
    forgets(&Lab::new().on_files());
}

#[test]
fn a_database_forgets_it_too_and_is_still_the_same_history() {
    let Some(database) = Database::new() else { return };
    let lab = Lab::new().on_files();
    lab.set_env("PXCTL_STATE", &database.url());
    forgets(&lab);
    assert!(!database.content().contains("zq7k"));

    lab.pxctl("state pull").succeeds();
    lab.edit("cores: 3", "cores: '${sensitive(3)}'");
    lab.converge();
    lab.pxctl("state pull").succeeds();
}
