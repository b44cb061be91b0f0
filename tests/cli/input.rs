//! Manifests as people really write and save them.

use crate::support::*;

#[test]
fn every_way_to_write_a_manifest_gives_the_same_plan() {
    let clean = vm(&["onboot: true", "cores: 2", "description: Grüße"]);
    let lab = Lab::with(&clean);
    let expected = lab.plan().is(&["create vm.web"]).json()["changes"].take();
    let marked = format!("\u{feff}{clean}");
    let merged = "x-base: &base { node: pve1, onboot: true, cores: 1 }\n\
                  vm: { web: { <<: *base, vmid: 104, cores: 2, description: Grüße } }";
    for bytes in [
        marked.clone().into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.replace("true", "True").into_bytes(),
        clean.replace("true", "yes").into_bytes(),
        merged.into(),
    ] {
        lab.write("cluster.yaml", bytes);
        assert_eq!(lab.plan().json()["changes"], expected);
    }
    lab.cd("hcl");
    lab.write(
        "cluster.hcl",
        "vm \"web\" {\nvmid = 104\nnode = \"pve1\"\nonboot = true\ncores = 2\ndescription = \"Grüße\"\n}\n",
    );
    assert_eq!(lab.run("plan --format json").json()["changes"], expected);
}

#[test]
fn utf16_is_read_by_its_byte_order_mark_and_refused_without_one() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let lab = Lab::with("pool: { team: { comment: '${file(\"comment.txt\")}' } }");
    lab.write("comment.txt", utf16("\u{feff}Grüße"));
    lab.pxctl("plan --out saved.json").succeeds().says("Grüße");
    lab.write("saved.json", utf16(&format!("\u{feff}{}", lab.read("saved.json"))));
    lab.run("apply saved.json").succeeds();
    assert_eq!(lab.admin("GET /pools")[0]["comment"], "Grüße");

    lab.write("comment.txt", b"one\nGr\xfc\xdfe");
    lab.rejects_at("file(").says("comment.txt").says("line 2 is neither UTF-8 nor UTF-16");
    lab.write("cluster.yaml", utf16("pool: { team: {} }"));
    lab.apply("").exits(1).writes_nothing().says("cluster.yaml:1:2").says("byte order mark").says("save it as UTF-8");
    lab.write("old.tfstate", utf16("{}"));
    lab.manifest("pool: { team: {} }");
    lab.pxctl("import --from-tfstate old.tfstate").exits(1).says("old.tfstate").says("byte order mark");
}

#[test]
fn a_mistake_is_reported_at_its_place_with_a_hint() {
    let lab = Lab::new();
    for (line, hint) in [
        ("memroy: 4G", "`memory`"),
        ("cores: many", "number"),
        ("node: pve2", "node"),
        ("name: ${var.typo}", "typo"),
        ("name: ${vm.typo.name}", "vm.typo"),
        ("depends_on: [vm.typo]", "vm.typo"),
        ("networks: { net0: { ip: ${var.x}/24 } }", "\"${var.x}/24\""),
        ("description: echo ${HOME}", "$${HOME}"),
    ] {
        lab.manifest(vm(&[line]));
        lab.rejects_at(line).says(line).says(hint);
    }
    lab.write("cluster.yaml", "vm:\n  web:\n\tcores: 2\n");
    lab.rejects_at("cores").says("tab");
    lab.manifest("vms: {}");
    lab.rejects_at("vms").says("`vm`");
}

#[test]
fn all_mistakes_are_reported_in_one_run() {
    let lab = Lab::with(vm(&["memroy: 4G", "cores: many"]) + "pool: { team: { coment: x } }");
    lab.write("more.hcl", "vm \"db\" {\n  sokets = 2\n}\n");
    for command in ["validate", "plan"] {
        let run = lab.pxctl(&format!("{command} -f more.hcl"));
        run.exits(1).says("cluster.yaml:5:5").says("cluster.yaml:6").says("cluster.yaml:7").says("more.hcl:2:3");
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn a_cycle_names_its_members() {
    let lab = Lab::with(
        "
        locals: { label: '${vm.b.name}' }
        vm:
          a: { name: '${local.label}' }
          b: { name: b, depends_on: [vm.a] }",
    );
    for command in ["validate", "plan"] {
        lab.pxctl(command).exits(1).says("cycle").says("vm.a").says("vm.b").says("local.label").says("cluster.yaml:");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let doubling = |level: usize| format!("x-{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    let aliases = format!("x-0: &a0 [x]\n{}locals: {{ big: *a40 }}", (1..=40).map(doubling).collect::<String>());
    let lab = Lab::new();
    for (manifest, phrase) in [
        (format!("# {}", "x".repeat(17 << 20)), "16 MiB"),
        (format!("locals: {{ deep: {}{} }}", "[".repeat(100), "]".repeat(100)), "64"),
        ("vm: { many: { count: 100001 } }".into(), "100,000"),
        (aliases, "alias"),
        ("outputs: { big: '${setproduct(range(9999), range(9999))}' }".into(), "cluster.yaml:1"),
    ] {
        lab.write("cluster.yaml", manifest);
        lab.apply("").exits(1).writes_nothing().says(phrase);
    }
}

#[test]
fn a_folder_mixes_both_formats_and_names_the_stack() {
    let lab = Lab::new().on_files();
    lab.write("site/a.yml", "locals: { size: 2 }\nvm: { db: { vmid: 101, description: '${file(\"note.txt\")}' } }");
    lab.write("site/b.hcl", "vm \"app\" {\n  vmid = vm.db.vmid + 1\n  cores = local.size\n}\n");
    lab.write("site/note.txt", "Not ${interpolated}");
    lab.select("-f site");
    lab.converge();
    assert_eq!([lab.config(102, "cores"), lab.marker(102, "stack").unwrap()], ["2", "site"]);
    assert!(lab.config(101, "description").starts_with("Not ${interpolated}"));
    assert!(lab.path("site/.pxctl/site.db").exists());
}

#[test]
fn a_flag_beats_a_variable_file_which_beats_the_environment() {
    let lab = Lab::with("stack: site-${var.n}\nvariables: { n: { type: number, default: 1 } }");
    let stack = |flags| lab.plan_with(flags).json()["stack"].take();
    assert_eq!(stack(""), "site-1");
    lab.set_env("PXCTL_VAR_n", "2");
    assert_eq!(stack(""), "site-2");
    for (file, content) in [("v.yaml", "n: 3"), ("v.json", "{\"n\": 3}"), ("v.tfvars", "n = 3\n")] {
        lab.write(file, content);
        assert_eq!(lab.plan_with(&format!("--var-file {file}")).json()["stack"], "site-3");
    }
    assert_eq!(stack("--var n=4 --var-file v.yaml"), "site-4");
    assert_eq!(stack("--stack other"), "other");
    lab.pxctl("plan --var n=many").exits(1).says("number");
    lab.pxctl("plan --var typo=1").exits(1).says("typo");
}

#[test]
fn a_stack_name_cannot_leave_the_state_folder() {
    let lab = Lab::with(format!("stack: ../outside\n{}", vm(&[])));
    lab.apply("").exits(1).writes_nothing().says("../outside");
}

#[test]
fn a_cycle_does_not_hide_the_other_errors() {
    let lab = Lab::with("vm:\n  a: { depends_on: [vm.b], memroy: 1G }\n  b: { depends_on: [vm.a] }");
    lab.pxctl("validate").exits(1).says("vm.a → vm.b → vm.a").says("did you mean `memory`");
}
