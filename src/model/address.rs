//! Addresses such as `module.k8s.vm.node["a"]`, and selectors that name groups of them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InstanceKey {
    #[default]
    None,
    Index(u32),
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleStep {
    pub name: String,
    pub key: InstanceKey,
}

/// The module instances from the root down to an object. Empty for the root.
pub type ModulePath = Vec<ModuleStep>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Address {
    pub module: ModulePath,
    pub kind: String,
    pub label: String,
    pub key: InstanceKey,
}

/// An instance, a group, or a module with all that it holds. A step without a key stands for every key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector {
    pub module: ModulePath,
    /// The kind, label and key.
    pub resource: Option<(String, String, InstanceKey)>,
}

/// Whether `text` can be a label, or follow a dot in a reference.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(is_identifier_char)
}

fn is_identifier_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

impl Address {
    /// The same address with another instance key.
    pub fn with_key(&self, key: InstanceKey) -> Self {
        Self { key, ..self.clone() }
    }

    /// The block that declares this instance, in every instance of its module.
    pub fn block(&self) -> Selector {
        let unkeyed = |step: &ModuleStep| ModuleStep { name: step.name.clone(), key: InstanceKey::None };
        Selector {
            module: self.module.iter().map(unkeyed).collect(),
            resource: Some((self.kind.clone(), self.label.clone(), InstanceKey::None)),
        }
    }
}

impl Selector {
    pub fn matches(&self, address: &Address) -> bool {
        let covers = |ours: &InstanceKey, theirs: &InstanceKey| *ours == InstanceKey::None || ours == theirs;
        let mut steps = self.module.iter().zip(&address.module);
        self.module.len() <= address.module.len()
            && steps.all(|(ours, theirs)| ours.name == theirs.name && covers(&ours.key, &theirs.key))
            && self.resource.as_ref().is_none_or(|(kind, label, key)| {
                self.module.len() == address.module.len()
                    && (kind, label) == (&address.kind, &address.label)
                    && covers(key, &address.key)
            })
    }

    /// The one address that this selector spells, unless it names a module.
    pub fn to_address(&self) -> Option<Address> {
        let (kind, label, key) = self.resource.clone()?;
        Some(Address { module: self.module.clone(), kind, label, key })
    }
}

impl From<Address> for Selector {
    fn from(address: Address) -> Self {
        Self { module: address.module, resource: Some((address.kind, address.label, address.key)) }
    }
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Name(name) => write!(f, "[{}]", serde_json::Value::from(name.as_str())),
        }
    }
}

impl fmt::Display for ModuleStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "module.{}{}", self.name, self.key)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.iter().try_for_each(|step| write!(f, "{step}."))?;
        write!(f, "{}.{}{}", self.kind, self.label, self.key)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<String> = self.module.iter().map(ToString::to_string).collect();
        parts.extend(self.resource.iter().map(|(kind, label, key)| format!("{kind}.{label}{key}")));
        f.write_str(&parts.join("."))
    }
}

/// Reads `word.word[key]` and returns what follows it.
fn segment(text: &str) -> Option<(String, String, InstanceKey, &str)> {
    let (kind, rest) = text.split_once('.')?;
    let (label, rest) = rest.split_at(rest.find(|c| !is_identifier_char(c)).unwrap_or(rest.len()));
    if !is_identifier(kind) || !is_identifier(label) {
        return None;
    }
    let (key, rest) = match rest.strip_prefix('[') {
        None => (InstanceKey::None, rest),
        Some(rest) if rest.starts_with('"') => {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let name = strings.next()?.ok()?;
            (InstanceKey::Name(name), rest[strings.byte_offset()..].strip_prefix(']')?)
        }
        // A shell removes the quotes of `vm.node["a"]`, so a bare word is a name too.
        Some(rest) => {
            let (word, rest) = rest.split_once(']').filter(|(word, _)| !word.is_empty())?;
            (word.parse().map_or_else(|_| InstanceKey::Name(word.to_owned()), InstanceKey::Index), rest)
        }
    };
    Some((kind.to_owned(), label.to_owned(), key, rest))
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid =
            || format!("`{text}` is not an address such as vm.web, vm.worker[0] or module.k8s.vm.node[\"a\"]");
        let mut selector = Self { module: Vec::new(), resource: None };
        let mut rest = text;
        loop {
            let (kind, label, key, after) = segment(rest).ok_or_else(invalid)?;
            if kind == "module" {
                selector.module.push(ModuleStep { name: label, key });
            } else {
                selector.resource = Some((kind, label, key));
            }
            match after.strip_prefix('.') {
                _ if after.is_empty() => return Ok(selector),
                Some(more) if selector.resource.is_none() => rest = more,
                _ => return Err(invalid()),
            }
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let selector: Selector = text.parse()?;
        selector.to_address().ok_or_else(|| format!("`{text}` names a module, not a resource"))
    }
}

macro_rules! stored_as_text {
    ($type:ty) => {
        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    };
}
stored_as_text!(Address);
stored_as_text!(Selector);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_back_as_printed() {
        for text in ["vm.web", "vm.worker[0]", r#"module.k8s["a.b"].module.x.vm.node["q\"].\n"]"#] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("vm.node[a]".parse::<Address>().unwrap().to_string(), r#"vm.node["a"]"#);
        for text in ["", "vm", "vm.", "vm.a.b", "vm.a[", "vm.a[]", "module.k8s", "104"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_selector_covers_its_group_or_module() {
        let address = r#"module.k8s["a"].vm.node[1]"#.parse().unwrap();
        let covers = |text: &str| text.parse::<Selector>().unwrap().matches(&address);
        assert!(covers("module.k8s") && covers("module.k8s[a].vm.node") && covers("module.k8s.vm.node[1]"));
        assert!(!covers("vm.node") && !covers("module.k8s[b]") && !covers("module.k8s.vm.node[0]"));
    }
}
