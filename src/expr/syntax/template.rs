//! HCL's templates: quoted strings, heredocs and template files.
//!
//! OpenTofu applies `~` and `<<-` to a flat run of tokens with one text token per line, and the
//! results depend on that. So a template is flattened, trimmed, and only then nested again.

use hcl_edit::Span as _;
use hcl_edit::expr::Expression;
use hcl_edit::parser;
use hcl_edit::template::{Directive, Element, ForTemplateExpr, HeredocTemplate, Strip, Template};

use super::Reader;
use crate::expr::tree::{Expr, For, Kind};
use crate::model::Span;

enum Token<'t> {
    Text(String),
    Value(&'t Expression),
    If(&'t Expression),
    For(&'t ForTemplateExpr),
    Else,
    End,
}

/// How literal text is cut into tokens, which decides how far `~` trims.
#[derive(Clone, Copy, PartialEq)]
enum Split {
    Whole,
    ByLine,
}

/// What becomes of the indentation that a template's lines share.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Indentation {
    Keep,
    Remove,
}

struct Tokens<'t> {
    list: Vec<Token<'t>>,
    split: Split,
    /// The last token ended in `~}`.
    trim_next: bool,
}

impl<'t> Tokens<'t> {
    fn of(template: &'t Template, split: Split) -> Vec<Token<'t>> {
        let mut tokens = Self { list: Vec::new(), split, trim_next: false };
        tokens.flatten(template);
        tokens.list
    }

    fn flatten(&mut self, template: &'t Template) {
        for element in template {
            match element {
                Element::Literal(text) if self.split == Split::ByLine => {
                    text.split_inclusive('\n').for_each(|line| self.text(line))
                }
                Element::Literal(text) => self.text(text),
                Element::Interpolation(value) => self.control(Token::Value(&value.expr), value.strip),
                Element::Directive(directive) => self.directive(directive),
            }
        }
    }

    fn directive(&mut self, directive: &'t Directive) {
        match directive {
            Directive::If(choice) => {
                self.control(Token::If(&choice.if_expr.cond_expr), choice.if_expr.strip);
                self.flatten(&choice.if_expr.template);
                if let Some(otherwise) = &choice.else_expr {
                    self.control(Token::Else, otherwise.strip);
                    self.flatten(&otherwise.template);
                }
                self.control(Token::End, choice.endif_expr.strip);
            }
            Directive::For(each) => {
                self.control(Token::For(&each.for_expr), each.for_expr.strip);
                self.flatten(&each.for_expr.template);
                self.control(Token::End, each.endfor_expr.strip);
            }
        }
    }

    fn text(&mut self, text: &str) {
        let text = if std::mem::take(&mut self.trim_next) { text.trim_start() } else { text };
        self.list.push(Token::Text(text.to_owned()));
    }

    fn control(&mut self, token: Token<'t>, strip: Strip) {
        if strip.strip_start()
            && let Some(Token::Text(before)) = self.list.last_mut()
        {
            before.truncate(before.trim_end().len());
        }
        self.trim_next = strip.strip_end();
        self.list.push(token);
    }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn dedent(tokens: &mut [Token]) {
    let mut shared = usize::MAX;
    let mut starts_line = true;
    let mut indented = Vec::new();
    for token in tokens {
        let ends_line = matches!(token, Token::Text(text) if text.ends_with('\n'));
        match token {
            _ if !starts_line => {}
            Token::Text(text) if ends_line && text.trim().is_empty() => {}
            Token::Text(text) => {
                shared = shared.min(text.chars().take_while(|c| c.is_whitespace()).count());
                indented.push(text);
            }
            _ => shared = 0,
        }
        starts_line = ends_line;
    }
    for text in indented {
        text.drain(..text.chars().take(shared).map(char::len_utf8).sum::<usize>());
    }
}

/// Joins neighbouring literals, so that text without interpolation is a plain string.
pub(super) fn concatenation(parts: Vec<Expr>, span: Span) -> Expr {
    let runs = parts.chunk_by(|left, right| left.as_str().is_some() && right.as_str().is_some());
    let join = |run: &[Expr]| match run {
        [part] => part.clone(),
        _ => Expr::string(&run.iter().filter_map(Expr::as_str).collect::<String>(), span),
    };
    let parts: Vec<Expr> = runs.map(join).filter(|part| part.as_str() != Some("")).collect();
    match parts.as_slice() {
        [] => Expr::string("", span),
        [only] if only.as_str().is_some() => Expr { span, ..only.clone() },
        _ => Expr::new(Kind::Template(parts), span),
    }
}

impl Reader<'_> {
    pub(super) fn quoted_template(&mut self, template: &Template, span: Span) -> Expr {
        self.whole_template(Tokens::of(template, Split::Whole), span)
    }

    /// The parser has dedented a `<<-` heredoc already, but not within directives. So the body is
    /// parsed again from the source.
    pub(super) fn heredoc(&mut self, heredoc: &HeredocTemplate, span: Span) -> Expr {
        let range = heredoc.template.span().unwrap_or_default();
        let indentation = if self.source(heredoc).starts_with("<<-") { Indentation::Remove } else { Indentation::Keep };
        let inner = self.source(&heredoc.template);
        let outer_text = std::mem::replace(&mut self.text, inner);
        let outer_origin = self.origin;
        self.origin = outer_origin.advanced(range.start);
        let body = self.unquoted_template(indentation);
        self.text = outer_text;
        self.origin = outer_origin;
        Expr { span, ..body }
    }

    /// Reads the reader's whole text as a template.
    pub(super) fn unquoted_template(&mut self, indentation: Indentation) -> Expr {
        let span = self.origin.span(0..self.text.len());
        let Some(template) = self.parsed(parser::parse_template(self.text)) else { return Expr::invalid(span) };
        let mut tokens = Tokens::of(&template, Split::ByLine);
        if indentation == Indentation::Remove {
            dedent(&mut tokens);
        }
        self.whole_template(tokens, span)
    }

    fn whole_template(&mut self, tokens: Vec<Token>, span: Span) -> Expr {
        match tokens.as_slice() {
            [Token::Value(only)] => self.expression(only),
            _ => self.section(&mut tokens.into_iter(), span).0,
        }
    }

    /// Reads up to the next `else` or end, and tells whether it was an `else`.
    fn section(&mut self, tokens: &mut std::vec::IntoIter<Token>, span: Span) -> (Expr, bool) {
        let mut parts = Vec::new();
        loop {
            parts.push(match tokens.next() {
                Some(Token::Text(text)) => Expr::string(&text, span),
                Some(Token::Value(value)) => self.expression(value),
                Some(Token::If(condition)) => {
                    let condition = self.expression(condition);
                    let (yes, has_else) = self.section(tokens, span);
                    let no = if has_else { self.section(tokens, span).0 } else { Expr::string("", span) };
                    Expr::new(Kind::Conditional(condition, yes, no), span)
                }
                Some(Token::For(each)) => self.for_directive(each, tokens, span),
                last => return (concatenation(parts, span), matches!(last, Some(Token::Else))),
            });
        }
    }

    fn for_directive(&mut self, node: &ForTemplateExpr, tokens: &mut std::vec::IntoIter<Token>, span: Span) -> Expr {
        let key_name = node.key_var.as_ref().map(|name| name.as_str().to_owned());
        let value_name = node.value_var.as_str().to_owned();
        let collection = self.expression(&node.collection_expr);
        let outer = self.bound.len();
        self.bound.extend(key_name.iter().chain([&value_name]).cloned());
        let (value, _) = self.section(tokens, span);
        self.bound.truncate(outer);
        let each = For { key_name, value_name, collection, key: None, value, grouped: false, condition: None };
        Expr::new(Kind::Join(Expr::new(Kind::For(Box::new(each)), span)), span)
    }
}
