//! The aliases, IP sets, security groups and macros that rules name, and whether they exist.

use std::collections::BTreeSet;

use super::rule::{self, Params, cell};
use super::{validate, vocabulary};
use crate::kinds::names::BRIDGE;
use crate::model::{Key, KindName, Value};
use crate::pve::{Request, Result, Version};
use crate::resource::preflight::{Preflight, choices};
use crate::resource::{AttributeDiff, Reader};
use crate::schema::Problem;

pub(super) const CLUSTER: &str = "/cluster/firewall";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sort {
    kind: &'static str,
    noun: &'static str,
    plural: &'static str,
    /// Where they are listed below a firewall, and the column of their names.
    listing: (&'static str, &'static str),
}

pub(super) const ALIAS: Sort =
    Sort { kind: "firewall_alias", noun: "alias", plural: "aliases", listing: ("aliases", "name") };
pub(super) const SET: Sort =
    Sort { kind: "firewall_ipset", noun: "IP set", plural: "IP sets", listing: ("ipset", "name") };
pub(super) const GROUP: Sort =
    Sort { kind: "firewall_group", noun: "security group", plural: "security groups", listing: ("groups", "group") };
const MACRO: Sort = Sort { kind: "firewall_macro", noun: "macro", plural: "macros", listing: ("macros", "macro") };

impl Sort {
    pub fn key(self, name: &str) -> Key {
        Key::new(KindName::new(self.kind), name)
    }

    /// The names in the firewall at `base`, in lower case. Returns `None` if the caller may not know.
    pub async fn list(self, reader: &Reader, base: &str) -> Result<Option<BTreeSet<String>>> {
        match reader.index(Request::get(format!("{base}/{}", self.listing.0)), self.listing.1).await {
            Ok(rows) => Ok(Some(rows.keys().map(|name| name.to_lowercase()).collect())),
            Err(error) if error.is_forbidden() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// The aliases and sets that a guest will have of its own.
#[derive(Clone, Copy)]
pub struct GuestNames<'a> {
    /// Its firewall, which has those that no attribute decides.
    pub base: Option<&'a str>,
    pub aliases: Option<&'a Value>,
    pub sets: Option<&'a Value>,
}

impl GuestNames<'_> {
    /// For rules that are no guest's.
    pub const NONE: Self = Self { base: None, aliases: None, sets: None };

    /// Whether an attribute has the name, or may have it. Returns `None` if no attribute decides.
    pub(super) fn declares(&self, named: &Named) -> Option<bool> {
        let all = if named.sort == ALIAS { self.aliases } else { self.sets }?;
        let may_mean_own = matches!(named.scope, "" | "guest");
        Some(may_mean_own && (all.is_unknown() || all.as_map().is_some_and(|all| all.contains_key(&named.name))))
    }
}

pub(super) struct Named {
    sort: Sort,
    /// `dc`, `guest`, `sdn` or nothing.
    pub scope: &'static str,
    /// In lower case.
    pub name: String,
}

pub(super) fn is_name(text: &str) -> bool {
    text.len() > 1
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// The alias or set that stands in place of an address.
pub(super) fn address(text: &str) -> Option<Named> {
    let (sort, text) = text.strip_prefix('+').map_or((ALIAS, text), |text| (SET, text));
    let (scope, name) = text.split_once('/').unwrap_or(("", text));
    let scope = ["", "dc", "guest", "sdn"].into_iter().find(|known| *known == scope)?;
    (is_name(name) && (scope != "sdn" || sort == SET)).then(|| Named { sort, scope, name: name.to_lowercase() })
}

/// What a rule names, each with its field.
pub(super) fn of_rule(rule: &Params) -> Vec<(&'static str, Named)> {
    let group = Named { sort: GROUP, scope: "dc", name: cell(rule, "action").to_owned() };
    let addresses = ["source", "dest"].into_iter().filter_map(|field| Some((field, address(cell(rule, field))?)));
    addresses.chain((cell(rule, "type") == "group").then_some(("action", group))).collect()
}

impl Named {
    /// The key of the cluster's object that it may mean.
    pub fn key(&self) -> Option<Key> {
        matches!(self.scope, "" | "dc").then(|| self.sort.key(&self.name))
    }

    /// The vnet that would bring a set of this name with it.
    fn vnet(&self) -> Option<&str> {
        let (vnet, part) =
            self.name.split_once('-').filter(|_| self.sort == SET && matches!(self.scope, "" | "sdn"))?;
        matches!(part, "all" | "gateway" | "no-gateway" | "dhcp").then_some(vnet)
    }

    /// Whether it may mean one of the guest whose firewall is at `base`, which then comes before the cluster's.
    pub async fn is_of_guest(&self, reader: &Reader, base: Option<&str>) -> Result<bool> {
        let Some(base) = base.filter(|_| matches!(self.scope, "" | "guest")) else { return Ok(false) };
        Ok(self.sort.list(reader, base).await?.is_none_or(|names| names.contains(&self.name)))
    }

    /// Reports it at `path` if it is known not to exist.
    pub async fn check(
        &self,
        preflight: &mut Preflight<'_>,
        path: String,
        guest: GuestNames<'_>,
        is_secret: bool,
    ) -> Result<()> {
        let (Self { sort, name, .. }, reader) = (self, preflight.reader);
        let known = match self.scope {
            "sdn" => None,
            "guest" => Some(BTreeSet::new()),
            _ if self.vnet().is_some() || *sort == SET && name.starts_with("guest-ipam-") => None,
            _ => sort.list(reader, CLUSTER).await?,
        };
        let Some(known) = known.filter(|known| !known.contains(name)) else { return Ok(()) };
        let is_own = match guest.declares(self) {
            Some(is_declared) => is_declared,
            None => self.is_of_guest(reader, guest.base).await?,
        };
        if is_own {
            return Ok(());
        }
        let owner = if self.scope == "guest" { "guest" } else { "cluster" };
        let shown = if is_secret { "of that name".to_owned() } else { format!("`{name}`") };
        let hint = (!is_secret).then(|| choices(name, sort.plural, known.iter().map(String::as_str)));
        let problem = Problem::new(path, format!("the {owner} has no {} {shown}", sort.noun));
        preflight.problems.push(Problem { hint, unless: self.key().map(Box::new), ..problem });
        Ok(())
    }
}

/// The keys of all that a list of rules has to wait for.
pub fn uses(rules: &Value) -> Vec<Key> {
    keys(&of_rules(rules))
}

pub(super) fn of_rules(rules: &Value) -> Vec<Named> {
    rule::all(rules).flat_map(|rule| of_rule(&rule)).map(|(_, named)| named).collect()
}

/// The keys of all that may make one of these.
pub(super) fn keys(named: &[Named]) -> Vec<Key> {
    let keys = named.iter().flat_map(|named| [named.key(), named.vnet().map(|vnet| Key::new(BRIDGE, vnet))]);
    Vec::from_iter(keys.flatten().collect::<BTreeSet<_>>())
}

/// Checks the rules that `change` leads to.
pub async fn check(preflight: &mut Preflight<'_>, change: Option<&AttributeDiff>, guest: GuestNames<'_>) -> Result<()> {
    let Some(AttributeDiff { path, before, after: Some(rules), .. }) = change else { return Ok(()) };
    let present: BTreeSet<Params> = before.iter().flat_map(rule::all).collect();
    for (index, rule) in rule::all(rules).enumerate() {
        if let Some(fault) = vocabulary::listed(&rule).err().filter(|_| !present.contains(&rule)) {
            preflight.problems.push(validate::problem((path, rules), index, fault));
        }
        if cell(&rule, "type") == "forward" {
            preflight.version(&format!("{path}.{index}.type"), "a `forward` rule", Version(8, 3));
        }
        let of_macro = rule.get("macro").map(|name| Named { sort: MACRO, scope: "dc", name: name.to_lowercase() });
        for (field, named) in of_rule(&rule).into_iter().chain(of_macro.map(|named| ("macro", named))) {
            named.check(preflight, format!("{path}.{index}.{field}"), guest, rules.marks.is_secret()).await?;
        }
    }
    Ok(())
}
