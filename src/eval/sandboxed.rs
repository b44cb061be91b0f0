//! What is different about a stack under `--sandbox`, which must touch no real secret.

use std::path::PathBuf;

use crate::model::Value;
use crate::resource::Lifecycle;
use crate::resource::machine::flat_name;
use crate::schema::{Attributes, Purpose, Schema};

/// What an ephemeral that is not opened awaits. As an unknown value it fits any expression, whatever its real shape.
const UNOPENED: &str = "a secret that the sandbox does not open";
/// What an attribute gets in place of such a value.
const STAND_IN: &str = "pxctl-sandbox-stand-in";

pub struct Sandboxed {
    /// The absolute path of the folder that gets every secret file.
    pub secret_files: PathBuf,
}

pub fn unopened() -> Value {
    Value::unknown(UNOPENED)
}

pub fn is_unopened(value: &Value) -> bool {
    value.awaits().is_some_and(|awaits| &**awaits == UNOPENED)
}

impl Sandboxed {
    /// Gives a resource its stand-ins, which are set at creation and never compared, and moves its secret file.
    pub fn confine(&self, schema: &Schema, attributes: &mut Attributes, lifecycle: &mut Lifecycle) {
        for (path, value) in attributes.iter_mut().filter(|(_, value)| is_unopened(value)) {
            *value = Value::from(STAND_IN).marked(value.marks);
            lifecycle.ignore_changes.push(path.clone());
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
