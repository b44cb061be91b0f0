//! How a Ceph pool reads back. The listing and a pool's status name several settings differently.

use serde_json::{Value, json};

use super::monitor::{CRUSH_RULES, integer, is_erasure_coded};
use super::{is_external, storages_on};
use crate::sandbox::api::call::merged;
use crate::sandbox::api::sections::View;
use crate::sandbox::text::TIB;

/// The raw size of the simulated Ceph cluster.
const CAPACITY: u64 = 64 * TIB;

/// The settings that both forms show alike. One that is unset is null.
fn settings(view: &View) -> Value {
    let whole = |key| view.option(key).parse::<i64>().ok();
    json!({
        "size": whole("size"), "min_size": whole("min_size"), "pg_num": whole("pg_num"),
        "pg_num_min": whole("pg_num_min"), "pg_autoscale_mode": view.option("pg_autoscale_mode"),
        "target_size": whole("target_size_bytes"),
        "target_size_ratio": view.option("target_size_ratio").parse::<f64>().ok(),
    })
}

/// Guests' disks at their full size, and what a test has said that other clients store.
fn usage(view: &View) -> Value {
    let cluster = view.cluster;
    let storages = storages_on(cluster, view.id).filter(|(_, storage)| !is_external(storage));
    let disks: u64 = storages.map(|(id, _)| cluster.volumes.used(&cluster.location(id, view.call.node()))).sum();
    let bytes = disks.saturating_add(cluster.conditions.ceph_usage.get(view.id).copied().unwrap_or(0));
    let bytes = view.option("captured_bytes_used").parse().unwrap_or(bytes);
    json!({ "bytes_used": bytes, "percent_used": bytes as f64 / CAPACITY as f64 })
}

/// The autoscaler is always content with the number of placement groups that a pool has.
fn autoscale_status(view: &View) -> Value {
    let pg_num = integer(&view.entry.options, "pg_num");
    json!({ "pool_name": view.id, "pg_num_target": pg_num, "pg_num_final": pg_num, "would_adjust": false })
}

fn applications<'a>(view: &View<'a>) -> impl Iterator<Item = &'a str> {
    view.entry.options.get("application").map(String::as_str).into_iter()
}

pub fn listed(view: &View) -> Value {
    let pool = &view.entry.options;
    let number = integer(pool, "pool");
    let rule = view.option("crush_rule");
    // An erasure-coded pool has a rule of its own.
    let rule_number = CRUSH_RULES.iter().position(|known| *known == rule).map_or(number + 1, |at| at as i64);
    let own = json!({
        "pool": number, "pool_name": view.id, "type": if is_erasure_coded(pool) { "erasure" } else { "replicated" },
        "crush_rule": rule_number, "crush_rule_name": rule,
        "application_metadata": Value::from_iter(applications(view).map(|name| (name, json!({})))),
        "pg_num_final": integer(pool, "pg_num"), "autoscale_status": autoscale_status(view),
    });
    merged(merged(own, settings(view)), usage(view))
}

pub fn status(view: &View) -> Value {
    let pool = &view.entry.options;
    let flag = |is_set: bool| if view.cluster.major >= 9 { json!(is_set) } else { json!(u8::from(is_set).to_string()) };
    let mut row = json!({
        "id": integer(pool, "pool"), "name": view.id, "pgp_num": integer(pool, "pg_num"),
        "crush_rule": view.option("crush_rule"), "hashpspool": flag(true), "use_gmt_hitset": flag(true),
        "fast_read": flag(false), "nodeep-scrub": flag(false), "nodelete": flag(false), "nopgchange": flag(false),
        "noscrub": flag(false), "nosizechange": flag(false), "write_fadvise_dontneed": flag(false),
    });
    if view.call.flag("verbose") {
        row["application_list"] = applications(view).collect();
        row["autoscale_status"] = autoscale_status(view);
        row["statistics"] = usage(view);
    }
    merged(row, settings(view))
}
