//! One firewall's options, rules and own names, and the order in which they change.

use super::own_names::{self, OwnNames};
use super::rule::List;
use crate::model::Value;
use crate::pve::{Json, JsonExt, Method, Request, Result};
use crate::resource::row::{self, Reset};
use crate::resource::{AttributeDiff, Query, Reader, Step};
use crate::schema::{Attributes, Field};

/// The start of the paths of a firewall's attributes, and its table of options.
pub type Layout<'a> = (&'a str, &'a [Field]);

#[derive(Clone, Default)]
pub struct Ruleset {
    base: String,
    options: Json,
    rules: List,
    /// Only a guest has any.
    names: OwnNames,
}

impl Ruleset {
    pub async fn read(reader: &Reader, base: String) -> Result<Self> {
        let (options, rules) = (reader.get(format!("{base}/options")), reader.get(format!("{base}/rules")));
        let (options, rules) = tokio::try_join!(options, rules)?;
        Ok(Self::new(base, options, &rules))
    }

    /// The same with the guest's own aliases and sets, if they matter. The paths of its attributes start with `prefix`.
    pub async fn read_of_guest(reader: &Reader, base: String, prefix: &str, query: &Query<'_>) -> Result<Self> {
        let (ruleset, names) =
            tokio::try_join!(Self::read(reader, base.clone()), OwnNames::read(reader, &base, prefix, query))?;
        Ok(Self { names, ..ruleset })
    }

    pub(super) fn new(base: String, mut options: Json, rules: &Json) -> Self {
        // The cluster's `enable` may hold a time.
        let is_on = options.flag("enable");
        if let Some(enable) = options.get_mut("enable") {
            *enable = u8::from(is_on).into();
        }
        Self { rules: List::new(format!("{base}/rules"), rules), base, options, names: OwnNames::default() }
    }

    pub(super) fn rule_count(&self) -> usize {
        self.rules.rules.len()
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.rule_count() == 0
            && self.names.is_empty()
            && self.options.as_object().into_iter().flatten().all(|(name, _)| name == "digest")
    }

    /// Whether no rule and no option is left after this request, which removes one rule or unsets options.
    pub(super) fn is_emptied_by(&self, request: &Request) -> bool {
        let deletes = request.params.iter().filter(|(name, _)| name == "delete");
        let unset: Vec<&str> = deletes.flat_map(|(_, names)| names.split(',')).collect();
        let mut options = self.options.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        self.rule_count() == usize::from(request.method == Method::DELETE)
            && self.names.is_empty()
            && options.all(|name| name == "digest" || unset.contains(&name))
    }

    pub fn flatten(&self, (prefix, fields): Layout, query: &Query, attributes: &mut Attributes) {
        row::read(attributes, prefix, fields, &self.options);
        self.rules.flatten(&format!("{prefix}rules"), query, attributes);
        self.names.flatten(prefix, attributes);
    }

    /// A write of no option yet.
    pub(super) fn write(&self, label: &str) -> Step {
        let request = Request::put(format!("{}/options", self.base));
        Step::new(label, request.with_some("digest", self.options.text("digest")))
    }

    /// Switching off comes first and switching on last. While it stays on, options change once the new rules are in
    /// force and before the old ones go: then a packet that meets the policy is one that both lists leave to it.
    pub fn step(&self, layout @ (prefix, fields): Layout, changes: &[AttributeDiff]) -> Option<Step> {
        let find = |name: &str| changes.iter().find(|change| change.path.strip_prefix(prefix) == Some(name));
        let by_default = fields.iter().any(|field| field.name == "enable" && field.default == Some("1"));
        let is_on = self.options.get("enable").map_or(by_default, |_| self.options.flag("enable"));
        let will_be_on =
            find("enable").map_or(is_on, |change| change.after.as_ref().and_then(Value::as_bool).unwrap_or(by_default));
        let (rules, options) = (find("rules"), self.set_options(layout, changes));
        if is_on && !will_be_on && options.is_some() {
            return options;
        }
        let names = own_names::PATHS.map(find);
        let removal = || self.names.next_removal(names);
        self.names.next_write(names).or_else(|| match options {
            _ if !is_on => rules.and_then(|change| self.rules.next(change, true)).or_else(removal).or(options),
            Some(options) => rules.and_then(|change| self.rules.extend(change)).or(Some(options)),
            None => rules.and_then(|change| self.rules.next(change, false)).or_else(removal),
        })
    }

    /// A default is unset rather than written, so that nothing is left to reset later.
    fn set_options(&self, layout @ (prefix, fields): Layout, changes: &[AttributeDiff]) -> Option<Step> {
        let option = |change: &AttributeDiff| {
            let name =
                change.path.strip_prefix(prefix).filter(|name| *name != "rules" && !own_names::PATHS.contains(name))?;
            let is_default = |value: &Value| fields.iter().any(|field| field.name == name && field.is_default(value));
            Some(AttributeDiff { after: change.after.clone().filter(|value| !is_default(value)), ..change.clone() })
        };
        let changes: Vec<AttributeDiff> = changes.iter().filter_map(option).collect();
        // The rate limit is nothing without its switch.
        let unlimits = changes.iter().any(|change| change.path == "log_ratelimit.enable" && change.after.is_none());
        let mut step = self.write("setting firewall options");
        row::carry(&mut step, layout, if unlimits { &Json::Null } else { &self.options }, &changes, Reset::Delete);
        (!step.writes.is_empty()).then_some(step)
    }
}
