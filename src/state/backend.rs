//! What a store asks of a database. Both have the same four tables: meta, objects, journal and history.

use std::collections::BTreeMap;

use super::{Result, Unfinished};

/// Bodies are JSON.
#[derive(Default)]
pub struct Rows {
    pub meta: Vec<(String, String)>,
    pub objects: Vec<String>,
    pub unfinished: Vec<Unfinished>,
}

/// Made whole or not at all.
#[derive(Default)]
pub struct Write<'a> {
    /// Empties every table first.
    pub clears: bool,
    /// It has to survive a power cut, and with it every earlier write.
    pub durable: bool,
    pub meta: Vec<(&'a str, String)>,
    /// Never a key that is also put.
    pub remove: Option<&'a str>,
    pub put: BTreeMap<&'a str, String>,
    pub journal: &'a [Unfinished],
    pub amend: Option<Amendment<'a>>,
    pub history: Vec<(i64, String)>,
}

/// What has been learned of a journalled step. An absent part stays as it is.
pub struct Amendment<'a> {
    pub id: i64,
    pub task: Option<&'a str>,
    pub outcome: Option<&'a str>,
}

pub trait Backend: Send + Sync {
    /// As of one moment.
    fn rows(&self) -> Result<Rows>;

    /// Oldest first.
    fn history(&self) -> Result<Vec<String>>;

    /// The highest ID in the journal and the history.
    fn last_id(&self) -> Result<i64>;

    fn write(&self, write: &Write) -> Result<()>;

    /// Drops the finished steps of the journal, and whatever the database still holds of rows that were overwritten.
    fn erase_leftovers(&self) -> Result<()>;
}
