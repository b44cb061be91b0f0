//! Another value in the place of a scalar, quoted as that was.

use std::ops::Range;

use super::{Editor, Splice};
use crate::manifest::insert::{double_quoted, is_unprintable};
use crate::manifest::{Draft, Format};
use crate::model::Number;

/// Whether the lines of a block scalar or a heredoc give `text` back.
fn fits_lines(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_whitespace())
        && !text.lines().any(|line| line.contains(is_unprintable))
        && !text.contains('\r')
}

/// The lines of `text`, each but the first after `indent`.
fn indented(text: &str, indent: &str) -> String {
    let line = |line: &str| if line.is_empty() { String::new() } else { format!("{indent}{line}") };
    text.trim_end().split('\n').map(line).collect::<Vec<_>>().join("\n").trim_start().to_owned()
}

impl Editor<'_> {
    /// Writes `wanted` in place of the scalar at `range`, which says `written`.
    pub(super) fn scalar(&self, range: Range<usize>, written: &Draft, wanted: &Draft) -> Vec<Splice> {
        let source = &self.text[range.clone()];
        let header = self.block_scalar_header(range.start);
        let Some(text) = wanted.to_text() else {
            return vec![Splice::new(header.unwrap_or(range.start)..range.end, wanted.inline(self.format))];
        };
        let escaped = match self.format {
            Format::Yaml => text.replace("${", "$${"),
            Format::Hcl => text.replace("${", "$${").replace("%{", "%%{"),
        };
        let spelled = match (header, source.chars().next()) {
            (Some(header), _) => return self.block_scalar(header, range, &escaped),
            (_, Some('<'))
                if self.format == Format::Hcl
                    && let Some(splice) = self.heredoc(&range, &escaped) =>
            {
                return vec![splice];
            }
            (_, Some('\'')) if !text.contains(is_unprintable) => format!("'{}'", escaped.replace('\'', "''")),
            (_, Some('\'' | '"')) => double_quoted(&escaped),
            _ if matches!(written, Draft::Number(_))
                && Number::parse(&text).is_some_and(|it| it.to_string() == text) =>
            {
                text
            }
            _ => wanted.inline(self.format),
        };
        vec![Splice::new(range, spelled)]
    }

    /// The place of the `|` or `>` of the YAML block scalar whose content begins at `start`, if it is one.
    fn block_scalar_header(&self, start: usize) -> Option<usize> {
        if self.format != Format::Yaml || !self.before_on_line(start).trim().is_empty() {
            return None;
        }
        let line_start = self.line_start(self.text[..start].trim_end().len());
        let code = self.text[line_start..start].split(" #").next()?.trim_end();
        let indicator = code.trim_end_matches(|c: char| c.is_ascii_digit() || c == '+' || c == '-');
        let is_header = !code.trim_start().starts_with('#') && (indicator.ends_with(" |") || indicator.ends_with(" >"));
        is_header.then(|| line_start + indicator.len() - 1)
    }

    fn block_scalar(&self, header: usize, content: Range<usize>, text: &str) -> Vec<Splice> {
        if !fits_lines(text) {
            let indicator = self.text[header..].find(char::is_whitespace).unwrap_or(1);
            let lines = self.line_start(content.start)..self.next_line(content.end);
            return vec![Splice::new(header..header + indicator, double_quoted(text)), Splice::new(lines, "")];
        }
        let mut splices = vec![Splice::new(content.clone(), indented(text, self.before_on_line(content.start)))];
        // Folding would join its lines.
        if text.trim_end().contains('\n') {
            splices.push(Splice::new(header..header + 1, "|"));
        }
        splices
    }

    fn heredoc(&self, range: &Range<usize>, text: &str) -> Option<Splice> {
        let source = &self.text[range.clone()];
        let delimiter = source.lines().next()?.trim_start_matches(['<', '-']).trim();
        let body = self.next_line(range.start)..self.line_start(range.end);
        let first = self.text.get(body.clone())?;
        let indent = if source.starts_with("<<-") {
            &first[..first.len() - first.trim_start_matches([' ', '\t']).len()]
        } else {
            ""
        };
        let fits = fits_lines(text) && !text.lines().any(|line| line.trim().starts_with(delimiter));
        fits.then(|| Splice::new(body, format!("{indent}{}\n", indented(text, indent))))
    }
}
