//! The white space of HCL, as `tofu fmt` has it. No line is joined or split.

use unicode_segmentation::UnicodeSegmentation;

use crate::manifest::hcl_tokens::{Class, Token, tokens};

/// After these, a `-` is a sign.
const BEFORE_A_SIGN: [&str; 21] =
    ["(", "{", "[", "=", ":", ",", "?", "+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">=", "&&", "||", "!"];

/// A line in the parts that are aligned with those of its neighbours. A heredoc is within one line.
struct Line {
    /// All that is written so far, from the indentation on.
    text: String,
    /// From an attribute's `=` on, if its value ends on this line.
    value: Option<String>,
    /// A comment after code.
    comment: Option<String>,
}

/// Lays out valid HCL.
pub fn layout(text: &str) -> String {
    let tokens = tokens(text);
    let mut indentation = Indentation::default();
    let lines = tokens.split_inclusive(|token| token.class == Class::Newline);
    let mut lines: Vec<Line> = lines.map(|tokens| Line::new(tokens, &mut indentation)).collect();
    align(&mut lines, |line| &mut line.value);
    align(&mut lines, |line| &mut line.comment);
    lines.into_iter().map(|line| line.text + "\n").collect()
}

impl Line {
    fn new(tokens: &[Token], indentation: &mut Indentation) -> Self {
        let tokens = split_last(tokens, Class::Newline).0;
        let (code, comment) = match split_last(tokens, Class::LineComment) {
            ([], _) => (tokens, None),
            parts => parts,
        };
        let equals = code.iter().position(|token| token.is("=")).filter(|at| *at > 0 && nesting(&code[*at..]) == 0);
        let (start, value) = code.split_at(equals.unwrap_or(code.len()));
        let levels = if code.is_empty() { 0 } else { indentation.of_line(nesting(code)) };
        Self {
            text: "  ".repeat(levels) + &spaced(start),
            value: equals.map(|_| spaced(value)),
            comment: comment.map(|comment| comment.text.to_owned()),
        }
    }
}

/// Takes the last token off, if it is of this class.
fn split_last<'a, 't>(tokens: &'a [Token<'t>], class: Class) -> (&'a [Token<'t>], Option<&'a Token<'t>>) {
    match tokens {
        [rest @ .., last] if last.class == class => (rest, Some(last)),
        _ => (tokens, None),
    }
}

/// How many more brackets these tokens open than they close, before any heredoc.
fn nesting(tokens: &[Token]) -> isize {
    let is_heredoc = |token: &Token| token.class == Class::TemplateStart && !token.is("\"");
    tokens.iter().take_while(|token| !is_heredoc(token)).map(Token::nesting).sum()
}

/// For each level, how many of the brackets that began it are still open. A line adds one level at most.
#[derive(Default)]
struct Indentation(Vec<isize>);

impl Indentation {
    /// The level of the next line, which changes the nesting by this much.
    fn of_line(&mut self, nesting: isize) -> usize {
        for _ in nesting..0 {
            if let Some(open) = self.0.pop().filter(|open| *open > 1) {
                self.0.push(open - 1);
            }
        }
        let level = self.0.len();
        if nesting > 0 {
            self.0.push(nesting);
        }
        level
    }
}

/// Appends one part to each line that has it, in the same column as on the lines next to it.
fn align(lines: &mut [Line], part: fn(&mut Line) -> &mut Option<String>) {
    let width = |line: &Line| line.text.graphemes(true).count();
    let mut parts: Vec<_> = lines.iter_mut().map(|line| (part(line).take(), line)).collect();
    for run in parts.split_mut(|(part, _)| part.is_none()) {
        let column = run.iter().map(|(_, line)| width(line)).max().unwrap_or(0) + 1;
        for (part, line) in run {
            line.text += &" ".repeat(column - width(line));
            line.text += part.as_deref().unwrap_or_default();
        }
    }
}

fn spaced(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        if has_space(&tokens[..at], token) {
            text.push(' ');
        }
        text += token.text;
    }
    text
}

/// Whether a space comes between `next` and the tokens before it.
fn has_space(before: &[Token], next: &Token) -> bool {
    let Some((last, earlier)) = before.split_last() else { return false };
    let is_in_text = matches!(last.class, Class::TemplateStart | Class::Text)
        || matches!(next.class, Class::Text | Class::TemplateEnd);
    if is_in_text || last.class == Class::Resume || last.is(".") || next.is(".") || next.is(",") || next.is("...") {
        return false;
    }
    if last.is("::") || next.is("::") || last.is("!") {
        return false;
    }
    if last.is("-") {
        return earlier.last().is_some_and(|token| !BEFORE_A_SIGN.iter().any(|symbol| token.is(symbol)));
    }
    if next.is("(") && last.class == Class::Name {
        return false;
    }
    if next.is("[") && matches!(last.class, Class::Name | Class::Number | Class::Close) {
        // An index, unless it is the list that a `for` goes through.
        return last.is("in") && earlier.last().is_some_and(|token| token.class == Class::Name);
    }
    let closes_braces = |token: &Token| token.class == Class::Close && token.is("}");
    match (last.class, next.class) {
        _ if last.is(",") => true,
        _ if last.is("{") || closes_braces(next) => !(last.is("{") && closes_braces(next)),
        (Class::Open, _) => next.is("{") && !last.is("(") && !last.is("["),
        (_, Class::Resume) => closes_braces(last),
        (_, class) => class != Class::Close,
    }
}
