//! The white space of YAML. No line is joined or split, and every value keeps its spelling.

use std::ops::Range;

use granit_parser::{Options, ScalarStyle, Scanner, StrInput, TokenType};

use super::yaml_scalars::{BlockScalar, with_continuations_at};

const STEP: usize = 2;

/// What the layout needs to know of a token.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    /// A directive, `---` or `...`.
    Marker,
    Dash,
    Question,
    Colon,
    Comma,
    Open,
    Close,
    /// An anchor, an alias or a tag. A colon right after it would become part of its name.
    Name,
    Scalar,
    BlockScalar,
}

/// A map or list that is written in lines. The nth one that is open stands n steps in.
#[derive(Clone, Copy)]
struct Level {
    /// Where its entries stood in the input.
    column: usize,
    /// It is a list whose dashes stand right below its key. The scanner marks neither its start nor its end.
    is_unmarked: bool,
    is_map: bool,
}

#[derive(Default)]
struct Writer<'t> {
    text: &'t str,
    /// How much of `text` has been written.
    done: usize,
    out: String,
    levels: Vec<Level>,
    /// The levels that were open at the last token.
    earlier_levels: Vec<Level>,
    /// For each open bracket, the margin of its line.
    brackets: Vec<usize>,
    /// The indentation of the line being written, with any dashes that it starts with.
    margin: usize,
    last: Option<(Class, &'t str)>,
    /// The next token begins an entry of the innermost level.
    starts_entry: bool,
}

/// Lays out valid YAML.
pub fn layout(text: &str) -> Option<String> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut writer = Writer { text, ..Writer::default() };
    for token in Scanner::with_options(StrInput::new(text), options) {
        let (span, token) = token.ok()?.into_parts();
        let range = span.byte_range().unwrap_or_default();
        if let Some(class) = writer.follow(&token, &range) {
            writer.token(class, range)?;
        }
    }
    Some(writer.finish())
}

impl<'t> Writer<'t> {
    /// Keeps track of the levels. Returns the token's class if it has any text.
    fn follow(&mut self, token: &TokenType, range: &Range<usize>) -> Option<Class> {
        let is_in_block = self.brackets.is_empty();
        match token {
            TokenType::BlockMappingStart { .. } | TokenType::BlockSequenceStart { .. } => {
                let is_map = matches!(token, TokenType::BlockMappingStart { .. });
                self.levels.push(Level { column: self.next_column(), is_unmarked: false, is_map });
                None
            }
            TokenType::BlockEnd { .. } => {
                self.end_unmarked_list();
                self.levels.pop();
                None
            }
            TokenType::BlockEntry { .. } => {
                if self.levels.last().is_some_and(|level| level.is_map) {
                    self.levels.push(Level { column: self.next_column(), is_unmarked: true, is_map: false });
                }
                self.starts_entry = true;
                Some(Class::Dash)
            }
            TokenType::Key { .. } | TokenType::Value { .. } => {
                if is_in_block {
                    self.end_unmarked_list();
                    self.starts_entry = true;
                }
                let class = if matches!(token, TokenType::Key { .. }) { Class::Question } else { Class::Colon };
                (!range.is_empty() || class == Class::Colon).then_some(class)
            }
            TokenType::StreamStart { .. } | TokenType::StreamEnd { .. } => None,
            TokenType::Scalar { style: ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }, .. } => {
                Some(Class::BlockScalar)
            }
            TokenType::Scalar { .. } => Some(Class::Scalar),
            TokenType::Alias { .. } | TokenType::Anchor { .. } | TokenType::Tag { .. } => Some(Class::Name),
            TokenType::FlowEntry { .. } => Some(Class::Comma),
            // A pair in a list, as in `[a: 1]`, is a map without braces.
            TokenType::FlowMappingStart { .. } | TokenType::FlowMappingEnd { .. } if range.is_empty() => None,
            TokenType::FlowMappingStart { .. } | TokenType::FlowSequenceStart { .. } => Some(Class::Open),
            TokenType::FlowMappingEnd { .. } | TokenType::FlowSequenceEnd { .. } => Some(Class::Close),
            _ => Some(Class::Marker),
        }
    }

    fn end_unmarked_list(&mut self) {
        self.levels.pop_if(|level| level.is_unmarked);
    }

    /// Where the next token starts, after any white space and comments.
    fn next_start(&self) -> usize {
        let mut rest = &self.text[self.done..];
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\n']);
            if !rest.starts_with('#') {
                return self.text.len() - rest.len();
            }
            rest = rest.trim_start_matches(|c| c != '\n');
        }
    }

    fn next_column(&self) -> usize {
        self.text[..self.next_start()].rsplit('\n').next().unwrap_or_default().len()
    }

    fn take_gap(&mut self) -> &'t str {
        let gap = &self.text[self.done..self.next_start()];
        self.done += gap.len();
        gap
    }

    fn token(&mut self, class: Class, range: Range<usize>) -> Option<()> {
        let gap = self.take_gap();
        let length = match class {
            Class::Marker | Class::Name | Class::Scalar => {
                self.text.get(self.done..range.end)?.trim_end_matches([' ', '\t', '\n']).len()
            }
            _ => 1,
        };
        let written = self.text.get(self.done..self.done + length)?;
        if self.last.is_none() || gap.contains('\n') {
            self.start_line(gap, class);
        } else if self.has_space_before(class, written) {
            self.out.push(' ');
        }
        let depth = self.levels.len() * STEP;
        match class {
            Class::BlockScalar => {
                let scalar = BlockScalar::read(&self.text[self.done..], self.levels.last().map(|level| level.column));
                self.out += &scalar.indented(depth.max(STEP), STEP);
                self.done += scalar.length();
            }
            _ => {
                self.out += &with_continuations_at(written, self.brackets.last().map_or(depth, |at| at + STEP));
                self.done += length;
            }
        }
        match class {
            Class::Open => self.brackets.push(self.margin),
            Class::Close => _ = self.brackets.pop(),
            Class::Dash => self.margin = depth,
            _ => {}
        }
        self.last = Some((class, written));
        self.starts_entry = false;
        self.earlier_levels.clone_from(&self.levels);
        Some(())
    }

    fn has_space_before(&self, class: Class, written: &str) -> bool {
        let Some((last, last_written)) = self.last else { return false };
        match (last, class) {
            (Class::Open, Class::Close) => false,
            (Class::Open, _) => last_written == "{",
            (Class::Colon | Class::Question, _) => true,
            (_, Class::Close) => written == "}" || last_written.starts_with('!'),
            (_, Class::Comma) => last_written.starts_with('!'),
            (Class::Scalar | Class::Close, Class::Colon) => false,
            _ => true,
        }
    }

    /// Writes the comments in `gap`, and the indentation of the token after it.
    fn start_line(&mut self, gap: &str, class: Class) {
        let depth = self.levels.len() * STEP;
        self.margin = match self.brackets.last() {
            Some(margin) if class == Class::Close => *margin,
            Some(margin) => margin + STEP,
            None if self.starts_entry => depth.saturating_sub(STEP),
            None => depth,
        };
        let (lines, indentation) = gap.rsplit_once('\n').unwrap_or(("", gap));
        self.end_line(lines, indentation.len());
        self.out += &" ".repeat(self.margin);
    }

    /// Ends the line, and writes the comments in `lines`. The token after them stood in `next_column`.
    fn end_line(&mut self, lines: &str, next_column: usize) {
        let mut lines = lines.split('\n');
        if self.last.is_some() {
            let comment = lines.next().unwrap_or_default().trim();
            self.out += &if comment.is_empty() { "\n".to_owned() } else { format!(" {comment}\n") };
        }
        let mut follows_blank = self.out.is_empty();
        for line in lines {
            let comment = line.trim();
            if !comment.is_empty() {
                let column = line.len() - line.trim_start().len();
                self.out += &format!("{}{comment}\n", " ".repeat(self.comment_margin(column, next_column)));
            } else if !follows_blank {
                self.out.push('\n');
            }
            follows_blank = comment.is_empty();
        }
    }

    /// A comment goes with the token after it, unless it stands further in, at the end of what came before. One in
    /// the first column stays there, as editors comment lines out thus.
    fn comment_margin(&self, column: usize, next_column: usize) -> usize {
        if column == 0 {
            return 0;
        }
        if let Some(margin) = self.brackets.last() {
            return margin + STEP;
        }
        if column <= next_column {
            return self.margin;
        }
        let lacks_value = matches!(self.last, Some((Class::Colon | Class::Dash, _)));
        let level = match self.earlier_levels.last() {
            Some(level) if lacks_value && column > level.column => self.earlier_levels.len(),
            _ => self.earlier_levels.iter().rposition(|level| level.column <= column).unwrap_or(0),
        };
        self.margin.max(level * STEP)
    }

    fn finish(mut self) -> String {
        let gap = self.take_gap();
        let ends_in_scalar = matches!(self.last, Some((Class::BlockScalar, _))) && gap.is_empty();
        // Some readers would add the line end to that scalar's value.
        if !ends_in_scalar {
            self.margin = 0;
            self.end_line(gap.trim_end(), 0);
        }
        self.out
    }
}
