//! A guest's `firewall`. It is read only if the manifest or the record has it, or for an import.

use std::sync::LazyLock;

use super::Flavour;
use super::config::Guest;
use super::fields::NETWORK;
use crate::kinds::firewall::rule::List;
use crate::kinds::firewall::ruleset::Ruleset;
use crate::kinds::firewall::{Owner, names, options, validate, weakening};
use crate::kinds::outside_edits;
use crate::kinds::preflight::Preflight;
use crate::kinds::{Case, Desired, Diff, Goal, Links, Live, Query, Reader, Step};
use crate::pve::{JsonExt, Request, Result, route};
use crate::schema::Schema;
use crate::schema::{Field, Leaves, Problem, Type, is_within};

const PREFIX: &str = "firewall.";
const RULES: &str = "firewall.rules";

static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(options::guest);

/// What was read of it, beyond its leaves.
#[derive(Clone, Default)]
pub struct Observed(Option<Ruleset>);

pub fn fields() -> Vec<Field> {
    let doc = "Its firewall, which filters the NICs that state `firewall: true`. In place before its first start.";
    vec![Field::new("firewall", Type::Object(FIELDS.clone()), doc).live().needs(NETWORK)]
}

/// Checks what involves several fields.
pub fn validate(leaves: &mut Leaves) -> Vec<Problem> {
    validate::rules(leaves, RULES, Owner::Guest)
}

pub fn links(desired: &Desired, links: &mut Links) {
    links.uses.extend(names::uses(desired.leaves.value(RULES)));
}

pub async fn observe(reader: &Reader, query: &Query<'_>, guest: &Guest, live: &mut Live) -> Result<Observed> {
    let is_recorded =
        || query.record.is_some_and(|record| record.leaves.keys().any(|path| is_within(path, "firewall")));
    let matters = match query.goal {
        Goal::Match(desired) => desired.leaves.has("firewall") || is_recorded(),
        Goal::Mark => !reader.is_applying(),
        Goal::Destroy(_) => false,
    };
    if !matters {
        return Ok(Observed::default());
    }
    let ruleset = Ruleset::read(reader, guest.path("/firewall")).await?;
    ruleset.flatten((PREFIX, &FIELDS), query, &mut live.leaves);
    Ok(Observed(Some(ruleset)))
}

/// Adds to what comparing leaves has shown, for a guest that is there or is to be made.
pub fn refine(case: &Case, desired: &Desired, diff: &mut Diff) {
    if desired.leaves.value("firewall").is_unknown() {
        diff.side_effects.push("firewall".to_owned());
    }
    let mut leaves = match case.live() {
        _ if !diff.touches("firewall") || desired.leaves.flag("firewall.enable") != Some(true) => return,
        Some(live) => live.leaves.clone(),
        None if desired.leaves.has("clone") => return,
        None => Leaves::default(),
    };
    leaves.overlay(&desired.leaves);
    let may_filter = |path: &str| leaves.value(path).is_unknown() || leaves.flag(path) == Some(true);
    if !may_filter("networks") && !leaves.slots("networks").any(|nic| may_filter(&format!("{nic}.firewall"))) {
        diff.notes.push("its firewall filters nothing until a NIC states `firewall: true`".to_owned());
    }
}

/// Adds the protections that the changes of its firewall give up.
pub fn weigh(diff: &mut Diff) {
    weakening::weigh((PREFIX, &FIELDS), &diff.leaves.clone(), diff);
}

pub async fn check(preflight: &mut Preflight<'_>, case: &Case<'_>, diff: &Diff) -> Result<()> {
    let Some((change, desired)) = diff.leaf(RULES).zip(case.goal.desired()) else { return Ok(()) };
    // Rules may name the guest's own aliases and sets, and a clone gets those of its source.
    let mut vmid = case.live().map_or(desired.leaves.number("clone.vmid"), |live| live.leaves.number("vmid"));
    if let Some(name) = desired.leaves.text("clone.name").filter(|_| vmid.is_none()) {
        let api = Flavour::of(desired.address.kind == "container").api();
        for node in case.cluster.online_nodes() {
            let guests = preflight.reader.index(Request::get(route!("/nodes/{}/{}", node, api)), "vmid").await?;
            let named = guests.iter().find(|(_, row)| row.text("name") == Some(name));
            vmid = vmid.or(named.and_then(|(vmid, _)| vmid.parse().ok()));
        }
    }
    let own = vmid.and_then(|vmid: u32| {
        let listed = case.cluster.guests.get(&vmid).filter(|listed| !case.cluster.is_offline(&listed.node))?;
        Some(route!("/nodes/{}/{}/{}/firewall", listed.node, Flavour::of(listed.is_container).api(), vmid))
    });
    names::check(preflight, Some(change), own.as_deref()).await
}

/// Comes before the guest is started or made a template.
pub fn step(_: &Case, _: &Desired, guest: &Guest, diff: &Diff) -> Option<Step> {
    guest.firewall.0.as_ref()?.step((PREFIX, &FIELDS), &diff.leaves)
}

/// Lists as lost the rules that go with a guest and that its manifest never had.
pub async fn weigh_foreign_rules(schema: &Schema, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
    let (Some(guest), Some(record)) = (super::guest_of(case), case.record) else { return Ok(()) };
    let path = guest.path("/firewall/rules");
    let list = match reader.get(&path).await {
        Err(error) if error.is_missing() => return Ok(()),
        reply => List::new(path, &reply?),
    };
    let mut rules = Leaves::default();
    list.flatten(RULES, &Query { key: &record.key, goal: case.goal, record: Some(record) }, &mut rules);
    diff.losses.extend(outside_edits::added(schema, record, &rules, case.digests).into_iter().map(Into::into));
    Ok(())
}
