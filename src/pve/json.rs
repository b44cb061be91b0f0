//! Lenient reading of replies: Proxmox does not hold them to its schema, so a number may arrive as a string.

use std::borrow::Cow;

/// A reply, or a part of one.
pub type Json = serde_json::Value;

/// Reads the values of a reply in whichever type Proxmox has sent them.
pub trait JsonExt {
    /// A string, number or boolean, as Proxmox would accept it back.
    fn as_text(&self) -> Option<Cow<'_, str>>;
    /// The string under `key`.
    fn text(&self, key: &str) -> Option<&str>;
    /// The whole number under `key`, which may be written as a string or a float.
    fn integer(&self, key: &str) -> Option<u64>;
    /// Whether the value under `key` is present and not 0.
    fn flag(&self, key: &str) -> bool;
    /// The items of a list. Anything else has none.
    fn rows(&self) -> &[Json];
}

impl JsonExt for Json {
    fn as_text(&self) -> Option<Cow<'_, str>> {
        match self {
            Json::String(text) => Some(text.into()),
            Json::Number(number) => Some(number.to_string().into()),
            Json::Bool(flag) => Some(if *flag { "1" } else { "0" }.into()),
            _ => None,
        }
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    fn integer(&self, key: &str) -> Option<u64> {
        let value = self.get(key)?;
        value.as_u64().or_else(|| value.as_text()?.parse::<f64>().ok().map(|number| number as u64))
    }

    fn flag(&self, key: &str) -> bool {
        self.integer(key).is_some_and(|number| number != 0)
    }

    fn rows(&self) -> &[Json] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_every_spelling() {
        let row: Json = serde_json::from_str(r#"{"a": 2048, "b": "2048", "c": 2.048e3, "d": "2.048e+03"}"#).unwrap();
        for key in ["a", "b", "c", "d"] {
            assert_eq!(row.integer(key), Some(2048), "{key}");
        }
    }
}
