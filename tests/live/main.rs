//! Scenarios that need none of the sandbox's hooks, so that they can run against a real cluster.
//! `docs/contributing/live-suite.md` lists the variables that name one. `cargo test` rehearses them in the sandbox,
//! and replays what a real cluster has answered.

#![allow(clippy::print_stderr)]

#[path = "../common/mod.rs"]
mod common;

mod agent;
mod attributes;
mod bounds;
mod calls;
mod captures;
mod cluster;
mod differential;
mod fitting;
mod many;
mod networks;
mod nodes;
mod occupants;
mod operations;
mod options;
mod registry;
mod rehearsals;
mod sandbox;
mod scenarios;
mod settings;
mod sources;
mod suite;
mod tls;
mod trial;

#[test]
#[ignore = "changes the cluster that the PXCTL_LIVE_ variables name"]
fn on_a_real_cluster() {
    let setting = |(name, value): (String, String)| Some((name.strip_prefix("PXCTL_LIVE_")?.to_owned(), value));
    let settings = std::env::vars().filter_map(setting).filter(|(_, value)| !value.is_empty());
    suite::run(&cluster::Cluster::new(settings.collect()));
}
