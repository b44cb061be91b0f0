//! How an object is named in the cluster, whatever the manifests call it.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The sort of object that a [`Key`] names. Most are the name of a kind. Some stand for several kinds: a `guest` is a
/// VM or a container, and a `bridge` is an interface or a vnet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindName(Cow<'static, str>);

impl KindName {
    pub const GUEST: Self = Self::new("guest");
    pub const NODE: Self = Self::new("node");

    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// The same sort as one node has it, for names that are unique only there.
    pub fn on_node(&self, node: &str) -> Self {
        Self(format!("{self} on {node}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An object's identity in the cluster. It is stored as `guest/104` or `pool/team`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key {
    kind: KindName,
    id: String,
}

impl Key {
    pub fn new(kind: KindName, id: impl fmt::Display) -> Self {
        Self { kind, id: id.to_string() }
    }

    pub fn guest(vmid: u32) -> Self {
        Self::new(KindName::GUEST, vmid)
    }

    pub fn kind(&self) -> &KindName {
        &self.kind
    }

    /// What tells it from the other objects of its kind.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The number by which a command line can name it, without its kind.
    pub fn number(&self) -> Option<u32> {
        self.vmid()
    }

    pub fn vmid(&self) -> Option<u32> {
        if self.kind == KindName::GUEST { self.id.parse().ok() } else { None }
    }

    /// The text that stands for it in a state or a saved plan.
    pub fn to_stored(&self) -> String {
        format!("{}/{}", self.kind, self.id)
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_stored()
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(stored: String) -> Result<Self, String> {
        match stored.split_once('/') {
            Some((kind, id)) => Ok(Self::new(KindName(kind.to_owned().into()), id)),
            None => Err(format!("`{stored}` is not a key such as pool/team")),
        }
    }
}

/// As a message names it: `VMID 104`, `pool team`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vmid() {
            Some(vmid) => write!(f, "VMID {vmid}"),
            None => write!(f, "{} {}", self.kind, self.id),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_reads_back_as_it_was_stored() {
        for (stored, id, number) in
            [("guest/104", "104", Some(104)), ("pool/104", "104", None), ("pool/team/web", "team/web", None)]
        {
            let key = Key::try_from(stored.to_owned()).unwrap();
            assert_eq!((key.id(), key.number(), key.to_stored().as_str()), (id, number, stored));
        }
        assert!(Key::try_from("104".to_owned()).is_err());
    }
}
