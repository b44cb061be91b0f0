//! Colours, and making text from elsewhere fit to show.

use anstyle::{AnsiColor, Style};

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
        Action::Deferred | Action::Keep => ('?', DIM),
    }
}

/// One line in which no control character can move the cursor or turn the text around.
pub fn safe(text: impl std::fmt::Display) -> String {
    let hazardous = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.to_string()
        .chars()
        .map(|c| if hazardous(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `text` as it has to be typed in a shell.
pub fn shell_word(text: impl std::fmt::Display) -> String {
    let text = safe(text);
    let plain = text.chars().all(|c| c.is_alphanumeric() || "_-./:".contains(c));
    if plain { text } else { format!("'{}'", text.replace('\'', "'\\''")) }
}
