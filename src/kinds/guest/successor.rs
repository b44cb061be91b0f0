//! What rules out `lifecycle.create_before_destroy`, under which a guest and its successor run side by side.

use super::config::family;
use super::slot_name;
use crate::model::Value;
use crate::schema::{Attributes, Problem};

const SETTING: &str = "`lifecycle.create_before_destroy`";

fn is_static_address(path: &str, value: &Value) -> bool {
    let is_address = path.starts_with("networks.") && ["ip", "ip6"].contains(&slot_name(path));
    is_address && value.as_str().is_some_and(|text| text.contains('/'))
}

/// A problem for each declared value that two guests cannot both have.
pub fn exclusive(declared: &Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (path, value) in declared.iter().filter(|(_, value)| !value.is_unknown()) {
        let what = match path.split('.').collect::<Vec<_>>()[..] {
            ["vmid"] => "VMID",
            ["networks", _, "mac"] => "MAC",
            _ if is_static_address(path, value) => "static address",
            ["disks", slot, "volume"] => {
                let is_folder = value.as_str().is_some_and(|it| it.starts_with('/') && !it.starts_with("/dev/"));
                if is_folder && family(slot) == "mp"
                    || declared.flag(&format!("disks.{slot}.multi_attach")) == Some(true)
                {
                    continue;
                }
                "volume"
            }
            ["devices", _, "host"] if value.as_str() != Some("spice") => "device",
            _ => continue,
        };
        let message = format!("`{path}` cannot be declared with {SETTING}: both guests would have that {what}");
        problems.push(Problem::new(path, message).hint("leave one of the two out"));
    }
    problems
}

/// The same for the static addresses that a clone would inherit from its source.
pub fn inherited(declared: &Attributes, source: &Attributes) -> Vec<Problem> {
    let addresses = source.iter().filter(|(path, value)| is_static_address(path, value) && !declared.has(path));
    let problem = |(path, _): (&String, _)| {
        let message =
            format!("`{path}` of the source is a static address, which with {SETTING} both guests would have");
        Problem::new("clone", message).hint(format!("set `{path}: dhcp`"))
    };
    addresses.map(problem).collect()
}
