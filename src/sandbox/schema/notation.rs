//! The compact notation in which parameters are declared.
//!
//! A declaration is a list of entries separated by white space. An entry is `+group`, which includes a group from
//! the tables, or `[*][!]name[#count][@major][>other][:shape]`:
//!
//! - `*` marks a property string's default key, and `!` a required field;
//! - `#4` declares `name0` to `name3`, `@9` a field of that version only, and `>other` one that needs `other`;
//! - a shape is `bool`, `int(1..9)`, `num(0..)`, `text(..40)`, `a|b|c`, `re(pattern)`, `{group}` for a property
//!   string, `[group]` for an array of them, `alias(key)`, the name of a format, or `list(format)`. Without one, any
//!   text will do.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::{Bounds, Field, Fields, Shape, formats, rules, sections, tables};

/// Reads declarations for one major version of Proxmox.
pub struct Notation {
    major: String,
    groups: HashMap<String, Arc<Fields>>,
}

impl Notation {
    pub fn new(major: u8) -> Self {
        Self { major: major.to_string(), groups: HashMap::new() }
    }

    pub fn group(&mut self, name: &str) -> Result<Arc<Fields>, String> {
        if let Some(fields) = self.groups.get(name) {
            return Ok(fields.clone());
        }
        let declaration = tables::group(name)
            .or_else(|| sections::group(name))
            .ok_or_else(|| format!("no group is named '{name}'"))?;
        let fields = Arc::new(Fields { rule: rules::of_group(name), ..self.read(declaration)? });
        self.groups.insert(name.to_owned(), fields.clone());
        Ok(fields)
    }

    pub fn read(&mut self, declaration: &str) -> Result<Fields, String> {
        let mut fields = Fields::default();
        for entry in declaration.split_whitespace() {
            match entry.strip_prefix('+') {
                Some(name) => {
                    let group = Fields::clone(&*self.group(name)?);
                    fields.named.extend(group.named);
                    fields.numbered.extend(group.numbered);
                    fields.required.extend(group.required);
                    fields.default_key = fields.default_key.or(group.default_key);
                }
                None => self.add(&mut fields, entry).map_err(|problem| format!("{entry}: {problem}"))?,
            }
        }
        fields.required.sort();
        Ok(fields)
    }

    fn add(&mut self, fields: &mut Fields, entry: &str) -> Result<(), String> {
        let (head, shape) = cut(entry, ':');
        let (head, requires) = cut(head, '>');
        let (head, major) = cut(head, '@');
        let (head, count) = cut(head, '#');
        let name = head.trim_start_matches(['*', '!']).to_owned();
        if major.is_some_and(|major| major != self.major) {
            return Ok(());
        }
        if head.contains('*') {
            fields.default_key = Some(name.clone());
        }
        if head.contains('!') {
            fields.required.push(name.clone());
        }
        let field = Arc::new(Field { shape: self.shape(shape.unwrap_or("text"))?, requires: requires.map(Into::into) });
        if let Some(count) = count {
            fields.numbered.insert(name, (count.parse().map_err(|_| "bad count")?, field));
        } else {
            fields.named.insert(name, field);
        }
        Ok(())
    }

    fn shape(&mut self, text: &str) -> Result<Shape, String> {
        if let Some(group) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            return Ok(Shape::Properties(self.group(group)?));
        }
        if let Some(group) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return Ok(Shape::Repeated(self.group(group)?));
        }
        let (word, argument) = text.strip_suffix(')').and_then(|call| call.split_once('(')).unwrap_or((text, ""));
        let (min, max) = argument.split_once("..").unwrap_or_default();
        let bounds = Bounds { min: min.parse().ok(), max: max.parse().ok() };
        let format = |name: &str| formats::named(name).ok_or("unknown format");
        Ok(match word {
            "bool" => Shape::Boolean,
            "int" => Shape::Integer(bounds),
            "num" => Shape::Number(bounds),
            "text" => Shape::Text(bounds),
            "re" => Shape::Pattern(argument.to_owned(), OnceLock::new()),
            "list" => Shape::List(format(argument)?),
            "alias" => {
                let (key, name_into) = cut(argument, ',');
                Shape::Alias { key: key.to_owned(), name_into: name_into.map(Into::into) }
            }
            _ if word.contains('|') => Shape::OneOf(word.split_terminator('|').map(Into::into).collect()),
            _ => Shape::Format(format(word)?),
        })
    }
}

fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}
