//! The HCL that is being made, and writing it out.

use std::ops::Range;

use super::code;
use super::source::{Comments, Item, Place};

/// A map or list of this many characters at most goes on one line.
const INLINE_WIDTH: usize = 84;

#[derive(Clone)]
pub enum Node {
    Code(String),
    Map(Map),
    List(Map),
    /// The body of a block, or other lines in braces.
    Body(Map),
    /// Pieces of one expression.
    Joined(Vec<Node>),
}

/// The entries of a map or a body, or the members of a list.
#[derive(Clone, Default)]
pub struct Map {
    pub entries: Vec<Entry>,
}

#[derive(Clone, Default)]
pub struct Entry {
    /// As it is written. A list's members have none.
    pub key: String,
    /// `None` if there are only comments.
    pub value: Option<Node>,
    /// The value is a whole map or list, whose contents go here.
    pub is_spread: bool,
    pub comments: Comments,
    /// What it was made from, to blame if it is not valid.
    pub origin: Option<Place>,
}

impl From<String> for Node {
    fn from(code: String) -> Self {
        Self::Code(code)
    }
}

impl From<&str> for Node {
    fn from(code: &str) -> Self {
        Self::Code(code.to_owned())
    }
}

impl Entry {
    pub fn new(key: impl Into<String>, value: impl Into<Node>) -> Self {
        Self { key: key.into(), value: Some(value.into()), ..Self::default() }
    }

    pub fn comment(lines: Vec<String>) -> Self {
        Self { comments: Comments { above: lines, ..Comments::default() }, ..Self::default() }
    }

    /// With the comments and the place of the item that it is made from.
    pub fn of(self, item: &Item) -> Self {
        Self { comments: item.comments.clone(), origin: Some(item.place), ..self }
    }

    pub fn code(&self) -> Option<&str> {
        match &self.value {
            Some(Node::Code(code)) => Some(code),
            _ => None,
        }
    }

    fn has_comments(&self) -> bool {
        !self.comments.above.is_empty() || self.comments.beside.is_some()
    }
}

impl Node {
    pub fn between(before: impl Into<String>, inner: Self, after: impl Into<String>) -> Self {
        Self::Joined(vec![Self::Code(before.into()), inner, Self::Code(after.into())])
    }

    pub fn text(&self) -> String {
        let mut document = Document::default();
        document.node(self);
        document.text
    }

    /// The origin of its first part whose keys are computed. A fault in there is reported for the whole.
    fn computed_part(&self) -> Option<Place> {
        match self {
            Self::Code(_) => None,
            Self::Joined(pieces) => pieces.iter().find_map(Self::computed_part),
            Self::Map(map) | Self::List(map) | Self::Body(map) => map.entries.iter().find_map(|entry| {
                let is_computed = entry.is_spread || entry.key.starts_with(['(', '"']);
                entry.origin.filter(|_| is_computed).or_else(|| entry.value.as_ref()?.computed_part())
            }),
        }
    }

    /// Its width on one line, unless it needs several.
    fn width(&self) -> Option<usize> {
        match self {
            Self::Code(code) => (!code.contains('\n')).then_some(code.len()),
            Self::Joined(pieces) => pieces.iter().map(Self::width).sum(),
            Self::Body(_) => None,
            Self::Map(map) | Self::List(map) => {
                let width = |entry: &Entry| {
                    let is_nested = !matches!(entry.value, Some(Self::Code(_))) && map.entries.len() > 1;
                    let is_plain = !entry.has_comments() && !entry.is_spread && !is_nested;
                    Some(entry.key.len() + entry.value.as_ref().filter(|_| is_plain)?.width()? + 5)
                };
                map.entries.iter().map(width).sum::<Option<usize>>().filter(|width| *width <= INLINE_WIDTH)
            }
        }
    }
}

impl Map {
    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    pub fn close_with(&mut self, comments: &[String]) {
        if !comments.is_empty() {
            self.push(Entry::comment(comments.to_vec()));
        }
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
        let entry = self.entries.iter().find(|entry| entry.key == first && entry.value.is_some())?;
        match (rest, &entry.value) {
            (None, _) => Some(entry),
            (Some(rest), Some(Node::Map(map) | Node::Body(map))) => map.get(rest),
            _ => None,
        }
    }

    pub fn code(&self, path: &str) -> Option<&str> {
        self.get(path)?.code()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|entry| entry.value.is_some()).map(|entry| entry.key.as_str())
    }

    /// Removes an entry's value, and leaves its comments.
    pub fn take(&mut self, path: &str) -> Option<Entry> {
        self.get(path)?;
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
        let map = self.at(parent);
        let index = map.entries.iter().position(|entry| entry.key == key && entry.value.is_some())?;
        let mut entry = map.entries.remove(index);
        if entry.has_comments() {
            let Comments { above, beside, .. } = std::mem::take(&mut entry.comments);
            map.entries.insert(index, Entry::comment(above.into_iter().chain(beside).collect()));
        }
        Some(entry)
    }

    pub fn take_code(&mut self, path: &str) -> Option<String> {
        self.take(path)?.code().map(str::to_owned)
    }

    /// The map or list at `path`, which is made if it is missing. A list's name ends in `[]`.
    pub fn at(&mut self, path: &str) -> &mut Self {
        if path.is_empty() {
            return self;
        }
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        let key = first.trim_end_matches("[]");
        let is_it = |entry: &Entry| {
            entry.key == key && matches!(entry.value, Some(Node::Map(_) | Node::List(_) | Node::Body(_)))
        };
        let index = self.entries.iter().position(is_it).unwrap_or_else(|| {
            let empty = if key == first { Node::Map(Self::default()) } else { Node::List(Self::default()) };
            self.entries.push(Entry::new(key, empty));
            self.entries.len() - 1
        });
        match &mut self.entries[index].value {
            Some(Node::Map(map) | Node::List(map) | Node::Body(map)) => map.at(rest),
            _ => unreachable!("the entry was chosen or made as a map"),
        }
    }

    /// Adds an entry at `path`. If one is there, its value comes first, and this one counts where that is null.
    pub fn put(&mut self, path: &str, mut entry: Entry) {
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
        let map = self.at(parent);
        entry.key = key.to_owned();
        let earlier = map.entries.iter_mut().find(|earlier| earlier.key == key && earlier.code().is_some());
        let Some((earlier, later)) = earlier.zip(entry.code()) else { return map.push(entry) };
        let first = earlier.code().unwrap_or_default();
        let either = match code::branches(first) {
            Some([condition, then, otherwise]) if otherwise == "null" => code::choice(&condition, &then, later),
            _ if first == "null" => later.to_owned(),
            _ if later == "null" || code::is_literal(first) => first.to_owned(),
            _ => format!("try(coalesce({}, {}), null)", code::argument(first), code::argument(later)),
        };
        earlier.value = Some(either.into());
        earlier.comments.above.extend(entry.comments.above.into_iter().chain(entry.comments.beside));
    }

    pub fn set(&mut self, path: &str, code: impl Into<Node>) {
        self.put(path, Entry::new("", code));
    }

    /// Adds the entries of `other`, and joins the maps that both have.
    pub fn absorb(&mut self, other: Self) {
        for entry in other.entries {
            let is_shared = matches!(self.get(&entry.key), Some(Entry { value: Some(Node::Map(_)), .. }));
            match entry.value {
                Some(Node::Map(inner)) if is_shared && !entry.is_spread => {
                    let map = self.at(&entry.key);
                    map.close_with(&entry.comments.above);
                    map.absorb(inner);
                }
                Some(Node::Code(_)) if code::is_name(&entry.key) => self.put(&entry.key.clone(), entry),
                _ => self.push(entry),
            }
        }
    }
}

/// The text of a file, and where each part of it came from.
#[derive(Default)]
pub struct Document {
    pub text: String,
    origins: Vec<(Range<usize>, Place)>,
    depth: usize,
}

impl Document {
    pub fn of(file: &Map) -> Self {
        let mut document = Self::default();
        document.lines(file, "");
        document.text = format!("{}\n", document.text.trim_end());
        document
    }

    /// The smallest thing in the Terraform code that the text at `offset` was made from.
    pub fn origin_at(&self, offset: usize) -> Option<Place> {
        let around = self.origins.iter().filter(|(range, _)| range.contains(&offset));
        around.min_by_key(|(range, _)| range.len()).map(|(_, place)| *place)
    }

    fn new_line(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(&"  ".repeat(self.depth));
    }

    fn lines(&mut self, map: &Map, separator: &str) {
        let is_aligned = |entry: &Entry| entry.value.as_ref().is_some_and(|value| value.width().is_some());
        let is_run = |one: &Entry, next: &Entry| {
            is_aligned(one) && is_aligned(next) && !next.comments.follows_blank_line && next.comments.above.is_empty()
        };
        let mut is_first = true;
        for run in map.entries.chunk_by(is_run) {
            let key_width = run.iter().map(|entry| entry.key.len()).max().unwrap_or_default();
            for entry in run {
                if (entry.comments.follows_blank_line || self.depth == 0) && !is_first {
                    self.new_line();
                }
                is_first = false;
                for comment in &entry.comments.above {
                    self.new_line();
                    self.text.push_str(comment);
                }
                if entry.value.is_some() {
                    self.new_line();
                    self.entry(entry, key_width);
                    self.text.push_str(separator);
                }
                if let Some(comment) = &entry.comments.beside {
                    let is_heredoc = entry.code().is_some_and(|code| code.contains("<<"));
                    if entry.value.is_none() || is_heredoc {
                        self.new_line()
                    } else {
                        self.text.push(' ')
                    }
                    self.text.push_str(comment);
                }
            }
        }
    }

    fn entry(&mut self, entry: &Entry, key_width: usize) {
        let start = self.text.len();
        match &entry.value {
            _ if entry.key.is_empty() => {}
            Some(Node::Body(_)) => self.text.push_str(&format!("{} ", entry.key)),
            _ => self.text.push_str(&format!("{:key_width$} = ", entry.key)),
        }
        entry.value.iter().for_each(|value| self.node(value));
        if let Some(place) = entry.origin.or_else(|| entry.value.as_ref()?.computed_part()) {
            self.origins.push((start..self.text.len(), place));
        }
    }

    fn node(&mut self, node: &Node) {
        match node {
            Node::Code(code) if code.contains("<<") => self.text.push_str(code),
            Node::Code(code) => {
                for (index, line) in code.split('\n').enumerate() {
                    if index > 0 {
                        self.new_line();
                    }
                    self.text.push_str(line);
                }
            }
            Node::Joined(pieces) => pieces.iter().for_each(|piece| self.node(piece)),
            Node::Map(map) if map.entries.iter().any(|entry| entry.is_spread) => self.spread(map, "merge", Node::Map),
            Node::List(list) if list.entries.iter().any(|it| it.is_spread) => self.spread(list, "concat", Node::List),
            Node::Map(map) | Node::Body(map) if map.entries.is_empty() => self.text.push_str("{}"),
            Node::Map(map) if node.width().is_some() => self.inline(map, "{ ", " }"),
            Node::List(list) if node.width().is_some() => self.inline(list, "[", "]"),
            Node::Map(map) | Node::Body(map) => self.indented(map, "{", "", "}"),
            Node::List(list) => self.indented(list, "[", ",", "]"),
        }
    }

    fn inline(&mut self, map: &Map, open: &str, close: &str) {
        self.text.push_str(open);
        for (index, entry) in map.entries.iter().enumerate() {
            if index > 0 {
                self.text.push_str(", ");
            }
            self.entry(entry, 0);
        }
        self.text.push_str(close);
    }

    fn indented(&mut self, map: &Map, open: &str, separator: &str, close: &str) {
        self.text.push_str(open);
        self.depth += 1;
        self.lines(map, separator);
        self.depth -= 1;
        self.new_line();
        self.text.push_str(close);
    }

    /// A call of `function` that joins the runs of plain entries with the spread ones.
    fn spread(&mut self, map: &Map, function: &str, group: fn(Map) -> Node) {
        let runs = map.entries.chunk_by(|one, next| !one.is_spread && !next.is_spread);
        let argument = |run: &[Entry]| match run {
            [entry] if entry.is_spread => Entry { is_spread: false, ..entry.clone() },
            _ => Entry::new("", group(Map { entries: run.to_vec() })),
        };
        match &runs.map(argument).collect::<Vec<_>>()[..] {
            [only] if !only.has_comments() => self.entry(only, 0),
            all => self.indented(&Map { entries: all.to_vec() }, &format!("{function}("), ",", ")"),
        }
    }
}
