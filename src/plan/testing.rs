//! Changes made by hand, for the table tests of the passes, the consents and the guard.

use std::sync::Arc;

use super::{Action, Change, Consent, Consents, OutgoingObject};
use crate::kinds;
use crate::model::{Address, Key, Record, Value};
use crate::resource::{AttributeDiff, Desired};

pub const STACK: &str = "lab";

/// The key that is stored as `pool/team`.
pub fn key(stored: &str) -> Key {
    Key::try_from(stored.to_owned()).unwrap()
}

/// A change of the instance at `address`, whose object has the key `stored`.
pub fn change(action: Action, address: &str, stored: &str) -> Change {
    let address: Address = address.parse().unwrap();
    let kind = kinds::by_name(&address.kind).unwrap();
    let mut change = Change { action, ..Change::new(address.clone(), kind, Some(key(stored))) };
    if matches!(action, Action::Destroy | Action::Replace | Action::Forget) {
        let record = Record::new(key(stored), address.clone());
        change.outgoing = Some(OutgoingObject { record, kind, present: true });
    }
    if !matches!(action, Action::Destroy | Action::Forget) {
        change.desired = Some(Arc::new(Desired::blank(&address)));
    }
    change
}

/// The change of a text attribute. Empty text stands for none.
pub fn edit(path: &str, before: &str, after: &str) -> AttributeDiff {
    let [before, after] = [before, after].map(|text| (!text.is_empty()).then(|| Value::from(text)));
    AttributeDiff::new(path, before, after)
}

pub fn consents(given: &[(Consent, &str)]) -> Consents {
    Consents(given.iter().map(|(consent, id)| (*consent, id.parse().unwrap())).collect())
}

impl Change {
    /// The same change, needing a consent that is given.
    pub fn granted(mut self, consent: Consent) -> Self {
        self.need(consent, STACK, &consents(&[(consent, &self.address.to_string())]));
        self
    }
}
