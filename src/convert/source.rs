//! A `.tf` file as blocks and attributes, with their comments. Expressions stay text.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::structure::{Body, Structure};

/// Where something stands in the Terraform code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The index of the file among all that were read.
    pub file: usize,
    pub line: usize,
    offset: usize,
}

/// What goes around an attribute or a block.
#[derive(Clone, Default)]
pub struct Comments {
    pub follows_blank_line: bool,
    pub above: Vec<String>,
    pub beside: Option<String>,
}

/// The header of a `dynamic` block.
#[derive(Clone)]
pub struct Dynamic {
    pub collection: String,
    pub iterator: String,
}

/// An attribute or a block. A `dynamic` block is its content, with a `dynamics` entry.
#[derive(Clone, Default)]
pub struct Item {
    pub name: String,
    /// An attribute's expression.
    pub code: Option<String>,
    pub labels: Vec<String>,
    pub items: Vec<Item>,
    /// From the outermost in.
    pub dynamics: Vec<Dynamic>,
    pub comments: Comments,
    /// The comments after the last thing in a block.
    pub closing: Vec<String>,
    pub place: Place,
    /// All of it, as it was written.
    pub text: String,
}

impl Item {
    /// An attribute that stands for a part of this item.
    pub fn derived(&self, name: &str, code: impl Into<String>) -> Self {
        let code = code.into();
        let text = format!("{name} = {code}");
        Self { name: name.to_owned(), code: Some(code), place: self.place, text, ..Self::default() }
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.items.iter().find(|item| item.name == name)
    }

    pub fn code_of(&self, name: &str) -> Option<&str> {
        self.get(name)?.code.as_deref()
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.items.iter().filter(move |item| item.name == name)
    }

    pub fn label(&self, index: usize) -> &str {
        self.labels.get(index).map_or("", String::as_str)
    }

    /// How Terraform refers to a top-level block.
    pub fn address(&self) -> String {
        match self.name.as_str() {
            "resource" => self.labels.join("."),
            "variable" => format!("var.{}", self.label(0)),
            name if self.labels.is_empty() => name.to_owned(),
            name => format!("{name}.{}", self.labels.join(".")),
        }
    }
}

/// Parses a file into one item that holds its blocks. The error has the line.
pub fn parse(text: &str, file: usize) -> Result<Item, (usize, String)> {
    let body = hcl_edit::parser::parse_body(text).map_err(|error| (error.location().line(), error.message().into()))?;
    let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let mut root = Item::default();
    Reader { text, file, line_starts }.fill(&mut root, &body, 0..text.len());
    Ok(root)
}

struct Reader<'a> {
    text: &'a str,
    file: usize,
    line_starts: Vec<usize>,
}

impl Reader<'_> {
    fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    fn place(&self, offset: usize) -> Place {
        Place { file: self.file, line: self.line_starts.partition_point(|start| *start <= offset), offset }
    }

    /// The text of `range`, without the indentation of its first line. That of a heredoc may be part of its value.
    fn dedented(&self, range: Range<usize>) -> String {
        let line = self.slice(self.line_starts[self.place(range.start).line - 1]..range.start);
        let indentation = &line[..line.len() - line.trim_start().len()];
        let text = self.slice(range).trim_end();
        if text.contains("<<") { text.to_owned() } else { text.replace(&format!("\n{indentation}"), "\n") }
    }

    fn fill(&self, parent: &mut Item, body: &Body, inside: Range<usize>) {
        let mut end = inside.start;
        for structure in body {
            let span = structure.span().unwrap_or(end..end);
            let comments = self.comments(end..span.start, parent.items.last_mut());
            let item = self.item(structure, span.clone());
            let above = [comments.above, item.comments.above.clone()].concat();
            parent.items.push(Item { comments: Comments { above, ..comments }, ..item });
            end = span.end;
        }
        parent.closing = self.comments(end..inside.end, parent.items.last_mut()).above;
    }

    /// The comments in the gap between two items. One on the line of the `previous` item goes to that.
    fn comments(&self, gap: Range<usize>, previous: Option<&mut Item>) -> Comments {
        let mut lines: Vec<&str> = self.slice(gap).split('\n').map(str::trim).collect();
        if let Some(previous) = previous {
            if !lines[0].starts_with("/*") {
                previous.comments.beside = Some(lines.remove(0).to_owned()).filter(|comment| !comment.is_empty());
            }
        } else if lines[0].is_empty() {
            lines.remove(0);
        }
        if lines.last() == Some(&"") {
            lines.pop();
        }
        let follows_blank_line = lines.first() == Some(&"");
        let mut above: Vec<String> = lines.into_iter().skip_while(|line| line.is_empty()).map(str::to_owned).collect();
        above.dedup_by(|one, other| one.is_empty() && other.is_empty());
        Comments { follows_blank_line, above, beside: None }
    }

    fn item(&self, structure: &Structure, span: Range<usize>) -> Item {
        let mut item = Item { place: self.place(span.start), text: self.dedented(span.clone()), ..Item::default() };
        let block = match structure {
            Structure::Attribute(attribute) => {
                item.name = attribute.key.as_str().to_owned();
                item.code = item.text.split_once('=').map(|(_, code)| code.trim().to_owned());
                return item;
            }
            Structure::Block(block) => block,
        };
        item.name = block.ident.as_str().to_owned();
        item.labels = block.labels.iter().map(|label| label.as_str().to_owned()).collect();
        let header = block.labels.last().and_then(Span::span).or(block.ident.span()).map_or(span.start, |it| it.end);
        let start = self.slice(header..span.end).find('{').map_or(header, |brace| header + brace + 1);
        self.fill(&mut item, &block.body, start..span.end - 1);
        if item.name == "dynamic" { without_header(item) } else { item }
    }
}

fn without_header(dynamic: Item) -> Item {
    let (Some(content), Some(collection)) = (dynamic.get("content"), dynamic.code_of("for_each")) else {
        return dynamic;
    };
    let name = dynamic.label(0).to_owned();
    let iterator = dynamic.code_of("iterator").unwrap_or(&name).to_owned();
    let comments = dynamic.items.iter().flat_map(|item| item.comments.above.iter().chain(&item.comments.beside));
    Item {
        name,
        dynamics: vec![Dynamic { collection: collection.to_owned(), iterator }],
        comments: Comments { above: comments.cloned().collect(), ..Comments::default() },
        place: dynamic.place,
        text: dynamic.text.clone(),
        ..content.clone()
    }
}
