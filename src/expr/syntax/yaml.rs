//! YAML's nodes as expressions: anchors, merge keys and the meaning of plain scalars.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StructureStyle, Tag};

use super::interpolation::interpolate;
use super::without_repeats;
use super::yaml_hints::{line_with, quoted, quoted_line, rewrite, untabbed_line};
use crate::expr::{Entry, Expr, quote};
use crate::model::{Diagnostic, Diagnostics, FileId, Number, Span, Value, is_identifier};

const MAX_DEPTH: usize = 64;
/// How many values the aliases of one file may stand for.
const ALIAS_BUDGET: usize = 2_000_000;
/// Text counts as one value per this many bytes.
const BYTES_PER_VALUE: usize = 32;

/// What a YAML text is for, which decides how its scalars are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Strings may hold `${…}`. A plain scalar stays text unless nothing is lost by typing it.
    Manifest,
    /// As `Manifest`, without interpolation.
    Values,
    /// Plain scalars are typed as OpenTofu's `yamldecode()` types them.
    Decoded,
}

/// One expression for each document, or `None` if the text is not YAML.
pub fn parse_yaml(text: &str, file: FileId, dialect: Dialect, diagnostics: &mut Diagnostics) -> Option<Vec<Expr>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.strict_indentation = false;
    let mut events = Parser::new_from_str_with_options(text, options);
    let reported = diagnostics.len();
    let mut builder =
        Builder { text, file, dialect, events: &mut events, anchors: HashMap::new(), aliased: 0, diagnostics };
    match builder.documents() {
        Ok(documents) => Some(documents),
        Err(error) => {
            // A scalar that YAML cut short at the fault has errors of its own, which only distract.
            let fault = error.span.map_or(0, |span| text.floor_char_boundary(span.range().start));
            let line = text[..fault].rfind('\n').map_or(0, |at| at + 1);
            let earlier = diagnostics.split_off(reported).into_iter();
            diagnostics.extend(earlier.filter(|error| error.span.is_some_and(|span| span.range().start < line)));
            diagnostics.push(*error);
            None
        }
    }
}

#[derive(Clone)]
struct Node {
    expr: Expr,
    /// How many values it holds once aliases are expanded.
    size: usize,
    height: usize,
}

type Events<'t> = dyn Iterator<Item = Result<(Event<'t>, granit_parser::Span), ScanError>> + 't;
/// An error ends the parse.
type Parsed<T> = Result<T, Box<Diagnostic>>;

struct Builder<'a, 't> {
    text: &'t str,
    file: FileId,
    dialect: Dialect,
    events: &'a mut Events<'t>,
    anchors: HashMap<usize, Node>,
    aliased: usize,
    diagnostics: &'a mut Diagnostics,
}

impl<'t> Builder<'_, 't> {
    fn next(&mut self) -> Parsed<(Event<'t>, Span)> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, Span::new(self.file, span.byte_range().unwrap_or_default()))),
            Some(Err(error)) => Err(self.syntax_error(&error).into()),
            None => Err(Diagnostic::error("the YAML ends unexpectedly").at(Span::new(self.file, 0..0)).into()),
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let start = self.text.floor_char_boundary(error.marker().byte_offset().unwrap_or_default());
        let span = Span::new(self.file, start..self.text.ceil_char_boundary(start + 1));
        if let Some(remedy) = untabbed_line(self.text, start).filter(|_| error.info().contains("tab")) {
            return Diagnostic {
                remedy: Some(remedy),
                ..Diagnostic::error("YAML does not allow tabs for indentation").at(span)
            };
        }
        let mut diagnostic = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return too_deep(span),
            ErrorKind::UnexpectedCharacter { character } => {
                Diagnostic::error(format!("invalid YAML: unexpected {}", quote(&character.to_string())))
            }
            _ => Diagnostic::error(format!("invalid YAML: {}", error.info())),
        };
        diagnostic.remedy = quoted_line(self.text, start).or_else(|| untabbed_line(self.text, start));
        diagnostic.at(span)
    }

    fn documents(&mut self) -> Parsed<Vec<Expr>> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(documents),
                (event, span) if event.is_node() => documents.push(self.node(event, span, 0)?.expr),
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'t>, span: Span, depth: usize) -> Parsed<Node> {
        if let Some(tag) = event.tag().filter(|tag| tag.is_custom() && tag.original() != "!") {
            let error = Diagnostic::error(format!("the YAML tag {} is not supported", quote(&tag.original())));
            self.diagnostics.push(error.at(span).hint("if the ! is part of the text, put the value in quotes"));
        }
        let (node, anchor) = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, span, depth),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let expr = self.scalar(&value, style, tag.as_deref(), span);
                (Node { expr, size: 1 + value.len() / BYTES_PER_VALUE, height: 0 }, anchor_id)
            }
            _ if depth == MAX_DEPTH => return Err(too_deep(span).into()),
            Event::SequenceStart { anchor_id, .. } => (self.sequence(span, depth + 1)?, anchor_id),
            Event::MappingStart { style, anchor_id, .. } => (self.mapping(style, span, depth + 1)?, anchor_id),
            _ => return Err(Diagnostic::error("invalid YAML: expected a value").at(span).into()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Parsed<Node> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Diagnostic::error("this alias is inside the value that it stands for").at(span).into());
        };
        self.aliased += node.size;
        if self.aliased > ALIAS_BUDGET {
            return Err(Diagnostic::error("the aliases of this file expand to more than 2,000,000 values")
                .at(span)
                .into());
        }
        if depth + node.height > MAX_DEPTH { Err(too_deep(span).into()) } else { Ok(node.clone()) }
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Expr {
        let is_typed = match tag {
            Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
            None => matches!(style, ScalarStyle::Plain { .. }),
        };
        let value = match text {
            _ if !is_typed => None,
            "" | "~" | "null" => Some(Value::NULL),
            "true" | "false" => Some((text == "true").into()),
            _ if self.dialect == Dialect::Decoded || tag.is_some() => decoded_scalar(text),
            _ => Number::parse(text).filter(|number| number.to_string() == text).map(Value::from),
        };
        value.map_or_else(|| self.string(text, span), |value| Expr::literal(value, span))
    }

    fn string(&mut self, text: &str, span: Span) -> Expr {
        match self.dialect {
            Dialect::Manifest => interpolate(text, span, self.text, self.diagnostics),
            Dialect::Values | Dialect::Decoded => Expr::string(text, span),
        }
    }

    fn sequence(&mut self, start: Span, depth: usize) -> Parsed<Node> {
        let mut items = Vec::new();
        let mut size = 1;
        let mut height = 0;
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                let span = self.extent(start, items.last(), span);
                return Ok(Node { expr: Expr::list(items, span), size, height: height + 1 });
            }
            let item = self.node(event, span, depth)?;
            size += item.size;
            height = height.max(item.height);
            items.push(item.expr);
        }
    }

    fn mapping(&mut self, style: StructureStyle, start: Span, depth: usize) -> Parsed<Node> {
        let mut entries = Vec::<Entry>::new();
        let mut merged = Vec::new();
        let mut size = 1;
        let mut height = 0;
        // Keys without a colon, which are the rest of the value before them.
        let mut bare_keys: Option<Span> = None;
        loop {
            let (event, span) = self.next()?;
            let is_end = matches!(event, Event::MappingEnd { .. });
            let lacks_colon =
                style == StructureStyle::Flow && self.dialect != Dialect::Decoded && self.lacks_colon(&event, span);
            if let Some(bare_keys) = bare_keys.take_if(|_| !lacks_colon) {
                self.report_bare_keys(bare_keys, entries.last_mut());
            }
            if is_end {
                let span = self.extent(start, entries.last().map(|entry| &entry.value), span);
                let entries = without_repeats(entries, self.diagnostics);
                return Ok(Node { expr: Expr::object(self.merge(entries, &merged), span), size, height: height + 1 });
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.key(event, span, depth)?;
            let (event, value_span) = self.next()?;
            let is_omitted = event.scalar().is_some_and(|(text, style)| {
                matches!(style, ScalarStyle::Plain { .. }) && (text.is_empty() || value_span.start == value_span.end)
            });
            let value = self.node(event, if is_omitted { span } else { value_span }, depth)?;
            size += key.size + value.size;
            height = height.max(value.height);
            if lacks_colon {
                bare_keys = Some(Span { end: span.end, ..bare_keys.unwrap_or(span) });
            } else if is_merge {
                merged.push(value.expr);
            } else {
                entries.push(Entry { key: key.expr, value: value.expr });
            }
        }
    }

    fn lacks_colon(&self, key: &Event, span: Span) -> bool {
        let after = self.text.get(span.range().end..).unwrap_or_default();
        key.scalar().is_some() && after.trim_start().starts_with([',', '}'])
    }

    fn report_bare_keys(&mut self, bare_keys: Span, previous: Option<&mut Entry>) {
        let written = self.text.get(bare_keys.range()).unwrap_or_default();
        let mut error = Diagnostic::error(format!("{} is read as a key without a value", quote(written))).at(bare_keys);
        let previous =
            previous.filter(|entry| entry.value.as_literal().is_some() && entry.value.span.end <= bare_keys.start);
        if let Some(entry) =
            previous.filter(|_| !written.starts_with(char::is_alphabetic) || !written.contains([':', '=']))
        {
            let whole = entry.value.span.range().start..bare_keys.range().end;
            let line = self.text.get(whole.clone()).and_then(|value| line_with(self.text, whole, &quoted(value)));
            error.remedy = line.map(|line| rewrite("between braces a comma ends the value, so quote it", line));
            entry.value = Expr::invalid(entry.value.span);
        } else if let Some((key, value)) = written.split_once([':', '=']) {
            let line = line_with(self.text, bare_keys.range(), &format!("{}: {}", key.trim(), value.trim()));
            error.remedy = line.map(|line| rewrite("a key needs a colon and a space", line));
        }
        if is_identifier(written) {
            error = error.hint("if it is a key, give it a value");
        }
        self.diagnostics.push(error);
    }

    /// A key is text, however it looks.
    fn key(&mut self, event: Event<'t>, span: Span, depth: usize) -> Parsed<Node> {
        let written = match event.scalar() {
            Some((text, _)) if self.dialect != Dialect::Decoded && !text.contains("${") => {
                Some(Expr::string(text, span))
            }
            _ => None,
        };
        let node = self.node(event, span, depth)?;
        let expr = match (written, node.expr.as_literal().and_then(Value::to_text)) {
            (Some(written), _) => written,
            (None, Some(text)) => Expr::string(&text, span),
            (None, None) if node.height == 0 && !node.expr.is_null() => node.expr,
            (None, None) => {
                let error = Diagnostic::error("a key must be text").at(node.expr.span);
                self.diagnostics
                    .push(error.hint("a value that starts with {{ needs quotes; expressions are written ${…}"));
                Expr::invalid(span)
            }
        };
        Ok(Node { expr, ..node })
    }

    /// A map's own keys win over merged ones, and earlier merged maps over later ones.
    fn merge(&mut self, mut entries: Vec<Entry>, merged: &[Expr]) -> Vec<Entry> {
        if merged.is_empty() {
            return entries;
        }
        let mut taken: HashSet<String> = entries.iter().filter_map(|entry| Some(entry.key.as_str()?.into())).collect();
        for map in merged.iter().flat_map(|value| value.as_list().unwrap_or(std::slice::from_ref(value))) {
            if let Some(more) = map.as_object() {
                let is_new = |entry: &&Entry| entry.key.as_str().is_none_or(|name| taken.insert(name.to_owned()));
                entries.extend(more.iter().filter(is_new).cloned());
            } else if !map.is_invalid() {
                let error = Diagnostic::error("<< takes a map or a list of maps, such as *defaults").at(map.span);
                self.diagnostics.push(error.hint("to combine the results of expressions, use merge()"));
            }
        }
        entries
    }

    /// A block collection's end event stands at whatever follows it, so its last member ends it.
    fn extent(&self, start: Span, last: Option<&Expr>, end: Span) -> Span {
        let is_bracket = self.text.get(end.range()).is_some_and(|text| text.starts_with(['}', ']']));
        let end = if is_bracket { end.start + 1 } else { last.map_or(start.end, |last| last.span.end) };
        Span { end: end.max(start.end), ..start }
    }
}

fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::error(format!("this is nested more than {MAX_DEPTH} levels deep")).at(span)
}

/// YAML 1.1's booleans and numbers.
fn decoded_scalar(text: &str) -> Option<Value> {
    let radix = |digits, radix| i64::from_str_radix(digits, radix).ok().map(Value::from);
    match text {
        "Null" | "NULL" => Some(Value::NULL),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "True" | "TRUE" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "False" | "FALSE" => Some(false.into()),
        _ if text.starts_with("0x") => radix(&text[2..], 16),
        _ if text.starts_with("0o") => radix(&text[2..], 8),
        _ => Number::parse(text).map(Value::from),
    }
}
