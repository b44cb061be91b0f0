//! The formatter's promises, on files that are written with every sort of carelessness.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

/// How many files of each format to try. `PXCTL_TEST_CASES` asks for a longer run.
pub fn cases() -> u64 {
    std::env::var("PXCTL_TEST_CASES").map_or(400, |count| count.parse().unwrap())
}

/// Writes a file from a seed. Its comments are numbered.
pub struct Author {
    dice: StdRng,
    names: usize,
    comments: usize,
    anchors: Vec<String>,
}

impl Author {
    pub fn new(seed: u64) -> Self {
        Self { dice: StdRng::seed_from_u64(seed), names: 0, comments: 0, anchors: Vec::new() }
    }

    fn below(&mut self, limit: usize) -> usize {
        self.dice.random_range(0..limit)
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn name(&mut self) -> String {
        self.names += 1;
        let number = self.names;
        format!("{}{number}", self.pick(&["a", "long_name", "größe", "x-y"]))
    }

    fn comment(&mut self) -> String {
        self.comments += 1;
        let number = self.comments;
        format!("<{number}>{}", self.pick(&["", " a = \"b", " c: [d", " ${ e"]))
    }

    fn repeat(&mut self, counts: std::ops::Range<usize>, mut part: impl FnMut(&mut Self) -> String) -> String {
        (0..self.dice.random_range(counts)).map(|_| part(self)).collect()
    }

    /// Fills a pattern of HCL in: `E` is an expression, `N` a name, `_` may be space, and `^` may also end the line.
    fn fill(&mut self, pattern: &str, depth: usize) -> String {
        let part = |c: char| match c {
            'E' => self.expression(depth),
            'N' => self.name(),
            '^' if self.below(3) == 0 => self.hcl_line_end(),
            '_' | '^' => self.pick(&["", "", " ", "   ", "\t"]).to_owned(),
            _ => c.to_string(),
        };
        pattern.chars().map(part).collect()
    }

    fn hcl_line_end(&mut self) -> String {
        let end = match self.below(12) {
            0 => format!(" # {}\n", self.comment()),
            1 => format!("// {}\n", self.comment()),
            2 => format!("  /* {} */\n", self.comment()),
            3 => format!("\n /* {}\n   */\n    # {}\n", self.comment(), self.comment()),
            _ => self.pick(&["\n", "\n", "\n", "  \n", "\n\n\n"]).to_owned(),
        };
        end + self.pick(&["", " ", "\t", "      "])
    }

    fn expression(&mut self, depth: usize) -> String {
        const SIMPLE: [&str; 12] = [
            "1",
            "1.10",
            "2e-3",
            "-_4",
            "true",
            "!_var.on",
            "var_._a",
            "vm.web_[_*_]_.vmid",
            "local.a.0",
            "{_}",
            "[_]",
            r#""a  = \" # $${ b } 🦀""#,
        ];
        // The index has parentheses because `tofu fmt` turns `a[true]` into `a[]`.
        const NESTED: [&str; 17] = [
            "E_+_E",
            "E -_E",
            "(_E_==_E_)",
            "(^E^&&^E^)",
            "(E_?^E_:^E)",
            "[^E_,^E^]",
            "[^E,^]",
            "{^N_=_E_,^N_:_E^}",
            "{^\"N\"_=_E\nN_=_E^}",
            "merge_(^E_,^E^)",
            "max(_[E]_..._)",
            "local.a_[_(E)_]",
            "[^for k_,_v in [_E_]_:^E if var.b^]",
            "{^for k in var.a_:_k_=>_(E)_...^}",
            "\"a ${_E_}${~_E_~}\"",
            "\"%{_if var.a_}b%{_else_}${_E_}%{~_endif_}\"",
            "f(<<-T\n   a ${_var.b_}\n  T\n)",
        ];
        let pattern = if depth == 0 || self.below(3) == 0 { self.pick(&SIMPLE) } else { self.pick(&NESTED) };
        self.fill(pattern, depth.saturating_sub(1))
    }

    fn hcl_body(&mut self, depth: usize) -> String {
        self.repeat(0..6, |this| {
            let structure = match this.below(12) {
                0 | 1 if depth > 0 => {
                    let header = this.pick(&["N_{", "N \"N\"_{", "N   N_{"]);
                    this.fill(header, 0) + &this.hcl_line_end() + &this.hcl_body(depth - 1) + "}"
                }
                2 => this.fill("N_{_N_=_1_}", 0),
                3 => this.fill("N_=_\"${_(E)_}\"", 1),
                4 => {
                    return this.fill("N_=_<<T\n  a  \n\n\n# ${_var.a_} %{_for a_,b in var.c_~}\n %{_endfor_}\nT\n", 0);
                }
                _ => this.fill("N_=_E", 3),
            };
            structure + &this.hcl_line_end()
        })
    }

    pub fn hcl(&mut self) -> String {
        format!("vm \"a\" {{\n{}}}\n", self.hcl_body(2))
    }

    fn spaces(&mut self) -> &'static str {
        self.pick(&[" ", " ", "  ", "     "])
    }

    /// The end of a line, with any comments and blank lines.
    fn yaml_line_end(&mut self) -> String {
        match self.below(10) {
            0 => format!("{}# {}\n", self.spaces(), self.comment()),
            1 => format!("\n{}# {}\n", " ".repeat(self.below(12)), self.comment()),
            _ => self.pick(&["\n", "\n", "\n", "\n", "  \n", "\n\n", "\n \n\n"]).to_owned(),
        }
    }

    /// A scalar or a collection in brackets. Its further lines start with `margin`.
    fn flow(&mut self, margin: &str, depth: usize) -> String {
        const SCALARS: [&str; 14] = [
            "1.10",
            "on",
            "010",
            "~",
            "'it''s'",
            "\"\\t # a\"",
            "a  b",
            "52:54:00:12:34:56",
            "\"${ var.a }\"",
            "🦀",
            "!!str  1",
            "one\n^two\n\n^three",
            "\"a \\\n^ b\"",
            "'a  \n^# b'",
        ];
        let gap = |this: &mut Self| match this.below(5) {
            0 => this.yaml_line_end() + margin,
            _ => this.pick(&["", " ", "   "]).to_owned(),
        };
        match self.below(if depth == 0 { 1 } else { 5 }) {
            1 => {
                let items =
                    self.repeat(0..3, |this| gap(this) + &this.flow(margin, depth - 1) + this.pick(&[",", " ,"]));
                format!("[{items}{}]", gap(self))
            }
            2 => {
                let entry = |this: &mut Self| {
                    format!("{}{}:{}{},", gap(this), this.name(), this.spaces(), this.flow(margin, depth - 1))
                };
                format!("{{{}{}}}", self.repeat(0..3, entry).trim_end_matches(','), gap(self))
            }
            _ => self.pick(&SCALARS).replace('^', margin),
        }
    }

    fn block_scalar(&mut self, column: usize) -> String {
        let step = 1 + self.below(6);
        let stated = if self.below(3) == 0 { step.to_string() } else { String::new() };
        let margin = " ".repeat(column + step);
        let line = |this: &mut Self| {
            this.pick(&["^a: ${var.a}  \n", "^  # b\n", "\n", "^   \n", "^\t- c\n", "^\n"]).replace('^', &margin)
        };
        let header = format!("{}{stated}{}", self.pick(&["|", ">"]), self.pick(&["", "-", "+"]));
        let comment = if self.below(4) == 0 { format!("   # {}", self.comment()) } else { String::new() };
        format!("{header}{comment}\n{margin}first\n{}", self.repeat(0..5, line))
    }

    /// What follows the colon or the dash of an entry in this column.
    fn yaml_value(&mut self, column: usize, depth: usize) -> String {
        let inner = column + 1 + self.below(5);
        let margin = " ".repeat(inner);
        match self.below(if depth == 0 { 6 } else { 11 }) {
            0 => self.spaces().to_owned() + &self.block_scalar(column),
            1 => format!("{}${{ var.a  +  1 }}{}", self.spaces(), self.yaml_line_end()),
            2 => self.yaml_line_end(),
            3 => self.yaml_line_end() + &margin + &self.flow(&margin, 2) + &self.yaml_line_end(),
            4 | 5 => self.spaces().to_owned() + &self.flow(&margin, 2) + &self.yaml_line_end(),
            6 => {
                let anchor = format!("anchor{}", self.name());
                let map =
                    format!("{}&{anchor}{}{}", self.spaces(), self.yaml_line_end(), self.yaml_map(inner, depth - 1));
                self.anchors.push(anchor);
                map
            }
            7 | 8 => self.yaml_line_end() + &self.yaml_list(inner, depth - 1),
            _ => self.yaml_line_end() + &self.yaml_map(inner, depth - 1),
        }
    }

    fn yaml_list(&mut self, column: usize, depth: usize) -> String {
        self.repeat(1..4, |this| {
            let inner = column + 2 + this.below(3);
            let item = match this.below(4) {
                0 => this.yaml_map(inner, depth.saturating_sub(1))[column + 1..].to_owned(),
                1 if depth > 0 => this.yaml_list(inner, depth - 1)[column + 1..].to_owned(),
                _ => this.yaml_value(column, depth),
            };
            format!("{}-{item}", " ".repeat(column))
        })
    }

    fn yaml_map(&mut self, column: usize, depth: usize) -> String {
        let margin = " ".repeat(column);
        let merge = match self.anchors.last().cloned() {
            Some(anchor) if self.below(3) == 0 => format!("{margin}<<:{}*{anchor}\n", self.spaces()),
            _ => String::new(),
        };
        let entry = |this: &mut Self| {
            let key = format!("{margin}{}{}:", this.name(), this.pick(&["", "", "  "]));
            if depth > 0 && this.below(6) == 0 {
                key + &this.yaml_line_end() + &this.yaml_list(column, depth - 1)
            } else {
                key + &this.yaml_value(column, depth)
            }
        };
        merge + &self.repeat(1..4, entry)
    }

    fn yaml(&mut self) -> String {
        let column = self.below(2);
        self.pick(&["", "\n", "---\n"]).to_owned() + &self.yaml_map(column, 3)
    }
}

/// Checks what holds for both formats, and returns the result.
fn checked(text: &str, language: Format, comments: usize) -> String {
    let result = format(text, language);
    assert_eq!(format(&result, language), result, "a second run changes it:\n{text}");
    let places: Vec<_> = (1..=comments).map(|number| result.matches(&format!("<{number}>")).count()).collect();
    assert!(places.iter().all(|count| *count == 1), "a comment is lost:\n{text}");
    let meaning = |text: &str| sections(text, FileId::default(), language, &mut Vec::new()).unwrap();
    assert!(meaning(&result) == meaning(text), "the meaning has changed:\n{text}");
    result
}

#[test]
fn hcl_keeps_its_meaning_and_comments_and_settles_at_once() {
    for seed in 0..cases() {
        let mut author = Author::new(seed);
        checked(&author.hcl(), Format::Hcl, author.comments);
    }
}

#[test]
fn yaml_keeps_its_meaning_and_comments_and_settles_at_once() {
    let mut read_by_both = 0;
    for seed in 0..cases() {
        let mut author = Author::new(seed);
        let text = author.yaml();
        let result = checked(&text, Format::Yaml, author.comments);
        let visible = |text: &str| text.replace(|c: char| c.is_whitespace() || c.is_ascii_digit(), "");
        assert_eq!(visible(&result), visible(&text), "more than white space has changed");
        // A reader that shares no code with ours. It refuses some valid files, such as those with tabs.
        let read = |text: &str| serde_yaml::from_str::<serde_yaml::Value>(text).ok();
        if let Some(value) = read(&text) {
            assert_eq!(read(&result), Some(value), "{text}");
            read_by_both += 1;
        }
    }
    assert!(read_by_both > cases() * 3 / 4, "{read_by_both}");
}

#[test]
fn a_file_that_is_cut_short_or_has_a_hole_is_laid_out_or_refused() {
    for seed in 0..cases() {
        let mut author = Author::new(seed);
        for (text, language) in [(author.hcl(), Format::Hcl), (author.yaml(), Format::Yaml)] {
            let start = text.floor_char_boundary(author.below(text.len()));
            let end =
                if author.below(2) == 0 { text.len() } else { text.ceil_char_boundary(start + 1 + author.below(4)) };
            let text = format!("{}{}", &text[..start], &text[end..]);
            // Spaces without a line end after a `|+` are refused, since readers differ on them.
            let text = text.trim_end_matches(' ').to_owned();
            let outline = crate::manifest::Outline::of(&text, language);
            assert!(outline.words.iter().all(|word| text.get(word.range.clone()).is_some()), "{text}");
            let is_valid = match language {
                Format::Hcl => hcl_tree(&text, FileId::default()).is_ok(),
                Format::Yaml => yaml_tree(&text, FileId::default()).is_ok(),
            };
            if is_valid {
                let result = format(&text, language);
                assert_eq!(format(&result, language), result, "{text}");
            } else {
                assert!(formatted(&text, language, FileId::default()).is_err(), "{text}");
            }
        }
    }
}
