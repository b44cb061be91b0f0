//! An open file's text, and places in texts as the protocol counts them: in lines and UTF-16 units.

use std::ops::Range;
use std::path::PathBuf;

use super::protocol::{Change, Position, Span};
use crate::manifest::{line_end, with_unix_line_ends};

const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Buffer {
    /// As the editor spells it.
    pub uri: String,
    pub path: PathBuf,
    pub version: i64,
    /// With `\n` line ends and no byte order mark.
    pub text: String,
    pub line_end: &'static str,
    /// The editor's text starts with a byte order mark, and counts it.
    pub is_marked: bool,
}

impl Buffer {
    pub fn new(uri: String, path: PathBuf, text: &str) -> Self {
        Self {
            uri,
            path,
            version: 0,
            text: with_unix_line_ends(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)),
            line_end: line_end(text),
            is_marked: text.starts_with(BYTE_ORDER_MARK),
        }
    }

    pub fn change(&mut self, Change { range, text }: Change) {
        let Some(range) = range else {
            *self = Self::new(self.uri.clone(), self.path.clone(), &text);
            return;
        };
        let start = self.offset(range.start);
        self.text.replace_range(start..self.offset(range.end).max(start), &with_unix_line_ends(&text));
    }

    /// A position beyond its line stands for the end of that line.
    pub fn offset(&self, Position { line, character }: Position) -> usize {
        let start: usize = self.text.split_inclusive('\n').take(line).map(str::len).sum();
        let mut units = usize::from(self.is_marked && line == 0);
        let is_past = |c: char| {
            units += c.len_utf16();
            c == '\n' || units > character
        };
        self.text[start..].find(is_past).map_or(self.text.len(), |length| start + length)
    }

    /// A range of `text`, which is this buffer's or was so when it was checked.
    pub fn span_in(&self, text: &str, range: &Range<usize>) -> Span {
        let mut span = span(text, range);
        for position in [&mut span.start, &mut span.end] {
            position.character += usize::from(self.is_marked && position.line == 0);
        }
        span
    }
}

pub fn span(text: &str, range: &Range<usize>) -> Span {
    let position = |offset: usize| {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Position { line: before.matches('\n').count(), character: line.encode_utf16().count() }
    };
    Span { start: position(range.start), end: position(range.end) }
}
