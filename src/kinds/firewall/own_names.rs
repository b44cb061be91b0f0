//! A guest's own aliases and IP sets, which are the attributes `aliases` and `ipsets` of its firewall.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use futures_util::future::try_join_all;

use super::alias::Aliases;
use super::ipset::{self, Content, ENTRIES, Entries, network};
use super::names::{self, GuestNames, Named};
use super::{NAME, Owner, validate};
use crate::kinds::text::COMMENT;
use crate::model::{Key, Value};
use crate::pve::{JsonExt, Request, Result, escape};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Rows, Table};
use crate::resource::{AttributeDiff, Diff, Goal, Query, Reader, ResourceContext, Step, row};
use crate::schema::{Attributes, Field, Format, Problem, Type};

pub(super) const PATHS: [&str; 2] = ["aliases", "ipsets"];

static ALIASES: LazyLock<Type> = LazyLock::new(|| {
    let cidr = Field::new("cidr", Type::Text(Format::Cidr), "An address or a network.").required().bare();
    Type::Keyed(NAME, vec![cidr, Field::new("comment", COMMENT, "A description.")])
});

static SETS: LazyLock<Type> = LazyLock::new(|| {
    let entries = Field::new("entries", ENTRIES.clone(), "All of its entries, by address, network or alias.");
    Type::Keyed(NAME, vec![Field::new("comment", COMMENT, "A description."), entries])
});

pub(super) fn fields() -> [Field; 2] {
    [
        Field::new("aliases", ALIASES.clone(), "All of the guest's own aliases, by name."),
        Field::new(
            "ipsets",
            SETS.clone(),
            "All of its own IP sets, by name. `ipfilter-net0` has what net0 may send from.",
        ),
    ]
}

fn rows(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_map().into_iter().flatten()
}

fn cell<'a>(row: &'a Value, name: &str) -> Option<&'a Value> {
    row.as_map()?.get(name)
}

fn comment(row: &Value) -> Option<&str> {
    cell(row, "comment")?.as_str()
}

/// The aliases that the entries of these sets name.
fn aliases_in(sets: &Value) -> Vec<Named> {
    let entries = rows(sets).filter_map(|(_, set)| cell(set, "entries")).flat_map(rows);
    entries.filter_map(|(entry, _)| names::address(entry)).collect()
}

/// Checks both attributes, and gives names and entries their one spelling. Needs no cluster.
pub fn complete(attributes: &mut Attributes, prefix: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    for path in PATHS.map(|name| format!("{prefix}{name}")) {
        let declared = attributes.value(&path);
        if declared.marks.is_secret() && path.ends_with("ipsets") {
            problems.push(ipset::refusal_of_secret(&path));
            continue;
        }
        let Some(given) = declared.as_map() else { continue };
        let mut spelt = BTreeMap::new();
        for (name, row) in given {
            problems.extend(validate::comment(&path, comment(row)));
            let mut cells = row.as_map().cloned().unwrap_or_default();
            if let Some(entries) = cell(row, "entries").and_then(Value::as_map) {
                cells.insert("entries".to_owned(), ipset::spell_entries(entries, &path, Owner::Guest, &mut problems));
            }
            if spelt.insert(name.to_lowercase(), Value::map(cells)).is_some() {
                problems.push(Problem::new(&path, format!("`{name}` differs from another name only in case")));
            }
        }
        let spelt = Value::map(spelt).marked(declared.marks);
        attributes.set(path, spelt);
    }
    problems
}

/// The cluster's objects that a guest's rules and sets wait for.
pub fn uses(attributes: &Attributes, prefix: &str) -> Vec<Key> {
    let [aliases, sets] = PATHS.map(|name| attributes.value(&format!("{prefix}{name}")));
    let own = GuestNames { base: None, aliases: Some(aliases), sets: Some(sets) };
    let mut named = names::of_rules(attributes.value(&format!("{prefix}rules")));
    named.extend(aliases_in(sets));
    named.retain(|named| own.declares(named) != Some(true));
    names::keys(&named)
}

/// Checks that all which the rules and sets will name is going to exist. `base` is the firewall that the guest starts from.
pub async fn check(
    preflight: &mut Preflight<'_>,
    resource: &ResourceContext<'_>,
    diff: &Diff,
    prefix: &str,
    base: Option<&str>,
) -> Result<()> {
    let path = |name: &str| format!("{prefix}{name}");
    let changed = |name: &str| diff.attribute(&path(name)).map(|change| change.after.clone().unwrap_or(Value::NULL));
    let [aliases, sets] = PATHS.map(changed);
    let own = GuestNames { base, aliases: aliases.as_ref(), sets: sets.as_ref() };
    // What stays as it is has to do without the names that go.
    let unchanged = |name: &str| {
        let declared = resource.goal.desired().and_then(|desired| desired.attributes.get(&path(name)));
        let value = declared.or(resource.live()?.attributes.get(&path(name)))?;
        (aliases.is_some() || sets.is_some()).then(|| value.clone())
    };
    let same_rules =
        unchanged("rules").map(|rules| AttributeDiff::new(path("rules"), Some(rules.clone()), Some(rules)));
    names::check(preflight, diff.attribute(&path("rules")).or(same_rules.as_ref()), own).await?;
    let named = sets.clone().or_else(|| unchanged("ipsets")).map(|sets| aliases_in(&sets));
    for alias in named.unwrap_or_default() {
        alias.check(preflight, path("ipsets"), own, false).await?;
    }
    Ok(())
}

/// What a change of `ipsets` takes from the guest's protection.
pub(super) fn losses(change: &AttributeDiff) -> Vec<String> {
    let after = change.after.clone().unwrap_or(Value::NULL);
    let loss = |(name, set): (&String, &Value)| match cell(&after, name) {
        _ if after.is_unknown() => None,
        None if name.starts_with("ipfilter-net") => Some(format!("the protection of its IP set {name}")),
        Some(new) if cell(set, "entries").is_some() && cell(new, "entries").is_none() => {
            Some(format!("all entries of its IP set {name}"))
        }
        _ => None,
    };
    change.before.iter().flat_map(rows).filter_map(loss).collect()
}

#[derive(Clone)]
struct Set {
    comment: Option<String>,
    content: Content,
}

/// A guest's aliases and sets as Proxmox has them, by their names in lower case.
#[derive(Clone, Default)]
pub struct OwnNames {
    base: String,
    aliases: BTreeMap<String, Value>,
    sets: BTreeMap<String, Set>,
    /// Read only by an apply that may have to order entries which name one.
    cluster_aliases: Rows,
}

impl OwnNames {
    /// They are read only if the manifest or the record has either attribute, or for an import.
    pub async fn read(reader: &Reader, base: &str, prefix: &str, query: &Query<'_>) -> Result<Self> {
        let paths = PATHS.map(|name| format!("{prefix}{name}"));
        let declared = query.goal.desired().map(|desired| &desired.attributes);
        let is_managed = |path: &String| {
            declared.is_some_and(|it| it.has(path)) || query.record.is_some_and(|it| it.attributes.contains_key(path))
        };
        let mut names = Self { base: base.to_owned(), ..Self::default() };
        if !matches!(query.goal, Goal::Mark) && !paths.iter().any(is_managed) {
            return Ok(names);
        }
        let (aliases, sets) =
            tokio::try_join!(reader.get(format!("{base}/aliases")), reader.get(format!("{base}/ipset")))?;
        for (name, json) in aliases.rows().iter().filter_map(|json| Some((json.text("name")?, json))) {
            names.aliases.insert(name.to_lowercase(), row::row(&ALIASES, json));
        }
        let listed: Vec<_> = sets.rows().iter().filter_map(|json| Some((json.text("name")?, json))).collect();
        let reads: Vec<_> = listed.iter().map(|(name, _)| Content::read(reader, names.set_path(name))).collect();
        for ((name, json), content) in listed.iter().zip(try_join_all(reads).await?) {
            let comment = json.text("comment").map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
            names.sets.insert(name.to_lowercase(), Set { comment, content });
        }
        if reader.is_applying() && declared.is_some_and(|it| !aliases_in(it.value(&paths[1])).is_empty()) {
            names.cluster_aliases = match Aliases::rows(reader).await {
                Err(error) if error.is_forbidden() => Rows::default(),
                rows => rows?,
            };
        }
        Ok(names)
    }

    pub fn is_empty(&self) -> bool {
        self.aliases.is_empty() && self.sets.is_empty()
    }

    pub fn flatten(&self, prefix: &str, attributes: &mut Attributes) {
        if !self.aliases.is_empty() {
            attributes.set(format!("{prefix}aliases"), Value::map(self.aliases.clone()));
        }
        let row = |(name, set): (&String, &Set)| {
            let comment = set.comment.as_deref().map(|text| ("comment", Value::from(text)));
            let entries = set.content.value().map(|entries| ("entries", entries));
            (name.clone(), Value::map(comment.into_iter().chain(entries)))
        };
        if !self.sets.is_empty() {
            attributes.set(format!("{prefix}ipsets"), Value::map(self.sets.iter().map(row)));
        }
    }

    fn alias_path(&self, name: &str) -> String {
        format!("{}/aliases/{}", self.base, escape(name))
    }

    fn set_path(&self, name: &str) -> String {
        format!("{}/ipset/{}", self.base, escape(name))
    }

    /// The prefix length of the alias that an entry names.
    fn prefix_of_alias(&self, alias: &Named) -> Option<u8> {
        let own =
            self.aliases.get(&alias.name).filter(|_| alias.scope != "dc").and_then(|row| cell(row, "cidr")?.as_str());
        Some(network(own.or_else(|| self.cluster_aliases.get(&alias.name)?.text("cidr"))?)?.prefix_len())
    }

    fn write_aliases(&self, wanted: &Value) -> Option<Step> {
        let new: Vec<_> = rows(wanted).filter(|(name, _)| !self.aliases.contains_key(*name)).collect();
        let add = |(name, row): &(&String, &Value)| {
            Request::post(format!("{}/aliases", self.base)).with("name", name).with_all(ALIASES.write_row(row))
        };
        let label = if new.len() > 1 { format!("adding {} aliases", new.len()) } else { "adding an alias".to_owned() };
        Step::of_additions(label, new.iter().map(add)).or_else(|| {
            let differs = |(name, row): &(&String, &Value)| {
                self.aliases.get(*name).is_some_and(|old| !ALIASES.same_row(row, old))
            };
            let (name, row) = rows(wanted).find(differs)?;
            Some(Step::new(
                format!("updating alias {name}"),
                Request::put(self.alias_path(name)).with_all(ALIASES.write_row(row)),
            ))
        })
    }

    fn write_set(&self, name: &str, wanted: &Value) -> Option<Step> {
        let (all, none) = (format!("{}/ipset", self.base), Entries::new());
        let entries = cell(wanted, "entries").and_then(Value::as_map).unwrap_or(&none);
        let edit = |content: &Content| content.step(&self.set_path(name), entries, |alias| self.prefix_of_alias(alias));
        let Some(set) = self.sets.get(name) else {
            // An empty `ipfilter-` set lets nothing out, so its entries follow at once.
            let first = Request::post(all).with("name", name).with_some("comment", comment(wanted));
            let further =
                edit(&Content::default()).into_iter().flat_map(|step| [vec![step.request], step.further].concat());
            return Step::of_additions(format!("adding IP set {name}"), [first].into_iter().chain(further));
        };
        if set.comment.as_deref() != comment(wanted) {
            // A comment changes by renaming the set to the name that it has.
            let request = Request::post(all).with("name", name).with("rename", name);
            return Some(Step::new(
                format!("updating IP set {name}"),
                request.with("comment", comment(wanted).unwrap_or_default()),
            ));
        }
        edit(&set.content).map(|step| Step { label: format!("{} in IP set {name}", step.label), ..step })
    }

    /// The next step that makes or changes one. These come before the rules that may name them.
    pub fn next_write(&self, [aliases, sets]: [Option<&AttributeDiff>; 2]) -> Option<Step> {
        let of_aliases =
            aliases.and_then(|change| Some(self.write_aliases(change.after.as_ref()?)?.writing(&change.path)));
        of_aliases.or_else(|| {
            let step = rows(sets?.after.as_ref()?).find_map(|(name, set)| self.write_set(name, set))?;
            Some(step.writing(&sets?.path))
        })
    }

    /// The next step that removes one. These come last, and sets before the aliases that they may name.
    pub fn next_removal(&self, [aliases, sets]: [Option<&AttributeDiff>; 2]) -> Option<Step> {
        let goes =
            |change: &AttributeDiff, name: &str| change.after.as_ref().is_none_or(|after| cell(after, name).is_none());
        if let Some(change) = sets
            && let Some(name) = self.sets.keys().find(|name| goes(change, name))
        {
            let request = Request::delete(self.set_path(name)).with("force", 1);
            return Some(Step::new(format!("removing IP set {name}"), request).writing(&change.path));
        }
        let change = aliases?;
        let name = self.aliases.keys().find(|name| goes(change, name))?;
        Some(Step::new(format!("removing alias {name}"), Request::delete(self.alias_path(name))).writing(&change.path))
    }
}
