//! One attribute's value: read from a manifest, read from Proxmox, written to Proxmox, and compared.

use std::collections::{BTreeMap, BTreeSet};

use super::{Field, Format, MIB, Type, format_size, parse_size};
use crate::model::{Data, Number, Value, nearest};

/// An empty string, list or map means the same as an absent option.
pub fn is_blank(value: &Value) -> bool {
    value.as_str() == Some("")
        || value.as_items().is_some_and(<[Value]>::is_empty)
        || value.as_map().is_some_and(BTreeMap::is_empty)
}

fn parse_bool(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Proxmox splits its lists on commas, semicolons and white space alike. Keys come one to a line.
fn split<'a>(text: &'a str, item: &Type, separator: char) -> Vec<&'a str> {
    match item {
        _ if separator == Type::BETWEEN_ITEMS => text.split(separator).filter(|item| !item.is_empty()).collect(),
        Type::Text(Format::SshKey) => {
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
        }
        Type::Text(Format::Variable) => text.split('\0').filter(|variable| !variable.is_empty()).collect(),
        _ => text.split([',', ';', ' ', '\t', '\n', '\0']).filter(|word| !word.is_empty()).collect(),
    }
}

fn range<T: PartialEq + std::fmt::Display>(what: &str, least: T, most: T, unbounded: T) -> String {
    if most == unbounded { format!("{what} of at least {least}") } else { format!("{what} from {least} to {most}") }
}

impl Type {
    /// Reads a manifest's value. The error completes "expected …", and may suggest a spelling.
    pub(super) fn accept(&self, value: &Value) -> Result<Value, (String, Option<&'static str>)> {
        let expected = |what: &str| (what.to_owned(), None);
        if value.is_unknown() {
            return Ok(value.unmarked());
        }
        let text = value.to_text();
        match self {
            Self::Bool => {
                text.as_deref().and_then(parse_bool).map(Value::from).ok_or_else(|| expected("true or false"))
            }
            Self::Int(least, most) => {
                let number = text.and_then(|text| Number::parse(text.trim())?.as_i64());
                let number = number.filter(|number| (least..=most).contains(&number));
                number.map(Value::from).ok_or_else(|| expected(&range("a whole number", *least, *most, i64::MAX)))
            }
            Self::Number(least, most) => {
                let number = text.and_then(|text| Number::parse(text.trim()));
                let number = number.filter(|number| (*least..=*most).contains(&number.to_f64()));
                number.map(Value::from).ok_or_else(|| expected(&range("a number", *least, *most, f64::MAX)))
            }
            Self::Text(format) => {
                let text = text.ok_or_else(|| expected("text"))?;
                let text = format.tidy(&text);
                format.fault(text).map_or_else(|| Ok(text.into()), |what| Err(expected(&what)))
            }
            Self::Enum(words) => {
                let text = text.unwrap_or_default();
                // `discard: true` means `on`, which is all that a YAML 1.1 tool would leave of it.
                let text = if text == "true" && words.contains(&"on") { "on" } else { &text };
                let word = words.iter().find(|word| word.eq_ignore_ascii_case(text)).map(|word| Value::from(*word));
                word.ok_or_else(|| (format!("one of {}", words.join(", ")), nearest(text, words.iter().copied())))
            }
            Self::Size(unit) => {
                // Memory is sent in MiB and a volume in KiB.
                let grain = if *unit == MIB { MIB } else { 1024 };
                let bytes = text.and_then(|text| parse_size(text.trim_start_matches("current="), *unit));
                let size = bytes.map(|bytes| format_size(bytes.next_multiple_of(grain)).into());
                size.ok_or_else(|| expected("a size, such as 512M or 4G"))
            }
            Self::Set(item, separator) | Self::List(item, separator) => {
                let members = value.as_items().unwrap_or(std::slice::from_ref(value));
                let mut items = Vec::new();
                for member in members.iter().filter(|member| !member.is_null()) {
                    match (&member.data, member.to_text()) {
                        (Data::Unknown(name), _) => return Ok(Value::unknown(name.clone())),
                        (_, None) => return Err(expected("a list of plain values")),
                        (_, Some(text)) => {
                            for word in split(&text, item, *separator) {
                                items.push(item.accept(&word.into())?);
                            }
                        }
                    }
                }
                Ok(self.collect(items))
            }
            Self::Any => Ok(value.awaits().map_or_else(|| value.unmarked(), |name| Value::unknown(name.clone()))),
            Self::Rows(_) => Err(expected("a list of maps")),
            Self::Props(_) | Self::Object(_) | Self::Slots(_) | Self::Keyed(..) | Self::Open => Err(expected("a map")),
        }
    }

    fn collect(&self, items: Vec<Value>) -> Value {
        match self {
            // Whether their order and case count is a setting of the cluster, so they stay as they are written.
            Self::Set(item, _) if matches!(**item, Self::Text(Format::Tag)) => Value::list(items),
            Self::Set(item, _) => Value::list(item.distinct(&items).into_iter().cloned()),
            _ => Value::list(items),
        }
    }

    /// Values of this type in order, and each once however it is spelt.
    fn distinct<'a>(&self, items: &'a [Value]) -> Vec<&'a Value> {
        let mut items: Vec<&Value> = items.iter().collect();
        items.sort_by_cached_key(|value| self.folded(value));
        items.dedup_by_key(|value| self.folded(value));
        items
    }

    fn folded(&self, value: &Value) -> Value {
        match (self, value.as_str()) {
            (Self::Text(format), Some(text)) => format.fold(text).as_ref().into(),
            _ => value.unmarked(),
        }
    }

    /// Reads Proxmox's spelling. What does not fit stays text, so that it shows as a difference.
    pub fn read(&self, text: &str) -> Value {
        let parsed = match self {
            Self::Bool => parse_bool(text).map(Value::from),
            Self::Int(..) | Self::Number(..) => Number::parse(text.trim()).map(Value::from),
            Self::Text(format) => Some(format.tidy(text).into()),
            Self::Size(unit) => {
                let bare = if *unit == MIB { MIB } else { 1 };
                parse_size(text.trim_start_matches("current="), bare).map(|bytes| format_size(bytes).into())
            }
            Self::Set(item, separator) | Self::List(item, separator) => {
                Some(self.collect(split(text, item, *separator).into_iter().map(|word| item.read(word)).collect()))
            }
            _ => None,
        };
        parsed.unwrap_or_else(|| text.trim().into())
    }

    /// Proxmox's spelling of a known value.
    pub fn write(&self, value: &Value) -> String {
        match (self, &value.data) {
            (_, Data::Bool(flag)) => u8::from(*flag).to_string(),
            (Self::Size(MIB), Data::String(text)) => (parse_size(text, 1).unwrap_or_default() / MIB).to_string(),
            (Self::Set(item, separator) | Self::List(item, separator), Data::List(items)) => {
                items.iter().map(|value| item.write(value)).collect::<Vec<_>>().join(&separator.to_string())
            }
            _ => value.to_text().unwrap_or_default(),
        }
    }

    /// Whether `live` is what `desired` asks for, however either is spelt.
    pub fn satisfied_by(&self, desired: &Value, live: &Value) -> bool {
        match (self, &desired.data, &live.data) {
            (_, Data::Unknown(_), _) => false,
            (Self::Text(format), Data::String(desired), Data::String(live)) => format.satisfied_by(desired, live),
            (Self::Open, Data::String(desired), Data::String(live)) => loose(desired) == loose(live),
            (Self::Set(item, _), Data::List(desired), Data::List(live)) => {
                let (desired, live) = (item.distinct(desired), item.distinct(live));
                desired.len() == live.len() && desired.iter().zip(live).all(|(a, b)| item.satisfied_by(a, b))
            }
            (Self::List(item, _), Data::List(desired), Data::List(live)) => {
                desired.len() == live.len() && desired.iter().zip(live.iter()).all(|(a, b)| item.satisfied_by(a, b))
            }
            (Self::Rows(_), Data::List(desired), Data::List(live)) => {
                desired.len() == live.len() && desired.iter().zip(live.iter()).all(|(a, b)| self.same_row(a, b))
            }
            (Self::Keyed(..), Data::Map(desired), Data::Map(live)) => {
                desired.keys().eq(live.keys()) && desired.values().zip(live.values()).all(|(a, b)| self.same_row(a, b))
            }
            (Self::Any, ..) => desired.unmarked() == live.unmarked(),
            (_, desired, live) => desired == live,
        }
    }
}

/// An option of unknown type: the order of its properties and the spelling of its booleans do not count.
fn loose(text: &str) -> BTreeSet<(&str, &str)> {
    let pairs = text.trim_matches('"').split(',').map(|part| part.split_once('=').unwrap_or(("", part)));
    pairs.map(|(key, value)| (key, parse_bool(value).map_or(value, |flag| if flag { "1" } else { "0" }))).collect()
}

impl Field {
    /// Whether the cluster already has `desired`, counting Proxmox's default for an absent value.
    pub fn satisfied_by(&self, desired: &Value, live: Option<&Value>) -> bool {
        match (live, self.default) {
            (Some(live), _) => self.ty.satisfied_by(desired, live),
            (None, _) if is_blank(desired) => true,
            (None, Some(default)) => self.ty.satisfied_by(desired, &self.ty.read(default)),
            (None, None) => false,
        }
    }
}
