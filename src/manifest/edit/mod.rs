//! Giving a value of a manifest another one, with the fewest changes to its text.
//!
//! The editor only proposes. An odd layout may make a proposal wrong, so the caller evaluates the result.

mod members;
mod scalar;
mod splice;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;

use members::Layout;
use similar::{Algorithm, DiffTag, capture_diff_slices};
pub use splice::{Splice, splice_file, splice_text};

use super::document::sections;
use super::{Draft, Format};
use crate::expr::{Entry, Expr};
use crate::model::{FileId, Span};

/// Edits the values of one file.
pub struct Editor<'a> {
    text: &'a str,
    format: Format,
    /// How often each scalar occurs once aliases are expanded.
    uses: HashMap<Span, usize>,
}

/// Calls `visit` with each value within `expr` that has no members.
fn each_leaf(expr: &Expr, visit: &mut dyn FnMut(&Expr)) {
    match (expr.as_list(), expr.as_object()) {
        (Some(items @ [_, ..]), _) => items.iter().for_each(|item| each_leaf(item, visit)),
        (_, Some(entries @ [_, ..])) => entries.iter().for_each(|entry| each_leaf(&entry.value, visit)),
        _ => visit(expr),
    }
}

/// The same text for drafts that say the same.
fn meaning(draft: &Draft) -> String {
    match draft {
        Draft::List(items) => format!("{:?}", items.iter().map(meaning).collect::<Vec<_>>()),
        Draft::Map(entries) => {
            let mut entries: Vec<_> = entries.iter().map(|(key, value)| (key, meaning(value))).collect();
            entries.sort();
            format!("{{{entries:?}}}")
        }
        scalar => format!("{:?}", scalar.to_text()),
    }
}

impl<'a> Editor<'a> {
    /// `text` is the source of `file`, as it was parsed.
    pub fn new(text: &'a str, file: FileId, format: Format) -> Self {
        let mut uses = HashMap::new();
        if format == Format::Yaml {
            for section in sections(text, file, format, &mut Vec::new()).unwrap_or_default() {
                each_leaf(&section.value, &mut |leaf| *uses.entry(leaf.span).or_default() += 1);
            }
        }
        Self { text, format, uses }
    }

    /// Whether any of `expr` is a YAML anchor that has an alias, or is such an alias.
    pub fn is_aliased(&self, expr: &Expr) -> bool {
        let mut found = false;
        each_leaf(expr, &mut |leaf| found |= self.uses.get(&leaf.span).is_some_and(|uses| *uses > 1));
        found
    }

    /// Has `entry` say `wanted`. `None` if its value is computed.
    pub fn set(&self, entry: &Entry, wanted: &Draft) -> Option<Vec<Splice>> {
        self.value(Some(&entry.key), &entry.value, wanted)
    }

    /// Takes `entry` out of its map.
    pub fn remove(&self, entry: &Entry) -> Vec<Splice> {
        self.take_out(&[self.place_of(entry)], "")
    }

    /// The place of `expr`, without the line ends that a block scalar takes in.
    fn place(&self, expr: &Expr) -> Range<usize> {
        let range = expr.span.range();
        range.start..range.start + self.text.get(range).unwrap_or_default().trim_end().len()
    }

    fn place_of(&self, Entry { key, value }: &Entry) -> Range<usize> {
        let (key, value) = (self.place(key), self.place(value));
        let end = if key == value { self.after_colon(key.end).unwrap_or(key.end) } else { key.end.max(value.end) };
        key.start.min(value.start)..end
    }

    fn after_colon(&self, key_end: usize) -> Option<usize> {
        Some(self.text.len() - self.text[key_end..].trim_start_matches(' ').strip_prefix(':')?.len())
    }

    /// Whether `expr` is one or more HCL blocks, whose place takes in their name.
    fn is_block(&self, expr: &Expr) -> bool {
        let is_collection = expr.as_object().is_some() || expr.as_list().is_some();
        self.format == Format::Hcl && is_collection && !self.text[self.place(expr)].starts_with(['[', '{'])
    }

    fn value(&self, key: Option<&Expr>, expr: &Expr, wanted: &Draft) -> Option<Vec<Splice>> {
        let written = Draft::of(expr)?;
        if meaning(&written) == meaning(wanted) {
            return Some(Vec::new());
        }
        match (expr.as_list(), expr.as_object(), wanted) {
            (Some(items @ [_, ..]), _, Draft::List(wanted)) if !wanted.is_empty() => self.list(expr, items, wanted),
            // One block is a list of one.
            (_, Some(_), Draft::List(wanted)) if !wanted.is_empty() && self.is_block(expr) => {
                self.list(expr, std::slice::from_ref(expr), wanted)
            }
            (_, Some(entries), Draft::Map(wanted))
                if entries.iter().any(|entry| wanted.iter().any(|(name, _)| entry.key.as_str() == Some(name))) =>
            {
                self.map(expr, entries, wanted)
            }
            (None, None, _) if let Some(key) = key.filter(|key| key.span == expr.span) => {
                let at = self.after_colon(key.span.range().end)?;
                Some(vec![Splice::insert(at, format!(" {}", wanted.inline(self.format)))])
            }
            (None, None, _) => Some(self.scalar(self.place(expr), &written, wanted)),
            _ => self.whole(key, expr, wanted),
        }
    }

    /// Replaces a list or a map of which nothing stays.
    fn whole(&self, key: Option<&Expr>, expr: &Expr, wanted: &Draft) -> Option<Vec<Splice>> {
        let (place, text) = (self.place(expr), wanted.inline(self.format));
        if self.is_block(expr) {
            let blocks: Vec<_> =
                expr.as_list().unwrap_or(std::slice::from_ref(expr)).iter().map(|it| self.place(it)).collect();
            let first = match key {
                Some(key) => self.entry_text(key.as_str()?, wanted),
                None => self.block_text(expr, wanted)?,
            };
            return Some([vec![Splice::new(blocks.first()?.clone(), first)], self.take_out(&blocks[1..], "")].concat());
        }
        let below_key =
            key.filter(|key| self.format == Format::Yaml && self.next_line(key.span.range().end) <= place.start);
        Some(match below_key {
            Some(key) => vec![
                Splice::insert(self.after_colon(key.span.range().end)?, format!(" {text}")),
                Splice::new(self.line_start(place.start)..self.next_line(place.end), ""),
            ],
            None => vec![Splice::new(place, text)],
        })
    }

    /// `row` as an HCL block with the name of `sibling`.
    fn block_text(&self, sibling: &Expr, row: &Draft) -> Option<String> {
        let Draft::Map(entries) = row else { return None };
        let name = self.text[self.place(sibling)].split(['{', ' ']).next()?;
        let width = entries.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
        let line = |(key, value): &(String, Draft)| format!("  {key:width$} = {}\n", value.inline(self.format));
        Some(format!("{name} {{\n{}}}", entries.iter().map(line).collect::<String>()))
    }

    fn list(&self, list: &Expr, items: &[Expr], wanted: &[Draft]) -> Option<Vec<Splice>> {
        let places: Vec<Range<usize>> = items.iter().map(|item| self.place(item)).collect();
        let layout = self.layout(list, &places);
        let bullet = if self.format == Format::Yaml && layout == Layout::Lines { "-" } else { "" };
        let text = |item: &Draft| match self.is_block(list) {
            true => self.block_text(&items[0], item),
            false => Some(item.inline(self.format)),
        };
        let before: Vec<String> = items.iter().map(|item| Some(meaning(&Draft::of(item)?))).collect::<Option<_>>()?;
        let after: Vec<String> = wanted.iter().map(meaning).collect();
        let mut splices = Vec::new();
        // The last item so far that keeps its place.
        let mut kept: Option<usize> = None;
        for operation in capture_diff_slices(Algorithm::Myers, &before, &after) {
            let (tag, old, new) = operation.as_tag_tuple();
            let paired = old.len().min(new.len());
            for (item, wanted) in items[old.clone()].iter().zip(&wanted[new.clone()]).filter(|_| tag != DiffTag::Equal)
            {
                splices.extend(self.value(None, item, wanted)?);
            }
            if paired > 0 {
                kept = Some(old.start + paired - 1);
            }
            splices.extend(self.take_out(&places[old.start + paired..old.end], bullet));
            let added: Vec<String> = wanted[new.start + paired..new.end].iter().map(text).collect::<Option<_>>()?;
            match kept {
                _ if added.is_empty() => {}
                Some(kept) => splices.extend(self.put_after(&places[kept], &added, layout, bullet)),
                None => splices.push(self.put_before(&places[0], &added, layout, bullet)),
            }
        }
        Some(splices)
    }

    fn map(&self, map: &Expr, entries: &[Entry], wanted: &[(String, Draft)]) -> Option<Vec<Splice>> {
        let wanted_for = |entry: &Entry| wanted.iter().find(|(key, _)| entry.key.as_str() == Some(key));
        let places: Vec<Range<usize>> = entries.iter().map(|entry| self.place_of(entry)).collect();
        let mut splices = Vec::new();
        let mut last_kept = None;
        for run in entries.chunk_by(|left, right| wanted_for(left).is_none() && wanted_for(right).is_none()) {
            match wanted_for(&run[0]) {
                Some((_, value)) => {
                    splices.extend(self.set(&run[0], value)?);
                    last_kept = Some(self.place_of(&run[0]));
                }
                None => splices.extend(self.take_out(&run.iter().map(|it| self.place_of(it)).collect::<Vec<_>>(), "")),
            }
        }
        let new = wanted.iter().filter(|(key, _)| entries.iter().all(|entry| entry.key.as_str() != Some(key)));
        let added: Vec<String> = new.map(|(key, value)| self.entry_text(key, value)).collect();
        if !added.is_empty() {
            splices.extend(self.put_after(&last_kept?, &added, self.layout(map, &places), ""));
        }
        Some(splices)
    }
}
