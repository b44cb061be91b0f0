//! The kinds that keep files or run commands. The sweep and the planted secrets leave them to these tests.

mod files;
mod handover;
mod kills;
mod runs;
mod secrets;

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// A block of each kind with a secret in each attribute that takes one, and the file that it writes.
const SAMPLES: [(&str, &str); 3] = [
    (
        "run",
        "args: [sh, -c, 'echo $A; cat', '${var.s}'], triggers: ['${var.s}'], env: { A: '${var.s}' }, stdin: '${var.s}',
         output_file: out/it",
    ),
    ("local_file", "path: out/it, content: 'a ${var.s}'"),
    ("secret", "path: out/it"),
];

/// A lab whose commands find their programs.
fn lab_with(manifest: impl AsRef<str>) -> Lab {
    let lab = Lab::with(manifest);
    lab.set_env("PATH", &std::env::var("PATH").unwrap());
    lab
}

fn applied(manifest: impl AsRef<str>) -> Lab {
    let lab = lab_with(manifest);
    lab.converge();
    lab
}

fn mode(lab: &Lab, name: &str) -> u32 {
    lab.path(name).metadata().unwrap().permissions().mode() & 0o777
}

fn sample_lab(kind: &str) -> Lab {
    let (_, body) = SAMPLES.into_iter().find(|(name, _)| *name == kind).expect("every kind has a sample");
    let lab = lab_with(format!("variables: {{ s: {{ sensitive: true }} }}\n{kind}: {{ it: {{ {body} }} }}"));
    lab.set_env("PXCTL_VAR_s", "planted-zq7k");
    lab
}

fn samples() -> impl Iterator<Item = (&'static str, Lab)> {
    pxctl::testing::local_kind_names().into_iter().map(|kind| (kind, sample_lab(kind)))
}

#[test]
fn no_secret_reaches_anything_but_its_own_file() {
    for (kind, lab) in samples() {
        for format in ["text", "markdown", "json --out saved.plan"] {
            lab.pxctl(&format!("plan -vv --format {format}")).succeeds();
        }
        lab.converge_with("-vv");
        assert_eq!(mode(&lab, "out/it"), 0o600, "{kind}");
        let written = lab.read("out/it");
        lab.set_env("PXCTL_VAR_s", "changed-zq7k");
        lab.converge_with("-vv");
        for command in ["graph", "history", "status", &format!("state show {kind}.it"), "destroy --yes -vv"] {
            lab.pxctl(command).succeeds();
        }
        assert!(!lab.path("out/it").exists(), "{kind}");
        lab.assert_never_leaked("zq7k");
        lab.assert_never_leaked(written.trim());
    }
}

#[test]
fn a_simulated_run_writes_only_in_its_own_folder() {
    for (kind, lab) in samples() {
        lab.select("-f cluster.yaml --sandbox");
        lab.converge();
        assert!(!lab.path("out").exists(), "{kind}");
        assert_eq!(lab.read(".pxctl/sandbox/files/out%2Fit").is_empty(), kind == "run");
    }
}

#[test]
fn a_file_of_someone_elses_is_neither_overwritten_nor_shown() {
    for (kind, lab) in samples() {
        lab.write("out/it", "their own zq7k\n");
        for flags in [String::new(), format!("--overwrite {kind}.it --allow-destroy {kind}.it")] {
            let run = lab.apply(&flags);
            run.never_says("zq7k").check(run.code != Some(0) || kind == "secret" && !flags.is_empty(), "it went on");
            assert_eq!(lab.read("out/it"), "their own zq7k\n");
        }
    }
}

#[test]
fn their_files_are_found_from_any_folder() {
    for (kind, lab) in samples() {
        lab.converge();
        let written = lab.read("out/it");
        lab.spawn_through("cd out && exec \"$@\"", "plan --detailed-exitcode -f ../cluster.yaml").finish().succeeds();
        assert_eq!(lab.read("out/it"), written, "{kind}");
    }
}

#[test]
fn two_blocks_cannot_write_one_file() {
    let lab = lab_with("secret: { a: { path: it } }\nlocal_file: { b: { path: ./x/../it } }");
    let run = lab.apply("");
    run.says("file it").check(run.code != Some(0) && !lab.path("it").exists(), "it wrote the file");
}
