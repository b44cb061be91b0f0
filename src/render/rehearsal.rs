//! What a capture holds, and what happened in a rehearsal.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::progress::past;
use super::style::{BOLD, GREEN, YELLOW, count, paint, safe};
use crate::engine::Capture;
use crate::engine::rehearsal::{Downtime, Happening, Outage, OutageEnd, Rehearsal};
use crate::model::{Address, Secrets};

fn list(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let lines: String = items.into_iter().map(|item| format!("  {}\n", safe(item))).collect();
    if lines.is_empty() { lines } else { format!("\n{}\n{lines}", paint(BOLD, heading)) }
}

pub fn capture_text(capture: &Capture, path: &Path) -> String {
    let summary = format!(
        "Captured {} and {} in {}. Stack {} owns {}.\n",
        count(capture.listed(&["node"]), "node"),
        count(capture.listed(&["qemu", "lxc"]), "guest"),
        safe(path.display()),
        safe(capture.stack_name()),
        count(capture.owned(), "object"),
    );
    summary
        + &list("Secrets that were left out:", capture.withheld.clone())
        + &list("Not seen, and so unknown:", capture.unseen.clone())
}

fn guest(id: u32, address: &Option<Address>) -> String {
    address.as_ref().map_or_else(|| format!("VMID {id}"), |address| format!("{address} (VMID {id})"))
}

/// What the cluster has done to a guest, given the sandbox's name for that.
fn guest_event(event: &str) -> &str {
    match event {
        "create" => "is made",
        "start" => "starts",
        "shutdown" => "shuts down",
        "stop" => "is switched off",
        "hibernate" => "hibernates",
        "migrate" => "arrives",
        "snapshot" => "gets a snapshot",
        "rollback" => "is rolled back",
        "backup" => "is backed up",
        "restore" => "is restored",
        "destroy" => "is deleted",
        other => other,
    }
}

fn happening_line(happening: &Happening, secrets: &Secrets) -> String {
    match happening {
        Happening::Guest { event, id, node, address, .. } => {
            format!("{} {} on {node}", guest(*id, address), guest_event(event))
        }
        Happening::Done { address, action } => format!("{address}: {}", past(*action)),
        Happening::Stopped { address, why } => format!("{address}: not done: {}", secrets.scrub(why)),
    }
}

fn outage_line(Outage { id, address, end }: &Outage) -> String {
    let end = match end {
        OutageEnd::Back => "is back",
        OutageEnd::Succeeded => "its successor was running by then",
        OutageEnd::Destroyed => "is destroyed",
        OutageEnd::StillDown => "stays down",
    };
    format!("{}: {end}", guest(*id, address))
}

fn downtime_line(Downtime { outages, most_at_once }: &Downtime) -> String {
    match most_at_once {
        _ if outages.is_empty() => paint(GREEN, "No guest went down."),
        0 => paint(GREEN, "No guest was down before its successor ran."),
        1 => paint(YELLOW, "At most 1 guest was down at once."),
        many => paint(YELLOW, format!("At most {many} guests were down at once.")),
    }
}

pub fn rehearsal_text(Rehearsal { happenings, downtime, next, .. }: &Rehearsal, secrets: &Secrets) -> String {
    let width = happenings.len().to_string().len();
    let numbered =
        happenings.iter().zip(1..).map(|(it, number)| format!("{number:width$}. {}", happening_line(it, secrets)));
    let next = match next {
        Some(next) if next.plan.is_empty() => paint(GREEN, " The next plan is empty."),
        Some(_) => paint(YELLOW, " The next plan is not empty:"),
        None => String::new(),
    };
    let (order, down) = (list("What happened, in order:", numbered), downtime.outages.iter().map(outage_line));
    format!("{order}{}\n{}{next}\n", list("Guests that went down:", down), downtime_line(downtime))
}

fn happening_json(happening: &Happening, secrets: &Secrets) -> Json {
    match happening {
        Happening::Guest { event, id, node, address, .. } => {
            json!({ "event": event, "address": address, "vmid": id, "node": node })
        }
        Happening::Done { address, action } => json!({ "event": "done", "address": address, "action": action }),
        Happening::Stopped { address, why } => {
            json!({ "event": "stopped", "address": address, "message": secrets.scrub(why) })
        }
    }
}

fn outage_json(Outage { id, address, end }: &Outage) -> Json {
    let end = match end {
        OutageEnd::Back => "back",
        OutageEnd::Succeeded => "succeeded",
        OutageEnd::Destroyed => "destroyed",
        OutageEnd::StillDown => "down",
    };
    json!({ "address": address, "vmid": id, "end": end })
}

/// The last event of a rehearsal but for `end`, as a line of JSON.
pub fn rehearsal_event(Rehearsal { happenings, downtime, next, .. }: &Rehearsal, secrets: &Secrets) -> String {
    let fields = json!({
        "events": Json::from_iter(happenings.iter().map(|it| happening_json(it, secrets))),
        "went_down": Json::from_iter(downtime.outages.iter().map(outage_json)),
        "most_down_at_once": downtime.most_at_once,
        "next_plan_is_empty": next.as_ref().map(|next| next.plan.is_empty()),
        "next_plan": next.as_ref().map(|next| super::json::document(&next.plan, None, secrets)),
    });
    super::events::line("rehearsal", fields)
}
