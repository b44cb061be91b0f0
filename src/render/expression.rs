//! The value of an expression, as the console prints it.

use super::style::safe;
use crate::model::{Data, Secrets, Value, is_identifier};

/// A longer list or map gets a line for each member.
const LONGEST_INLINE: usize = 80;

/// In HCL's syntax, with a final line break. What is sensitive is masked.
pub fn value_text(value: &Value, secrets: &Secrets) -> String {
    secrets.scrub(&nested(value, "")).lines().map(|line| safe(line) + "\n").collect()
}

fn nested(value: &Value, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let entry = |(key, member): (&String, &Value)| {
        let key = if is_identifier(key) { key.clone() } else { Value::from(key.as_str()).to_string() };
        format!("{key} = {}", nested(member, &inner))
    };
    let (members, [open, close], gap): (Vec<String>, _, _) = match &value.data {
        _ if value.marks.is_secret() => return value.to_string(),
        Data::List(items) | Data::Set(items) => (items.iter().map(|it| nested(it, &inner)).collect(), ['[', ']'], ""),
        Data::Map(entries) if !entries.is_empty() => (entries.iter().map(entry).collect(), ['{', '}'], " "),
        _ => return value.to_string(),
    };
    let line = format!("{open}{gap}{}{gap}{close}", members.join(", "));
    if line.len() <= LONGEST_INLINE && !line.contains('\n') {
        return line;
    }
    let comma = if value.as_items().is_some() { "," } else { "" };
    let lines: String = members.iter().map(|member| format!("{inner}{member}{comma}\n")).collect();
    format!("{open}\n{lines}{indent}{close}")
}
