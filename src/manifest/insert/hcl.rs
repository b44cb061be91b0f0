//! Writing a block in HCL.

use super::{
    Draft, INLINE_WIDTH, Insertion, comment_lines, double_quoted, indentation_unit, is_unprintable, paragraph_break,
};

pub(super) fn proposal(text: &str, kind: &str, blocks: &[(String, Draft)]) -> Insertion {
    let writer = Writer { unit: indentation_unit(text) };
    let block = |(label, body): &(String, Draft)| format!("{kind} \"{label}\" {}\n", writer.body(body));
    let added = match kind {
        "locals" => format!("locals {}\n", writer.map(blocks, "")),
        _ => blocks.iter().map(block).collect::<Vec<_>>().join("\n"),
    };
    Insertion { at: text.len(), text: format!("{}{added}", paragraph_break(text)) }
}

struct Writer<'a> {
    unit: &'a str,
}

impl Writer<'_> {
    fn body(&self, body: &Draft) -> String {
        match body {
            Draft::Commented(comments, body) => {
                format!("{{\n{}{}", comment_lines(comments, self.unit), self.body(body)[1..].trim_start_matches('\n'))
            }
            Draft::Map(entries) => self.map(entries, ""),
            _ => self.map(&[], ""),
        }
    }

    fn value(&self, value: &Draft, indent: &str) -> String {
        let line = inline(value);
        let inner = format!("{indent}{}", self.unit);
        match value {
            _ if value.is_innermost() && line.len() <= INLINE_WIDTH => line,
            Draft::Map(entries) => self.map(entries, indent),
            Draft::List(items) => {
                let lines: String =
                    items.iter().map(|item| format!("{inner}{},\n", self.value(item, &inner))).collect();
                format!("[\n{lines}{indent}]")
            }
            _ => line,
        }
    }

    /// Aligns the equals signs of neighbouring one-line entries, as `tofu fmt` does.
    fn map(&self, entries: &[(String, Draft)], indent: &str) -> String {
        if entries.is_empty() {
            return "{}".to_owned();
        }
        let inner = format!("{indent}{}", self.unit);
        let entry = |(name, value): &(String, Draft)| {
            (key(name), self.heredoc(value, indent).unwrap_or_else(|| self.value(value, &inner)))
        };
        let entries: Vec<(String, String)> = entries.iter().map(entry).collect();
        let mut text = String::from("{\n");
        for run in entries.chunk_by(|left, right| !left.1.contains('\n') && !right.1.contains('\n')) {
            let width = run.iter().map(|(key, _)| key.len()).filter(|width| *width < INLINE_WIDTH).max().unwrap_or(0);
            text.extend(run.iter().map(|(key, value)| format!("{inner}{key:width$} = {value}\n")));
        }
        format!("{text}{indent}}}")
    }

    /// For whole lines of plain text, which a heredoc gives back exactly.
    fn heredoc(&self, value: &Draft, indent: &str) -> Option<String> {
        let Draft::Text(text) = value else { return None };
        let is_plain = |line: &str| {
            line == line.trim_end() && !line.trim_start().starts_with("EOT") && !line.contains(is_unprintable)
        };
        let fits = text.starts_with(|c: char| !c.is_whitespace()) && text.ends_with('\n') && !text.contains('{');
        let margin = format!("{indent}{}", self.unit);
        let indented =
            |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("{margin}{}{line}\n", self.unit) };
        (fits && text.split('\n').all(is_plain))
            .then(|| format!("<<-EOT\n{}{margin}EOT", text.lines().map(indented).collect::<String>()))
    }
}

pub(super) fn inline(value: &Draft) -> String {
    match value {
        Draft::Null => "null".to_owned(),
        Draft::Commented(_, body) => inline(body),
        Draft::Expr(source) => source.clone(),
        Draft::Bool(value) => value.to_string(),
        Draft::Number(number) => number.to_string(),
        Draft::Text(text) => string(text),
        Draft::List(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Draft::Map(entries) if entries.is_empty() => "{}".to_owned(),
        Draft::Map(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(name, value)| format!("{} = {}", key(name), inline(value))).collect();
            format!("{{ {} }}", entries.join(", "))
        }
    }
}

fn key(name: &str) -> String {
    let is_bare =
        name.is_ascii() && crate::model::is_identifier(name) && !matches!(name, "for" | "null" | "true" | "false");
    if is_bare { name.to_owned() } else { string(name) }
}

fn string(text: &str) -> String {
    double_quoted(&text.replace("${", "$${").replace("%{", "%%{"))
}
