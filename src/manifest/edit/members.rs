//! Adding members to a list or a map and taking them out, in the layout that it has.

use std::ops::Range;

use super::{Editor, Splice};
use crate::expr::Expr;
use crate::manifest::{Draft, Format};

/// How the members of a list or a map are set apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Between brackets or braces, with commas.
    Commas,
    /// Each on lines of its own.
    Lines,
}

impl Editor<'_> {
    pub(super) fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |at| at + 1)
    }

    pub(super) fn next_line(&self, offset: usize) -> usize {
        self.text[offset..].find('\n').map_or(self.text.len(), |at| offset + at + 1)
    }

    pub(super) fn before_on_line(&self, offset: usize) -> &str {
        &self.text[self.line_start(offset)..offset]
    }

    /// The offset after the comma that follows `end` on its line, if one does.
    fn comma_after(&self, end: usize) -> Option<usize> {
        let rest = self.text[end..].trim_start_matches([' ', '\t']);
        rest.starts_with(',').then(|| self.text.len() - rest.len() + 1)
    }

    /// Whether nothing but a comma and a comment follows `end` on its line.
    fn ends_line(&self, end: usize) -> bool {
        let rest = self.text[self.comma_after(end).unwrap_or(end)..self.next_line(end)].trim();
        rest.is_empty() || rest.starts_with('#') || self.format == Format::Hcl && rest.starts_with("//")
    }

    /// Whether a member shares its lines with nothing but `bullet` before it.
    fn has_own_lines(&self, member: &Range<usize>, bullet: &str) -> bool {
        ["", bullet].contains(&self.before_on_line(member.start).trim()) && self.ends_line(member.end)
    }

    /// The layout of `collection`, whose members stand at these places.
    pub(super) fn layout(&self, collection: &Expr, members: &[Range<usize>]) -> Layout {
        let start = collection.span.range().start;
        let is_bracketed =
            self.text[start..].starts_with(['[', '{']) && members.first().is_none_or(|first| start < first.start);
        let does_without = self.format == Format::Hcl
            && collection.as_object().is_some()
            && members.iter().all(|member| self.has_own_lines(member, "") && self.comma_after(member.end).is_none());
        if is_bracketed && !does_without { Layout::Commas } else { Layout::Lines }
    }

    /// Takes out members that follow each other. `bullet` is what begins the line of each.
    pub(super) fn take_out(&self, run: &[Range<usize>], bullet: &str) -> Vec<Splice> {
        if run.iter().all(|member| self.has_own_lines(member, bullet)) {
            let lines = |member: &Range<usize>| self.line_start(member.start)..self.next_line(member.end);
            return run.iter().map(|member| Splice::new(lines(member), "")).collect();
        }
        let (Some(first), Some(last)) = (run.first(), run.last()) else { return Vec::new() };
        let past_spaces = |at: usize| self.text.len() - self.text[at..].trim_start_matches(' ').len();
        let range = match (self.comma_after(last.end), self.text[..first.start].trim_end_matches(' ').strip_suffix(','))
        {
            (Some(after), _) => first.start..past_spaces(after),
            (None, Some(before)) => before.len()..last.end,
            // The first key of an item of a YAML list leaves its dash to the second.
            (None, None) if self.before_on_line(first.start).trim() == "-" && self.ends_line(last.end) => {
                first.start..past_spaces(self.next_line(last.end))
            }
            (None, None) => first.start..past_spaces(last.end),
        };
        vec![Splice::new(range, "")]
    }

    /// Puts `texts` after the member at `anchor`. `bullet` is what begins the line of each.
    pub(super) fn put_after(
        &self,
        anchor: &Range<usize>,
        texts: &[String],
        layout: Layout,
        bullet: &str,
    ) -> Vec<Splice> {
        if layout == Layout::Commas && !self.has_own_lines(anchor, "") {
            return vec![Splice::insert(anchor.end, format!(", {}", texts.join(", ")))];
        }
        let mut splices = Vec::new();
        let mut lines = self.lines_like(anchor, texts, layout, bullet);
        if layout == Layout::Commas && self.comma_after(anchor.end).is_none() {
            splices.push(Splice::insert(anchor.end, ","));
            lines = format!("{}\n", lines.trim_end_matches([',', '\n']));
        }
        let at = self.next_line(anchor.end);
        if !self.text[..at].ends_with('\n') {
            lines = format!("\n{}", lines.trim_end());
        }
        splices.push(Splice::insert(at, lines));
        splices
    }

    /// Puts `texts` before the member at `anchor`.
    pub(super) fn put_before(&self, anchor: &Range<usize>, texts: &[String], layout: Layout, bullet: &str) -> Splice {
        if layout == Layout::Commas && !self.has_own_lines(anchor, "") {
            return Splice::insert(anchor.start, format!("{}, ", texts.join(", ")));
        }
        Splice::insert(self.line_start(anchor.start), self.lines_like(anchor, texts, layout, bullet))
    }

    /// A line for each of `texts`, indented as the member at `anchor`.
    fn lines_like(&self, anchor: &Range<usize>, texts: &[String], layout: Layout, bullet: &str) -> String {
        let before = self.before_on_line(anchor.start);
        let prefix = if bullet.is_empty() { before.replace('-', " ") } else { before.to_owned() };
        let comma = if layout == Layout::Commas { "," } else { "" };
        texts.iter().map(|text| format!("{prefix}{}{comma}\n", text.replace('\n', &format!("\n{prefix}")))).collect()
    }

    /// A key and its value on one line.
    pub(super) fn entry_text(&self, key: &str, value: &Draft) -> String {
        let map = Draft::Map(vec![(key.to_owned(), value.clone())]).inline(self.format);
        map["{ ".len()..map.len() - " }".len()].to_owned()
    }
}
