//! The status of a stack as a table and as JSON. Fields may be added to the JSON, and none is ever changed.

use std::time::{Duration, SystemTime};

use comfy_table::{Table, presets};
use serde_json::{Value as Json, json};

use super::drift::{object_json, summary};
use super::style::{BOLD, CYAN, YELLOW, count, paint, pretty_json, safe, table};
use crate::engine::status::{Agents, Depth, GuestRow, Status};
use crate::model::Secrets;
use crate::plan::{Condition, OwnedObject, Reason};
use crate::resource::GuestStatus;

const NONE: &str = "-";
const UNKNOWN: &str = "?";
/// A cell counts the rest of its paths.
const MOST_PATHS: usize = 3;

fn guest_of(row: &GuestRow) -> Option<&GuestStatus> {
    row.object.inspection()?.guest.as_ref()
}

fn power(row: &GuestRow) -> &'static str {
    match &row.object.condition {
        Condition::Lost(Reason::DeletedOutside(_)) => "missing",
        _ => guest_of(row).map_or("unknown", |guest| guest.power),
    }
}

fn listed(paths: &[impl AsRef<str>]) -> String {
    let first: Vec<&str> = paths.iter().take(MOST_PATHS).map(AsRef::as_ref).collect();
    match paths.len() - first.len() {
        _ if paths.is_empty() => NONE.to_owned(),
        0 => first.join(", "),
        more => format!("{} +{more}", first.join(", ")),
    }
}

fn time_of(seconds: u64) -> Option<SystemTime> {
    /// The year 9999, the last that has a date.
    const LATEST: u64 = 253_402_300_799;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.min(LATEST)))
}

fn age(seconds: u64) -> String {
    let minutes = time_of(seconds).and_then(|time| time.elapsed().ok()).unwrap_or_default().as_secs() / 60;
    match (minutes / 60 / 24, minutes / 60) {
        (2.., hours) => format!("{} d ago", hours / 24),
        (_, hours @ 2..) => format!("{hours} h ago"),
        _ => format!("{minutes} min ago"),
    }
}

/// The heading and the text of each cell.
fn cells(row: &GuestRow, depth: Depth) -> Vec<(&'static str, String)> {
    let known = |cell: &dyn Fn(&GuestStatus) -> String| guest_of(row).map_or(UNKNOWN.to_owned(), cell);
    let mut cells = vec![
        ("GUEST", row.object.address.to_string()),
        ("VMID", row.object.key.id().to_owned()),
        ("NODE", known(&|guest| guest.node.clone())),
        ("POWER", power(row).to_owned()),
        ("ADDRESS", known(&|guest| guest.ipv4.clone().unwrap_or(NONE.to_owned()))),
        ("HA", known(&|guest| if guest.is_under_ha { "yes" } else { NONE }.to_owned())),
    ];
    if depth == Depth::WithSnapshotsAndBackups {
        let backup = row.last_backup.as_ref().map(|it| it.as_ref().map_or("never".to_owned(), |it| age(it.created)));
        cells.push(("BACKUP", backup.unwrap_or(UNKNOWN.to_owned())));
        cells.push(("SNAPSHOTS", row.snapshots.as_ref().map_or(UNKNOWN.to_owned(), |names| names.len().to_string())));
    }
    let drift = match &row.object.condition {
        Condition::Owned(inspection) if inspection.instance.is_none() => "(has no block)".to_owned(),
        Condition::Owned(inspection) => listed(&inspection.drifted_paths()),
        Condition::Lost(_) => "(lost)".to_owned(),
        Condition::Unknown(_) => UNKNOWN.to_owned(),
    };
    cells.push(("DRIFT", drift));
    cells.push(("PENDING", known(&|guest| listed(&guest.pending))));
    cells.push(("UNDECLARED", known(&|guest| listed(&guest.undeclared))));
    cells
}

fn guest_table(status: &Status, secrets: &Secrets) -> String {
    let Some(first) = status.rows.first() else { return "No guests.\n".to_owned() };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(cells(first, status.depth).into_iter().map(|(heading, _)| heading));
    for row in &status.rows {
        table.add_row(cells(row, status.depth).into_iter().map(|(_, text)| safe(secrets.scrub(&text))));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    let objects = [None].into_iter().chain(status.rows.iter().map(|row| Some(&row.object)));
    let line = |(line, object): (String, Option<&OwnedObject>)| match object {
        None => paint(BOLD, line.trim_end()),
        Some(object) if object.has_drifted() => paint(CYAN, line.trim_end()),
        Some(object) if object.awaits_restart() || object.is_unknown() => paint(YELLOW, line.trim_end()),
        Some(_) => line.trim_end().to_owned(),
    };
    table.lines().zip(objects).map(|it| line(it) + "\n").collect()
}

fn section(title: &str, status: &Status, is_in_it: fn(&OwnedObject) -> bool, secrets: &Secrets) -> String {
    let row = |object: &OwnedObject| [object.address.to_string(), summary(object, secrets)];
    match table(status.objects().filter(|object| is_in_it(object)).map(row)) {
        rows if rows.is_empty() => rows,
        rows => format!("\n{}\n{rows}", paint(BOLD, title)),
    }
}

fn verdict(status: &Status) -> String {
    let number = |test: fn(&OwnedObject) -> bool| status.objects().filter(|object| test(object)).count();
    let (drifted, unknown) = (number(OwnedObject::has_drifted), number(OwnedObject::is_unknown));
    let mut sentences = vec![match (drifted, unknown) {
        (0, 0) => "No drift.".to_owned(),
        (0, _) => "No drift in what could be read.".to_owned(),
        _ => format!("Drift in {}: `pxctl apply` puts it back, and `pxctl accept` keeps it.", count(drifted, "object")),
    }];
    match number(OwnedObject::awaits_restart) {
        0 => {}
        1 => sentences.push("1 guest awaits a restart.".to_owned()),
        many => sentences.push(format!("{many} guests await a restart.")),
    }
    let could_tell = |guest: &GuestStatus| guest.ipv4.is_none() && !guest.leased_macs.is_empty();
    if status.agents == Agents::Leave && status.rows.iter().filter_map(guest_of).any(could_tell) {
        sentences.push("`--ask-agents` shows the addresses that are leased.".to_owned());
    }
    if status.edited > 0 {
        sentences.push(format!("The manifests have changes for {}: see `pxctl plan`.", count(status.edited, "object")));
    }
    sentences.join("\n")
}

pub fn status_text(status: &Status, secrets: &Secrets) -> String {
    let drifted = section("Changed outside pxctl", status, OwnedObject::has_drifted, secrets);
    let unknown = section("Could not be read", status, OwnedObject::is_unknown, secrets);
    format!("{}{drifted}{unknown}\n{}\n", guest_table(status, secrets), verdict(status))
}

fn guest_json(row: &GuestRow, secrets: &Secrets) -> Json {
    let guest = guest_of(row);
    let backup = row.last_backup.as_ref().and_then(Option::as_ref);
    let time = backup.and_then(|backup| time_of(backup.created));
    let mut fields = json!({
        "node": guest.map(|guest| &guest.node),
        "power": power(row),
        "ipv4": guest.and_then(|guest| guest.ipv4.as_ref()).map(|address| secrets.scrub(address)),
        "ha": guest.map(|guest| guest.is_under_ha),
        "pending": guest.map(|guest| &guest.pending[..]).unwrap_or_default(),
        "undeclared": guest.map(|guest| &guest.undeclared[..]).unwrap_or_default(),
        "snapshots": row.snapshots,
        "has_backup": row.last_backup.as_ref().map(Option::is_some),
        "last_backup": time.map(|time| humantime::format_rfc3339_seconds(time).to_string()),
        "last_backup_volid": backup.map(|backup| &backup.volid),
    });
    if let (Some(fields), Json::Object(common)) = (fields.as_object_mut(), object_json(&row.object, secrets)) {
        fields.extend(common);
    }
    fields
}

pub fn status_json(status: &Status, secrets: &Secrets) -> String {
    let others = status.others.iter().filter(|object| object.has_drifted() || object.is_unknown());
    pretty_json(&json!({
        "format_version": 1,
        "stack": status.stack,
        "guests": status.rows.iter().map(|row| guest_json(row, secrets)).collect::<Json>(),
        "objects": others.map(|object| object_json(object, secrets)).collect::<Json>(),
        "edited": status.edited,
    }))
}
