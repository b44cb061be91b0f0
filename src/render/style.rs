//! Colours, and making text from elsewhere fit to show.

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::model::is_hazardous;
pub use crate::model::{count, safe};
use crate::plan::Action;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// The sign and colour of an action.
pub fn look(action: Action) -> (char, Style) {
    match action {
        Action::Create => ('+', GREEN),
        Action::Update => ('~', YELLOW),
        Action::Replace => ('±', RED),
        Action::Destroy => ('-', RED),
        Action::Move => ('>', CYAN),
        Action::Forget => ('x', CYAN),
        Action::Adopt => ('!', YELLOW.bold()),
        Action::Overwrite | Action::Conflict => ('!', RED.bold()),
        Action::Snapshot | Action::Backup => ('+', CYAN),
        Action::Rollback | Action::Restore => ('<', RED),
        Action::DeleteSnapshot => ('-', RED),
        Action::Deferred | Action::Keep => ('?', DIM),
    }
}

/// JSON itself escapes only the first 32 control characters. The others can occur nowhere but in a string.
fn safe_json(json: serde_json::Result<String>) -> String {
    let mut text = String::new();
    for c in json.unwrap_or_default().chars() {
        if is_hazardous(c) && c != '\n' { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    text + "\n"
}

pub fn json_line(value: &impl Serialize) -> String {
    safe_json(serde_json::to_string(value))
}

pub fn pretty_json(value: &impl Serialize) -> String {
    safe_json(serde_json::to_string_pretty(value))
}

/// How good a piece of news is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Doubtful,
    Bad,
}

impl Tone {
    pub fn paint(self, text: impl std::fmt::Display) -> String {
        paint([GREEN, YELLOW, RED.bold()][self as usize], text)
    }
}

/// Indented lines whose cells line up. The cells are made safe.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(safe)).collect();
    let fitting = |column: usize| rows.iter().map(move |row| row[column].chars().count()).filter(|width| *width <= 60);
    let widths: [usize; N] = std::array::from_fn(|column| fitting(column).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).filter(|(cell, width)| *width > 0 || !cell.is_empty());
        cells.map(|(cell, width)| format!("  {cell:width$}")).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// `text` as it has to be typed in a shell.
pub fn shell_word(text: impl std::fmt::Display) -> String {
    let text = safe(text);
    let plain = text.chars().all(|c| c.is_alphanumeric() || "_-./:@".contains(c));
    if plain { text } else { format!("'{}'", text.replace('\'', "'\\''")) }
}
