//! End-to-end tests: the real binary, over HTTPS, against `pxctl sandbox serve`.
//!
//! `PXCTL_TEST_STORE=postgres tests/with-postgres cargo test --test cli` keeps the states in PostgreSQL instead.
//! If `PXCTL_TEST_TRAFFIC` names a folder, pxctl's requests are appended to `pve8.jsonl` and `pve9.jsonl` there.

#![cfg(unix)]
#![allow(clippy::print_stderr)]

#[path = "../common/mod.rs"]
mod common;
mod support;

mod access;
mod approvals;
mod attachments;
mod attributes;
mod ceph_pools;
mod checks;
mod clones;
mod cloud_init;
mod cloud_init_iso;
mod combinations;
mod commands;
mod concealment;
mod connection;
mod copies;
mod cost;
mod credentials;
mod data;
mod data_safety;
mod datacenter;
mod definitions;
mod disks;
mod doctor;
mod duplicates;
mod editing;
mod endings;
mod ephemerals;
mod examples;
mod export;
mod faults;
mod files;
mod firewall;
mod firewall_guests;
mod formats;
mod guest_consents;
mod guest_copies;
mod guest_storage;
mod guests;
mod ha;
mod ha_moves;
mod ha_rules;
mod impact;
mod import;
mod import_all;
mod import_names;
mod import_tfstate;
mod in_use;
mod input;
mod limits;
mod lockout;
mod losses;
mod mac_addresses;
mod manual;
mod metric_servers;
mod migrations;
mod model;
mod modules;
mod network_interruptions;
mod network_kills;
mod network_layers;
mod networks;
mod operations;
mod outages;
mod ownership;
mod passwords;
mod placement;
mod planted_secrets;
mod races;
mod recovery;
mod refusals;
mod registry;
mod remembered;
mod removal;
mod respellings;
mod restarts;
mod review;
mod rollouts;
mod rounds;
mod sandboxed;
mod sdn;
mod second_thoughts;
mod secrets;
mod snapshots;
mod spellings;
mod state;
mod storage_types;
mod suspended;
mod sweep;
mod talos;
mod targets;
mod task_starts;
mod teams;
mod terminal;
mod unproven;
mod upgrade;
mod uptime;
