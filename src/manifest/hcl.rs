//! HCL's blocks, rearranged into the maps that YAML would have.

use std::collections::HashMap;

use hcl_edit::expr::Expression;
use hcl_edit::parser;
use hcl_edit::structure::{Attribute, Block, Body, Structure};

use crate::convert;
use crate::expr::syntax::{Origin, Reader, without_empty_heredocs, without_repeats};
use crate::expr::{Entry, Expr, quote};
use crate::model::{Diagnostic, Diagnostics, FileId, Span};

const MAX_DEPTH: usize = 64;

/// Where a value stands. In some places bare words are names rather than references, and are turned
/// into the strings that YAML has there.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Resource,
    Variable,
    Lifecycle,
    Names,
    Type,
    Other,
}

impl Position {
    fn of_member(self, key: Option<&str>) -> Self {
        match (self, key) {
            (Self::Resource, Some("lifecycle")) => Self::Lifecycle,
            (Self::Variable, Some("type")) => Self::Type,
            (Self::Lifecycle, Some("ignore_changes" | "replace_on" | "replace_with" | "moved_from"))
            | (Self::Names, _) => Self::Names,
            _ => Self::Other,
        }
    }
}

pub fn sections(text: &str, file: FileId, diagnostics: &mut Diagnostics) -> Option<Vec<Entry>> {
    let mut reader = Reader::new(text, Origin::At(file, 0), diagnostics);
    let body = reader.parsed(parser::parse_body(&without_empty_heredocs(text)))?;
    // The parser's tree is large, so each part is dropped as soon as it has been read.
    let sections = body.into_iter().filter_map(|structure| match structure {
        Structure::Attribute(found) => Some(attribute(&mut reader, &found, Position::Other)),
        Structure::Block(block) => section(&mut reader, &block),
    });
    Some(sections.collect())
}

/// The attributes of a `.tfvars` file.
pub fn assignments(text: &str, file: FileId, diagnostics: &mut Diagnostics) -> Option<Expr> {
    let mut reader = Reader::new(text, Origin::At(file, 0), diagnostics);
    let tree = reader.parsed(parser::parse_body(&without_empty_heredocs(text)))?;
    Some(body(&mut reader, &tree, Span::new(file, 0..0), Position::Other, 0))
}

fn section(reader: &mut Reader, block: &Block) -> Option<Entry> {
    let keyword = block.ident.as_str();
    let span = reader.span(&block.ident);
    let (name, labels, position) = match keyword {
        "cluster" | "locals" => (keyword, "", Position::Other),
        "variable" => ("variables", " \"NAME\"", Position::Variable),
        "output" => ("outputs", " \"NAME\"", Position::Other),
        "check" => ("checks", " \"NAME\"", Position::Other),
        "module" => ("modules", " \"NAME\"", Position::Other),
        "data" | "ephemeral" => (keyword, " \"KIND\" \"NAME\"", Position::Resource),
        "variables" | "outputs" | "modules" | "checks" => {
            let error = Diagnostic::error(format!("in HCL, {keyword} are declared one by one")).at(span);
            reader.diagnostics.push(error.hint(format!("write `{} \"NAME\" {{ … }}`", keyword.trim_end_matches('s'))));
            return None;
        }
        _ => (keyword, " \"NAME\"", Position::Resource),
    };
    let error = terraform_only_block(block).or_else(|| {
        let error = Diagnostic::error(format!("this {} block has the wrong number of labels", quote(keyword)));
        let error = error.hint(format!("write `{keyword}{labels} {{ … }}`"));
        // Without labels it may as well be a misspelt `cluster`; it is reported once kinds are known.
        let is_deferred = block.labels.is_empty() && labels == " \"NAME\"" && position == Position::Resource;
        (block.labels.len() != labels.matches(' ').count() && !is_deferred).then_some(error)
    });
    if let Some(error) = error {
        reader.diagnostics.push(error.at(span));
        return None;
    }
    let value = if block.labels.is_empty() && position == Position::Resource {
        Expr::string("", span)
    } else {
        labelled_body(reader, block, position, 1)
    };
    Some(Entry { key: Expr::string(name, span), value })
}

fn terraform_only_block(block: &Block) -> Option<Diagnostic> {
    let hint = match block.ident.as_str() {
        "resource" => {
            let label = |at: usize, otherwise| block.labels.get(at).map_or(otherwise, |label| label.as_str());
            let kind = convert::kind_of(label(0, "vm")).unwrap_or(label(0, "vm").trim_start_matches("proxmox_"));
            format!("start the block with its kind: `{kind} \"{}\" {{`", label(1, "NAME"))
        }
        "provider" => "the connection goes in `cluster { endpoint = … }`".to_owned(),
        "terraform" => "remove it: there are no providers or backends to declare".to_owned(),
        "moved" => "in the resource's new block, write `lifecycle { moved_from = OLD_ADDRESS }`".to_owned(),
        "import" => "run `pxctl import KIND ID`".to_owned(),
        "check" if block.body.has_blocks("assert") => {
            let error = Diagnostic::error("pxctl has no `assert` blocks");
            return Some(error.hint("write `condition` and `error_message` in the check itself, one check for each"));
        }
        _ => return None,
    };
    let error = Diagnostic::error(format!("pxctl has no `{}` blocks", block.ident.as_str())).hint(hint);
    Some(error.hint("`pxctl convert FOLDER --out NEW_FOLDER` converts a folder of *.tf files"))
}

/// The body, inside one map for each label.
fn labelled_body(reader: &mut Reader, block: &Block, position: Position, depth: usize) -> Expr {
    let span = reader.span(block);
    let depth = depth + block.labels.len();
    if depth > MAX_DEPTH {
        reader
            .diagnostics
            .push(Diagnostic::error(format!("this is nested more than {MAX_DEPTH} levels deep")).at(span));
        return Expr::invalid(span);
    }
    let inner = body(reader, &block.body, span, position, depth);
    block.labels.iter().rev().fold(inner, |value, label| {
        Expr::object(vec![Entry { key: Expr::string(label.as_str(), reader.span(label)), value }], span)
    })
}

fn body(reader: &mut Reader, body: &Body, span: Span, position: Position, depth: usize) -> Expr {
    let mut groups: HashMap<&str, Vec<&Block>> = HashMap::new();
    body.blocks().for_each(|block| groups.entry(block.ident.as_str()).or_default().push(block));
    let mut entries = Vec::new();
    for structure in body {
        match structure {
            Structure::Attribute(found) => entries.push(attribute(reader, found, position)),
            Structure::Block(block) => {
                let group = groups.remove(block.ident.as_str());
                entries.extend(group.and_then(|group| nested_blocks(reader, &group, position, depth + 1)));
            }
        }
    }
    Expr::object(without_repeats(entries, reader.diagnostics), span)
}

/// Blocks of one name: one is a map, several are a list, and with labels they are a map of maps.
fn nested_blocks(reader: &mut Reader, group: &[&Block], position: Position, depth: usize) -> Option<Entry> {
    let name = group[0].ident.as_str();
    let name_span = reader.span(&group[0].ident);
    let is_labelled = group[0].is_labeled();
    let error = match group.iter().find(|block| block.is_labeled() != is_labelled) {
        _ if name == "dynamic" => Diagnostic::error("pxctl has no `dynamic` blocks")
            .at(name_span)
            .hint("a block is the same as an object, so use a for expression: `rules = [for r in … : { … }]`"),
        Some(odd) => Diagnostic::error(format!("either all {} blocks have a label, or none", quote(name)))
            .at(reader.span(&odd.ident)),
        None => {
            let position = position.of_member(Some(name));
            let mut values: Vec<Expr> =
                group.iter().map(|block| labelled_body(reader, block, position, depth)).collect();
            let span = Span { end: values[values.len() - 1].span.end, ..values[0].span };
            let value = if is_labelled {
                let entries = values.iter().filter_map(Expr::as_object).flatten().cloned().collect();
                Expr::object(without_repeats(entries, reader.diagnostics), span)
            } else if values.len() == 1 {
                values.remove(0)
            } else {
                Expr::list(values, span)
            };
            return Some(Entry { key: Expr::string(name, name_span), value });
        }
    };
    reader.diagnostics.push(error);
    None
}

fn attribute(reader: &mut Reader, attribute: &Attribute, position: Position) -> Entry {
    let name = attribute.key.as_str();
    let key = Expr::string(name, reader.span(&attribute.key));
    Entry { key, value: value(reader, &attribute.value, position.of_member(Some(name))) }
}

fn value(reader: &mut Reader, node: &Expression, position: Position) -> Expr {
    let is_bare_name = || {
        let mut root = node.as_traversal().map_or(node, |traversal| &traversal.expr).as_variable().into_iter();
        root.any(|root| !matches!(root.as_str(), "var" | "local" | "each"))
    };
    match (position, node) {
        (Position::Other, _) | (_, Expression::String(_)) => reader.expression(node),
        (Position::Type, _) => Expr::string(reader.source(node), reader.span(node)),
        (Position::Names, _) if is_bare_name() => Expr::string(reader.source(node), reader.span(node)),
        (Position::Names, Expression::Array(items)) => {
            Expr::list(items.iter().map(|item| value(reader, item, position)).collect(), reader.span(node))
        }
        (_, Expression::Object(object)) => {
            reader.object(object, &mut |reader, key, member| value(reader, member, position.of_member(key)))
        }
        _ => reader.expression(node),
    }
}
