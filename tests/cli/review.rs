//! What a reviewer or a pipeline reads: Markdown, graphs, the history and events.

use pulldown_cmark::{Event as Markup, Options, Parser, Tag};

use crate::support::*;

const HOSTILE: &str =
    "```\n````\n</details></table>\n# Approved | yes <img src=x> @all\u{1b}[2J\u{9b}2J\u{202e}\u{7f}\rgone";

fn has_hazard(text: &str) -> bool {
    text.chars().any(|c| c.is_control() && c != '\n' || c == '\u{202e}')
}

/// A manifest that collides with a guest whose notes are `notes`, under an instance key that is `key`.
fn colliding(key: &str, notes: &str) -> Lab {
    let lab =
        Lab::with(format!("vm: {{ web: {{ for_each: [{}], vmid: 104, name: web, description: Ours }} }}", json!(key)));
    lab.create_vm(104, "name=theirs");
    lab.describe(104, notes);
    lab
}

/// The elements of a page, without its text.
fn layout(page: &str) -> Vec<String> {
    let element = |event| match event {
        Markup::Start(Tag::Heading { level, .. }) => Some(level.to_string()),
        Markup::Start(tag) => Some(format!("{tag:?}")),
        Markup::Html(html) | Markup::InlineHtml(html) if !["<code>", "</code>"].contains(&&*html) => {
            Some(html.to_string())
        }
        _ => None,
    };
    Parser::new_ext(page, Options::all()).filter_map(element).collect()
}

#[test]
fn no_name_or_notes_break_out_of_the_markdown() {
    let page = |lab: Lab| lab.pxctl("plan --format markdown").exits(3).stdout.clone();
    let plain = page(colliding("a", "Notes"));
    assert!(plain.contains("| **overwrite** | `vm.web[\"a\"]` | `104 on pve1` | `--overwrite 104` |"), "{plain}");
    for key in ["a|b", "`a` **b**", "</code><h1>", "\\|", "[a](b) $c$ ~~d~~", "a\n\n# b"] {
        let hostile = page(colliding(key, HOSTILE));
        assert_eq!(layout(&hostile), layout(&plain), "{hostile}");
        assert!(hostile.contains("Approved") && !has_hazard(&hostile), "{hostile}");
    }
}

#[test]
fn control_characters_from_the_cluster_reach_no_output() {
    let lab = colliding("a", HOSTILE);
    lab.admin_with("POST /pools poolid=team", &[("comment", "a\u{1b}[2J\u{9b}\u{202e}b")]);
    lab.set_env("CLICOLOR_FORCE", "1");
    let colour = regex::Regex::new("\u{1b}\\[[0-9;]*m").unwrap();
    lab.fault("* /config$", json!({ "effect": "status", "status": 500, "message": HOSTILE }));
    for command in [
        "plan",
        "plan --format json",
        "graph",
        "export",
        "export --format hcl",
        "apply --yes --overwrite 104 --format json",
        "apply --yes --overwrite 104",
        "history",
        "history --format json",
        "import --all --yes",
        "state show pool.team",
    ] {
        let run = lab.pxctl(command);
        run.check(!run.stdout.is_empty(), "expected output");
        run.check(
            !has_hazard(&colour.replace_all(&format!("{}{}", run.stdout, run.stderr), "")),
            "a control character",
        );
    }
    let history = lab.pxctl("history --format json").json();
    let attributes = history["changes"][0]["attributes"].as_array().unwrap();
    assert!(attributes.iter().any(|it| it["before"] == HOSTILE), "{history}");
    lab.assert_settled();
}

const WEB: &str = "
    pool: { team: {} }
    vm:
      db: { vmid: 101, pool: team }
      app: { for_each: ['a', 'b\"];x'], depends_on: [vm.db] }
";

#[test]
fn a_graph_joins_blocks_and_colours_the_planned_actions() {
    let lab = Lab::with(WEB);
    lab.converge_with("--target vm.db --target vm.app");
    lab.edit("vmid: 101", "vmid: 101, tags: [new]");
    lab.edit("'a', ", "'c', ");
    lab.edit("for_each:", "name: '${substr(each.key, 0, 1)}', for_each:");
    let dot = lab.pxctl("graph").succeeds().writes_nothing().stdout.clone();
    for line in [
        r##"n0_0 [label="pool.team", fillcolor="#ffffff"]"##,
        r##"n2_0 [label="vm.db\nupdate", fillcolor="#ffe8a3"]"##,
        r##"[label="vm.app[\"c\"]\ncreate", fillcolor="#b7e4c7"]"##,
        r##"[label="vm.app[\"a\"]\ndestroy", fillcolor="#f8b4b4"]"##,
        "n0_0 -> n2_0\n  n2_0 -> n1_0 [lhead=cluster_1]\n}",
    ] {
        assert!(dot.contains(line), "{line} is not in\n{dot}");
    }
    let mermaid = lab.pxctl("graph --format mermaid").succeeds().stdout.clone();
    assert!(mermaid.contains("n2_0[\"vm.db<br>update\"]:::update\n  n0_0 --> n2_0\n  n2_0 --> g1\n"), "{mermaid}");
    assert!(mermaid.lines().all(|line| [0, 2].contains(&line.matches('"').count())), "{mermaid}");
}

#[test]
fn the_history_says_who_changed_what_and_holds_no_secret() {
    let lab = Lab::with(
        vm(&["memory: 1G", "state: stopped", "cloud_init: { storage: local-lvm, password: '${var.word}' }"])
            + "variables: { word: {} }",
    );
    lab.set_env("PXCTL_VAR_word", "first-secret");
    lab.set_env("PXCTL_ACTOR", "ann");
    lab.pxctl("history").succeeds().says("nothing yet");
    lab.converge();
    lab.set_env("PXCTL_VAR_word", "second-secret");
    lab.set_env("PXCTL_ACTOR", "ben");
    lab.edit("1G", "2G");
    lab.fault("* /config$", json!({ "effect": "status", "status": 500, "message": "disk on fire" }));
    lab.apply("").exits(1);
    lab.converge();
    lab.pxctl("state mv vm.web vm.front").succeeds();
    lab.pxctl("state rm vm.front").succeeds();
    lab.pxctl("import vm 104").succeeds();
    lab.converge();

    let changes = lab.pxctl("history --format json").succeeds().json()["changes"].take();
    let told = |it: &Value| {
        format!("{} {} {} {}", it["person"], it["action"], it["vmid"], it["outcome"] == "ok").replace('"', "")
    };
    let told: Vec<String> = changes.as_array().unwrap().iter().map(told).collect();
    let expected = ["ann create 104 true", "ben update 104 false", "ben update 104 true", "ben move 104 true"];
    assert_eq!(told[..6], [&expected[..], &["ben release 104 true", "ben import 104 true"]].concat());
    assert_eq!(changes[0]["user"], "root@pam!sandbox");
    lab.pxctl("history vm.web").says("1G → 2G").says("disk on fire").says("(sensitive) → (sensitive)");
    lab.pxctl("history vm.front").says("was vm.web").never_says("create");
    lab.pxctl("history 104 -n 1").succeeds().never_says("by ann");
    lab.pxctl("history 999").exits(1).says("nothing about 999");
    ["first-secret", "second-secret"].iter().for_each(|secret| lab.assert_never_leaked(secret));
}

fn events(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn names(events: &[Value]) -> Vec<&str> {
    let mut names: Vec<&str> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    names.dedup();
    names
}

#[test]
fn an_apply_streams_its_events_and_always_ends_with_its_exit_code() {
    let lab = Lab::with(vm(&[]) + "outputs: { id: '${vm.web.vmid}' }");
    let start = lab.hold("POST /status/start$", "before");
    let running = lab.start_apply("--format json").until(&start);
    assert!(running.stdout_so_far().contains(r#""message":"starting""#));
    start.release();
    let all = events(running.finish().succeeds());
    assert_eq!(names(&all), ["plan", "step", "done", "summary", "end"]);
    assert_eq!(all[0]["plan"]["summary"], json!({ "create": 1 }));
    let [.., done, summary, end] = &all[..] else { panic!() };
    assert_eq!((&done["address"], &done["vmid"], &end["exit_code"]), (&json!("vm.web"), &json!(104), &json!(0)));
    assert_eq!((&summary["done"], &summary["outputs"]), (&json!({ "create": 1 }), &json!({ "id": 104 })));
    lab.assert_settled();

    lab.manifest(NOTHING);
    let refused = events(lab.apply("--format json").exits(3));
    assert_eq!((names(&refused), &refused[2]["exit_code"]), (vec!["plan", "error", "end"], &json!(3)));
    lab.manifest("vm: { web: { coers: 2 } }");
    let invalid = events(lab.apply("--format json").exits(1));
    assert_eq!(
        (names(&invalid), &invalid[0]["file"], &invalid[0]["line"]),
        (vec!["error", "end"], &json!("cluster.yaml"), &json!(1))
    );

    lab.manifest(NOTHING);
    lab.fault("DELETE /qemu/104$", json!({ "effect": "status", "status": 500, "message": "disk on fire" }));
    let failed = events(lab.pxctl("destroy --yes --format json").exits(1));
    assert!(failed.iter().any(|it| it["status"] == "failed" && it["message"].as_str().unwrap().contains("on fire")));
    assert_eq!(names(&events(lab.pxctl("destroy --yes --format json").succeeds())).last(), Some(&"end"));
    assert!(lab.vmids().is_empty());
    lab.assert_settled();
}

#[test]
fn a_long_plan_fits_a_comment_and_keeps_what_needs_attention() {
    let lab = Lab::new();
    lab.admin("POST /pools poolid=taken");
    for (count, rows_are_cut) in [(900, false), (3000, true)] {
        let pools: String = (0..count).map(|it| format!("  many_{it}: {{ comment: {} }}\n", "x".repeat(60))).collect();
        lab.manifest(format!("pool:\n{pools}  taken: {{}}"));
        let page = lab.pxctl("plan --format markdown").exits(3).stdout.clone();
        assert!(page.len() <= 60_000, "{}", page.len());
        assert!(page.contains("** | `pool.taken` |"));
        assert!(page.contains("lines are left out"));
        assert_eq!(page.contains("The table leaves out"), rows_are_cut);
        assert_eq!(layout(&page).last().unwrap().trim(), "</details>");
    }
}
