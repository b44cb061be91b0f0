//! The template for the notes of a job's backups.

use crate::schema::Problem;

const VARIABLES: [&str; 4] = ["cluster", "guestname", "node", "vmid"];

fn has_unknown_escape(template: &str) -> bool {
    let mut characters = template.chars();
    while characters.any(|c| c == '\\') {
        if characters.next().is_some_and(|escaped| !matches!(escaped, 'n' | '\\')) {
            return true;
        }
    }
    false
}

/// Braces around anything but one word are plain text.
fn has_unknown_variable(template: &str) -> bool {
    let is_word = |text: &&str| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "{}".contains(c));
    let enclosed = template.split("}}").take(template.matches("}}").count());
    let mut names = enclosed.filter_map(|text| Some(text.rsplit_once("{{")?.1)).filter(is_word);
    names.any(|name| !VARIABLES.contains(&name))
}

pub fn problem(template: &str) -> Option<Problem> {
    let (fault, hint) = if has_unknown_escape(template) {
        ("escape", r"write `\n` for a new line, and `\\` for a backslash".to_owned())
    } else if has_unknown_variable(template) {
        ("variable", format!("the variables are {}", VARIABLES.join(", ")))
    } else {
        return None;
    };
    Some(Problem::new("notes_template", format!("`notes_template` has an unknown {fault}")).hint(hint))
}
