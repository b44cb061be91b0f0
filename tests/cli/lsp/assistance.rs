//! Completion, hover, definitions and formatting.

use super::*;

/// A stack of which `a.yaml` or `a.hcl` is to be a part.
fn stack() -> Lab {
    let lab = Lab::new();
    let declarations = "stack: s
variables:
  size: { type: number, description: 'How <b>many</b>' }
locals:
  net: { bridge: vmbr0 }
pool:
  team: {}
vm:
  db:
    disks:
      scsi3: { size: 8G }
  worker: { count: 2 }
data:
  nodes:
    all: {}
modules:
  site: { source: ./site }
";
    lab.write("main.yaml", declarations);
    lab.write(
        "site/main.hcl",
        "variable \"zone\" {}\n\noutput \"url\" {\n  description = \"Where it is\"\n  value = 1\n}\n",
    );
    lab
}

/// Each case is a text, and what it has to offer. A word with a `!` must not be offered.
fn assert_offers(name: &str, cases: &[(&str, &str)]) {
    let lab = stack();
    let mut editor = Editor::start(&lab);
    let mut wrong = Vec::new();
    for (text, expected) in cases {
        let items = editor.ask("completion", name, text);
        let labels: Vec<&str> =
            items.as_array().into_iter().flatten().map(|it| it["label"].as_str().unwrap()).collect();
        let holds = |word: &str| word.strip_prefix('!').map_or(labels.contains(&word), |word| !labels.contains(&word));
        if !expected.split_whitespace().all(holds) || expected.is_empty() != labels.is_empty() {
            wrong.push(format!("{text:?} should offer {expected:?}, not {:?}", &labels[..labels.len().min(12)]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn yaml_is_completed_while_it_does_not_parse() {
    assert_offers(
        "a.yaml",
        &[
            ("‸", "vm container variables checks cluster data !variable"),
            ("pool: {}\ncont‸\n", "container !pool"),
            ("data:\n  ‸", "nodes vm http"),
            ("vm:\n  ‸", ""),
            ("vm:\n  web:\n    cores: 2\n    mem‸\n    name: a\n", "memory count lifecycle !cores !name !ipv4"),
            ("vm:\n  web:\n    disks:\n      scsi0: {}\n      ‸", "scsi1 virtio0 !scsi0"),
            ("vm:\n  web:\n    disks:\n      scsi0: { size: 8G, ‸\n", "storage discard !size"),
            ("vm:\n  web: { disks: { scsi0: { discard: ‸ } } }\n", "on ignore"),
            ("vm:\n  web:\n    state: ru‸\n", "running stopped !var"),
            ("vm:\n  web:\n    template: ‸\n", "true false"),
            ("vm:\n  web:\n    pool: ‸\n", "team"),
            ("firewall:\n  a:\n    rules:\n    - type: in\n    - dport: 1\n      ‸", "type action !dport"),
            ("firewall:\n  a:\n    rules:\n      - { type: ‸", "in out"),
            ("storage:\n  a:\n    type: nfs\n    ‸", "export server !thinpool"),
            ("storage:\n  a:\n    content:\n      - im‸", "images iso"),
            ("variables:\n  a:\n    type: ‸", "string list(string)"),
            ("modules:\n  b:\n    source: site\n    inputs:\n      ‸", "zone"),
            ("vm:\n  web:\n    name: a-${‸", "var local vm module data path format !each !count"),
            ("vm:\n  web:\n    name: ${‸}\n    count: 2\n", "count !each"),
            ("vm:\n  web:\n    name: ${var.‸\nvariables:\n  later: {}\n", "size later !format"),
            ("vm:\n  web: { name: \"🦀 ${join(\\\"-\\\", vm.‸)}\" }\n", "db worker web"),
            ("outputs:\n  a: ${vm.db.‸}\n", "ipv4 vmid !count"),
            ("outputs:\n  a: ${vm.db.disks.‸}\n", "scsi3 !scsi0"),
            ("outputs:\n  a: ${vm.worker.‸}\n", ""),
            ("outputs:\n  a: ${vm.worker[var.a[0]].‸}\n", "ipv4"),
            ("outputs:\n  a: ${data.nodes.all.‸}\n", "names"),
            ("outputs:\n  a: ${module.site.‸}\n", "url !zone"),
            ("outputs:\n  a: ${local.net.‸}\n", "bridge"),
            ("outputs:\n  a: '${[for key, item in var.a : ‸'\n", "key item"),
            ("vm:\n  web:\n    description: |\n      cores: 1\n      ${var.s‸\n", "size"),
            ("vm:\n  web:\n    description: |\n      mem‸\n", ""),
            ("vm:\n  web:\n    name: $${var.‸}\n", ""),
            ("vm:\n  web:\n    # mem‸\n", ""),
            ("vm:\n  web:\n    depends_on: [vm.‸]\n", "db"),
            ("vm:\n  web:\n    depends_on:\n      - ‸", "vm module !var !format"),
            ("vm:\n  web:\n    lifecycle: { ignore_changes: [‸] }\n", "tags memory"),
        ],
    );
}

#[test]
fn hcl_is_completed_while_it_does_not_parse() {
    assert_offers(
        "a.hcl",
        &[
            ("vm \"a\" {}\n‸", "vm variable module output check !variables"),
            ("data \"‸\"", "nodes http"),
            ("vm \"‸\" {}", ""),
            ("vm \"web\" {\n  cores = 2\n  mem‸\n", "memory for_each !cores"),
            ("vm \"web\" {\n  lifecycle {\n    ‸\n  }\n}\n", "protect"),
            ("vm \"web\" {\n  disks = { scsi0 = { size = \"8G\", ‸ } }\n}\n", "storage !size"),
            ("vm \"web\" {\n  disks \"scsi0\" {\n    ‸", "storage"),
            ("firewall \"a\" {\n  rules = [{ type = \"in\" }, { ‸", "type action"),
            ("storage \"a\" {\n  type = \"nfs\"\n  ‸\n}", "export !thinpool"),
            ("vm \"web\" {\n  state = \"‸\n}\n", "running !var"),
            ("vm \"web\" {\n  for_each = var.a\n  state = ‸\n}\n", "running var each upper"),
            ("vm \"web\" {\n  name = \"a-${var.‸\n}\nvariable \"later\" {}\n", "size later"),
            ("vm \"web\" {\n  description = <<E\n${upper(vm.worker[*].‸)}\nE\n}\n", "name"),
            ("output \"a\" { value = { for k in module.‸", "site"),
            ("module \"b\" {\n  source = \"./site\"\n  inputs = { ‸ }\n}\n", "zone"),
            ("variable \"a\" { type = ‸ }", "number !var"),
            ("vm \"web\" {\n  // var.‸\n}\n", ""),
        ],
    );
}

#[test]
fn a_completion_replaces_the_word_and_leaves_valid_syntax() {
    let lab = stack();
    let mut editor = Editor::start(&lab);
    for (name, text, label, expected) in [
        ("a.yaml", "vm:\n  a: { name: 🦀, mem‸ }", "memory", "1:17-20 memory: "),
        ("a.yaml", "vm:\n  a:\n    me‸m: 1G", "memory", "2:4-7 memory"),
        ("a.yaml", "outputs:\n  a: ${var.s‸}", "size", "1:11-12 size"),
        ("a.hcl", "vm \"b\" {\n  ‸\n}", "cores", "1:2-2 cores = "),
        ("a.hcl", "vm \"b\" { state = r‸ }", "running", "0:17-18 \"running\""),
        ("a.hcl", "vm \"b\" { state = \"r‸\" }", "running", "0:18-19 running"),
    ] {
        let items = editor.ask("completion", name, text);
        let edit = &items.as_array().unwrap().iter().find(|item| item["label"] == label).unwrap()["textEdit"];
        assert_eq!(format!("{} {}", place(&edit["range"]), edit["newText"].as_str().unwrap()), expected);
    }
}

#[test]
fn hover_tells_what_explain_does() {
    let lab = stack();
    let doc =
        |path: &str| lab.run(&format!("explain {path}")).succeeds().stdout.lines().nth(1).unwrap().trim().to_owned();
    let mut editor = Editor::start(&lab);
    for (name, text, expected) in [
        ("a.yaml", "v‸m: {}", doc("vm")),
        ("a.yaml", "vm:\n  a:\n    disks: { scsi1: { dis‸card: on } }", doc("vm.disks.scsi1.discard")),
        ("a.yaml", "vm:\n  a:\n    co‸res: 2", "- Default: 1".to_owned()),
        ("a.yaml", "outputs:\n  a: ${vm.worker[0].ip‸v4}", doc("vm.ipv4")),
        ("a.yaml", "outputs:\n  a: ${var.si‸ze}", "How \\<b\\>many\\</b\\>\n\nType: number".to_owned()),
        ("a.hcl", "vm \"b\" {\n  lifecycle { prot‸ect = true }\n}", doc("vm.lifecycle.protect")),
        ("a.hcl", "vm \"b\" { cou‸nt = 2 }", doc("vm.count")),
        ("a.hcl", "output \"b\" { value = module.site.u‸rl }", "Where it is".to_owned()),
        ("a.hcl", "output \"b\" { value = jo‸in(1) }", "join() takes".to_owned()),
        (
            "a.hcl",
            "variable \"b\" { type = map(object({ a = string })) }\nlocals { b = var.‸b }",
            "map(object(…))".to_owned(),
        ),
    ] {
        let hover = editor.ask("hover", name, text);
        assert!(hover["contents"]["value"].as_str().is_some_and(|it| it.contains(&expected)), "{text}: {hover}");
    }
    assert_eq!(editor.ask("hover", "a.yaml", "vm:\n  a:\n    no‸ne: 1"), Value::Null);
}

#[test]
fn a_name_leads_to_its_declaration_in_either_format() {
    let lab = stack();
    let mut editor = Editor::start(&lab);
    for (name, text, file, expected) in [
        ("a.yaml", "outputs:\n  a: 🦀 ${var.si‸ze}", "main.yaml", "2:2-6"),
        ("a.yaml", "outputs:\n  a: ${v‸m.db.vmid}", "main.yaml", "8:2-4"),
        ("a.yaml", "outputs:\n  a: ${vm.db.disks.sc‸si3.size}", "main.yaml", "10:6-11"),
        ("a.yaml", "vm:\n  a: { depends_on: [vm.d‸b] }", "main.yaml", "8:2-4"),
        ("a.yaml", "x-a: &base {}\nvm:\n  a:\n    <<: *ba‸se", "a.yaml", "0:5-10"),
        ("a.yaml", "modules:\n  b: { source: ./si‸te }", "site/main.hcl", "0:0-0"),
        ("a.hcl", "locals { b = ‸data.nodes.all.names", "main.yaml", "14:4-7"),
        ("a.hcl", "locals { b = module.si‸te.url }", "main.yaml", "16:2-6"),
        ("a.hcl", "locals { b = module.site.u‸rl }", "site/main.hcl", "2:8-11"),
        ("a.hcl", "module \"c\" {\n  source = \"./site\"\n  inputs = { zo‸ne = 1 }\n}", "site/main.hcl", "0:10-14"),
    ] {
        let found = editor.ask("definition", name, text);
        assert_eq!((&found["uri"], place(&found["range"]).as_str()), (&json!(editor.uri(file)), expected), "{text}");
    }
    assert_eq!(editor.ask("definition", "a.hcl", "locals { b = var.no‸ne }"), Value::Null);
}

#[test]
fn formatting_gives_what_fmt_writes() {
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    for (name, text, last) in
        [("a.yaml", "pool:\r\n    a:  {comment: 🦀}", "0:0-21"), ("a.hcl", "pool b{\ncomment=1\n}\n", "0:0-0")]
    {
        let edits = editor.ask("formatting", name, text);
        lab.write(name, text);
        lab.run("fmt").succeeds();
        assert_eq!((&edits[0]["newText"], place(&edits[0]["range"]).as_str()), (&json!(lab.read(name)), last));
        assert_eq!(editor.ask("formatting", name, &lab.read(name)), json!([]));
    }
    assert_eq!(editor.ask("formatting", "a.hcl", "pool \"b\" {"), Value::Null);
}
