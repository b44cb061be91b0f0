//! Entering changes in the state's history.

use serde_json::Value as Json;

use super::{Engine, Stop};
use crate::kinds::LeafChange;
use crate::model::{Address, Key, Value};
use crate::plan::Change;
use crate::state::{self, Alteration, Deed};

impl Engine<'_> {
    /// Notes that work on a change begins, so that it is in the history even if the run is killed.
    pub(super) fn open_deed(&self, change: &Change) -> state::Result<Deed> {
        let secrets = self.client.secrets();
        let shown =
            |value: &Option<Value>| secrets.scrub_json(value.as_ref().map_or(Json::Null, Value::to_redacted_json));
        let stated = |leaf: &&LeafChange| !leaf.implied && (leaf.after.is_none() || !change.is_slot(&leaf.path));
        let alteration = |leaf: &LeafChange| Alteration {
            path: secrets.scrub(&leaf.path),
            before: shown(&leaf.before),
            after: shown(&leaf.after),
        };
        let mut deed = Deed {
            from: change.from.clone(),
            attributes: change.diff.leaves.iter().filter(stated).map(alteration).collect(),
            ..Deed::new(self.client.user(), change.action.name(), &change.address, change.key.as_ref())
        };
        self.store.chronicle(&mut deed).map(|()| deed)
    }

    /// The work is done either way, so a history that cannot be written fails nothing.
    pub(super) fn close_deed(&self, mut deed: Deed, outcome: Result<Option<&Key>, &Stop>) {
        deed.key = outcome.ok().flatten().cloned().or(deed.key);
        deed.outcome =
            Some(outcome.map_or_else(|why| self.client.secrets().scrub(&why.to_string()), |_| "ok".to_owned()));
        if let Err(error) = self.store.chronicle(&mut deed) {
            tracing::info!("the history does not show how {} ended: {error}", deed.address);
        }
    }

    /// Notes something that a command other than `apply` has done.
    pub fn note_deed(&self, action: &str, address: &Address, key: &Key, from: Option<&Address>) {
        let deed = Deed { from: from.cloned(), ..Deed::new(self.client.user(), action, address, None) };
        self.close_deed(deed, Ok(Some(key)));
    }
}
