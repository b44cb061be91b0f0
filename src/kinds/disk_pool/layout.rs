//! How a pool combines its disks, and how many that takes.

use std::collections::BTreeSet;

use crate::pve::{Json, JsonExt};
use crate::schema::{Attributes, Problem};

pub const LEVELS: &[&str] = &["single", "mirror", "raid10", "raidz", "raidz2", "raidz3", "draid", "draid2", "draid3"];

fn fewest_disks(level: &str) -> usize {
    match level {
        "single" => 1,
        "mirror" => 2,
        "raidz" | "draid" => 3,
        "raid10" | "raidz2" | "draid2" => 4,
        _ => 5,
    }
}

/// The level of a ZFS pool with these top-level devices, whose names are such as `mirror-0` and `draid2:4d:8c:1s-0`.
pub fn level_of(groups: &[Json]) -> &str {
    let first = groups.first().and_then(|group| group.text("name")).unwrap_or_default();
    match first.split(['-', ':']).next().unwrap_or_default() {
        "mirror" if groups.len() > 1 => "raid10",
        "raidz1" => "raidz",
        "draid1" => "draid",
        level if LEVELS.contains(&level) => level,
        _ => "single",
    }
}

/// ZFS keeps these names for itself.
fn is_reserved(name: &str) -> bool {
    ["log", "spare"].contains(&name) || ["mirror", "raidz", "draid"].iter().any(|start| name.starts_with(start))
}

fn count_problem(attributes: &Attributes, count: usize) -> Option<String> {
    let level = match attributes.text("type")? {
        "zfs" if attributes.has("raidlevel") => attributes.text("raidlevel")?,
        "zfs" if count > 1 => return Some("several `devices` need a `raidlevel`, such as mirror".to_owned()),
        other if count > 1 => return Some(format!("a pool of type {other} takes one device")),
        _ => return None,
    };
    let mut fewest = fewest_disks(level);
    if let Some((data, spares)) = attributes.number::<usize>("draid.data").zip(attributes.number("draid.spares")) {
        let parity = fewest.saturating_sub(2);
        fewest = fewest.max(parity.saturating_add(data).saturating_add(spares));
    }
    match level {
        "single" if count > 1 => Some("the level single takes one device".to_owned()),
        _ if count < fewest => Some(format!("this {level} needs at least {fewest} devices")),
        "raid10" if count % 2 == 1 => Some("the level raid10 takes an even number of devices".to_owned()),
        _ => None,
    }
}

pub fn problems(attributes: &Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    let devices = attributes.texts("devices");
    if devices.iter().collect::<BTreeSet<_>>().len() < devices.len() {
        problems.push(Problem::new("devices", "`devices` has a device twice"));
    } else if !devices.is_empty() {
        problems.extend(count_problem(attributes, devices.len()).map(|message| Problem::new("devices", message)));
    }
    let may_be_draid =
        attributes.get("raidlevel").is_some_and(|it| it.as_str().is_none_or(|it| it.starts_with("draid")));
    if attributes.has("draid") && !may_be_draid {
        problems.push(Problem::new("draid", "`draid` goes with a `raidlevel` of draid, draid2 or draid3").in_key());
    }
    if attributes.text("type") == Some("zfs") && attributes.text("name").is_some_and(is_reserved) {
        problems.push(Problem::new("name", "ZFS keeps this name for its own use"));
    }
    problems
}
