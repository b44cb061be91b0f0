//! A plan as Markdown, for a pull request. Text from elsewhere stands only where no markup is read.

use anstream::adapter::strip_str;

use super::checks::{Remark, remarks};
use super::folding::{self, Entry};
use super::plan::{Heading, details, verdict};
use super::style::{count, safe};
use crate::model::Secrets;
use crate::plan::{Action, Approval, Change, Plan};

/// A longer plan is folded.
const MOST_OPEN_LINES: usize = 60;
/// GitHub refuses a comment of more than 65,536 characters. The rest is for what a pipeline adds around the page.
const MOST_BYTES: usize = 60_000;
/// What the markup around the details, and the lines that say what is left out, take at most.
const FRAME_BYTES: usize = 400;
/// The checks leave most of the page to the changes.
const MOST_CHECK_BYTES: usize = 10_000;

/// Text for a heading or a table's cell. Renderers differ over some characters in a code span, but not over entities.
fn code(text: impl std::fmt::Display) -> String {
    let entity = |c: char| if c.is_ascii_punctuation() { format!("&#{};", u32::from(c)) } else { c.to_string() };
    match safe(text) {
        text if text.is_empty() => text,
        text if !text.contains(['`', '|', '\\', '<']) => format!("`{text}`"),
        text => format!("<code>{}</code>", text.chars().map(entity).collect::<String>()),
    }
}

fn is_grave(change: &Change) -> bool {
    change.is_collision() || !change.diff.losses.is_empty()
}

fn row(entry: &Entry) -> String {
    let needs: Vec<String> = entry.flags().into_iter().map(code).collect();
    let action = entry.first().shown_action().name();
    let is_grave = entry.changes.iter().any(|change| is_grave(change));
    let action = if is_grave { format!("**{action}**") } else { action.to_owned() };
    format!("| {action} | {} | {} | {} |\n", code(entry.name()), code(entry.place()), needs.join(" "))
}

/// The table of the changes, in up to `room` bytes. Those that a reviewer must not miss are the last to be left out.
fn table(plan: &Plan, entries: &[Entry], mut room: usize) -> String {
    let is_routine = |change: &Change| {
        let deletes = matches!(change.shown_action(), Action::Destroy | Action::Replace);
        !is_grave(change) && !deletes && change.needs.is_empty()
    };
    let waiting = plan.shown_waiting().map(|it| format!("| {} | {} | | |\n", Action::Deferred.name(), code(&it.name)));
    let changes = entries.iter().map(|entry| (entry.changes.iter().all(|change| is_routine(change)), row(entry)));
    let mut rows: Vec<(usize, (bool, String))> = changes.chain(waiting.map(|row| (true, row))).enumerate().collect();
    let count = rows.len();
    rows.sort_by_key(|(_, (is_routine, _))| *is_routine);
    let fitting = rows.iter().take_while(|(_, (_, row))| take(&mut room, row.len())).count();
    rows.truncate(fitting);
    rows.sort_by_key(|(position, _)| *position);

    let mut table = "\n| Action | Resource | Where | Needs |\n|---|---|---|---|\n".to_owned();
    table.extend(rows.into_iter().map(|(_, (_, row))| row));
    if fitting < count {
        table += &format!(
            "\n**The table leaves out {} of {count} entries.** `pxctl plan` shows them all.\n",
            count - fitting
        );
    }
    table
}

/// The table of the checks that have not passed. Empty if there are none.
fn check_table(plan: &Plan, secrets: &Secrets) -> String {
    let row = |Remark { word, address, text, .. }: Remark| {
        format!("| {word} | {} | {} |\n", code(address), code(text.lines().collect::<Vec<_>>().join(" ")))
    };
    let rows: Vec<String> = remarks(&plan.checks, secrets).into_iter().map(row).collect();
    if rows.is_empty() {
        return String::new();
    }
    let mut room = MOST_CHECK_BYTES;
    let (shown, rest) = rows.split_at(rows.iter().take_while(|row| take(&mut room, row.len())).count());
    let mut table = format!("\n| Result | Check | Message |\n|---|---|---|\n{}", shown.concat());
    if !rest.is_empty() {
        table += &format!("\n**The table leaves out {}.** `pxctl plan` shows them all.\n", count(rest.len(), "check"));
    }
    table
}

/// Takes `bytes` out of `room`, if it has that many.
fn take(room: &mut usize, bytes: usize) -> bool {
    let fits = bytes <= *room;
    *room = room.saturating_sub(bytes);
    fits
}

/// The plan's text in up to `room` bytes, with its signs in the first column, where a `diff` block colours by them.
fn fenced(text: &str, room: usize) -> String {
    let line = |line: &str| {
        let line = line.strip_prefix("  ").unwrap_or(line);
        match line.chars().next() {
            Some(sign @ ('~' | '±')) => format!("!{}\n", &line[sign.len_utf8()..]),
            _ => format!("{line}\n"),
        }
    };
    let lines: Vec<String> = text.trim_start_matches('\n').lines().map(line).collect();
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let mut room = room.saturating_sub(2 * fence.len());
    let (shown, rest) = lines.split_at(lines.iter().take_while(|line| take(&mut room, line.len())).count());
    let mut block = if shown.is_empty() { String::new() } else { format!("{fence}diff\n{}{fence}\n", shown.concat()) };
    if !rest.is_empty() {
        block += &format!("\n**The last {} lines are left out.** `pxctl plan` shows them all.\n", rest.len());
    }
    block
}

pub fn plan_markdown(
    plan: &Plan,
    approval: Option<&Approval>,
    Heading { host, version, .. }: &Heading,
    secrets: &Secrets,
) -> String {
    let verdict = strip_str(&verdict(plan)).to_string();
    let mut page =
        format!("### Stack {} on {} (Proxmox VE {version})\n\n**{verdict}**\n", code(&plan.stack), code(host));
    for node in &plan.drained {
        page += &format!("\nNode {} is drained.\n", code(node));
    }
    page += &check_table(plan, secrets);
    let approval = approval.map(|code| {
        format!("\nApproval code: `{code}`. `--approve {code}` grants all that this plan needs, and fits no other.\n")
    });
    let approval = approval.unwrap_or_default();
    let room = |page: &str| MOST_BYTES.saturating_sub(page.len() + FRAME_BYTES);
    let entries = folding::entries(plan, secrets);
    if !plan.is_empty() {
        page += &table(plan, &entries, room(&page).saturating_sub(approval.len()));
    }
    page += &approval;
    let details = strip_str(&details(plan, &entries, secrets)).to_string();
    if !details.is_empty() {
        let open = if details.lines().count() <= MOST_OPEN_LINES { " open" } else { "" };
        page +=
            &format!("\n<details{open}><summary>Details</summary>\n\n{}\n</details>\n", fenced(&details, room(&page)));
    }
    page
}
