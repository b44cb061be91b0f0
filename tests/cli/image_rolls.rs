//! A clone notices that its template was rebuilt, and `lifecycle.replace_with` passes a replacement on.

use crate::support::*;

const ROLLS: &str = "lifecycle: { replace_on: [clone] }";

/// Makes template 9000 anew, with a tag that its clones inherit.
pub fn rebuild(lab: &Lab, tag: &str) {
    lab.delete(9000);
    lab.add_template("shared", &format!("tags={tag}"));
}

fn cloned(attributes: &[&str]) -> Lab {
    let lab = Lab::new();
    lab.add_template("shared", "tags=v1");
    lab.manifest(block("vm", "web", attributes));
    lab.converge();
    lab
}

fn destroyed(run: &Run) -> Vec<u32> {
    run.events.iter().filter(|event| event.event == "destroy").map(|event| event.vmid).collect()
}

#[test]
fn a_rebuilt_template_is_a_note_until_the_clone_is_replaced() {
    for source in ["clone: { vmid: 9000 }", "clone: { name: golden }"] {
        let lab = cloned(&["vmid: 104", source]);
        lab.configure(9000, "cores=4 description=edited");
        lab.admin("POST /nodes/pve1/qemu/9000/migrate target=pve2");
        assert!(!lab.plan().has_note("vm.web", "rebuilt"));
        rebuild(&lab, "v2");
        lab.converge().writes_nothing();
        lab.plan().is(&[]).notes("vm.web", "was rebuilt");
        lab.converge_with("--replace 104 --allow-destroy 104");
        assert!(!lab.plan().has_note("vm.web", "rebuilt"));
    }
}

#[test]
fn a_group_rolls_in_index_order() {
    let lab = cloned(&["count: 12", "vmid: ${120 - count.index}", "clone: { vmid: 9000 }", ROLLS]);
    rebuild(&lab, "v2");
    assert_eq!(lab.plan().change("vm.web[0]")["code"], "source_rebuilt");
    lab.refuses("");
    assert_eq!(destroyed(&lab.converge_with("--allow-destroy vm.web")), Vec::from_iter((109..=120).rev()));
    assert!((109..=120).all(|vmid| lab.config(vmid, "tags") == "v2"));
}

#[test]
fn a_template_that_is_gone_or_still_being_built_replaces_nothing() {
    let lab = cloned(&["vmid: 104", "clone: { vmid: 9000 }", ROLLS]);
    lab.delete(9000);
    lab.converge().writes_nothing();
    lab.create_vm(9000, "name=golden scsi0=shared:8");
    lab.converge().writes_nothing();
    lab.admin("POST /nodes/pve1/qemu/9000/template");
    lab.plan().is(&["replace vm.web"]);
}

#[test]
fn a_record_that_knows_no_template_takes_the_present_one() {
    let lab = Lab::new().on_files();
    lab.add_template("shared", "");
    lab.manifest(vm(&["clone: { vmid: 9000 }", ROLLS]));
    lab.converge();
    let state = rusqlite::Connection::open(lab.path(".pxctl/cluster.db")).unwrap();
    let forget =
        "UPDATE objects SET body = json_remove(body, '$.facts.source') WHERE body ->> '$.facts.source' NOTNULL";
    assert_eq!(state.execute(forget, []).unwrap(), 1);
    drop(state);
    rebuild(&lab, "v2");
    lab.converge().writes_nothing();
    rebuild(&lab, "v3");
    lab.plan().is(&["replace vm.web"]);
}

#[test]
fn a_container_notices_too() {
    let lab = Lab::new();
    lab.add_ostemplate();
    let build = || {
        lab.create_container(9000, "net0=name=eth0,bridge=vmbr0");
        lab.admin("POST /nodes/pve1/lxc/9000/template");
    };
    build();
    lab.manifest(block("container", "dns", &["vmid: 110", "node: pve1", "clone: { vmid: 9000 }", ROLLS]));
    lab.converge();
    lab.delete(9000);
    build();
    assert_eq!(destroyed(&lab.converge_with("--allow-destroy 110")), [110]);
}

fn with_own_template(kind: &str, source: &str, lifecycle: &str) -> Lab {
    let disk = if kind == "vm" { DISK.to_owned() } else { format!("{ROOTFS}, ostemplate: '{OSTEMPLATE}'") };
    Lab::applied(format!(
        "{kind}:
          web: {{ vmid: 104, node: pve1, clone: {source}, {lifecycle} }}
          golden: {{ vmid: 9000, node: pve1, template: true, tags: [v1], {disk}, lifecycle: {{ replace_on: [tags] }} }}"
    ))
}

#[test]
fn one_apply_replaces_a_template_and_its_clones() {
    for (kind, source) in
        [("vm", "{ vmid: '${vm.golden.vmid}' }"), ("vm", "{ name: golden }"), ("container", "{ vmid: 9000 }")]
    {
        let lab = with_own_template(kind, source, ROLLS);
        lab.edit("v1", "v2");
        lab.plan().is(&[&format!("replace {kind}.golden"), &format!("replace {kind}.web")]);
        assert_eq!(destroyed(&lab.converge_with("--allow-destroy cluster")), [9000, 104]);
        assert_eq!(lab.config(104, "tags"), "v2");
    }
}

#[test]
fn a_template_whose_vmid_is_unknown_at_plan_and_stays_the_same_still_rolls() {
    let lab = Lab::applied(format!(
        "vm:
          golden: {{ template: true, tags: [v1], {DISK}, lifecycle: {{ replace_on: [tags] }} }}
          web: {{ vmid: 104, clone: {{ vmid: '${{vm.golden.vmid}}' }}, {ROLLS} }}"
    ));
    lab.edit("v1", "v2");
    assert_eq!(destroyed(&lab.converge_with("--allow-destroy cluster")), [100, 104]);
}

#[test]
fn a_roll_is_still_owed_after_a_kill_or_a_target() {
    let lab = with_own_template("container", "{ vmid: 9000 }", ROLLS);
    lab.edit("v1", "v2");
    let hold = lab.hold("POST /template$", "before");
    lab.start_apply("--allow-destroy cluster").until(&hold).kill();
    lab.plan().is(&["update container.golden", "replace container.web"]);
    lab.apply("--target 9000").succeeds().leaves_alone(104);
    assert_eq!(destroyed(&lab.converge_with("--allow-destroy 104")), [104]);
}

#[test]
fn a_template_that_the_plan_rebuilds_is_a_note_without_replace_on() {
    let lab = with_own_template("vm", "{ vmid: 9000 }", "cores: 1");
    lab.edit("v1", "v2");
    lab.plan().is(&["replace vm.golden"]).notes("vm.web", "rebuilt by this plan");
    lab.converge_with("--allow-destroy 9000").leaves_alone(104);
}

fn pairs(entry: &str) -> String {
    format!(
        "vm:
          cache: {{ count: 2, vmid: '${{111 + count.index}}', lifecycle: {{ replace_with: ['{entry}'] }} }}
          db: {{ count: 2, vmid: '${{101 + count.index}}' }}"
    )
}

#[test]
fn replace_with_follows_a_member_a_partner_or_a_group() {
    for (entry, expected) in
        [("vm.db[count.index]", &[102, 112][..]), ("vm.db", &[102, 111, 112]), ("vm.db[0]", &[102])]
    {
        let lab = Lab::applied(pairs(entry));
        assert_eq!(destroyed(&lab.converge_with("--replace 102 --allow-destroy cluster")), expected, "{entry}");
    }
}

#[test]
fn an_update_or_a_new_member_replaces_no_companion() {
    let lab = Lab::applied(pairs("vm.db"));
    lab.edit("db: { count: 2,", "db: { count: 3, tags: [new],");
    assert_eq!(destroyed(&lab.converge()), [0; 0]);
    lab.converge_with("--replace 103 --allow-destroy cluster");
}

#[test]
fn a_companion_needs_its_own_consent_and_is_owed_until_it_is_replaced() {
    let lab = Lab::applied(pairs("vm.db[count.index]").replace("replace_with: ['vm.db[count.index]']", ""));
    lab.manifest(pairs("vm.db[count.index]"));
    lab.refuses("--replace 101 --allow-destroy 101").says("--allow-destroy 111");
    let hold = lab.hold("POST /qemu$", "before");
    lab.start_apply("--replace 101 --allow-destroy cluster").until(&hold).kill();
    lab.plan().is(&["create vm.db[0]", "replace vm.cache[0]"]);
    lab.apply("--target 101").succeeds().leaves_alone(111);
    assert_eq!(lab.plan().change("vm.cache[0]")["code"], "replace_with");
    assert_eq!(destroyed(&lab.converge_with("--allow-destroy 111")), [111]);
}

#[test]
fn a_companion_that_is_made_again_counts_as_replaced() {
    let lab = Lab::applied(pairs("vm.db[count.index]"));
    lab.delete(101);
    lab.plan().is(&["create vm.db[0]", "replace vm.cache[0]"]);
    lab.apply("--target 101").succeeds().leaves_alone(111);
    assert_eq!(destroyed(&lab.converge_with("--allow-destroy 111")), [111]);
}

#[test]
fn replace_with_takes_bare_addresses_in_hcl_and_other_kinds() {
    let lab = Lab::new();
    lab.select("-f cluster.hcl");
    lab.write(
        "cluster.hcl",
        "pool \"team\" {}\nvm \"web\" {\n  vmid = 104\n  lifecycle { replace_with = [pool.team] }\n}\n",
    );
    lab.converge();
    assert_eq!(destroyed(&lab.converge_with("--replace pool.team --allow-destroy 104")), [104]);
}

#[test]
fn a_wrong_entry_of_replace_with_is_an_error_at_its_line() {
    for (entry, complaint) in [
        ("vm.dv", "is not declared"),
        ("vm.db[2]", "vm.db[2], which is not declared"),
        ("vm.db[each.key]", "needs a block with `for_each`"),
        ("${vm.db[0].vmid}", "takes addresses"),
        ("vm.cache", "cycle"),
    ] {
        Lab::with(pairs(entry)).rejects_at("replace_with").says(complaint);
    }
}
