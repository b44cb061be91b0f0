//! The attribute walk. An edit is refused by the plan, with a place in the manifest, or it applies and settles.

use regex::Regex;
use serde_json::Value;

use crate::common::reference::{Attribute, attributes_of, foreign_to};
use crate::common::starts::{Start, companion_starts, starts};
use crate::common::walk::{Outcome, Walk, awkward_values, changes_in_place, fitting_values, ordinary_values};
use crate::fitting::{OF_A_NODE, fit, prepare, safeguard, with_safeguard};
use crate::suite::Scenario;
use crate::trial::{ALL_CONSENTS, Run, Skip, Trial};

/// A start, and whether its guest runs.
#[derive(Clone)]
struct Route {
    start: Start,
    is_running: bool,
}

impl Route {
    fn new(name: &'static str, only: &'static [&'static str], body: &str) -> Self {
        Self { start: Start::new(name, body).only(only), is_running: false }
    }

    fn beside(self, rest: &str) -> Self {
        Self { start: self.start.beside(rest), ..self }
    }

    fn includes(&self, attribute: &Attribute) -> bool {
        let (name, kind) = (attribute.name(), self.start.kind);
        let is_safeguard = safeguard(kind).is_some_and(|safeguard| safeguard.starts_with(&format!("{name}:")));
        // These would reach other people's guests, volumes or traffic, or wait for a guest without an OS to shut down.
        let is_unsafe = ["state", "vmid", "node", "type", "template", "base"].contains(&name.as_str())
            || [("ha_rule", "guests"), ("firewall", "enable"), ("interface", "gateway"), ("interface", "gateway6")]
                .contains(&(kind, name.as_str()));
        let is_replacement = kind != "interface" && (name == "name" || attribute.meaning.contains("*fixed*"));
        let is_walked = if self.is_running {
            changes_in_place(attribute) && !name.starts_with("ha.") && !name.starts_with("firewall.")
        } else {
            changes_in_place(attribute) || is_replacement
        };
        self.start.walks(attribute) && is_walked && !is_unsafe && (!is_safeguard || kind == "vm")
    }
}

/// The starts of the walk in the sandbox, and each guest of those once more while it runs.
fn shared_routes() -> Vec<Route> {
    let mut routes = Vec::new();
    for mut start in starts().into_iter().chain(companion_starts()).filter(|start| !OF_A_NODE.contains(&start.kind)) {
        let running = |name| {
            let body = start.body.replace("state: stopped", "state: running");
            Route { is_running: true, ..Route::new(name, &[], &body) }
        };
        let mut only = start.only;
        match start.name {
            "vm" => routes.push(running("vm-running")),
            "container" => routes.push(running("container-running")),
            "vm-devices" | "container-devices" => {
                // A guest that started would take the host's devices.
                start.body += ", state: stopped";
                only = &["devices."];
            }
            "backup_job-no-storage" => only = &["fleecing.", "prune_backups.keep_last", "protected", "notes_template"],
            // Each edit reloads every node, so what all zones have is walked on the simple one alone.
            "sdn_zone-vlan" | "sdn_zone-qinq" | "sdn_zone-vxlan" => {
                only = &["bridge", "tag", "vlan_", "peers", "vxlan_"]
            }
            "sdn_zone-evpn" => only = &["vrf_", "mac", "exitnodes", "advertise", "disable_arp", "rt_import"],
            // A node fails its reload over a peer that it has no route to.
            "sdn_controller-evpn" | "sdn_controller-bgp" => only = &["asn", "ebgp", "bgp_"],
            // `networks/open_vswitch` has this, behind a setting of its own.
            "interface-switch" => continue,
            // The server refuses any other address or key.
            "sdn_ipam" | "sdn_dns" => only = &["section", "ttl", "reversemaskv6"],
            _ => {}
        }
        routes.push(Route { start: start.only(only), is_running: false });
    }
    routes
}

/// For the kinds that have no start in the sandbox's walk.
fn further_routes() -> Vec<Route> {
    vec![
        Route::new("volume", &["name", "format"], "node: pve1, storage: local-lvm, vmid: 9999, size: 8M"),
        Route::new("role", &[], "privs: [VM.Audit]"),
        Route::new("acl", &["roles", "propagate"], "path: /vms, roles: [PVEAuditor], groups: [ops]")
            .beside("group: { ops: {} }"),
        Route::new("metric_server-graphite", &[], "type: graphite, server: influx.example, port: 2003"),
        Route::new("metric_server-influxdb", &[], "type: influxdb, server: influx.example, port: 8086"),
        Route::new("ceph_pool", &[], "pg_num: 8"),
        Route::new("datacenter", &[], "migration: { type: secure }"),
    ]
}

/// The values to try until the plan takes one, and those to try in any case.
fn values(trial: &Trial, route: &Route, attribute: &Attribute) -> (Vec<String>, Vec<String>) {
    if attribute.name() == "name" {
        let realm = if route.start.kind == "user" { "@pve" } else { "" };
        let names = ["-a-b", "_a.b", " two", "0", "Up", "ü"].map(|end| trial.fill(&format!("%P{end}{realm}")));
        return (Vec::new(), names.to_vec());
    }
    if route.start.name == "mapping-dir" && attribute.name() == "map[].path" {
        // No call tells whether a node has a directory.
        return (vec!["/mnt".into()], Vec::new());
    }
    let mut others = fitting_values(route.start.kind, attribute);
    let mut alternatives = ordinary_values(attribute);
    if route.is_running {
        // One value will do, since the others are judged on the stopped guest.
        alternatives.splice(..0, others.drain(..));
    } else {
        others.extend(awkward_values(attribute));
    }
    let fill = |values: Vec<String>| values.iter().map(|value| trial.fill(&fit(value))).collect();
    (fill(alternatives), fill(others))
}

fn events(run: &Run) -> Vec<Value> {
    run.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// What an apply or a plan said, on one line.
fn complaint(run: &Run) -> String {
    let is_complaint = |event: &Value| event["event"] == "error" || event["event"] == "stopped";
    let events = events(run).into_iter().filter(is_complaint);
    let messages: Vec<String> = events.map(|event| event["message"].as_str().unwrap().to_owned()).collect();
    let text = if messages.is_empty() { format!("{} {}", run.stdout, run.stderr) } else { messages.join("; ") };
    text.split_whitespace().take(80).collect::<Vec<_>>().join(" ")
}

/// Applies a manifest. Gives the plan's reason if it refuses, and an error if the manifest neither is refused nor settles.
pub fn try_manifest(trial: &Trial, manifest: &Value, consents: &str) -> Result<Option<String>, String> {
    let sections = manifest.as_object().unwrap().iter().map(|(kind, blocks)| format!("{kind}: {blocks}\n"));
    trial.manifest(&sections.collect::<String>());
    let run = trial.run(&format!("apply --yes --format json {consents}"));
    let events = events(&run);
    let has_begun = events.iter().any(|event| event["event"] == "step" || event["event"] == "summary");
    let errors: Vec<&Value> = events.iter().filter(|event| event["event"] == "error").collect();
    match run.code {
        Some(0) => {}
        // A refusal names its place in the manifest. An error from Proxmox, the network or the state has none.
        Some(1) if !has_begun && !errors.is_empty() && errors.iter().all(|error| error["line"].is_number()) => {
            return Ok(Some(complaint(&run)));
        }
        Some(3) if !has_begun => return Ok(Some(complaint(&run))),
        _ if has_begun => return Err(format!("passed the plan and failed at apply: {}", complaint(&run))),
        _ => return Err(format!("the plan failed, and not over the manifest: {}", complaint(&run))),
    }
    let plan = trial.run("plan --detailed-exitcode");
    if plan.code != Some(0) {
        return Err(format!("did not settle: {}", complaint(&plan)));
    }
    Ok(None)
}

fn walk(trial: &Trial, route: &Route, attributes: &[Attribute]) -> Result<(), Skip> {
    let kind = route.start.kind;
    let text = fit(&Start { body: with_safeguard(kind, &route.start.body), ..route.start.clone() }.text());
    trial.needs_all_in(&text)?;
    prepare(trial, kind)?;
    let manifest: Value = serde_yaml::from_str(&trial.fill(&text)).unwrap();
    // A guest that runs is not restarted: the edit is plugged in or stays pending, and is then taken back.
    let consents = if route.is_running { "--allow-destroy %P" } else { ALL_CONSENTS };
    if let Some(reason) = try_manifest(trial, &manifest, consents).unwrap() {
        assert!(reason.contains("root@pam"), "the plan refused the start: {reason}");
        trial.needs("ROOT_PASSWORD")?;
    }
    let apply = |edit: &str, edited: &Value| {
        let outcome = match try_manifest(trial, edited, consents) {
            Ok(None) => Outcome::Settled,
            Ok(Some(_)) => Outcome::Refused,
            Err(failure) => {
                trial.fail(format!("{edit}: {failure}"));
                restore(trial, &manifest, consents);
                Outcome::Failed
            }
        };
        trial.outcomes.borrow_mut().insert(edit.to_owned(), format!("{outcome:?}"));
        outcome
    };
    let label = trial.fill(&fit("it"));
    let mut walk = Walk::new(kind, &label, manifest.clone(), apply);
    let mut never_set = Vec::new();
    for attribute in attributes {
        let (alternatives, others) = values(trial, route, attribute);
        if attribute.path[0] == "ha" && kind != "datacenter" && trial.needs("HA").is_err() {
            eprintln!("skipped  {}: PXCTL_LIVE_HA is not set", attribute.name());
        } else if !walk.visit(attribute, &alternatives, &others) && alternatives.len() + others.len() > 0 {
            never_set.push(attribute.name());
        }
    }
    report(trial, &never_set);
    Ok(())
}

/// Brings the object back to the start after a failure, which may have left anything.
fn restore(trial: &Trial, manifest: &Value, consents: &str) {
    if try_manifest(trial, manifest, consents) != Ok(None) {
        // What the destroy makes of that is part of the failure that has been reported.
        trial.start_over();
        assert_eq!(try_manifest(trial, manifest, consents), Ok(None), "the start could not be made again");
    }
}

fn report(trial: &Trial, never_set: &[String]) {
    let outcomes = trial.outcomes.borrow();
    let count = |outcome: Outcome| outcomes.values().filter(|it| **it == format!("{outcome:?}")).count();
    let [settled, refused, failed] = [Outcome::Settled, Outcome::Refused, Outcome::Failed].map(count);
    eprintln!("         {settled} edits settled, {refused} were refused, {failed} failed");
    if !never_set.is_empty() {
        eprintln!("         no value was set for {}", never_set.join(" "));
    }
}

/// One for each start, with those of its attributes whose `attributes/START/ATTRIBUTE` matches.
pub fn scenarios(wanted: &Regex) -> Vec<Scenario> {
    let scenario = |route: Route| {
        let name = format!("attributes/{}", route.start.name);
        let mut attributes = attributes_of(route.start.kind);
        let its_type = route.start.manifest()[route.start.kind]["it"]["type"].take();
        let foreign = foreign_to(route.start.kind, its_type.as_str().unwrap_or_default());
        attributes.retain(|it| !foreign.contains(&it.path[0]));
        attributes.retain(|it| route.includes(it) && wanted.is_match(&format!("{name}/{}", it.name())));
        (!attributes.is_empty()).then(|| Scenario::new(name, move |trial| walk(trial, &route, &attributes)))
    };
    shared_routes().into_iter().chain(further_routes()).filter_map(scenario).collect()
}
