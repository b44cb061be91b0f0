//! Ceph's side of a pool: what its monitor makes of each setting that Proxmox passes on.

use super::POOLS;
use crate::sandbox::capture::text;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::text::{Map, map_of, value_of};

/// The CRUSH rules for replicated pools. A rule's position is its number.
pub const CRUSH_RULES: [&str; 2] = ["replicated_rule", "replicated_ssd"];

/// The names of the cluster's CRUSH rules.
pub fn crush_rules(cluster: &Cluster) -> Vec<String> {
    match cluster.nodes.keys().find_map(|node| cluster.captured_rows(&format!("/nodes/{node}/ceph/rules"))) {
        Some(rules) => rules.iter().map(|rule| text(rule, "name")).collect(),
        None => CRUSH_RULES.map(str::to_owned).into(),
    }
}

/// How an erasure-coded pool splits its objects.
pub struct ErasureProfile {
    pub name: String,
    pub data_chunks: i64,
    pub coding_chunks: i64,
}

impl ErasureProfile {
    /// Ceph's default profile, or one that a pool has.
    pub fn named(cluster: &Cluster, name: &str) -> Option<Self> {
        if name == "default" {
            return Some(Self { name: name.into(), data_chunks: 2, coding_chunks: 2 });
        }
        let pools = POOLS.store.entries(cluster);
        let mut pools = pools.iter().map(|(_, pool)| &pool.options);
        let pool = pools.find(|pool| value_of(pool, "erasure_code_profile") == name)?;
        let data_chunks = integer(pool, "k");
        Some(Self { name: name.into(), data_chunks, coding_chunks: integer(pool, "size") - data_chunks })
    }
}

pub fn unrecognized_pool(name: &str) -> Error {
    failure!("error with 'osd pool get': mon_cmd failed - unrecognized pool '{name}'")
}

/// One of a pool's settings, or 0 if it is unset.
pub fn integer(pool: &Map, key: &str) -> i64 {
    value_of(pool, key).parse().unwrap_or(0)
}

pub fn is_erasure_coded(pool: &Map) -> bool {
    pool.contains_key("erasure_code_profile")
}

/// Makes a pool with Ceph's defaults unless it exists, and then applies the settings.
pub fn create_pool(cluster: &mut Cluster, name: &str, profile: Option<ErasureProfile>, settings: Map) -> Result<()> {
    refuse_if!(
        name.starts_with('.'),
        "error with 'osd pool create': mon_cmd failed - pool names beginning with . are not allowed"
    );
    if POOLS.store.get(cluster, name).is_none() {
        let last = POOLS.store.entries(cluster).iter().map(|(_, pool)| integer(&pool.options, "pool")).max();
        let mut pool = map_of([
            ("pool", &(last.unwrap_or(0) + 1).to_string()),
            ("crush_rule", CRUSH_RULES[0]),
            ("min_size", "2"),
            ("pg_autoscale_mode", "on"),
            ("pg_num", value_of(&settings, "pg_num")),
            ("size", "3"),
        ]);
        if let Some(ErasureProfile { name: profile, data_chunks, coding_chunks }) = profile {
            pool.extend(map_of([
                ("crush_rule", name),
                ("erasure_code_profile", &profile),
                ("k", &data_chunks.to_string()),
                ("min_size", &(data_chunks + (coding_chunks - 1).min(1)).to_string()),
                ("size", &(data_chunks + coding_chunks).to_string()),
            ]));
        }
        POOLS.store.insert(cluster, name, pool.into());
    }
    set_pool(cluster, name, settings)
}

/// Applies the settings one by one, `size` first. Those that Ceph takes hold even if it refuses others.
pub fn set_pool(cluster: &mut Cluster, name: &str, mut settings: Map) -> Result<()> {
    let before = POOLS.store.get(cluster, name).ok_or_else(|| unrecognized_pool(name))?.options;
    if is_erasure_coded(&before) {
        settings.retain(|key, _| !matches!(key.as_str(), "size" | "crush_rule"));
    }
    // Proxmox compares with what it read at the start, so it skips a `min_size` that a new `size` has since reset.
    settings.retain(|key, value| before.get(key) != Some(value));
    let mut pool = before;
    let mut refused = Vec::new();
    let mut log = Vec::new();
    for (key, value) in settings.remove_entry("size").into_iter().chain(settings) {
        if let Err(reason) = set(cluster, name, &mut pool, &key, &value) {
            let command = if key == "application" { "osd pool application enable" } else { "osd pool set" };
            log.push(format!("error with '{command}': mon_cmd failed - {reason}"));
            refused.push(key);
        }
    }
    POOLS.store.insert(cluster, name, pool.into());
    if refused.is_empty() {
        return Ok(());
    }
    refused.sort();
    Err(Error { log, ..failure!("Could not set: {}", refused.join(", ")) })
}

fn set(cluster: &Cluster, name: &str, pool: &mut Map, key: &str, value: &str) -> Result<(), String> {
    let number = value.parse::<f64>().unwrap_or_default();
    let count = number as i64;
    let [size, pg_num, pg_num_min] = ["size", "pg_num", "pg_num_min"].map(|key| integer(pool, key));
    let fewest_copies = integer(pool, "k").max(1);
    match key {
        "application" if pool.get(key).is_some_and(|enabled| enabled != value) => {
            return Err(format!(
                "Are you SURE? Pool '{name}' already has an enabled application; \
                 pass --yes-i-really-mean-it to proceed anyway"
            ));
        }
        "crush_rule" if crush_rules(cluster).iter().all(|rule| rule != value) => {
            return Err(format!("crush rule {value} does not exist"));
        }
        "min_size" if !(fewest_copies..=size).contains(&count) => {
            return Err(format!("pool min_size must be between {fewest_copies} and size, which is set to {size}"));
        }
        "pg_num" if count < pg_num_min => return Err(format!("specified pg_num {count} < pg_num_min {pg_num_min}")),
        "pg_num_min" if count > pg_num => return Err(format!("specified pg_num_min {count} > pg_num {pg_num}")),
        "size" if count == 1 => return Err("configuring pool size as 1 is disabled by default.".into()),
        "target_size_ratio" if number < 0.0 => return Err("target_size_ratio cannot be negative".into()),
        _ => {}
    }
    if key == "size" {
        pool.insert("min_size".into(), (count - count / 2).to_string());
    }
    if matches!(key, "pg_num_min" | "target_size_bytes" | "target_size_ratio") && number == 0.0 {
        pool.remove(key);
    } else {
        pool.insert(key.into(), value.into());
    }
    Ok(())
}
