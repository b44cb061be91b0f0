//! `yamldecode()` and `yamlencode()`.
//!
//! The encoder gives OpenTofu's text byte for byte, which no YAML crate does. That text is often
//! hashed or uploaded, where any difference is a change.

use super::{Arguments, CallError, CallResult};
use crate::expr::budget::{STEP, check_length};
use crate::expr::evaluate_constant;
use crate::expr::syntax::{Dialect, parse_yaml};
use crate::model::{Data, FileId, Value};

/// A quoted string is folded at the first space beyond this column.
const WIDTH: usize = 80;

pub(super) fn decode(args: &Arguments) -> CallResult {
    let text = args.text(0)?;
    let mut errors = Vec::new();
    args.budget.spend(text.len() + 32 * STEP)?;
    let text = text.trim_start_matches('\u{feff}');
    let value = match parse_yaml(text, FileId::default(), Dialect::Decoded, &mut errors).as_deref() {
        Some([document]) => evaluate_constant(document, &mut errors),
        Some([_, _, ..]) => return Err(CallError::at(0, "expected one YAML document, found several")),
        _ => Value::NULL,
    };
    let Some(error) = errors.first() else { return Ok(value) };
    let before = &text[..text.floor_char_boundary(error.span.map_or(0, |span| span.range().start))];
    Err(args.because(0, "cannot be decoded", format!("line {}: {}", before.split('\n').count(), error.message)))
}

pub(super) fn encode(args: &Arguments) -> CallResult {
    let value = &args.values[0];
    let mut writer = Writer::default();
    writer.value(value, 0)?;
    writer.line(0);
    if matches!(value.data, Data::Null | Data::Bool(_) | Data::Number(_)) {
        writer.push("...\n");
    }
    Ok(writer.text.into())
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
    /// The line has only indentation and dashes so far.
    is_fresh: bool,
}

/// Whether the encoder writes `c` without an escape.
fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(c, '\u{feff}' | '\u{2028}' | '\u{2029}')
}

impl Writer {
    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += text.chars().count();
        self.is_fresh = false;
    }

    /// Goes to `indent`, on a new line unless this one is still empty.
    fn line(&mut self, indent: usize) {
        if self.column > 0 && !self.is_fresh {
            self.newline();
        }
        self.push(&" ".repeat(indent.saturating_sub(self.column)));
    }

    fn newline(&mut self) {
        self.text.push('\n');
        self.column = 0;
    }

    fn value(&mut self, value: &Value, indent: usize) -> CallResult<()> {
        check_length(self.text.len())?;
        match &value.data {
            Data::List(items) | Data::Set(items) if !items.is_empty() => {
                // A list under a key is not indented further than the key.
                let indent = if self.is_fresh { indent } else { indent.saturating_sub(2) };
                for item in items.iter() {
                    self.line(indent);
                    self.push("-");
                    self.is_fresh = true;
                    self.value(item, indent + 2)?;
                }
            }
            Data::Map(entries) if !entries.is_empty() => {
                for (key, member) in entries.iter() {
                    self.line(indent);
                    self.quoted(key, None)?;
                    self.push(":");
                    self.value(member, indent + 2)?;
                }
            }
            data => {
                self.push(if self.column > 0 { " " } else { "" });
                match data {
                    Data::String(text) => self.string(text, indent.max(2))?,
                    Data::List(_) | Data::Set(_) => self.push("[]"),
                    Data::Map(_) => self.push("{}"),
                    _ => self.push(value.to_text().as_deref().unwrap_or("null")),
                }
            }
        }
        Ok(())
    }

    fn string(&mut self, text: &str, indent: usize) -> CallResult<()> {
        let is_plain = |line: &str| !line.ends_with(' ') && line.chars().all(is_printable);
        if !text.contains('\n') || !text.split('\n').all(is_plain) {
            return self.quoted(text, Some(indent));
        }
        let keeps_lines = text == "\n" || text.ends_with("\n\n");
        let ending = if keeps_lines {
            "+"
        } else if text.ends_with('\n') {
            ""
        } else {
            "-"
        };
        self.push(&format!("|{}{ending}", if text.starts_with([' ', '\n']) { "2" } else { "" }));
        for line in text.split('\n') {
            check_length(self.text.len())?;
            self.newline();
            if !line.is_empty() {
                self.line(indent);
                self.push(line);
            }
        }
        Ok(())
    }

    /// Folds long text if given the indentation to go on at.
    fn quoted(&mut self, text: &str, indent: Option<usize>) -> CallResult<()> {
        self.push("\"");
        for (at, c) in text.char_indices() {
            let may_fold = c == ' ' && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ');
            match (c, indent) {
                (_, Some(indent)) if may_fold && self.column > WIDTH => {
                    check_length(self.text.len())?;
                    self.line(indent);
                    self.push(if text[at + 1..].starts_with(' ') { "\\" } else { "" });
                }
                ('"' | '\\', _) => self.push(&format!("\\{c}")),
                _ if is_printable(c) => self.push(c.encode_utf8(&mut [0; 4])),
                _ => self.push(&escape(c)),
            }
        }
        self.push("\"");
        Ok(())
    }
}

fn escape(c: char) -> String {
    let mut named = "\0\x07\x08\t\n\x0b\x0c\r\x1b\u{85}\u{2028}\u{2029}".chars().zip("0abtnvfreNLP".chars());
    match (named.find(|(known, _)| *known == c), u32::from(c)) {
        (Some((_, name)), _) => format!("\\{name}"),
        (None, code @ ..=0xff) => format!("\\x{code:02X}"),
        (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}
