//! The outline of YAML. It goes by indentation, so a fault ends with its line or with the entry that it is in.

use std::ops::Range;

use super::{KeyId, Outline};
use crate::expr::syntax::interpolation_length;
use crate::manifest::hcl_tokens::template_tokens;

/// A key or a list item that later lines may be within.
struct Entry {
    column: usize,
    key: KeyId,
    is_item: bool,
}

/// What ends a plain scalar.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    Key,
    Value,
    Brackets,
}

struct Reader<'t> {
    text: &'t str,
    at: usize,
    entries: Vec<Entry>,
    outline: Outline,
}

pub fn outline(text: &str) -> Outline {
    let mut reader = Reader { text, at: 0, entries: Vec::new(), outline: Outline::default() };
    while reader.at < text.len() {
        reader.line();
        reader.at = (reader.at + reader.rest_of_line().len() + 1).min(text.len());
    }
    reader.outline
}

/// Whether `text` starts with this indicator, as opposed to a scalar that begins with the same character.
fn starts_with_indicator(text: &str, indicator: char) -> bool {
    text.strip_prefix(indicator).is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n']))
}

/// The length of the quoted scalar that `text` starts with, if it is closed.
fn quoted_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    loop {
        at += match (bytes[0], bytes.get(at..)?) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => 2,
            (quote, [byte, ..]) if quote == *byte => return Some(at + 1),
            _ => 1,
        }
    }
}

/// The length of the plain scalar that `text` starts with.
fn plain_length(text: &str, context: Context) -> usize {
    let mut at = 0;
    loop {
        at += match &text.as_bytes()[at..] {
            [] | [b'\n', ..] | [b' ' | b'\t', b'#', ..] => break,
            [b':'] | [b':', b' ' | b'\t' | b'\n', ..] if context != Context::Value => break,
            [b',' | b']' | b'}', ..] if context == Context::Brackets => break,
            [b'$', b'{', ..] => interpolation_length(text[at..].lines().next().unwrap_or_default()).unwrap_or(2),
            _ => 1,
        }
    }
    text[..at].trim_end().len()
}

impl<'t> Reader<'t> {
    fn rest_of_line(&self) -> &'t str {
        self.text[self.at..].split('\n').next().unwrap_or_default()
    }

    fn skip(&mut self, holds: impl Fn(char) -> bool) {
        self.at = self.text.len() - self.text[self.at..].trim_start_matches(holds).len();
    }

    /// Skips spaces, anchors and tags.
    fn skip_to_node(&mut self) {
        self.skip(|c| c == ' ' || c == '\t');
        while self.text[self.at..].starts_with(['&', '!']) {
            self.skip(|c| !c.is_whitespace());
            self.skip(|c| c == ' ' || c == '\t');
        }
    }

    fn parent(&self) -> Option<KeyId> {
        self.entries.last().map(|entry| entry.key)
    }

    /// Where the innermost entry ends: after the last line that stands further in than it does.
    fn end_of_entry(&self) -> usize {
        let column = self.entries.last().map(|entry| entry.column);
        let first = self.at + self.rest_of_line().len();
        let is_within = |line: &&str| line.trim().is_empty() || Some(line.len() - line.trim_start().len()) > column;
        let lines = self.text[first..].split('\n').skip(1).take_while(is_within);
        first + lines.map(|line| line.len() + 1).sum::<usize>()
    }

    fn line(&mut self) {
        let start = self.at;
        loop {
            self.skip(|c| c == ' ' || c == '\t');
            let (column, rest) = (self.at - start, &self.text[self.at..]);
            if rest.is_empty() || rest.starts_with(['#', '\n']) {
                return;
            }
            if column == 0 && ["---", "...", "%"].iter().any(|marker| rest.starts_with(marker)) {
                return self.entries.clear();
            }
            let is_item = starts_with_indicator(rest, '-');
            // A list's dashes may stand right below its key.
            let has_ended =
                |entry: &mut Entry| entry.column > column || entry.column == column && (entry.is_item || !is_item);
            while self.entries.pop_if(has_ended).is_some() {}
            if !is_item {
                return self.entry(column);
            }
            let key = self.outline.add_key("", 0..0, self.parent());
            self.entries.push(Entry { column, key, is_item });
            self.at += 1;
        }
    }

    /// Reads `key: value`, a value alone, or a key that has no colon yet.
    fn entry(&mut self, column: usize) {
        self.skip_to_node();
        let (start, line) = (self.at, self.rest_of_line());
        if line.is_empty() || line.starts_with(['{', '[', '|', '>', '#']) {
            return self.value();
        }
        let range = self.scalar(start + line.len(), Context::Key);
        self.skip(|c| c == ' ' || c == '\t');
        let has_colon = starts_with_indicator(&self.text[self.at..], ':');
        if !has_colon && (line.contains("${") || line.starts_with(['"', '\'', '*'])) {
            self.at = start;
            return self.value();
        }
        let key = self.add_key(range, self.parent());
        self.entries.push(Entry { column, key, is_item: false });
        if has_colon {
            self.at += 1;
            self.value();
        }
    }

    fn add_key(&mut self, range: Range<usize>, parent: Option<KeyId>) -> KeyId {
        let name = &self.text[range.clone()];
        if name.contains("${") {
            self.add_words(range.clone(), parent);
        }
        self.outline.add_key(name, range, parent)
    }

    /// Reads the value of the innermost entry, if it starts on this line.
    fn value(&mut self) {
        self.skip_to_node();
        let range = match self.rest_of_line().chars().next() {
            None | Some('#') => return,
            Some('{' | '[') => return self.brackets(),
            Some('|' | '>') => {
                let range = self.at + self.rest_of_line().len()..self.end_of_entry();
                self.at = range.end;
                range
            }
            Some('"' | '\'') => self.scalar(self.end_of_entry(), Context::Value),
            Some(_) => self.scalar(self.text.len(), Context::Value),
        };
        self.add_value(range, self.parent());
    }

    /// Reads a scalar that ends by `limit`. Returns its place without any quotes.
    fn scalar(&mut self, limit: usize, context: Context) -> Range<usize> {
        let (start, rest) = (self.at, &self.text[self.at..limit]);
        if !rest.starts_with(['"', '\'']) {
            self.at += plain_length(rest, context);
            return start..self.at;
        }
        let closed = quoted_length(rest);
        self.at += closed.unwrap_or_else(|| self.rest_of_line().len());
        start + 1..self.at - usize::from(closed.is_some())
    }

    fn add_value(&mut self, range: Range<usize>, key: Option<KeyId>) {
        if let Some(key) = key {
            self.outline.keys[key].scalar.get_or_insert_with(|| self.text[range.clone()].trim().to_owned());
        }
        self.add_words(range, key);
    }

    fn add_words(&mut self, range: Range<usize>, key: Option<KeyId>) {
        // Each replacement keeps the length. `%{` means nothing here, and `\"` between quotes is an expression's quote.
        let mut text = self.text[range.clone()].replace("%{", " {");
        if self.text[..range.start].ends_with('"') {
            text = text.replace("\\\"", " \"");
        }
        for token in template_tokens(&text) {
            self.outline.add_word(&token, range.start, key);
        }
    }

    /// Reads a `{ … }` or `[ … ]`, or what there is of it.
    fn brackets(&mut self) {
        let limit = self.end_of_entry();
        // For each open bracket: that bracket, the key that it belongs to, and the latest key within it.
        let mut open: Vec<(char, Option<KeyId>, Option<KeyId>)> = Vec::new();
        while let Some(first) = self.text.get(self.at..limit).and_then(|rest| rest.chars().next()) {
            let (bracket, parent, key) = open.last().copied().unwrap_or(('{', self.parent(), None));
            let start = self.at;
            match first {
                '{' if bracket == '[' => open.push((first, Some(self.outline.add_key("", 0..0, parent)), None)),
                '{' | '[' => open.push((first, key.or(parent), None)),
                '}' | ']' if open.len() == 1 => return,
                '}' | ']' => _ = open.pop(),
                '#' => self.skip(|c| c != '\n'),
                '&' | '!' => self.skip_to_node(),
                ',' => open.last_mut().into_iter().for_each(|innermost| innermost.2 = None),
                ':' | ' ' | '\t' | '\n' => {}
                _ => {
                    let range = self.scalar(limit, Context::Brackets);
                    if bracket == '[' {
                        self.add_words(range, parent);
                    } else if key.is_some() && !self.text[self.at..].starts_with(':') {
                        self.add_value(range, key);
                    } else if let Some(innermost) = open.last_mut() {
                        innermost.2 = Some(self.add_key(range, parent));
                    }
                }
            }
            self.at = self.at.max(start + first.len_utf8());
        }
        self.at = limit;
    }
}
