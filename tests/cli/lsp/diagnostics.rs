use super::*;

const NONE: [&str; 0] = [];

#[track_caller]
fn assert_one(problems: &[String], start: &str) {
    assert!(matches!(problems, [only] if only.starts_with(start)), "{problems:?}");
}

#[test]
fn an_unsaved_buffer_is_checked_at_each_edit_in_utf16_columns() {
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    editor.open("new folder/ä.yaml", "\u{feff}pool: { a: { comment: 🦀é, coment: x } }\r\n");
    assert_one(&editor.problems("new folder/ä.yaml"), "0:28-34 ");
    assert!(editor.heard.contains("help: did you mean `comment`?"));
    editor.change("new folder/ä.yaml", "pool:\r\n  a: {}\r\n");
    assert_eq!(editor.problems("new folder/ä.yaml"), NONE);

    editor.open("a.hcl", "pool \"a\" {\r\n  comment = \"🦀 ${var.nope}\"\r\n}\r\n");
    assert_one(&editor.problems("a.hcl"), "1:18-26 `var.nope` is not declared");
    let range = json!({ "start": { "line": 1, "character": 18 }, "end": { "line": 1, "character": 26 } });
    editor.revise("textDocument/didChange", "a.hcl", json!({ "contentChanges": [{ "range": range, "text": "1" }] }));
    assert_eq!(editor.problems("a.hcl"), NONE);
    editor.change("a.hcl", "pool \"a\" {\n  comment = = 1\n}\n");
    assert!(editor.problems("a.hcl")[0].contains("syntax error"));
}

#[test]
fn an_edit_shows_in_the_other_files_of_its_stack_and_in_its_callers() {
    let lab = Lab::new();
    let variables = "variables:\n  text: { default: a }\n";
    let module = "variable \"note\" {}\npool \"a\" { comment = \"${var.note} ${file(\"${path.root}/motd\")}\" }\n";
    lab.write("envs/dev/variables.yaml", variables);
    lab.write("envs/dev/motd", "hello");
    lab.write("envs/dev/user-data.yaml", "#cloud-config\npackages: [nginx]\n");
    lab.write(
        "envs/dev/main.yaml",
        "modules:\n  site:\n    source: ../../site\n    inputs:\n      note: ${var.text}\n",
    );
    lab.write("site/main.hcl", module);
    let mut editor = Editor::start(&lab);

    editor.open("site/main.hcl", module);
    assert_eq!(editor.problems("site/main.hcl"), NONE);
    editor.change("site/main.hcl", "pool \"a\" {}\n");
    assert_one(&editor.problems("envs/dev/main.yaml"), "4:6-10 module `site` has no variable `note`");
    editor.change("site/main.hcl", module);
    assert_eq!(editor.problems("envs/dev/main.yaml"), NONE);

    editor.open("envs/dev/variables.yaml", &variables.replace("text", "other"));
    assert_one(&editor.problems("envs/dev/main.yaml"), "4:14-22 `var.text` is not declared");
    editor.notify("textDocument/didClose", json!({ "textDocument": { "uri": editor.uri("envs/dev/variables.yaml") } }));
    editor.change("site/main.hcl", module);
    assert_eq!(editor.problems("envs/dev/main.yaml"), NONE);

    lab.write("envs/dev/variables.yaml", "locals: {}\n");
    editor.notify("workspace/didChangeWatchedFiles", json!({ "changes": [] }));
    editor.wait(|message| message["params"]["diagnostics"][0].is_object());
    assert_one(&editor.problems("envs/dev/main.yaml"), "4:14-22 ");
}

#[test]
fn stacks_that_share_a_folder_are_checked_apart() {
    let lab = Lab::new();
    let pool = "pool:\n  a:\n    comment: ${local.text}\n";
    lab.write("named/common.yaml", "locals: { text: a }\n");
    for (name, text) in [
        ("named/dev.yaml", format!("stack: dev\n{pool}")),
        ("named/prod.yaml", format!("stack: prod\n{pool}")),
        ("copies/dev.yaml", "pool: { a: {} }\n".to_owned()),
        ("copies/prod.yaml", "pool: { a: {} }\n".to_owned()),
        ("twice/a.yaml", "stack: a\npool: { a: {} }\n".to_owned()),
    ] {
        lab.write(name, text);
    }
    let mut editor = Editor::start(&lab);
    for name in ["named/dev.yaml", "named/prod.yaml", "named/common.yaml", "copies/dev.yaml", "copies/prod.yaml"] {
        editor.open(name, &lab.read(name));
    }
    assert!(editor.diagnostics.values().all(|list| *list == json!([])), "{:?}", editor.diagnostics);
    editor.open("twice/b.yaml", "pool: { a: {} }\n");
    assert_one(&editor.problems("twice/b.yaml"), "0:8-9 `pool.a` is declared twice");
    let first = &editor.diagnostics[&editor.uri("twice/b.yaml")][0]["relatedInformation"][0]["location"];
    assert_eq!((&first["uri"], place(&first["range"])), (&json!(editor.uri("twice/a.yaml")), "1:8-9".to_owned()));
}

#[test]
fn the_files_of_the_last_plan_make_the_stack() {
    let lab = Lab::new();
    lab.write("a/pools.yaml", "pool: { a: { comment: '${var.size}' } }\n");
    lab.write("b/variables.yaml", "variables: { size: { type: number } }\n");
    lab.write("values.tfvars", "size = 1\n");
    lab.run("plan --stack s -f a -f b --var-file values.tfvars").succeeds();
    let mut editor = Editor::start(&lab);
    editor.open("a/pools.yaml", &lab.read("a/pools.yaml"));
    assert_eq!(editor.problems("a/pools.yaml"), NONE);
    editor.open("values.tfvars", "size = \"large\"\n");
    assert_one(&editor.problems("values.tfvars"), "0:7-14 variable `size`");
}

#[test]
fn a_check_that_fails_has_its_own_level() {
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    for (level, severity) in [("error", 1), ("warning", 2)] {
        editor
            .open("a.yaml", &format!("checks:\n  a: {{ condition: false, error_message: too few, level: {level} }}\n"));
        assert_one(&editor.problems("a.yaml"), "1:");
        assert!(editor.problems("a.yaml")[0].contains("too few"));
        assert_eq!(editor.diagnostics[&editor.uri("a.yaml")][0]["severity"], severity);
    }
}

#[test]
fn no_example_has_a_diagnostic() {
    let lab = Lab::new();
    lab.copy_from(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"));
    let mut editor = Editor::start(&lab);
    for entry in walkdir::WalkDir::new(lab.path("")).into_iter().map(Result::unwrap) {
        let name = entry.path().strip_prefix(lab.path("")).unwrap().to_str().unwrap();
        if [".yaml", ".yml", ".hcl"].iter().any(|end| name.ends_with(end)) {
            editor.open(name, &lab.read(name));
            assert_eq!(editor.problems(name), NONE, "{name}");
            editor.notify("textDocument/didClose", json!({ "textDocument": { "uri": editor.uri(name) } }));
        }
    }
    assert!(editor.diagnostics.len() > 20);
}

#[test]
fn what_is_no_manifest_is_not_checked_as_one() {
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    for (name, text) in [
        ("user-data.yaml", "#cloud-config\nuser: [\n"),
        ("compose.yaml", "services:\n    a: {}\nvolumes: {}\n"),
        ("secrets.yaml", "vm: ENC[AES256_GCM,data:Zg==]\nsops:\n    version: 3\n"),
        ("notes.txt", "vm: 1\n"),
    ] {
        editor.open(name, text);
        assert_eq!(editor.problems(name), NONE, "{name}");
        let edits = editor.request("textDocument/formatting", json!({ "textDocument": { "uri": editor.uri(name) } }));
        assert_eq!(edits, Value::Null);
    }
    editor.open(
        "tests/a.yaml",
        "variables: { size: 2 }\nsteps:\n  first: { command: plan, expect: { conditions: [true] } }\n",
    );
    assert_eq!(editor.problems("tests/a.yaml"), NONE);
    editor.change("tests/a.yaml", "steps:\n\t- command: plan\n");
    assert_one(&editor.problems("tests/a.yaml"), "1:");
    editor.open("tests/b.hcl", "step \"first\" {\n  command = \"apply\"\n  expcet {}\n}\n");
    assert_one(&editor.problems("tests/b.hcl"), "2:2-8 unknown key `expcet`");
    editor.open("typo.yaml", "vms:\n  web: {}\n");
    assert_one(&editor.problems("typo.yaml"), "0:0-3 unknown key `vms`");
}

#[test]
fn it_contacts_nothing_runs_nothing_and_shows_no_secret() {
    let lab = Lab::new();
    let text = "
variables:
  key: { sensitive: true, default: hunter2hunter2 }
ephemeral:
  command:
    a: { args: [touch, ran] }
  sops:
    b: { path: secrets.yaml }
data:
  nodes:
    all: {}
user:
  a: { name: a@pve, password: '${ephemeral.command.a.value}' }
vm:
  a:
    cores: ${var.key}
    description: ${length(data.nodes.all.names)}
";
    let requests = lab.log_length();
    let mut editor = Editor::start(&lab);
    editor.ask("hover", "a.yaml", &text.replace("var.key", "var.k‸ey"));
    assert_one(&editor.problems("a.yaml"), "15:");
    editor.ask("completion", "a.yaml", &text.replace("var.key", "var.‸"));
    editor.change("a.yaml", "cluster: { password: hunter2,hunter2 }\n");
    assert!(!editor.problems("a.yaml").is_empty());
    assert!(!editor.heard.contains("hunter2hunter2") && !editor.heard.contains("hunter2,"), "{}", editor.heard);
    assert_eq!(lab.log_length(), requests);
    assert_eq!(std::fs::read_dir(lab.path("")).unwrap().count(), 0);
}
