//! A map that remembers which rows changed, so that saving costs as much as the change did.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Rows by key. Reading goes through `Deref`, and every write notes the key that it changed.
pub struct Table<K, V> {
    rows: BTreeMap<K, V>,
    changed: BTreeSet<K>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), changed: BTreeSet::new() }
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl<K: Ord + Clone, V> Table<K, V> {
    pub fn insert(&mut self, key: K, row: V) -> Option<V> {
        self.changed.insert(key.clone());
        self.rows.insert(key, row)
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (key, row) = self.rows.remove_entry(key)?;
        self.changed.insert(key);
        Some(row)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.changed.insert(self.rows.get_key_value(key)?.0.clone());
        self.rows.get_mut(key)
    }

    /// Inserts a row, or with `None` removes it.
    pub fn set(&mut self, key: K, row: Option<V>) {
        match row {
            Some(row) => self.insert(key, row),
            None => self.remove(&key),
        };
    }

    pub fn replace_rows(&mut self, rows: BTreeMap<K, V>) {
        self.changed.extend(self.rows.keys().chain(rows.keys()).cloned());
        self.rows = rows;
    }

    /// Edits every row. `edit` says whether it changed that one.
    pub fn edit_all(&mut self, mut edit: impl FnMut(&mut V) -> bool) {
        for (key, row) in &mut self.rows {
            if edit(row) {
                self.changed.insert(key.clone());
            }
        }
    }
}

/// Which of a table's rows to save.
#[derive(Clone, Copy)]
pub enum RowSelection {
    All,
    Changed,
}

/// A table as the folder sees it: keys and rows as JSON. A null row is a removed one.
pub trait SavedTable {
    /// Returns the selected rows with their keys, and counts every row as unchanged from here on.
    fn take_rows(&mut self, selection: RowSelection) -> serde_json::Result<Vec<(Value, Value)>>;
    /// Counts every row as unchanged, for a cluster that has no folder.
    fn forget_changes(&mut self);
    /// Puts back a row that `take_rows` returned.
    fn restore(&mut self, key: Value, row: Value) -> serde_json::Result<()>;
}

impl<K, V> SavedTable for Table<K, V>
where
    K: Ord + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
{
    fn take_rows(&mut self, selection: RowSelection) -> serde_json::Result<Vec<(Value, Value)>> {
        let changed = std::mem::take(&mut self.changed);
        let encode = |key| Ok((serde_json::to_value(key)?, serde_json::to_value(self.rows.get(key))?));
        match selection {
            RowSelection::All => self.rows.keys().map(encode).collect(),
            RowSelection::Changed => changed.iter().map(encode).collect(),
        }
    }

    fn forget_changes(&mut self) {
        self.changed.clear();
    }

    fn restore(&mut self, key: Value, row: Value) -> serde_json::Result<()> {
        let key = serde_json::from_value(key)?;
        match serde_json::from_value(row)? {
            Some(row) => self.rows.insert(key, row),
            None => self.rows.remove(&key),
        };
        Ok(())
    }
}
