//! Writing a block in YAML, and finding where it goes.

use super::{
    Draft, INLINE_WIDTH, Insertion, comment_lines, double_quoted, indentation_unit, is_unprintable, paragraph_break,
};
use crate::expr::syntax::{Dialect, parse_yaml};
use crate::expr::{Entry, Expr};
use crate::model::{FileId, Number};

/// Places for the block, best first. Some may be wrong; the caller checks.
pub(super) fn proposals(text: &str, kind: &str, blocks: &[(String, Draft)]) -> Vec<Insertion> {
    let documents = parse_yaml(text, FileId::default(), Dialect::Values, &mut Vec::new()).unwrap_or_default();
    let unit = Some(indentation_unit(text)).filter(|unit| !unit.contains('\t')).unwrap_or("  ");
    let editor = Editor { text, unit };
    let section = [(kind.to_owned(), Draft::Map(blocks.to_vec()))];
    let mut sections = documents.iter().filter_map(Expr::as_object).flatten();
    let mut proposals = match (sections.rfind(|section| section.key.as_str() == Some(kind)), documents.last()) {
        (Some(Entry { key, value }), _) if value.is_null() => {
            let indent = format!("{}{unit}", editor.indent_at(key.span.range().start));
            vec![editor.lines_at(editor.next_line(key.span.range().end), &editor.entries(blocks, &indent, 1))]
        }
        (Some(section), _) => editor.join(&section.value, blocks, 1),
        (None, Some(root)) if root.as_object().is_some() => editor.join(root, &section, 2),
        (None, _) => vec![editor.paragraph_at(text.len(), &editor.entries(&section, "", 2))],
    };
    // A section such as `vm: null` cannot be extended, but another document can have its own.
    proposals.push(editor.lines_at(text.len(), &format!("---\n{}", editor.entries(&section, "", 2))));
    proposals
}

struct Editor<'a> {
    text: &'a str,
    unit: &'a str,
}

impl Editor<'_> {
    fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind(['\n', '\r']).map_or(0, |at| at + 1)
    }

    fn next_line(&self, offset: usize) -> usize {
        let end = self.text[offset..].find(['\n', '\r']).map(|at| offset + at);
        end.map_or(self.text.len(), |end| end + if self.text[end..].starts_with("\r\n") { 2 } else { 1 })
    }

    fn indent_at(&self, offset: usize) -> &str {
        let line = &self.text[self.line_start(offset)..];
        &line[..line.len() - line.trim_start_matches(' ').len()]
    }

    fn lines_at(&self, at: usize, lines: &str) -> Insertion {
        Insertion { at, text: if self.line_start(at) == at { lines.to_owned() } else { format!("\n{lines}") } }
    }

    fn paragraph_at(&self, at: usize, lines: &str) -> Insertion {
        Insertion { at, text: format!("{}{lines}", paragraph_break(&self.text[..at])) }
    }

    /// Ways to add entries to `map`. The first `open` levels of each are not put on one line.
    fn join(&self, map: &Expr, added: &[(String, Draft)], open: usize) -> Vec<Insertion> {
        let range = map.span.range();
        let Some(entries) = map.as_object() else { return Vec::new() };
        if self.text[range.start..].starts_with('{') {
            let entry = flow_entries(added);
            let last =
                entries.last().map(|last| Insertion { at: last.value.span.range().end, text: format!(", {entry}") });
            let first = format!(" {entry}{}", if entries.is_empty() { " " } else { "," });
            return last.into_iter().chain([Insertion { at: range.start + 1, text: first }]).collect();
        }
        let indent = self.indent_at(range.start);
        let lines = self.entries(added, indent, open);
        // The map ends at the first line of content that is indented less.
        let mut after_content = self.next_line(range.start);
        let mut end = self.next_line(range.start);
        while end < self.text.len() {
            let line = &self.text[end..self.next_line(end)];
            let is_blank = line.trim().is_empty();
            let is_inside = line.starts_with(indent) && !line.starts_with("---") && !line.starts_with("...");
            if !is_inside && !is_blank && !line.trim_start().starts_with('#') {
                break;
            }
            end += line.len();
            if is_inside && !is_blank {
                after_content = end;
            }
        }
        let paragraph = (open > 1).then(|| self.paragraph_at(end, &lines));
        let others = [after_content, end, self.line_start(range.start)].map(|at| self.lines_at(at, &lines));
        paragraph.into_iter().chain(others).collect()
    }

    fn entries(&self, entries: &[(String, Draft)], indent: &str, open: usize) -> String {
        let inner = format!("{indent}{}", self.unit);
        entries
            .iter()
            .map(|(name, value)| format!("{indent}{}:{}", key(name), self.value(value, &inner, open)))
            .collect()
    }

    /// What follows a colon or dash, to the end of its last line.
    fn value(&self, value: &Draft, indent: &str, open: usize) -> String {
        let line = inline(value, Style::Block);
        let is_short = open == 0 && value.is_innermost() && line.len() <= INLINE_WIDTH;
        match value {
            Draft::Commented(comments, body) => {
                let comments = comment_lines(comments, indent);
                let body = self.value(body, indent, open);
                match body.strip_prefix('\n') {
                    Some(lines) => format!("\n{comments}{lines}"),
                    None => format!("\n{comments}{indent}{}", body.trim_start()),
                }
            }
            Draft::Map(entries) if !is_short && !entries.is_empty() => {
                format!("\n{}", self.entries(entries, indent, open.saturating_sub(1)))
            }
            Draft::List(items) if !is_short && !items.is_empty() => {
                let inner = format!("{indent}  ");
                let item = |item| format!("{indent}- {}", self.value(item, &inner, 0).trim_start());
                format!("\n{}", items.iter().map(item).collect::<String>())
            }
            Draft::Text(text) if fits_block_scalar(text) => {
                let indented = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("{indent}{line}\n") };
                let lines: String = escaped(text).lines().map(indented).collect();
                format!(" |{}\n{lines}", if text.ends_with('\n') { "" } else { "-" })
            }
            _ => format!(" {line}\n"),
        }
    }
}

fn fits_block_scalar(text: &str) -> bool {
    text.contains('\n')
        && text.starts_with(|c: char| !c.is_whitespace())
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| line == line.trim_end() && !line.contains(is_unprintable))
}

fn escaped(text: &str) -> String {
    text.replace("${", "$${")
}

/// The style of the collection around a value. In flow style, commas and braces belong to YAML.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Block,
    Flow,
}

pub(super) fn inline(value: &Draft, style: Style) -> String {
    match value {
        Draft::Null => "null".to_owned(),
        Draft::Commented(comments, body) => {
            let indent = "      ";
            format!("\n{}{indent}{}", comment_lines(comments, indent), inline(body, style))
        }
        Draft::Expr(source) if style == Style::Flow => format!("\"${{{source}}}\""),
        Draft::Expr(source) => format!("${{{source}}}"),
        Draft::Bool(value) => value.to_string(),
        Draft::Number(number) => number.to_string(),
        Draft::Text(text) => string(text, style),
        Draft::List(items) => {
            format!("[{}]", items.iter().map(|item| inline(item, Style::Flow)).collect::<Vec<_>>().join(", "))
        }
        Draft::Map(entries) if entries.is_empty() => "{}".to_owned(),
        Draft::Map(entries) => format!("{{ {} }}", flow_entries(entries)),
    }
}

fn flow_entries(entries: &[(String, Draft)]) -> String {
    entries
        .iter()
        .map(|(name, value)| format!("{}: {}", key(name), inline(value, Style::Flow)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn key(name: &str) -> String {
    string(name, Style::Flow)
}

/// Quotes whatever this or another YAML reader could take for anything but the same text.
fn string(text: &str, style: Style) -> String {
    let is_safe = |c: char| c.is_alphanumeric() || " _-+./@=:()".contains(c) || (c == ',' && style == Style::Block);
    let is_plain = text.starts_with(|c: char| c.is_alphanumeric() || "_/+".contains(c))
        && text.chars().all(is_safe)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !["true", "false", "null", "yes", "no"].iter().any(|word| word.eq_ignore_ascii_case(text))
        && !text.chars().all(|c| c.is_ascii_digit() || c == ':')
        && Number::parse(text).is_none();
    if is_plain { text.to_owned() } else { double_quoted(&escaped(text)) }
}
