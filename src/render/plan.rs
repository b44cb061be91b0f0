//! A plan as text.

use std::collections::{BTreeMap, BTreeSet};

use comfy_table::{CellAlignment, Table, presets};

use super::checks::checks_text;
use super::folding::{self, Entry};
use super::outputs::changed_outputs;
use super::style::{BOLD, CYAN, DIM, RED, YELLOW, count, look, paint, safe, shell_word};
use super::values::{inline, line_diff, long, tabular};
use super::{CommandLine, explanation};
use crate::model::{Secrets, Value};
use crate::plan::{Action, Approval, Change, Consent, Plan, RequiredConsent};
use crate::pve::Version;
use crate::resource::{AttributeDiff, Impact};
use crate::schema::{Field, is_within};

const INDENT: &str = "      ";
/// A shorter plan is its own summary.
const FEWEST_FOR_TABLE: usize = 4;
/// One long value does not push every remark off the screen.
const WIDEST_COLUMN: usize = 44;

pub struct Heading {
    pub host: String,
    pub version: Version,
    pub round: usize,
}

/// One line about an attribute, or about a new slot with all its attributes.
#[derive(Clone)]
pub(super) struct Row {
    pub path: String,
    pub value: String,
    pub remarks: Vec<String>,
    pub below: Vec<String>,
}

pub fn plan_text(plan: &Plan, approval: Option<&Approval>, heading: &Heading, secrets: &Secrets) -> String {
    let Heading { host, version, round } = heading;
    let text = match round {
        1 => format!("Stack {} on {} (Proxmox VE {version})\n", paint(BOLD, &plan.stack), safe(host)),
        _ => format!("\nRound {round}, with the values that are now known\n"),
    };
    let offer =
        |code| format!("To grant all that this plan needs, pass {}\n", paint(BOLD, format!("--approve {code}")));
    text + &super::drain::reminders(plan)
        + &details(plan, &folding::entries(plan, secrets), secrets)
        + &checks_text(&plan.checks, secrets)
        + &table(plan)
        + "\n"
        + &verdict(plan)
        + "\n"
        + &approval.map(offer).unwrap_or_default()
}

/// A guest's VMID, and the node.
pub(super) fn place(change: &Change) -> String {
    let id = change.key.as_ref().and_then(|key| key.vmid()).map(|vmid| vmid.to_string());
    id.into_iter().chain(change.node.as_ref().map(|node| format!("on {}", safe(node)))).collect::<Vec<_>>().join(" ")
}

/// Every change, note and changed output, each after an empty line.
pub(super) fn details(plan: &Plan, entries: &[Entry], secrets: &Secrets) -> String {
    let mut text = String::new();
    let names = entries.iter().map(Entry::name).chain(plan.shown_waiting().map(|waiting| waiting.name.clone()));
    let width = names.map(|name| name.chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN);
    for entry in entries {
        text += &title(entry.first().shown_action(), &entry.name(), width, &entry.place());
        entry.lines().iter().for_each(|line| text += &format!("{INDENT}{line}\n"));
    }
    for waiting in plan.shown_waiting() {
        text += &title(Action::Deferred, &waiting.name, width, "");
        text += &format!("{INDENT}it awaits {}, and is planned once that is known\n", safe(&waiting.awaits));
    }
    for (index, (name, note)) in folding::notes(plan, secrets).into_iter().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        text += &format!("{gap}  {} {name}: {}\n", paint(CYAN, "note"), safe(note));
    }
    text + &changed_outputs(&plan.output_changes, secrets)
}

fn title(action: Action, name: &str, width: usize, place: &str) -> String {
    let ((sign, style), name) = (look(action), safe(name));
    let padding = if place.is_empty() { 0 } else { width.saturating_sub(name.chars().count()) + 3 };
    format!(
        "\n  {}  {}{:padding$}{place}\n",
        paint(style, format!("{sign} {:9}", action.name().replace('_', " "))),
        paint(BOLD, name),
        ""
    )
}

/// What a plan says about one change, but for the consents that it needs.
pub(super) struct Body {
    pub reasons: Vec<String>,
    pub rows: Vec<Row>,
    /// What it does besides changing attributes.
    pub effects: Vec<String>,
}

impl Body {
    pub fn of(change: &Change, secrets: &Secrets) -> Self {
        let prose = |text: &str| safe(secrets.scrub(text));
        let diff = &change.diff;
        let mut reasons: Vec<String> = change.from.iter().map(|from| format!("was {}", safe(from))).collect();
        reasons.extend(explanation(change, &CommandLine).iter().map(|line| prose(line)));
        let mut lines: Vec<String> = diff.pending_work.iter().map(|work| prose(work)).collect();
        lines.extend(diff.losses.iter().map(|loss| format!("{} {}", paint(RED, "loses"), prose(&loss.to_string()))));
        lines.extend(diff.detachments.iter().map(|what| format!("{} {}", paint(YELLOW, "drops"), prose(what))));
        lines.extend(diff.interruption.iter().map(|why| paint(YELLOW, prose(why))));
        if !diff.foreign.is_empty() {
            lines.push(paint(YELLOW, "someone else's pending changes would take effect too:"));
            lines.extend(aligned(rows(change, &diff.foreign, secrets)).iter().map(|line| format!("  {line}")));
        }
        Self { reasons, rows: rows(change, &diff.attributes, secrets), effects: lines }
    }

    pub fn prose(&self) -> impl Iterator<Item = &String> {
        self.reasons.iter().chain(&self.effects)
    }
}

pub(super) fn advice(change: &Change, need: &RequiredConsent) -> String {
    let flag = format!("{} {}", need.consent.flag(), shell_word(&need.id));
    let is_taken = matches!(change.action, Action::Adopt | Action::Overwrite);
    let schema = change.kind.schema();
    // The last field of an identity is the object's own name or number, unless it says what the object is for.
    let is_free = |field: &&Field| field.reference.is_none() && !field.is_predefined;
    let own_name = schema.identity().last().filter(is_free).map(|field| field.name);
    let own_name = own_name.filter(|name| change.desired.as_ref().is_some_and(|desired| desired.attributes.has(name)));
    match (need.consent, own_name) {
        (Consent::Adopt | Consent::Overwrite | Consent::TakeOver, Some(name)) if is_taken => {
            format!("Choose another {name}, or pass {flag}")
        }
        _ => format!("Needs {flag}"),
    }
}

fn remarks(change: &Change, attribute: &AttributeDiff) -> Vec<String> {
    let mut remarks = Vec::from_iter(attribute.drift.then(|| paint(CYAN, "changed outside pxctl")));
    remarks
        .extend(attribute.remark.map(|remark| paint(DIM, remark)).or(attribute.implied.then(|| paint(DIM, "default"))));
    remarks.extend(match attribute.impact {
        Impact::Restart => Some(paint(YELLOW, "needs restart")),
        Impact::DataLoss if change.action != Action::Replace => Some(paint(RED, "loses data")),
        _ => None,
    });
    remarks
}

fn rows(change: &Change, attributes: &[AttributeDiff], secrets: &Secrets) -> Vec<Row> {
    // The cluster's side of a change is text from the server, and may hold a secret that it was once given.
    let scrubbed = |value: &Value| {
        value.as_str().map_or(value.clone(), |text| Value::from(secrets.scrub(text)).marked(value.marks))
    };
    let mut rows: Vec<Row> = Vec::new();
    let mut new_slot: Option<&str> = None;
    for attribute in attributes {
        let (before, after) = (attribute.before.as_ref().map(scrubbed), attribute.after.as_ref());
        if let (Some(slot), Some(row), Some(after)) =
            (new_slot.filter(|slot| is_within(&attribute.path, slot)), rows.last_mut(), after)
        {
            row.value += &format!(
                "{}{} {}",
                if row.value.is_empty() { "" } else { ", " },
                safe(&attribute.path[slot.len() + 1..]),
                inline(after)
            );
            row.remarks.extend(attribute.remark.map(|remark| paint(DIM, remark)));
            continue;
        }
        let is_slot = change.is_slot(&attribute.path);
        new_slot = Some(attribute.path.as_str()).filter(|_| is_slot && after.is_some());
        let mut row = Row {
            path: safe(&attribute.path),
            value: String::new(),
            remarks: remarks(change, attribute),
            below: Vec::new(),
        };
        let is_secret = before.iter().chain(after).any(|value| value.deep_marks().is_secret() || value.is_unknown());
        let field = change.kind.schema().field(&attribute.path);
        let long = |value: &Value| field.and_then(|field| tabular(&field.ty, value)).or_else(|| long(value));
        if before.iter().chain(after).any(|value| long(value).is_some()) && !is_secret {
            let lines = |value: Option<&Value>| {
                value.map(|value| long(value).unwrap_or_else(|| inline(value))).unwrap_or_default()
            };
            row.below = line_diff(&lines(before.as_ref()), &lines(after));
        } else {
            row.value = match (before.filter(|value| !is_slot || value.as_bool().is_none()), after) {
                (None, None) => "(removed)".to_owned(),
                (None, Some(_)) if is_slot => String::new(),
                (None, Some(after)) if change.action == Action::Create => inline(after),
                (None, Some(after)) => format!("{} → {}", default_of(change, &attribute.path), inline(after)),
                (Some(before), Some(after)) => format!("{} → {}", inline(&before), inline(after)),
                (Some(before), None) if is_slot => format!("{} → (removed)", inline(&before)),
                (Some(before), None) => format!("{} → {}", inline(&before), default_of(change, &attribute.path)),
            };
        }
        rows.push(row);
    }
    rows
}

/// What an absent attribute amounts to.
fn default_of(change: &Change, path: &str) -> String {
    let default = change.kind.schema().field(path).and_then(|field| Some(field.ty.read(field.default?)));
    default.map_or("(unset)".to_owned(), |value| format!("({})", inline(&value)))
}

pub(super) fn aligned(rows: Vec<Row>) -> Vec<String> {
    let paths = rows.iter().map(|row| row.path.chars().count()).max().unwrap_or(0);
    let remarked = rows.iter().filter(|row| !row.remarks.is_empty()).map(|row| row.value.chars().count());
    let values = remarked.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0);
    let lines = |row: Row| {
        let line = format!("{:paths$}  {:values$}   {}", row.path, row.value, row.remarks.join(", "));
        [line.trim_end().to_owned()].into_iter().chain(row.below.into_iter().map(|line| format!("  {line}")))
    };
    rows.into_iter().flat_map(lines).collect()
}

fn table(plan: &Plan) -> String {
    let mut counts: BTreeMap<&str, BTreeMap<Action, usize>> = BTreeMap::new();
    plan.shown().for_each(|change| {
        *counts.entry(change.kind.name()).or_default().entry(change.shown_action()).or_default() += 1
    });
    if plan.shown().count() < FEWEST_FOR_TABLE {
        return String::new();
    }
    let actions: BTreeSet<Action> = plan.shown().map(Change::shown_action).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header([""].into_iter().chain(actions.iter().map(|action| action.name())));
    for (kind, counts) in counts {
        let cells = actions.iter().map(|action| counts.get(action).map_or("·".to_owned(), ToString::to_string));
        table.add_row([kind.to_owned()].into_iter().chain(cells));
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.lines().fold("\n".to_owned(), |text, line| text + " " + line.trim_end() + "\n")
}

pub(super) fn verdict(plan: &Plan) -> String {
    match plan.failed_checks().count() {
        0 => summary(plan),
        1 => format!("{} 1 check has failed, so nothing can be applied.", summary(plan)),
        many => format!("{} {many} checks have failed, so nothing can be applied.", summary(plan)),
    }
}

fn summary(plan: &Plan) -> String {
    if plan.is_empty() {
        let kept = plan.changes.iter().filter(|change| change.selected).count();
        return format!(
            "No changes. {} as declared.",
            if kept == 1 { "1 resource is".to_owned() } else { format!("{kept} resources are") }
        );
    }
    let part = |(action, number): (Action, usize)| match action {
        Action::Conflict => count(number, "conflict"),
        Action::Deferred => format!("{number} deferred"),
        Action::Rollback => format!("{number} to roll back"),
        Action::Backup => format!("{number} to back up"),
        Action::DeleteSnapshot => format!("{} to delete", count(number, "snapshot")),
        _ => format!("{number} to {}", action.name()),
    };
    let verdict =
        format!("{} {}.", paint(BOLD, "Plan:"), plan.summary().into_iter().map(part).collect::<Vec<_>>().join(", "));
    match plan.collisions() {
        0 => verdict,
        1 => format!("{verdict} Nothing can be applied until 1 collision is settled."),
        many => format!("{verdict} Nothing can be applied until {many} collisions are settled."),
    }
}
