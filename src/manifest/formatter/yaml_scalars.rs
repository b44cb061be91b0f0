//! Moving YAML's scalars of several lines to another indentation, without changing their values.

/// A plain or quoted scalar, with its lines after the first at this indentation. Theirs is no part of the value.
pub fn with_continuations_at(written: &str, indentation: usize) -> String {
    let mut lines = written.split('\n');
    let mut text = lines.next().unwrap_or_default().to_owned();
    for line in lines.map(|line| line.trim_start_matches([' ', '\t'])) {
        // At the margin, a line could pass for the start of a document.
        text += &indented_line(line, indentation.max(1));
    }
    text
}

/// A line end, and then the line.
fn indented_line(line: &str, indentation: usize) -> String {
    if line.is_empty() { "\n".to_owned() } else { format!("\n{}{line}", " ".repeat(indentation)) }
}

fn leading_spaces(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// A scalar that starts with `|` or `>`.
pub struct BlockScalar<'t> {
    /// The indicators, such as `|2-`.
    header: &'t str,
    /// What follows them on their line.
    comment: &'t str,
    /// Without blank lines at the end, unless those are part of the value.
    lines: Vec<&'t str>,
    /// How many of each line's spaces are no part of the value.
    indentation: usize,
}

impl<'t> BlockScalar<'t> {
    /// Reads the scalar that `text` starts with. Its key or dash is in the column `parent`.
    pub fn read(text: &'t str, parent: Option<usize>) -> Self {
        let mut rest = text.split_terminator('\n');
        let first = rest.next().unwrap_or_default();
        let (header, comment) = first.split_at(first.find([' ', '\t']).unwrap_or(first.len()));
        let is_blank = |line: &&str| leading_spaces(line) == line.len();
        let stated = header.chars().find_map(|c| c.to_digit(10)).map(|digit| parent.unwrap_or(0) + digit as usize);
        let found = rest.clone().find(|line| !is_blank(line)).map(leading_spaces).filter(|it| Some(*it) > parent);
        let indentation = stated.or(found).unwrap_or(usize::MAX);
        let mut lines: Vec<&str> =
            rest.take_while(|line| is_blank(line) || leading_spaces(line) >= indentation).collect();
        if !header.contains('+') {
            while lines.pop_if(|line| is_blank(line) && line.len() <= indentation).is_some() {}
        }
        Self { header, comment, lines, indentation }
    }

    /// How much text it takes, without its last line end.
    pub fn length(&self) -> usize {
        self.header.len() + self.comment.len() + self.lines.iter().map(|line| line.len() + 1).sum::<usize>()
    }

    /// The scalar with its lines at `indentation`, which is `step` more than its key's.
    pub fn indented(&self, indentation: usize, step: usize) -> String {
        let mut text = self.header.replace(|c: char| c.is_ascii_digit(), &step.to_string());
        if !self.comment.trim().is_empty() {
            text += &format!(" {}", self.comment.trim());
        }
        for line in &self.lines {
            text += &indented_line(line.get(self.indentation..).unwrap_or_default(), indentation);
        }
        text
    }
}
