//! A volume that a change attaches to a guest, as the plan needs it to judge all guests together.

use crate::model::Key;

/// One volume, and the slot that it goes into.
#[derive(Clone, Debug)]
pub struct Attaching {
    /// The slot that it goes into.
    pub path: String,
    pub volume: String,
    /// Tells it from a volume of the same name on another node.
    pub key: Key,
    /// The manifest says that several guests may have it attached.
    pub is_shared: bool,
    /// The other guests that have it attached now. Not looked for if it is shared.
    pub holders: Vec<Holder>,
}

/// A guest that has the volume attached now.
#[derive(Clone, Debug)]
pub struct Holder {
    pub key: Key,
    /// The stack that its marker names.
    pub stack: Option<String>,
}
