//! The outline of HCL.

use std::sync::LazyLock;

use regex::Regex;

use super::{KeyId, Outline, SINGULAR_SECTIONS};
use crate::manifest::hcl_tokens::{Class, Token, draft_tokens};

/// What the next token is within one pair of brackets.
#[derive(Clone, Copy, PartialEq)]
enum Expecting {
    Key,
    /// A label, or what follows the key.
    Label,
    /// More of a value, up to a comma or the end of the line.
    Value,
    /// More of a value, up to the closing bracket.
    Items,
}

#[derive(Clone, Copy)]
struct Frame {
    /// The key that the brackets belong to.
    parent: Option<KeyId>,
    /// The latest key within them, or else `parent`.
    key: Option<KeyId>,
    expecting: Expecting,
}

impl Frame {
    fn new(parent: Option<KeyId>, expecting: Expecting) -> Self {
        Self { parent, key: parent, expecting }
    }
}

pub fn outline(text: &str) -> Outline {
    static BLOCK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m)^[A-Za-z_-]+([ \t]+"[^"\n]*")*[ \t]*\{"#).expect("the pattern is valid"));
    let mut outline = Outline::default();
    let all = draft_tokens(text);
    if all.iter().map(Token::nesting).sum::<isize>() == 0 {
        read(&mut outline, &all, 0);
        return outline;
    }
    // A bracket that is not closed yet must not hide the blocks after it.
    let mut start = 0;
    for end in BLOCK.find_iter(text).map(|found| found.start()).chain([text.len()]) {
        read(&mut outline, &draft_tokens(&text[start..end]), start);
        start = end;
    }
    outline
}

fn read(outline: &mut Outline, tokens: &[Token], offset: usize) {
    let mut outer = Vec::new();
    let mut frame = Frame::new(None, Expecting::Key);
    for (at, token) in tokens.iter().enumerate() {
        let range = offset + token.start..offset + token.range().end;
        match (frame.expecting, token.class) {
            (_, Class::Close | Class::Resume) => frame = outer.pop().unwrap_or(frame),
            (expecting, Class::Open) => {
                let is_loop = tokens[at + 1..]
                    .iter()
                    .find(|next| next.class != Class::Newline)
                    .is_some_and(|next| next.is("for"));
                outer.push(frame);
                frame = match expecting {
                    _ if !token.is("{") || is_loop => Frame::new(frame.key, Expecting::Items),
                    Expecting::Items => Frame::new(Some(outline.add_key("", 0..0, frame.key)), Expecting::Key),
                    _ => Frame::new(frame.key, Expecting::Key),
                };
            }
            (Expecting::Items, _) => outline.add_word(token, offset, frame.key),
            _ if token.class == Class::Newline || token.is(",") => frame = Frame::new(frame.parent, Expecting::Key),
            (Expecting::Value, _) => outline.add_word(token, offset, frame.key),
            _ if token.is("=") || token.is(":") => {
                frame.expecting = Expecting::Value;
                if let Some(key) = frame.key.filter(|_| frame.key != frame.parent) {
                    outline.keys[key].scalar = scalar(&tokens[at + 1..]);
                }
            }
            (_, Class::Name | Class::Text | Class::Number) => {
                let plural = SINGULAR_SECTIONS.iter().find(|(singular, _)| frame.key.is_none() && token.is(singular));
                frame.key = Some(outline.add_key(plural.map_or(token.text, |(_, plural)| plural), range, frame.key));
                frame.expecting = Expecting::Label;
            }
            _ => {}
        }
    }
}

/// The value that `tokens` start with, as YAML would have it: a string's text, or an expression within `${…}`.
fn scalar(tokens: &[Token]) -> Option<String> {
    let is_code = |token: &&Token| !matches!(token.class, Class::Newline | Class::LineComment);
    match tokens {
        [first, ..] if first.class == Class::Open => None,
        [first, text, last, ..] if first.is("\"") && text.class == Class::Text && last.is("\"") => {
            Some(text.text.to_owned())
        }
        _ => {
            let mut depth = 0;
            let code = tokens.iter().take_while(is_code).take_while(|token| {
                depth += token.nesting();
                depth > 0 || depth == 0 && !token.is(",")
            });
            Some(format!("${{{}}}", code.map(|token| token.text).collect::<String>()))
        }
    }
}
