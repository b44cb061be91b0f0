//! The parser does not see the end of a heredoc that has no lines, and reads on to the end of the next one.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The text with `""` for each attribute's empty heredoc. All else stays at its offset and on its line.
pub fn without_empty_heredocs(text: &str) -> Cow<'_, str> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^([ \t]*[\w-]+[ \t]*=[ \t]*)(<<-?([\w-]+))\n([ \t]*([\w-]+))$").expect("the pattern is valid")
    });
    if !text.contains("<<") {
        return text.into();
    }
    OPENING.replace_all(text, |found: &Captures| {
        if found[3] != found[5] {
            return found[0].to_owned();
        }
        format!("{}\"\"{}\n{}", &found[1], " ".repeat(found[2].len() - 2), " ".repeat(found[4].len()))
    })
}
