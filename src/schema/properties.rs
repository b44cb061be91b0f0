//! Proxmox's property strings: `local:vm-1-disk-0,discard=on,size=4G`.

use std::fmt;

/// The pairs of a property string, in order. Keys that pxctl does not know survive an edit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Properties {
    /// The key whose value may stand alone.
    bare: &'static str,
    pairs: Vec<(String, String)>,
}

impl Properties {
    pub fn parse(text: &str, bare: &'static str) -> Self {
        let pair = |part: &str| {
            let (key, value) = part.split_once('=').unwrap_or((bare, part));
            (key.trim().to_owned(), value.trim().to_owned())
        };
        Self { bare, pairs: text.split(',').filter(|part| !part.trim().is_empty()).map(pair).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        match self.pairs.iter_mut().find(|(name, _)| name == key) {
            Some(pair) => pair.1 = value.into(),
            None => self.pairs.push((key.to_owned(), value.into())),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        let position = self.pairs.iter().position(|(name, _)| name == key)?;
        Some(self.pairs.remove(position).1)
    }

    /// The same pairs, written with every key.
    pub fn with_all_keys(self) -> Self {
        Self { bare: "", ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alone = |key: &str, value: &str| key == self.bare && !value.contains('=');
        let first = self.iter().filter(|(key, value)| alone(key, value)).map(|(_, value)| value.to_owned());
        let rest = self.iter().filter(|(key, value)| !alone(key, value)).map(|(key, value)| format!("{key}={value}"));
        f.write_str(&first.chain(rest).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_other_keys() {
        let mut properties = Properties::parse("future=1,cputype=host", "cputype");
        properties.set("flags", "+aes");
        assert_eq!(properties.to_string(), "host,future=1,flags=+aes");
        properties.set("cputype", "a=b");
        assert_eq!(Properties::parse(&properties.to_string(), "cputype").get("cputype"), Some("a=b"));
    }
}
