//! Adding blocks to a manifest without touching a byte of what is there.
//!
//! Several places are proposed, best first, and the first that parses to the old manifest plus the
//! new blocks is taken. So an odd layout can cost elegance, but never correctness.

mod hcl;
mod yaml;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::Format;
use super::document::sections;
use super::source::with_unix_line_ends;
use crate::expr::{Expr, evaluate_constant};
use crate::model::{Data, FileId, Number, Value, decode_text, is_hazardous, is_identifier};

/// A collection of scalars goes on one line if it is at most this long.
const INLINE_WIDTH: usize = 90;

/// A value to write. Unlike a [`Value`], it keeps the order of its keys.
#[derive(Clone, Debug, PartialEq)]
pub enum Draft {
    Null,
    /// An expression's source. It has to be plain enough to need no quotes in YAML.
    Expr(String),
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Draft>),
    Map(Vec<(String, Draft)>),
    /// The body of a block, which begins with these comments. Each is one line of printable text.
    Commented(Vec<String>, Box<Draft>),
}

impl Draft {
    /// What `expr` says, if it is written out and not computed.
    pub fn of(expr: &Expr) -> Option<Self> {
        if let Some(items) = expr.as_list() {
            return items.iter().map(Self::of).collect::<Option<_>>().map(Self::List);
        }
        if let Some(entries) = expr.entries() {
            let entry = |(key, value): (&str, &Expr)| Some((key.to_owned(), Self::of(value)?));
            return entries.into_iter().map(entry).collect::<Option<_>>().map(Self::Map);
        }
        match &expr.as_literal()?.data {
            Data::Null => Some(Self::Null),
            Data::Bool(flag) => Some(Self::Bool(*flag)),
            Data::Number(number) => Some(Self::Number(number.clone())),
            Data::String(text) => Some(Self::Text(text.to_string())),
            _ => None,
        }
    }

    /// A string, number or boolean as text.
    pub fn to_text(&self) -> Option<String> {
        self.to_value()?.to_text()
    }

    /// The draft on one line, fit to stand anywhere in a file of this format.
    pub fn inline(&self, format: Format) -> String {
        match format {
            Format::Yaml => yaml::inline(self, yaml::Style::Flow),
            Format::Hcl => hcl::inline(self),
        }
    }

    /// Whether `expr`, as it was parsed, has the meaning of this draft.
    fn matches(&self, expr: &Expr) -> bool {
        match (self, self.to_value(), expr.entries()) {
            (Self::Commented(_, body), ..) => body.matches(expr),
            (_, Some(value), _) => evaluate_constant(expr, &mut Vec::new()) == value,
            (Self::Map(ours), _, Some(theirs)) => {
                let agree = |((key, draft), (name, expr)): (&(String, Self), &(&str, &Expr))| {
                    key == name && draft.matches(expr)
                };
                ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree)
            }
            (draft, ..) => matches!(draft, Self::Expr(_)) && !expr.is_invalid(),
        }
    }

    /// Returns `None` if the draft holds an expression.
    fn to_value(&self) -> Option<Value> {
        Some(match self {
            Self::Null => Value::NULL,
            Self::Expr(_) => return None,
            Self::Commented(_, body) => return body.to_value(),
            Self::Bool(value) => (*value).into(),
            Self::Number(number) => number.clone().into(),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => Value::list(items.iter().map(Self::to_value).collect::<Option<Vec<_>>>()?),
            Self::Map(entries) => Value::map(
                entries.iter().map(|(key, value)| Some((key, value.to_value()?))).collect::<Option<Vec<_>>>()?,
            ),
        })
    }

    /// Whether the draft holds no maps and no text of several lines, and so may go on one line.
    fn is_innermost(&self) -> bool {
        let is_simple = |member: &Self| !matches!(member, Self::Map(_)) && member.is_innermost();
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) => true,
            Self::Expr(_) | Self::Commented(..) => false,
            Self::Text(text) => !text.contains('\n'),
            Self::List(items) => items.iter().all(is_simple),
            Self::Map(entries) => entries.iter().all(|(_, member)| is_simple(member)),
        }
    }
}

/// Text, with `\n` line ends, to put at an offset of the decoded file.
struct Insertion {
    at: usize,
    text: String,
}

/// A kind, or `locals`, with labels and what stands under each.
pub type Section = (String, Vec<(String, Draft)>);

/// The file with the sections' blocks added, in the file's own encoding, line ends and indentation.
pub fn add_blocks(existing: &[u8], format: Format, sections: &[Section]) -> Result<Vec<u8>, String> {
    let mut filled = sections.iter().filter(|(_, blocks)| !blocks.is_empty());
    filled.try_fold(existing.to_vec(), |bytes, (kind, blocks)| add_section(&bytes, format, kind, blocks))
}

fn add_section(existing: &[u8], format: Format, kind: &str, blocks: &[(String, Draft)]) -> Result<Vec<u8>, String> {
    if let Some((label, _)) = blocks.iter().find(|(label, _)| !is_identifier(kind) || !is_identifier(label)) {
        return Err(format!("`{kind}.{label}` is not a valid address"));
    }
    let wanted: HashMap<String, &Draft> =
        blocks.iter().map(|(label, body)| (format!("{kind}.{label}"), body)).collect();
    let text = decode_text(existing).map_err(|error| error.to_string())?;
    let before = members(&text, format)?;
    if let Some((address, _)) = before.iter().find(|(name, _)| wanted.contains_key(name)) {
        return Err(format!("the file already declares {address}"));
    }
    let line_end = line_end(&text);
    let proposals = match format {
        Format::Yaml => yaml::proposals(&text, kind, blocks),
        Format::Hcl => vec![hcl::proposal(&text, kind, blocks)],
    };
    for Insertion { at, text: added } in proposals {
        let (added, (head, tail)) = (added.replace('\n', line_end), text.split_at(at));
        let Ok(after) = members(&format!("{head}{added}{tail}"), format) else { continue };
        let (new, old): (Vec<_>, Vec<_>) = after.into_iter().partition(|(name, _)| wanted.contains_key(name));
        if old == before && new.len() == blocks.len() && new.iter().all(|(name, expr)| wanted[name].matches(expr)) {
            let (head, tail) = existing.split_at(existing.len() - encode_like(existing, tail).len());
            return Ok([head, &encode_like(existing, &added), tail].concat());
        }
    }
    Err(format!("no {kind} can be added to this file without changing what it says"))
}

/// How the first line of `text` ends.
pub fn line_end(text: &str) -> &'static str {
    match text.find(['\r', '\n']).map(|at| &text.as_bytes()[at..]) {
        Some([b'\r', b'\n', ..]) => "\r\n",
        Some([b'\r', ..]) => "\r",
        _ => "\n",
    }
}

/// `text` in the encoding of `file`. The library decodes UTF-16, but has no encoder for it.
pub(super) fn encode_like(file: &[u8], text: &str) -> Vec<u8> {
    match Encoding::for_bom(file) {
        Some((encoding, _)) if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        Some((encoding, _)) if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.as_bytes().to_vec(),
    }
}

/// All that a manifest says, as the members of its sections.
fn members(text: &str, format: Format) -> Result<Vec<(String, Expr)>, String> {
    let mut errors = Vec::new();
    let sections = sections(&with_unix_line_ends(text), FileId::default(), format, &mut errors);
    if let Some(error) = errors.first() {
        return Err(format!("the file has an error: {}", error.message));
    }
    let mut members = Vec::new();
    for section in sections.into_iter().flatten().filter(|section| !section.value.is_null()) {
        let name = section.key.as_str().unwrap_or_default();
        match section.value.entries() {
            Some(entries) => {
                members.extend(entries.iter().map(|(key, value)| (format!("{name}.{key}"), (*value).clone())))
            }
            None => members.push((name.to_owned(), section.value)),
        }
    }
    Ok(members)
}

/// The indentation of the first indented line that is not a comment.
fn indentation_unit(text: &str) -> &str {
    let mut lines = text.split(['\n', '\r']).filter_map(|line| {
        let content = line.trim_start_matches([' ', '\t']);
        let is_code = !content.is_empty() && !content.starts_with(['#', '/', '*']);
        (is_code && content.len() < line.len()).then(|| &line[..line.len() - content.len()])
    });
    lines.next().unwrap_or("  ")
}

/// The line ends that set a new top-level block off from `head` by one empty line.
fn paragraph_break(head: &str) -> &'static str {
    let head = with_unix_line_ends(&head[head.floor_char_boundary(head.len().saturating_sub(4))..]);
    match head.as_bytes() {
        [] | [.., b'\n', b'\n'] => "",
        [.., b'\n'] => "\n",
        _ => "\n\n",
    }
}

fn comment_lines(comments: &[String], indent: &str) -> String {
    comments.iter().map(|comment| format!("{indent}# {comment}\n")).collect()
}

/// Whether `c` must be written as an escape, since parsers or editors would not keep it.
pub(super) fn is_unprintable(c: char) -> bool {
    is_hazardous(c) || matches!(c, '\u{feff}' | '\u{fffd}'..='\u{ffff}')
}

/// A string in double quotes, with the escapes that YAML and HCL have in common.
pub(super) fn double_quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
