//! A plan as Markdown, for a pull request. Text from elsewhere stands only where no markup is read.

use anstream::adapter::strip_str;

use super::plan::{Heading, details, place, verdict};
use super::style::{safe, shell_word};
use crate::model::Secrets;
use crate::plan::{Action, Approval, Change, Plan};

/// A longer plan is folded.
const MOST_OPEN_LINES: usize = 60;

/// Text for a heading or a table's cell. Renderers differ over some characters in a code span, but not over entities.
fn code(text: impl std::fmt::Display) -> String {
    let entity = |c: char| if c.is_ascii_punctuation() { format!("&#{};", u32::from(c)) } else { c.to_string() };
    match safe(text) {
        text if text.is_empty() => text,
        text if !text.contains(['`', '|', '\\', '<']) => format!("`{text}`"),
        text => format!("<code>{}</code>", text.chars().map(entity).collect::<String>()),
    }
}

fn row(change: &Change) -> String {
    let needs: Vec<String> =
        change.missing().map(|need| code(format!("{} {}", need.consent.flag(), shell_word(&need.id)))).collect();
    let action = change.shown_action().name();
    let is_grave = change.is_collision() || !change.diff.losses.is_empty();
    let action = if is_grave { format!("**{action}**") } else { action.to_owned() };
    format!("| {action} | {} | {} | {} |\n", code(&change.address), code(place(change)), needs.join(" "))
}

/// The plan's text with its signs in the first column, where a `diff` block colours by them.
fn fenced(text: &str) -> String {
    let line = |line: &str| {
        let line = line.strip_prefix("  ").unwrap_or(line);
        match line.chars().next() {
            Some(sign @ ('~' | '±')) => format!("!{}\n", &line[sign.len_utf8()..]),
            _ => format!("{line}\n"),
        }
    };
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}diff\n{}{fence}\n", text.trim_start_matches('\n').lines().map(line).collect::<String>())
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
    if !plan.is_empty() {
        page += "\n| Action | Resource | Where | Needs |\n|---|---|---|---|\n";
        page.extend(plan.shown().map(row));
        page.extend(
            plan.shown_waiting().map(|it| format!("| {} | {} | | |\n", Action::Deferred.name(), code(&it.name))),
        );
    }
    if let Some(code) = approval {
        page += &format!(
            "\nApproval code: `{code}`. `--approve {code}` grants all that this plan needs, and fits no other.\n"
        );
    }
    let details = strip_str(&details(plan, secrets)).to_string();
    if !details.is_empty() {
        let open = if details.lines().count() <= MOST_OPEN_LINES { " open" } else { "" };
        page += &format!("\n<details{open}><summary>Details</summary>\n\n{}\n</details>\n", fenced(&details));
    }
    page
}
