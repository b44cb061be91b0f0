//! Property strings, such as `virtio=BC:24:11:00:00:01,bridge=vmbr0`.

use super::{Fields, Shape};
use crate::sandbox::text::{Map, parse_boolean};

impl Fields {
    /// Splits a property string, resolving aliases and boolean words. It does not check the values.
    pub fn parse(&self, text: &str) -> Result<Map, String> {
        let mut values = Map::new();
        let mut set = |key: &str, value: &str| {
            let boolean = self.field(key).filter(|field| matches!(field.shape, Shape::Boolean));
            let value = boolean.and_then(|_| parse_boolean(value)).map_or(value, |on| if on { "1" } else { "0" });
            match values.insert(key.to_owned(), value.to_owned()) {
                Some(_) => Err(format!("duplicate key in comma-separated list property: {key}")),
                None => Ok(()),
            }
        };
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            match (part.split_once('='), &self.default_key) {
                (Some(("", _) | (_, "")), _) => return Err("missing key in comma-separated list property".into()),
                (Some((name, value)), _) => match self.field(name).map(|field| &field.shape) {
                    Some(Shape::Alias { key, name_into }) => {
                        name_into.iter().try_for_each(|other| set(other, name))?;
                        set(key, value)?;
                    }
                    _ => set(name, value)?,
                },
                (None, Some(key)) => set(key, part)?,
                (None, None) => return Err("value without key, but schema does not define a default key".into()),
            }
        }
        Ok(values)
    }

    /// Prints in Proxmox's order: the default key first and unnamed, then the required keys, then the rest.
    pub fn print(&self, mut values: Map) -> String {
        let mut parts = Vec::new();
        if let Some(first) = self.default_key.as_ref().and_then(|key| values.remove(key)) {
            let paired = match self.field(&first).map(|field| &field.shape) {
                Some(Shape::Alias { key, name_into: Some(_) }) => values.remove(key),
                _ => None,
            };
            parts.push(paired.map_or(first.clone(), |value| format!("{first}={value}")));
        }
        let required: Vec<_> = self.required.iter().filter_map(|key| values.remove_entry(key)).collect();
        parts.extend(required.into_iter().chain(values).map(|(key, value)| format!("{key}={value}")));
        parts.join(",")
    }

    /// Reprints the property string that the field `name` holds, after `edit` has changed its values.
    pub fn reprint(&self, name: &str, text: &str, edit: impl FnOnce(&mut Map)) -> String {
        match self.properties_of(name).and_then(|fields| Some((fields, fields.parse(text).ok()?))) {
            Some((fields, mut values)) => {
                edit(&mut values);
                fields.print(values)
            }
            None => text.to_owned(),
        }
    }
}
