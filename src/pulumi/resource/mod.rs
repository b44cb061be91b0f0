//! One resource: who it is, and what is declared for it.

pub mod change;
pub mod diff;
pub mod inspect;
pub mod state;

use super::error::{CallError, Result};
use super::provider::Provider;
use super::wire::Properties;
use super::{consents, names};
use crate::engine::Error;
use crate::engine::objects::{Declaration, ObjectState};
use crate::kinds;
use crate::model::{Address, InstanceKey, Value, is_identifier};

/// Inputs that a module gives its children: its folder, and which addresses of a guest it refers to.
pub const FOLDER: &str = "__folder";
pub const WANTS: &str = "__wants";

/// A resource of a Pulumi program. Its URN is the ID of its declaration.
#[derive(Clone)]
pub struct Resource {
    /// Its name in the program.
    pub name: String,
    pub declaration: Declaration,
}

impl Resource {
    /// `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`. A name is unique only among those with the same parents' types.
    pub fn new(provider: &Provider, urn: &str, inputs: &Properties) -> Result<Self> {
        let parts: Vec<&str> = urn.strip_prefix("urn:pulumi:").unwrap_or_default().splitn(4, "::").collect();
        let [stack, project, types, name] = parts[..] else {
            return Err(CallError::failed(format!("`{urn}` is not a URN")));
        };
        let (parents, token) = types.rsplit_once('$').unwrap_or(("", types));
        let kind = kinds::remote().find(|kind| names::resource_token(kind.schema()) == token);
        let kind = kind.ok_or_else(|| CallError::failed(format!("there is no resource type `{token}`")))?;
        let (label, key) = match parents {
            "" if is_identifier(name) => (name.to_owned(), InstanceKey::None),
            _ => (
                format!("_{}", parents.replace(|c: char| !c.is_ascii_alphanumeric(), "_")),
                InstanceKey::Name(name.to_owned()),
            ),
        };
        let body = names::body(kind.schema(), inputs);
        let wanted =
            |name: &str| inputs.get(WANTS).and_then(Value::as_items).is_some_and(|all| all.contains(&name.into()));
        let condition = body.as_map().and_then(|body| body.get("lifecycle")?.as_map()?.get("wait_for")?.as_str());
        let address = Address { module: Vec::new(), kind: kind.name().to_owned(), label, key };
        let costly = kind.schema().fields().iter().filter(|field| field.is_costly).map(|field| field.name);
        let declaration = Declaration {
            id: urn.to_owned(),
            stack: format!("pulumi:{project}/{stack}"),
            kind,
            folder: inputs.get(FOLDER).and_then(Value::as_str).unwrap_or_default().into(),
            referenced_values: costly
                .filter(|name| wanted(name) || *name == "ipv4" && condition == Some("ip"))
                .collect(),
            consents: consents::given(&provider.environment, name, &address),
            address,
            body,
        };
        Ok(Self { name: name.to_owned(), declaration }.ignoring(&[]))
    }

    /// Adds Pulumi's `ignoreChanges` to the lifecycle's, so that drift there is left alone too.
    pub fn ignoring(mut self, paths: &[String]) -> Self {
        let schema = self.declaration.kind.schema();
        let every =
            schema.fields().iter().filter(|_| paths.iter().any(|path| path == "*")).map(|field| field.name.to_owned());
        let ignored: Vec<Value> =
            paths.iter().filter_map(|path| names::attribute_path(schema, path)).chain(every).map(Value::from).collect();
        let mut body = self.declaration.body.as_map().cloned().unwrap_or_default();
        let declared = body.get("lifecycle").cloned().unwrap_or(Value::NULL);
        // An ACL's entries have no attribute that could be left out.
        if declared.is_unknown() || self.declaration.kind.name() == "acl" {
            return self;
        }
        let mut lifecycle = declared.as_map().cloned().unwrap_or_default();
        for name in ["ignore_changes", "replace_on"] {
            let Some(list) = lifecycle.get(name).map_or(Some(&[][..]), Value::as_items) else { continue };
            let respelt = |path: &Value| {
                path.as_str().and_then(|path| names::attribute_path(schema, path)).map_or(path.clone(), Value::from)
            };
            let added = ignored.iter().filter(|_| name == "ignore_changes").cloned();
            lifecycle.insert(name.to_owned(), Value::list(list.iter().map(respelt).chain(added).collect::<Vec<_>>()));
        }
        body.insert("lifecycle".to_owned(), Value::map(lifecycle));
        self.declaration.body = Value::map(body);
        self
    }

    /// A guest without a marker can be found only by its VMID, so that counts as declared.
    pub fn pinned_by(mut self, state: &ObjectState) -> Self {
        if let Some(vmid) = state.record.key.vmid().filter(|_| state.pinned.is_some()) {
            let mut body = self.declaration.body.as_map().cloned().unwrap_or_default();
            body.retain(|_, value| !value.is_null());
            body.entry("vmid".to_owned()).or_insert(i64::from(vmid).into());
            self.declaration.body = Value::map(body);
        }
        self
    }

    /// An error of the engine about this resource, in Pulumi's terms.
    pub fn error(&self, error: Error) -> CallError {
        match error {
            Error::Blocked(ref changes) if let Some(change) = changes.first() => {
                CallError::failed(consents::explain_block(self, change))
            }
            Error::NotReplaceable(cause) => {
                CallError::failed(format!("{}: {}", Error::NOT_REPLACEABLE, self.error(*cause).message()))
            }
            error => CallError::of(error, self.declaration.kind.schema()),
        }
    }

    /// Pulumi's ID is the one that an import takes, unless the kind has an `id` of its own.
    pub fn id(&self, value: &Value, state: &ObjectState) -> String {
        let own = value.as_map().and_then(|attributes| attributes.get("id")?.to_text());
        own.unwrap_or_else(|| state.record.key.id().to_owned())
    }

    /// The outputs for an object with this value and state.
    pub fn outputs(&self, value: &Value, state: Option<&ObjectState>) -> Properties {
        let mut outputs = names::outputs(self.declaration.kind.schema(), value);
        outputs.remove("lifecycle");
        outputs.remove("id");
        if let Some(state) = state {
            state::write(state, &mut outputs);
        }
        outputs
    }
}
