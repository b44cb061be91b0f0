//! Repeated and `dynamic` blocks, which become maps of slots, lists and `for` expressions.

use super::attributes::{Trail, Walk, joined};
use super::code::{self, operand};
use super::finish;
use super::pass::Attempt;
use super::references::{Binding, Scope};
use super::source::Item;
use super::table::Rule;
use super::tree::{Entry, Map, Node};

/// How often a `dynamic` block is there.
pub enum Repeat {
    /// Once if the condition holds.
    When(String),
    Each {
        variables: String,
        collection: String,
    },
}

impl Repeat {
    pub fn length(&self) -> String {
        match self {
            Self::When(condition) => format!("({condition} ? 1 : 0)"),
            Self::Each { collection, .. } => format!("length({collection})"),
        }
    }

    /// A list with the value for each time.
    fn list(&self, value: Node) -> Node {
        match self {
            Self::When(condition) => Node::between(format!("{condition} ? ["), value, "] : []"),
            Self::Each { variables, collection } => {
                Node::between(format!("[for {variables} in {collection} : "), value, "]")
            }
        }
    }

    /// All the maps that `map` gives, as one.
    fn merged(&self, map: Node) -> Node {
        match self {
            Self::When(condition) => Node::between(format!("{condition} ? "), map, " : {}"),
            Self::Each { .. } => Node::between("merge(", self.list(map), "...)"),
        }
    }

    /// Makes each value of a block that is there once at most null if it is not.
    pub fn guard(&self, map: &mut Map) {
        for entry in &mut map.entries {
            entry.value = match (entry.value.take(), self) {
                (Some(spread), _) if entry.is_spread => Some(self.merged(spread)),
                (Some(Node::Map(mut inner)), _) => {
                    self.guard(&mut inner);
                    Some(Node::Map(inner))
                }
                (Some(Node::Code(code)), _) if code == "null" => Some(code.into()),
                (Some(Node::Code(code)), Self::When(condition)) => Some(code::choice(condition, &code, "null").into()),
                (Some(Node::Code(code)), Self::Each { variables, collection }) => {
                    Some(format!("one([for {variables} in {collection} : {}])", code::argument(&code)).into())
                }
                (Some(addresses), _) => Some(self.merged(addresses)),
                (None, _) => None,
            };
        }
    }
}

/// How many blocks of one name have gone before.
#[derive(Default)]
pub struct Position {
    /// As they are written.
    pub blocks: usize,
    fixed: usize,
    lengths: Vec<String>,
}

impl Position {
    /// Counts a block that is not converted, so that the next ones keep their slots.
    pub fn skip(&mut self, block: &Item) {
        self.blocks += 1;
        self.fixed += usize::from(block.dynamics.is_empty());
    }

    fn code(&self, more: Option<&str>) -> String {
        let mut terms: Vec<String> = self.lengths.iter().cloned().chain(more.map(str::to_owned)).collect();
        if self.fixed > 0 || terms.is_empty() {
            terms.insert(0, self.fixed.to_string());
        }
        terms.join(" + ")
    }
}

/// The condition under which a collection has its one member, with that member's key and value.
fn optional_member(collection: &str) -> Option<[String; 3]> {
    let only = |code: &str| {
        let code = code::first_argument(code, "toset").unwrap_or_else(|| code.to_owned());
        let listed = code::members(&code).map(|members| members.into_iter().map(|it| ("0".to_owned(), it)).collect());
        let keyed = || Some(code::entries(&code)?.into_iter().map(|(key, it)| (code::quoted(&key), it)).collect());
        listed.or_else(keyed).filter(|members: &Vec<(String, String)>| members.len() <= 1)
    };
    let [condition, then, otherwise] = code::branches(collection)?;
    let (condition, (key, value)) = match (only(&then)?.pop(), only(&otherwise)?.pop()) {
        (Some(member), None) => (condition, member),
        (None, Some(member)) if condition.matches(' ').count() == 2 && condition.contains(" == ") => {
            (condition.replace(" == ", " != "), member)
        }
        (None, Some(member)) => (format!("!{}", operand(&condition)), member),
        _ => return None,
    };
    Some([condition, key, value])
}

/// `prefix` followed by a number or a name, as code.
fn prefixed(prefix: &str, code: &str) -> String {
    if prefix.is_empty() || code.starts_with(&format!("\"{prefix}")) {
        code.to_owned()
    } else {
        format!("\"{prefix}{}\"", code::interpolated(code))
    }
}

/// Code as the key of an object.
pub fn as_key(code: &str) -> String {
    match code::string(code) {
        Some(name) if code::is_name(&name) => name,
        _ if code.starts_with('"') && code::branches(code).is_none() => code.to_owned(),
        _ => format!("({code})"),
    }
}

fn one_entry(key: &str, value: Node) -> Node {
    Node::Map(Map { entries: vec![Entry::new(as_key(key), value)] })
}

impl Walk<'_, '_> {
    /// How a block repeats, from the outside in, and the scope of its content.
    pub fn repeats(&mut self, block: &Item, scope: &Scope) -> Attempt<(Vec<Repeat>, Scope)> {
        let (mut repeats, mut scope) = (Vec::new(), scope.clone());
        for dynamic in &block.dynamics {
            let collection = self.pass.rewrite(&dynamic.collection, block.place, &scope)?;
            let name = dynamic.iterator.replace('-', "_");
            let (repeat, key, value) = match optional_member(&collection) {
                Some([condition, key, value]) => (Repeat::When(condition), key, operand(&value)),
                None => {
                    let key = format!("{name}_key");
                    let reads_key = |item: &Item| code::mentions(&item.text, &format!("{}.key", dynamic.iterator));
                    let variables =
                        if block.items.iter().any(reads_key) { format!("{key}, {name}") } else { name.clone() };
                    (Repeat::Each { variables, collection: operand(&collection) }, key, name)
                }
            };
            repeats.push(repeat);
            scope = scope.with(&dynamic.iterator, Binding::Members(vec![("key", key), ("value", value)]));
        }
        Ok((repeats, scope))
    }

    /// Adds a block as a slot of a map, or as a row of a list.
    pub fn slot(
        &mut self,
        block: &Item,
        rule: &'static Rule,
        mut trail: Trail,
        scope: &Scope,
        position: &mut Position,
        into: &mut Map,
    ) -> Attempt<()> {
        let (mut repeats, scope) = self.repeats(block, scope)?;
        let is_list = rule.target.ends_with("[]");
        let (container, pattern) =
            if is_list { (rule.target, "") } else { rule.target.rsplit_once('.').unwrap_or(("", rule.target)) };
        let (prefix, attribute) =
            pattern.split_once('{').map_or((pattern, None), |(it, name)| (it, name.strip_suffix('}')));
        // `None` if each repetition goes by its position.
        let key = match attribute.map(|attribute| (block.get(attribute), rule.default)) {
            None => Some(code::quoted(prefix)),
            Some((Some(named), _)) => Some(prefixed(prefix, &self.pass.value_of(named, &scope)?)),
            Some((None, Some(default))) => Some(default.to_owned()),
            Some((None, None)) if matches!(repeats[..], [] | [Repeat::When(_)]) => {
                Some(prefixed(prefix, &position.code(None)))
            }
            Some((None, None)) => None,
        };
        let name = key.as_deref().and_then(code::string).filter(|name| code::is_name(name));
        trail.slot = name.as_ref().map_or(container.to_owned(), |name| joined(container, name));
        trail.is_slot_computed = name.is_none();
        trail.key_attribute = attribute;
        // The provider's NIC has no addresses, so ignoring it must not ignore those.
        if container != "networks" || trail.is_slot_computed {
            self.places.push((trail.indexed.clone(), trail.slot.clone()));
        }

        let mut map = Map::default();
        self.body(block, &trail, &scope, &mut map)?;
        let counted: Vec<String> = repeats.iter().map(Repeat::length).collect();
        let enabled = map.take_code("_enabled").filter(|enabled| !matches!(enabled.as_str(), "true" | "null"));
        if enabled.as_deref() == Some("false") {
            into.push(self.pass.leave_out(super::Concern::NotNeeded, block, "it is not enabled"));
            position.skip(block);
            return Ok(());
        }
        let mut value = finish::slot(map, container, key.as_deref().unwrap_or_default());
        match enabled {
            // A NIC that is switched off still takes its number.
            Some(enabled) if !repeats.is_empty() => {
                value = Node::between(format!("{} == false ? null : ", operand(&enabled)), value, "")
            }
            Some(enabled) => repeats.push(Repeat::When(format!("{} != false", operand(&enabled)))),
            None => {}
        }

        let target = into.at(container);
        let is_free = name.as_ref().is_some_and(|name| target.get(name).is_none());
        let spread = |value: Node| Entry { is_spread: true, ..Entry::new("", value) };
        let entry = match (&repeats[..], key, value) {
            ([], _, value) if is_list => Entry::new("", value),
            (repeats, _, value) if is_list => {
                let nested = repeats.iter().rfold(value, |inner, repeat| repeat.list(inner));
                spread(if repeats.len() > 1 { Node::between("flatten(", nested, ")") } else { nested })
            }
            ([], Some(key), value) => Entry::new(as_key(&key), value),
            ([repeat @ Repeat::When(_)], Some(key), addresses) if is_free && container == "_addresses" => {
                Entry::new(as_key(&key), repeat.merged(addresses))
            }
            ([Repeat::When(condition)], Some(key), value) if is_free => {
                Entry::new(as_key(&key), Node::between(format!("{condition} ? "), value, " : null"))
            }
            ([repeat], Some(key), value) if container.is_empty() => {
                Entry::new(as_key(&key), Node::between("one(", repeat.list(value), ")"))
            }
            ([Repeat::Each { variables, collection }], Some(key), value) => spread(Node::between(
                format!("{{ for {variables} in {collection} : {} => ", operand(&key)),
                value,
                " }",
            )),
            (repeats, Some(key), value) => {
                spread(repeats.iter().rfold(one_entry(&key, value), |inner, repeat| repeat.merged(inner)))
            }
            (repeats, None, value) => {
                let list = repeats.iter().rfold(value, |inner, repeat| repeat.list(inner));
                let list = if repeats.len() > 1 { Node::between("flatten(", list, ")") } else { list };
                let key = prefixed(prefix, &position.code(Some("index")));
                spread(Node::between("{ for index, slot in ", list, format!(" : {key} => slot }}")))
            }
        };
        let mut entry = entry.of(block);
        let is_first = target.entries.is_empty() && !container.is_empty();
        let follows_blank_line = std::mem::take(&mut entry.comments.follows_blank_line);
        target.push(entry);
        if is_first && let Some(last) = into.entries.last_mut() {
            last.comments.follows_blank_line = follows_blank_line;
        }
        position.blocks += 1;
        match counted.into_iter().next() {
            Some(length) => position.lengths.push(length),
            None => position.fixed += 1,
        }
        Ok(())
    }
}
