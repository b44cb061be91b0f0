//! HCL as a flat run of tokens, comments included. Any text has one, so it also serves a file that is half typed.

use std::ops::Range;

/// What a token is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Name,
    Number,
    /// Punctuation, an operator, or a character that HCL has no use for.
    Symbol,
    /// `(`, `[`, `{`, or the `${` or `%{` in a template.
    Open,
    /// `)`, `]` or `}`.
    Close,
    /// The `}` that leads back into a template.
    Resume,
    /// A string's first quote, or a heredoc's first line.
    TemplateStart,
    TemplateEnd,
    /// The literal text of a template.
    Text,
    /// A comment that lasts to the end of its line.
    LineComment,
    InlineComment,
    Newline,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'t> {
    pub class: Class,
    pub text: &'t str,
    pub start: usize,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// Whether it is this keyword or punctuation, and no text that reads the same.
    pub fn is(&self, code: &str) -> bool {
        self.class != Class::Text && self.text == code
    }

    /// How many brackets it opens, or closes if negative.
    pub fn nesting(&self) -> isize {
        match self.class {
            Class::Open => 1,
            Class::Close | Class::Resume => -1,
            _ => 0,
        }
    }
}

/// What the lexer is inside of.
#[derive(Clone, Copy, PartialEq)]
enum Within<'t> {
    Braces,
    Interpolation,
    Quotes,
    /// It ends at a line that starts with this word.
    Heredoc(&'t str),
    /// A template that ends with the text.
    BareTemplate,
}

struct Lexer<'t> {
    text: &'t str,
    at: usize,
    within: Vec<Within<'t>>,
    /// A string ends with its line at the latest, though the parser would read on.
    is_draft: bool,
}

/// The tokens of a file that parses.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    Lexer { text, at: 0, within: Vec::new(), is_draft: false }.collect()
}

/// The tokens of a file in which a string may not be closed yet.
pub fn draft_tokens(text: &str) -> Vec<Token<'_>> {
    Lexer { text, at: 0, within: Vec::new(), is_draft: true }.collect()
}

/// The tokens of a template that has no quotes around it.
pub fn template_tokens(text: &str) -> Vec<Token<'_>> {
    Lexer { text, at: 0, within: vec![Within::BareTemplate], is_draft: true }.collect()
}

/// Whether a name may go on with this character.
pub fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-' || !c.is_ascii() && !c.is_whitespace()
}

fn length_while(text: &str, holds: impl Fn(char) -> bool) -> usize {
    text.find(|c| !holds(c)).unwrap_or(text.len())
}

fn line_length(text: &str) -> usize {
    length_while(text, |c| c != '\n')
}

fn number_length(text: &str) -> usize {
    let mut length = length_while(text, |c| c.is_ascii_digit());
    for prefixes in [&["."][..], &["e", "E", "e+", "E+", "e-", "E-"]] {
        let mut tails = prefixes.iter().filter_map(|prefix| text[length..].strip_prefix(prefix));
        if let Some(tail) = tails.find(|tail| tail.starts_with(|c: char| c.is_ascii_digit())) {
            length = text.len() - tail.len() + length_while(tail, |c| c.is_ascii_digit());
        }
    }
    length
}

/// The word that ends the heredoc which `text` starts with, and the length of its first line.
fn heredoc_opening(text: &str) -> Option<(&str, usize)> {
    let rest = text.strip_prefix("<<-").or(text.strip_prefix("<<"))?;
    let (word, after) = rest.split_at(length_while(rest, is_name_character));
    (!word.is_empty() && after.starts_with('\n')).then(|| (word, text.len() - after.len() + 1))
}

/// The length of the literal text that `text` starts with, up to the end of the line at most.
fn literal_length(text: &str, within: Within) -> usize {
    let mut at = 0;
    loop {
        at += match &text.as_bytes()[at..] {
            [] | [b'$' | b'%', b'{', ..] => return at,
            [b'"', ..] if within == Within::Quotes => return at,
            [b'\n', ..] if within == Within::Quotes && at > 0 => return at,
            [b'\n', ..] => return at + 1,
            [b'\\', b'"' | b'\\', ..] if within == Within::Quotes => 2,
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => 3,
            _ => 1,
        }
    }
}

impl<'t> Lexer<'t> {
    fn enter(&mut self, within: Within<'t>, class: Class, length: usize) -> (Class, usize) {
        self.within.push(within);
        (class, length)
    }

    fn leave(&mut self, class: Class, length: usize) -> (Class, usize) {
        self.within.pop();
        (class, length)
    }

    fn code(&mut self, rest: &'t str, first: char) -> (Class, usize) {
        const LONG_SYMBOLS: [&str; 9] = ["...", "==", "!=", "<=", ">=", "&&", "||", "=>", "::"];
        let is_interpolating = self.within.last() == Some(&Within::Interpolation);
        if let Some((word, length)) = heredoc_opening(rest) {
            return self.enter(Within::Heredoc(word), Class::TemplateStart, length);
        }
        match first {
            '\n' => (Class::Newline, 1),
            '#' => (Class::LineComment, line_length(rest)),
            '/' if rest.starts_with("//") => (Class::LineComment, line_length(rest)),
            '/' if rest.starts_with("/*") => {
                (Class::InlineComment, rest[2..].find("*/").map_or(rest.len(), |at| at + 4))
            }
            '"' => self.enter(Within::Quotes, Class::TemplateStart, 1),
            '{' => self.enter(Within::Braces, Class::Open, 1),
            '}' if is_interpolating => self.leave(Class::Resume, 1),
            '~' if is_interpolating && rest.starts_with("~}") => self.leave(Class::Resume, 2),
            '}' => self.leave(Class::Close, 1),
            '(' | '[' => (Class::Open, 1),
            ')' | ']' => (Class::Close, 1),
            '0'..='9' => (Class::Number, number_length(rest)),
            _ if first != '-' && is_name_character(first) => (Class::Name, length_while(rest, is_name_character)),
            _ => {
                let long = LONG_SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                (Class::Symbol, long.map_or(first.len_utf8(), |symbol| symbol.len()))
            }
        }
    }

    fn template(&mut self, rest: &'t str, within: Within) -> (Class, usize) {
        if let Within::Heredoc(word) = within
            && self.text[..self.at].ends_with('\n')
            && let Some(after) = rest.trim_start_matches([' ', '\t']).strip_prefix(word)
            && !after.starts_with(is_name_character)
        {
            return self.leave(Class::TemplateEnd, rest.len() - after.len());
        }
        match rest.as_bytes() {
            [b'"', ..] if within == Within::Quotes => self.leave(Class::TemplateEnd, 1),
            [b'\n', ..] if within == Within::Quotes && self.is_draft => self.leave(Class::TemplateEnd, 0),
            [b'$' | b'%', b'{', b'~', ..] => self.enter(Within::Interpolation, Class::Open, 3),
            [b'$' | b'%', b'{', ..] => self.enter(Within::Interpolation, Class::Open, 2),
            _ => (Class::Text, literal_length(rest, within)),
        }
    }
}

impl<'t> Iterator for Lexer<'t> {
    type Item = Token<'t>;

    fn next(&mut self) -> Option<Token<'t>> {
        let is_template = |within: &Within| !matches!(within, Within::Braces | Within::Interpolation);
        let template = self.within.last().copied().filter(is_template);
        if template.is_none() {
            self.at += length_while(&self.text[self.at..], |c| c == ' ' || c == '\t');
        }
        let (start, rest) = (self.at, &self.text[self.at..]);
        let first = rest.chars().next()?;
        let (class, length) = match template {
            Some(within) => self.template(rest, within),
            None => self.code(rest, first),
        };
        self.at += length;
        Some(Token { class, text: &rest[..length], start })
    }
}
