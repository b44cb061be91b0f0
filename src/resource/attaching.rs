//! A volume that a change attaches to a guest, as the plan needs it to judge all guests together.

use crate::model::Key;

#[derive(Clone, Debug)]
pub struct Attaching {
    /// The slot that it goes into.
    pub path: String,
    pub volume: String,
    /// Tells it from a volume of the same name on another node.
    pub key: Key,
    pub multi_attach: bool,
    /// The other guests that have it attached now. Not looked for if it is `multi_attach`.
    pub holders: Vec<Holder>,
}

impl Attaching {
    pub const HINT: &str =
        "two guests that write to one disk corrupt it; if they share it safely, set `multi_attach: true`";
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub key: Key,
    /// The stack that its marker names.
    pub stack: Option<String>,
}
