//! What is different about a stack under `--sandbox`, which must touch no real secret.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::model::{Address, Value};
use crate::resource::Lifecycle;
use crate::resource::machine::flat_name;
use crate::schema::{Attributes, Purpose, Schema};

/// What an ephemeral that is not opened awaits. As an unknown value it fits any expression, whatever its real shape.
const UNOPENED: &str = "a secret that the sandbox does not open";
/// What an attribute gets in place of such a value.
const STAND_IN: &str = "pxctl-sandbox-stand-in";

/// The paths of the attributes whose present values a capture has left out, for each instance.
pub type Withheld = BTreeMap<Address, BTreeSet<String>>;

pub struct Sandboxed {
    /// The absolute path of the folder that gets every secret file.
    pub secret_files: PathBuf,
    withheld: Withheld,
    /// Each attribute that has been kept from being compared, as `ADDRESS: PATH`.
    uncompared: Mutex<BTreeSet<String>>,
}

pub fn unopened() -> Value {
    Value::unknown(UNOPENED)
}

pub fn is_unopened(value: &Value) -> bool {
    value.awaits().is_some_and(|awaits| &**awaits == UNOPENED)
}

impl Sandboxed {
    pub fn new(secret_files: PathBuf, withheld: Withheld) -> Self {
        Self { secret_files, withheld, uncompared: Mutex::default() }
    }

    /// The attributes that have not been compared since the last call.
    pub fn take_uncompared(&self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut *self.uncompared.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Gives a resource its stand-ins, which are set at creation and never compared, and moves its secret file.
    /// What a capture has withheld is not compared either.
    pub fn confine(&self, schema: &Schema, address: &Address, attributes: &mut Attributes, lifecycle: &mut Lifecycle) {
        let withheld = self.withheld.get(address);
        for (path, value) in attributes.iter_mut() {
            if is_unopened(value) {
                *value = Value::from(STAND_IN).marked(value.marks);
            } else if !withheld.is_some_and(|paths| paths.contains(path)) {
                continue;
            }
            lifecycle.ignore_changes.push(path.clone());
            self.uncompared.lock().unwrap_or_else(PoisonError::into_inner).insert(format!("{address}: {path}"));
        }
        if let Some(field) = schema.path_for(Purpose::SecretFile)
            && let Some(declared) = attributes.text(field)
        {
            let name = flat_name(declared);
            let path = Value::from(self.secret_files.join(name).to_string_lossy().as_ref());
            attributes.set(field, path.marked(attributes.value(field).marks));
        }
    }
}
