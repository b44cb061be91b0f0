//! Plans that read well at scale: folded groups, changed outputs, suggested moves, and the count of an apply.

use crate::support::*;

fn group(count: u32, attributes: &[&str]) -> String {
    let count = format!("count: {count}");
    block(
        "vm",
        "web",
        &[&[&count, "vmid: ${200 + count.index}", "node: pve${count.index % 2 + 1}"], attributes].concat(),
    )
}

#[test]
fn like_members_are_one_entry_and_json_lists_each() {
    let lab = Lab::with(group(300, &["cores: 2", DISK]));
    let plan = lab.pxctl("plan");
    plan.succeeds().says("vm.web[0-299]").says("300 members").says("web-<index>").says("VMIDs 200-499");
    plan.says("on pve2: members 1, 3, 5,").says("300 to create");
    assert_eq!(plan.stdout.matches("cores").count(), 1, "{plan}");
    assert!(plan.stdout.lines().count() < 45, "{plan}");
    let page = lab.pxctl("plan --format markdown");
    page.says("| create | `vm.web[0-299]` | `300 members` |").never_says("left out");
    assert_eq!(lab.plan().json()["changes"].as_array().unwrap().len(), 300);
}

#[test]
fn folding_hides_no_value_no_loss_and_no_odd_member() {
    let lab = Lab::applied(group(5, &["state: stopped", "cores: 1", "tags: [a]", DISK]));
    lab.configure(204, "tags=b");
    lab.edit("cores: 1", "cores: ${2 + count.index * 2}");
    let plan = lab.pxctl("plan");
    plan.says("vm.web[0-3]").says("[3] 203 on pve2  cores 1 → 8").says("vm.web[4]").says("b → a");
    lab.converge();

    lab.edit("count: 5", "count: 1");
    let plan = lab.pxctl("plan");
    plan.says("vm.web[1-4]").says("Needs --allow-destroy 201,202,203,204");
    for vmid in 201..=204 {
        plan.says(&lab.volume(vmid, "scsi0"));
    }
    lab.converge_with("--allow-destroy 201,202,203,204");
    assert_eq!(lab.vmids(), [200]);
}

#[test]
fn each_collision_of_a_group_has_its_own_entry() {
    let lab = Lab::with(group(3, &["cores: 2"]).replace("pve${count.index % 2 + 1}", "pve1"));
    (200..203).for_each(|vmid| lab.create_vm(vmid, "name=theirs"));
    lab.pxctl("plan").exits(3).never_says("members").says("--overwrite 200").says("--overwrite 202");
}

#[test]
fn a_plan_shows_the_outputs_that_change() {
    let outputs = "outputs: { cores: '${vm.web.cores}', same: 1, gone: x, key: open-so-far }";
    let lab = Lab::applied(vm(&["cores: 1"]) + outputs);
    lab.pxctl("plan").never_says("Outputs");
    lab.edit("cores: 1", "cores: 2");
    lab.edit("gone: x", "added: [y]");
    lab.edit("open-so-far", "{ value: closed-now, sensitive: true }");
    let plan = lab.pxctl("plan");
    plan.says("~ cores  1 → 2").says("+ added  [\"y\"]").says("- gone").never_says("same");
    plan.never_says("open-so-far").never_says("closed-now");
    let changes = lab.plan().never_says("open-so-far").json()["output_changes"].take();
    assert_eq!(changes[1], json!({ "name": "cores", "before": 1, "after": 2 }));
    lab.converge();
    lab.pxctl("plan").never_says("Outputs");
}

#[test]
fn the_suggested_move_keeps_the_guests() {
    let rest = ["node: pve1", "state: stopped", "cores: 2", DISK];
    let of = |label: &str, repeat: &str| block("vm", label, &[&[repeat], &rest[..]].concat());
    for (before, after) in [
        (of("old", "tags: [a]"), of("new", "tags: [b]")),
        (of("old", "count: 2"), of("new", "count: 2")),
        (of("old", "count: 1"), of("old", "for_each: [a]")),
        (of("old", "tags: [a]"), of("new", "for_each: [a]")),
    ] {
        let lab = Lab::applied(before);
        let vmids = lab.vmids();
        lab.manifest(&after);
        let plan = lab.pxctl("plan");
        let from = plan.says("is much like vm.old").stdout.split("`lifecycle.moved_from: ").nth(1).unwrap();
        lab.manifest(format!("{after}    lifecycle: {{ moved_from: {} }}", from.split('`').next().unwrap()));
        let flags = if after.contains("[b]") { "" } else { "--restart cluster" };
        lab.converge_with(flags).disturbs_nothing();
        assert_eq!(lab.vmids(), vmids);
    }
}

#[test]
fn no_move_is_suggested_between_unlike_guests() {
    let lab = Lab::applied(block("vm", "old", &["state: stopped", "cores: 2", DISK]));
    lab.manifest(block("vm", "new", &["state: stopped", "memory: 4G", "cores: 8", NIC]));
    lab.pxctl("plan").says("destroy").never_says("moved_from");
}

#[test]
fn an_apply_counts_its_changes() {
    let lab = Lab::with("pool: { team: { count: 4 } }");
    let run = lab.converge();
    (1..=4).for_each(|done| _ = run.says(&format!(", {done} of 4\n")));
}
