//! A firewall rule: its fields, which spellings mean the same, and the requests that edit a list of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use super::edits::{self, Edit, Line};
use super::options::LOG_LEVEL;
use crate::model::{Stored, Value};
use crate::pve::{Json, JsonExt, Request};
use crate::resource::{AttributeDiff, Query, Step, row};
use crate::schema::{Attributes, Field, Format, Type};

/// A rule as it is sent, by Proxmox's names.
pub(super) type Params = BTreeMap<String, String>;

static RULES: LazyLock<Type> = LazyLock::new(|| {
    let addresses = || Type::list(Type::pattern(r"\+?[\w.:/-]+", "an address, a range, an alias or a +set"), ',');
    let ports =
        || Type::list(Type::pattern(r"[0-9]+:[0-9]+|[\w-]+", "a port, a service or a range such as 80:89"), ',');
    let word = |what| Type::pattern(r"[A-Za-z0-9][A-Za-z0-9_.-]*", what);
    Type::Rows(vec![
        Field::new("type", Type::Enum(&["in", "out", "forward", "group"]), "A direction, or `group`.").required(),
        Field::new("action", word("a verdict or a group"), "`ACCEPT`, `DROP`, `REJECT`, or a security group's name.")
            .required(),
        Field::new("macro", word("a macro, such as SSH"), "One of Proxmox's named sets of protocols and ports."),
        Field::new(
            "iface",
            Type::pattern(r"[A-Za-z][A-Za-z0-9_]{1,19}([.:][0-9]+)?", "an interface"),
            "An interface; `netN` on a guest.",
        ),
        Field::new("source", addresses(), "Addresses and networks, or one range, alias or `+set`."),
        Field::new("dest", addresses(), "Like `source`."),
        Field::new("proto", word("a protocol, such as tcp"), "A protocol's name or number."),
        Field::new("sport", ports(), "Source ports, services and ranges."),
        Field::new("dport", ports(), "Destination ports, services and ranges."),
        Field::new("icmp_type", word("an ICMP type"), "Such as `echo-request`.").wire("icmp-type"),
        Field::new("log", LOG_LEVEL, "The level at which matches are logged.").default("nolog"),
        Field::new("enable", Type::Bool, "Whether the rule is in force.").default("1"),
        Field::new("comment", Type::TEXT, "A description."),
    ])
});

pub fn field() -> Field {
    Field::new("rules", RULES.clone(), "The whole list, in order. The first rule that matches decides.")
        .members_by(is_same)
}

/// A rule is added disabled, and is the same one once it is enabled.
fn is_same(one: &Value, other: &Value) -> bool {
    let [one, other] = [one, other].map(|rule| {
        let mut content = meaning(rule);
        content.remove("enable");
        content
    });
    one == other
}

/// Empty if it is absent.
pub(super) fn cell<'a>(params: &'a Params, name: &str) -> &'a str {
    params.get(name).map_or("", String::as_str)
}

/// Proxmox keeps the names of groups and sets in lower case, and looks them up as the rule spells them.
pub(super) fn params(rule: &Value) -> Params {
    let mut params: Params = RULES.write_row(rule).into_iter().collect();
    let is_group = cell(&params, "type") == "group";
    for (name, text) in &mut params {
        match name.as_str() {
            "action" if !is_group => text.make_ascii_uppercase(),
            "action" | "proto" => text.make_ascii_lowercase(),
            "source" | "dest" if text.starts_with('+') => text.make_ascii_lowercase(),
            _ => {}
        }
    }
    params.retain(|name, text| name != "comment" || !is_dropped(text));
    params
}

/// Comments that Proxmox takes for none.
fn is_dropped(comment: &str) -> bool {
    matches!(comment, "-" | "0")
}

/// The rules of an attribute. Empty if it is absent or unknown.
pub(super) fn all(rules: &Value) -> impl Iterator<Item = Params> {
    rules.as_items().unwrap_or_default().iter().map(params)
}

pub(super) fn protocol(name: &str) -> &str {
    match name {
        "1" => "icmp",
        "6" => "tcp",
        "17" => "udp",
        "33" => "dccp",
        "58" | "icmpv6" => "ipv6-icmp",
        "132" => "sctp",
        "136" => "udplite",
        other => other,
    }
}

/// One spelling for all that mean the same.
fn meaning(rule: &Value) -> Params {
    let fold = |text: &str, range: char, end: &dyn Fn(&str) -> String| {
        let item = |item: &str| {
            let mut ends: Vec<String> = item.split(range).map(end).collect();
            ends.dedup();
            ends.join(&range.to_string())
        };
        Vec::from_iter(text.split(',').map(item).collect::<BTreeSet<_>>()).join(",")
    };
    let mut params = params(rule);
    for (name, text) in &mut params {
        *text = match name.as_str() {
            "macro" => text.to_lowercase(),
            "proto" => protocol(text).to_owned(),
            "source" | "dest" if super::names::address(text).is_some() => text.to_lowercase(),
            "source" | "dest" => fold(text, '-', &|end| Format::Cidr.fold(end).into_owned()),
            "sport" | "dport" => fold(text, ':', &|end| end.parse::<u16>().map_or(end.into(), |n| n.to_string())),
            _ => continue,
        };
    }
    params
}

/// A rule list as Proxmox returned it.
#[derive(Clone, Default)]
pub(in crate::kinds) struct List {
    path: String,
    pub rules: Vec<Value>,
    digest: Option<String>,
}

impl List {
    pub fn new(path: String, reply: &Json) -> Self {
        let rules = reply.rows().iter().map(|json| row::row(&RULES, json)).collect();
        Self { path, rules, digest: reply.rows().first().and_then(|json| json.text("digest")).map(str::to_owned) }
    }

    /// Sets the attribute at `path`. A rule that the manifest or the record has too is spelt their way, and so equals theirs.
    pub fn flatten(&self, path: &str, query: &Query, attributes: &mut Attributes) {
        let recorded = match query.record.and_then(|record| record.attributes.get(path)?.value.as_ref()) {
            Some(Stored::Value(json)) => Value::from_json(json),
            _ => Value::NULL,
        };
        let declared = query.goal.desired().map_or(Value::NULL, |desired| desired.attributes.value(path).unmarked());
        let declared = declared.as_items().unwrap_or_default();
        let known = recorded.as_items().unwrap_or_default().iter().chain(declared);
        let spellings: HashMap<Params, &Value> = known.map(|rule| (meaning(rule), rule)).collect();
        let respell = |(at, rule): (usize, &Value)| {
            let own = meaning(rule);
            let counterpart = declared.get(at).filter(|counterpart| meaning(counterpart) == own);
            counterpart.or(spellings.get(&own).copied()).unwrap_or(rule).clone()
        };
        if !self.rules.is_empty() {
            attributes.set(path, Value::list(self.rules.iter().enumerate().map(respell)));
        }
    }

    /// The next step towards the list that `change` leads to.
    pub fn next(&self, change: &AttributeDiff, dormant: bool) -> Option<Step> {
        self.step(change, dormant, |have, want| edits::next(have, want, dormant))
    }

    /// The same, while there are rules to put in force before a policy may change.
    pub fn extend(&self, change: &AttributeDiff) -> Option<Step> {
        self.step(change, false, edits::extend)
    }

    fn step(
        &self,
        change: &AttributeDiff,
        dormant: bool,
        choose: impl Fn(&[Line], &[Line]) -> Option<Edit>,
    ) -> Option<Step> {
        let wanted = change.after.as_ref().map_or(Some(&[][..]), Value::as_items)?;
        let mut contents: HashMap<Params, usize> = HashMap::new();
        let mut line = |rule: &Value| {
            let (mut content, unused) = (meaning(rule), contents.len());
            let enabled = content.remove("enable").is_none_or(|flag| flag != "0");
            Line { content: *contents.entry(content).or_insert(unused), enabled }
        };
        let have: Vec<Line> = self.rules.iter().map(&mut line).collect();
        let want: Vec<Line> = wanted.iter().map(&mut line).collect();
        let edit = choose(&have, &want)?;
        let sent = |rule: &Value| {
            let mut params = params(rule);
            params.entry("enable".to_owned()).or_insert_with(|| "1".to_owned());
            params
        };
        let verdict = |rule: usize| {
            let mut params = params(&wanted[rule]);
            params.remove("action").filter(|_| cell(&params, "type") != "group")
        };
        let agree = |one, other| verdict(one).is_some_and(|it| Some(it) == verdict(other));
        let additions = edits::additions(edit, &have, &want, dormant, agree);
        if additions.len() > 1 {
            let label = format!("adding rules {} to {} of {}", additions.start + 1, additions.end, want.len());
            let requests = additions.rev().map(|rule| Request::post(&self.path).with_all(sent(&wanted[rule])));
            return Some(Step::of_additions(label, requests)?.writing(&change.path));
        }
        let one = |at: usize| format!("{}/{at}", self.path);
        let guarded = |request: Request| request.with_some("digest", self.digest.as_ref());
        let request = match edit {
            Edit::Add { rule, enabled } => {
                let mut params = sent(wanted.get(rule)?);
                params.insert("enable".to_owned(), u8::from(enabled).to_string());
                Request::post(&self.path).with_all(params)
            }
            Edit::Move { at, before, .. } => guarded(Request::put(one(at)).with("moveto", before)),
            Edit::Rewrite { rule, at } => {
                let (old, new) = (sent(self.rules.get(at)?), sent(wanted.get(rule)?));
                let gone: Vec<&str> = old.keys().filter(|name| !new.contains_key(*name)).map(String::as_str).collect();
                let changed = new.iter().filter(|(name, text)| old.get(*name) != Some(text));
                let request = Request::put(one(at)).with_all(changed.map(|(name, text)| (name.clone(), text.clone())));
                guarded(request.with_some("delete", (!gone.is_empty()).then(|| gone.join(","))))
            }
            Edit::Remove { at } => guarded(Request::delete(one(at))),
        };
        Some(Step::new(edit.label(&have, &want), request).writing(&change.path))
    }
}
