//! A sensitive value goes into every text attribute of every kind in the registry. Either the plan refuses it for being
//! sensitive, as it must in an identity, or it reaches the cluster. Either way it reaches no file and no screen.
//!
//! `cargo test` tries every identity and a sample of the rest. If `PXCTL_PLANT` is set, it tries each `KIND.ATTRIBUTE`
//! that matches that regular expression:
//!
//! ```sh
//! PXCTL_PLANT=. cargo test --test cli planted_secrets:: -- --nocapture
//! ```

mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use regex::Regex;
use values::{NEVER_VALID, SPECIAL_STARTS, provide, secret_for};
use walkdir::WalkDir;

use crate::registry::{OUTSIDE_THE_CLUSTER, Sample, every_sample};
use crate::support::*;

/// Without `PXCTL_PLANT`, one in this many attributes is tried.
const STRIDE: usize = 8;

/// How long a request took, which is any number.
static TIMINGS: LazyLock<Regex> = LazyLock::new(|| Regex::new("in [0-9]+ ms").unwrap());

struct Kind {
    name: &'static str,
    sample: Option<&'static Sample>,
}

/// A manifest with `KIND.it`, into which secrets are planted.
struct Start {
    manifest: Value,
    major: u8,
    /// The sample whose surroundings it needs.
    sample: Option<&'static Sample>,
    /// The attributes that it is for. If there are none, it is for any.
    only: &'static [&'static str],
}

impl Kind {
    fn all() -> Vec<Self> {
        let inside = every_sample().into_iter().map(|sample| Self { name: sample.kind, sample: Some(sample) });
        inside.chain([Self { name: OUTSIDE_THE_CLUSTER, sample: None }]).collect()
    }

    fn is_guest(&self) -> bool {
        ["vm", "container"].contains(&self.name)
    }

    /// The command that exports it, and none of the objects that its secrets name.
    fn export(&self) -> Option<String> {
        let id = if self.is_guest() { self.sample?.id } else { "" };
        self.sample.map(|sample| format!("export {} {id}", sample.kind))
    }

    fn is_identity(&self, attribute: &Attribute) -> bool {
        self.sample.is_some_and(|sample| sample.identity.contains(&attribute.name().as_str()))
    }

    fn attributes(&self, wanted: Option<&Regex>) -> Vec<Attribute> {
        let is_text = |it: &Attribute| ["text", "any"].contains(&it.ty.as_str()) && !it.meaning.contains("*computed*");
        let (mut identities, mut texts): (Vec<_>, Vec<_>) =
            attributes_of(self.name).into_iter().partition(|attribute| self.is_identity(attribute));
        assert_eq!(identities.len(), self.sample.map_or(0, |sample| sample.identity.len()), "{}", self.name);
        let full_name = |attribute: &Attribute| format!("{}.{}", self.name, attribute.name());
        texts.retain(|attribute| is_text(attribute) && !NEVER_VALID.contains(&full_name(attribute).as_str()));
        match wanted {
            Some(wanted) => {
                identities.extend(texts);
                identities.retain(|attribute| wanted.is_match(&full_name(attribute)));
            }
            None => identities.extend(texts.into_iter().step_by(STRIDE)),
        }
        identities
    }

    /// Some attributes fit only one type of a kind, or exclude each other, so there may be several.
    fn starts(&self) -> Vec<Start> {
        let start = |body: &str, rest: &str| Start {
            manifest: serde_yaml::from_str(&format!("{rest}\n{}: {{ it: {{ {body} }} }}", self.name)).unwrap(),
            major: self.sample.map_or(9, |sample| sample.major),
            sample: None,
            only: &[],
        };
        let mut starts = Vec::new();
        for special in SPECIAL_STARTS.iter().filter(|special| special.kind == self.name) {
            starts.push(Start { major: special.major, only: special.attributes, ..start(special.body, "") });
        }
        for walked in crate::common::starts::starts().iter().filter(|walked| walked.kind == self.name) {
            starts.push(start(&walked.body, &walked.rest));
        }
        starts.extend(self.sample.map(|sample| Start { sample: Some(sample), ..start(sample.body, "") }));
        starts
    }
}

/// A lab, and the marks of the secrets that its runs are given.
struct Trial {
    lab: Lab,
    marks: Vec<Regex>,
}

impl Trial {
    fn new(kind: &Kind, start: &Start) -> Self {
        let lab = Lab::on(start.major).on_files();
        provide(&lab, kind.name, start.major);
        start.sample.inspect(|sample| sample.provide(&lab));
        // Some options of a guest are root's alone.
        if kind.is_guest() {
            lab.unset_env("PXCTL_TOKEN");
            lab.set_env("PXCTL_USERNAME", "root@pam");
            lab.set_env("PXCTL_PASSWORD", "sandbox");
        }
        lab.select("-f cluster.yaml -vv");
        Self { lab, marks: Vec::new() }
    }

    /// The manifest with the attribute taken from a sensitive variable, which holds its secret.
    fn plant(&mut self, mut manifest: Value, kind: &Kind, attribute: &Attribute) -> Value {
        let (secret, variable) = (secret_for(kind.name, attribute), format!("secret{}", self.marks.len()));
        self.lab.set_env(&format!("PXCTL_VAR_{variable}"), secret.value);
        self.marks.push(Regex::new(&format!("(?i){}", secret.mark)).unwrap());
        manifest["variables"][&variable] = json!({ "sensitive": true });
        *attribute.place(&mut manifest[kind.name]["it"]) = secret.shaped(format!("${{var.{variable}}}"));
        manifest
    }

    /// Takes back the secret that was planted last.
    fn unplant(&mut self) {
        self.marks.pop();
    }

    /// Runs a command, and searches what it printed and every file but the manifest.
    #[track_caller]
    fn run(&self, arguments: &str) -> Run {
        let run = self.lab.pxctl(arguments);
        let mut places = vec![("its output".to_owned(), format!("{}{}", run.stdout, run.stderr))];
        for entry in WalkDir::new(self.lab.path("")).into_iter().map(Result::unwrap) {
            if entry.path().is_file() && entry.file_name() != "cluster.yaml" {
                let content = String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned();
                places.push((entry.file_name().to_string_lossy().into_owned(), content));
            }
        }
        for (place, text) in places {
            let text = TIMINGS.replace_all(&text, "");
            if let Some(found) = self.marks.iter().find_map(|mark| mark.find(&text)) {
                let start = text.floor_char_boundary(found.start().saturating_sub(120));
                let around = &text[start..text.ceil_char_boundary(found.end() + 40)];
                run.check(false, format!("{} is in {place}: {around:?}", found.as_str()));
            }
        }
        run
    }

    fn show_plans(&self, flags: &str) {
        for format in ["text", "markdown", "json --out saved.plan"] {
            self.run(&format!("plan {flags} --format {format}")).succeeds();
        }
    }

    /// Creates the object with its secrets, looks at it in every way, and destroys it.
    fn live_through(&self, kind: &Kind, start: &Start, manifest: &Value) {
        self.lab.manifest(manifest.to_string());
        self.show_plans("");
        self.run("apply --yes --restart cluster").succeeds();
        let show = format!("state show {}.it", kind.name);
        for command in ["plan --detailed-exitcode", "graph", "state list", &show] {
            self.run(command).succeeds();
        }
        if let Some(export) = kind.export() {
            self.run(&export).succeeds();
            self.run(&format!("{export} --format hcl")).succeeds();
        }
        // A value stays secret when the manifest lets go of it. Some starts are not valid without it.
        self.lab.manifest(start.manifest.to_string());
        self.run("plan");
        self.run("plan --format json");
        self.lab.manifest(manifest.to_string());
        self.show_plans("--destroy");
        self.run("destroy --yes --restart cluster --format json").succeeds();
        for format in ["text", "json"] {
            self.run(&format!("history --format {format}")).succeeds();
        }
    }
}

/// Plants together as many of the attributes as fit this start. Returns the others, each with the plan's objection.
fn plant_in(kind: &Kind, start: &Start, attributes: Vec<(Attribute, String)>) -> Vec<(Attribute, String)> {
    let (mut trial, mut manifest, mut left) = (Trial::new(kind, start), start.manifest.clone(), Vec::new());
    for (attribute, objections) in attributes {
        let planted = trial.plant(manifest.clone(), kind, &attribute);
        trial.lab.manifest(planted.to_string());
        let run = trial.run("plan");
        if run.code == Some(0) {
            run.check(!kind.is_identity(&attribute), format!("`{}` took a sensitive value", attribute.name()));
            manifest = planted;
            continue;
        }
        let errors: Vec<&str> = run.stderr.lines().filter(|line| line.starts_with("error")).collect();
        if errors.iter().any(|error| error.contains("cannot be sensitive")) {
            trial.run("apply --yes").exits(1).writes_nothing();
        } else {
            left.push((attribute, format!("{objections}\n    {}", errors.join("; "))));
        }
        trial.unplant();
    }
    if !trial.marks.is_empty() {
        trial.live_through(kind, start, &manifest);
    }
    left
}

/// Returns how many attributes were tried.
fn plant_in_kind(kind: &Kind, wanted: Option<&Regex>) -> usize {
    let mut left: Vec<_> = kind.attributes(wanted).into_iter().map(|attribute| (attribute, String::new())).collect();
    let count = left.len();
    for start in kind.starts() {
        let fits = |(attribute, _): &mut (Attribute, String)| {
            start.only.is_empty() || start.only.iter().any(|only| attribute.name().starts_with(only))
        };
        let fitting: Vec<_> = left.extract_if(.., fits).collect();
        if !fitting.is_empty() {
            left.extend(plant_in(kind, &start, fitting));
        }
    }
    let left: Vec<_> = left.iter().map(|(attribute, objections)| attribute.name() + objections).collect();
    assert!(left.is_empty(), "{} needs a secret that fits, or another start, for\n{}", kind.name, left.join("\n"));
    count
}

#[test]
fn no_attribute_of_any_kind_leaks_a_secret() {
    let wanted = std::env::var("PXCTL_PLANT").ok().map(|pattern| Regex::new(&pattern).unwrap());
    let kinds = Kind::all();
    let counts = in_parallel(&kinds, |kind| {
        let outcome = catch_unwind(AssertUnwindSafe(|| plant_in_kind(kind, wanted.as_ref())));
        outcome.inspect_err(|_| eprintln!("=== that was {} ===", kind.name)).ok()
    });
    let failed: Vec<_> =
        kinds.iter().zip(&counts).filter(|(_, count)| count.is_none()).map(|(it, _)| it.name).collect();
    assert!(failed.is_empty(), "these kinds failed: {failed:?}");
    let count: usize = counts.into_iter().flatten().sum();
    assert!(count > 0, "PXCTL_PLANT matches no attribute");
    eprintln!("a secret was planted in {count} attributes");
}
