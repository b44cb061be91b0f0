//! What the keys of a property string must satisfy together.

use super::cpus::{FLAGS, cpu_models};
use crate::sandbox::text::{Map, split_list, value_of};

/// Checks a parsed property string, and returns Proxmox's complaint if it does not fit.
pub type Rule = fn(&Map) -> Result<(), String>;

/// The rule of the group with this name.
pub fn of_group(name: &str) -> Option<Rule> {
    match name {
        "cpu" => Some(cpu),
        "fleecing" => Some(fleecing),
        "retention" => Some(retention),
        _ => None,
    }
}

fn cpu(values: &Map) -> Result<(), String> {
    let model = values.get("cputype").filter(|model| *model != "0").ok_or("CPU is missing cputype")?;
    if !model.starts_with("custom-") && !cpu_models().any(|(name, _)| name == model) {
        return Err(format!("Built-in cputype '{model}' is not defined (missing 'custom-' prefix?)"));
    }
    let mut flags = split_list(value_of(values, "flags")).map(|flag| flag.trim_start_matches(['+', '-']));
    if flags.any(|flag| !split_list(FLAGS).any(|known| known == flag)) {
        return Err(format!("VM-specific CPU flags must be a subset of: {FLAGS}"));
    }
    if values.contains_key("reported-model") {
        return Err("Property 'reported-model' not allowed in VM-specific CPU config.".into());
    }
    Ok(())
}

fn fleecing(values: &Map) -> Result<(), String> {
    if value_of(values, "enabled") == "1" && !values.contains_key("storage") {
        return Err("'storage' parameter is required when 'enabled' is set".into());
    }
    Ok(())
}

fn retention(values: &Map) -> Result<(), String> {
    if value_of(values, "keep-all") == "1" && keeps_some(values) {
        return Err("keep-all cannot be set together with other options.".into());
    }
    Ok(())
}

/// Whether a retention has a count above zero. Without one, it keeps everything.
pub fn keeps_some(retention: &Map) -> bool {
    retention.iter().any(|(key, count)| key != "keep-all" && count != "0")
}
