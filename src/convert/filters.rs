//! The `filter` blocks of bpg's lists of guests.

use super::code;
use super::pass::Attempt;
use super::tree::{Entry, Map, Node};

const TOO_WIDE: &str = "`where` takes one plain value for each attribute; filter `items` with a `for` expression";

/// Turns the rows under `_filters` into the `where` of a `data.list`.
pub fn to_conditions(map: &mut Map) -> Attempt<()> {
    let Some(filters) = map.take("_filters").and_then(|entry| entry.value) else { return Ok(()) };
    let Node::List(filters) = filters else { return Err(TOO_WIDE.to_owned()) };
    let name = if map.code("kind") == Some("\"container\"") { "hostname" } else { "name" };
    for filter in filters.entries.iter().filter(|entry| entry.value.is_some()) {
        let (attribute, value) = condition(filter).ok_or(TOO_WIDE)?;
        let path = match attribute.as_str() {
            "name" => format!("where.{name}"),
            "template" => "where.template".to_owned(),
            "status" => "where.state".to_owned(),
            "node_name" => "node".to_owned(),
            _ => return Err(format!("a guest has no `{attribute}` to filter by")),
        };
        if map.get(&path).is_some() {
            return Err(TOO_WIDE.to_owned());
        }
        map.set(&path, value);
    }
    Ok(())
}

/// The attribute that a filter looks at, and the code of the one value that passes.
fn condition(filter: &Entry) -> Option<(String, String)> {
    let Some(Node::Map(filter)) = &filter.value else { return None };
    let [value] = <[String; 1]>::try_from(code::members(filter.code("values")?)?).ok()?;
    let is_plain = matches!(filter.code("regex"), None | Some("false"));
    is_plain.then_some((code::string(filter.code("name")?)?, value))
}
