//! The proof of ownership that an object carries. How it is written into the object is up to its kind.

use crate::model::Record;

/// Says which stack and instance own an object. A field that is missing or unreadable is empty, so a damaged marker still reads as someone else's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marker {
    pub stack: String,
    pub lineage: String,
    pub address: String,
    /// The number of the object that it was issued for. A clone or restore made by hand copies the marker to another.
    pub issued_for: Option<u32>,
    pub protect: bool,
    pub retain: bool,
    pub token: String,
}

impl Marker {
    pub fn new(stack: &str, lineage: &str, record: &Record) -> Self {
        Self {
            stack: stack.to_owned(),
            lineage: lineage.to_owned(),
            address: record.address.to_string(),
            issued_for: record.key.number(),
            protect: record.protect,
            retain: record.retain,
            token: record.token.clone(),
        }
    }
}
