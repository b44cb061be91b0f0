//! What a change of a firewall takes from its protection. The cluster's, a node's and a guest's are alike in this.

use super::own_names;
use super::rule::{self, cell};
use super::ruleset::Layout;
use crate::model::Value;
use crate::resource::{AttributeDiff, Diff};

/// The switches besides `enable` that filter while they are on.
const FILTERS: &[&str] = &["macfilter", "ipfilter", "ebtables"];

const POLICIES: &[&str] = &["policy_in", "policy_out", "policy_forward"];

fn has_enabled_rule(rules: Option<&Value>) -> bool {
    rules.is_some_and(|rules| rules.is_unknown() || rule::all(rules).any(|rule| cell(&rule, "enable") != "0"))
}

/// The protections that `changes` give up.
fn losses((prefix, fields): Layout, changes: &[AttributeDiff]) -> Vec<String> {
    let loss = |change: &AttributeDiff| {
        let name = change.path.strip_prefix(prefix)?;
        let field = fields.iter().find(|field| field.name == name)?;
        let [before, after] = [&change.before, &change.after]
            .map(|value| value.clone().or_else(|| Some(field.ty.read(field.default?))).unwrap_or(Value::NULL));
        let goes_off = before.as_bool() == Some(true) && after.as_bool() != Some(true) && !after.is_unknown();
        let blocks = |policy: &Value| policy.is_unknown() || policy.as_str().is_some_and(|verdict| verdict != "ACCEPT");
        match name {
            "enable" if goes_off => Some("the protection of its firewall, which is switched off".to_owned()),
            "rules" if has_enabled_rule(change.before.as_ref()) && !has_enabled_rule(change.after.as_ref()) => {
                Some("all of its firewall rules".to_owned())
            }
            _ if FILTERS.contains(&name) && goes_off => Some(format!("the protection of its `{name}`")),
            _ if POLICIES.contains(&name) && blocks(&before) && !blocks(&after) => {
                Some(format!("the protection of its `{name}`, which then accepts all that no rule stops"))
            }
            _ => None,
        }
    };
    let sets = changes.iter().filter(|change| change.path.strip_prefix(prefix) == Some("ipsets"));
    changes.iter().filter_map(loss).chain(sets.flat_map(own_names::losses)).collect()
}

/// Adds to `diff` the protections that `changes` give up.
pub fn add_losses(layout: Layout, changes: &[AttributeDiff], diff: &mut Diff) {
    losses(layout, changes).into_iter().for_each(|loss| diff.lose(loss));
}
