//! One resource: who it is, what is declared for it, and what Pulumi's state keeps of it.

pub mod change;
pub mod diff;
pub mod inspect;
pub mod sitting;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::fault::{self, Fault, Result};
use super::names;
use super::provider::Provider;
use super::wire::Properties;
use crate::eval::Stack;
use crate::kinds;
use crate::model::{Address, InstanceKey, Key, Marks, Record, Stored, Value, is_identifier};
use crate::plan;
use crate::plan::given::Setting;
use crate::resource::{Desired, Kind, ReferencedValues};

/// The output that holds a [`ProviderState`]. Pulumi shows no property whose name starts like this.
const KEEPSAKE: &str = "__pxctl";
const FORMAT: u32 = 1;
/// Inputs that a module gives its children: its folder, and which addresses of a guest it refers to.
pub const FOLDER: &str = "__folder";
pub const WANTS: &str = "__wants";

/// What the command line would have in its state.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProviderState {
    format: u32,
    pub record: Record,
    /// The fingerprint of the cluster's root CA.
    pub cluster: String,
    /// The identity of a guest that was imported and has no marker yet.
    pub pinned: Option<String>,
}

impl ProviderState {
    pub fn new(record: Record, cluster: &str) -> Self {
        Self { format: FORMAT, record, cluster: cluster.to_owned(), pinned: None }
    }

    pub fn of(outputs: &Properties) -> Result<Option<Self>> {
        let Some(text) = outputs.get(KEEPSAKE).and_then(Value::as_str) else { return Ok(None) };
        let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        if json["format"].as_u64().is_some_and(|format| format > u64::from(FORMAT)) {
            return Err(Fault::failed("its state is from a newer pxctl; upgrade the provider"));
        }
        serde_json::from_value(json).map(Some).map_err(|_| Self::damaged())
    }

    pub fn required(outputs: &Properties) -> Result<Self> {
        Self::of(outputs)?.ok_or_else(Self::damaged)
    }

    pub fn damaged() -> Fault {
        Fault::failed(format!(
            "its state lacks a readable `{KEEPSAKE}`; remove it with `pulumi state delete`, and import it again"
        ))
    }

    pub fn add_to(&self, mut outputs: Properties) -> Properties {
        let has_digests = self.record.attributes.values().any(|kept| matches!(kept.value, Some(Stored::Digest(_))));
        let text = Value::from(serde_json::to_string(self).unwrap_or_default());
        outputs.insert(KEEPSAKE.to_owned(), text.marked(if has_digests { Marks::SENSITIVE } else { Marks::NONE }));
        outputs
    }
}

#[derive(Clone)]
pub struct Resource {
    pub urn: String,
    pub name: String,
    /// As markers name it: `pulumi:PROJECT/STACK`.
    pub stack: String,
    pub kind: &'static dyn Kind,
    pub address: Address,
    pub body: Value,
    folder: PathBuf,
    referenced_values: ReferencedValues,
}

impl Resource {
    /// `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`. A name is unique only among those with the same parents' types.
    pub fn new(urn: &str, inputs: &Properties) -> Result<Self> {
        let parts: Vec<&str> = urn.strip_prefix("urn:pulumi:").unwrap_or_default().splitn(4, "::").collect();
        let [stack, project, types, name] = parts[..] else {
            return Err(Fault::failed(format!("`{urn}` is not a URN")));
        };
        let (parents, token) = types.rsplit_once('$').unwrap_or(("", types));
        let kind = kinds::all().find(|kind| names::resource_token(kind.schema()) == token);
        let kind = kind.ok_or_else(|| Fault::failed(format!("there is no resource type `{token}`")))?;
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
        Ok(Self {
            urn: urn.to_owned(),
            name: name.to_owned(),
            stack: format!("pulumi:{project}/{stack}"),
            kind,
            address: Address { module: Vec::new(), kind: kind.name().to_owned(), label, key },
            folder: inputs.get(FOLDER).and_then(Value::as_str).unwrap_or_default().into(),
            referenced_values: ReferencedValues {
                ipv4: wanted("ipv4") || condition == Some("ip"),
                ipv6: wanted("ipv6"),
            },
            body,
        }
        .ignoring(&[]))
    }

    /// Adds Pulumi's `ignoreChanges` to the lifecycle's, so that drift there is left alone too.
    pub fn ignoring(mut self, paths: &[String]) -> Self {
        let schema = self.kind.schema();
        let every =
            schema.fields().iter().filter(|_| paths.iter().any(|path| path == "*")).map(|field| field.name.to_owned());
        let ignored: Vec<Value> =
            paths.iter().filter_map(|path| names::leaf_path(schema, path)).chain(every).map(Value::from).collect();
        let mut body = self.body.as_map().cloned().unwrap_or_default();
        let declared = body.get("lifecycle").cloned().unwrap_or(Value::NULL);
        // An ACL's entries have no attribute that could be left out.
        if declared.is_unknown() || self.kind.name() == "acl" {
            return self;
        }
        let mut lifecycle = declared.as_map().cloned().unwrap_or_default();
        for name in ["ignore_changes", "replace_on"] {
            let Some(list) = lifecycle.get(name).map_or(Some(&[][..]), Value::as_items) else { continue };
            let respelt = |path: &Value| {
                path.as_str().and_then(|path| names::leaf_path(schema, path)).map_or(path.clone(), Value::from)
            };
            let added = ignored.iter().filter(|_| name == "ignore_changes").cloned();
            lifecycle.insert(name.to_owned(), Value::list(list.iter().map(respelt).chain(added).collect::<Vec<_>>()));
        }
        body.insert("lifecycle".to_owned(), Value::map(lifecycle));
        self.body = Value::map(body);
        self
    }

    /// A guest without a marker can be found only by its VMID, so that counts as declared.
    pub fn pinned_by(mut self, provider_state: &ProviderState) -> Self {
        if let Some(vmid) = provider_state.record.key.vmid().filter(|_| provider_state.pinned.is_some()) {
            let mut body = self.body.as_map().cloned().unwrap_or_default();
            body.retain(|_, value| !value.is_null());
            body.entry("vmid".to_owned()).or_insert(i64::from(vmid).into());
            self.body = Value::map(body);
        }
        self
    }

    pub fn setting(&self) -> Setting<'_> {
        Setting { folder: Path::new(&self.folder), referenced_values: self.referenced_values, is_data: false }
    }

    pub fn fault(&self, error: plan::Error) -> Fault {
        fault::of_plan(error, |path| names::property_path(self.kind.schema(), path))
    }

    /// The resource as a stack, its instance, and its key if that is declared.
    pub fn load(&self, provider: &Provider) -> Result<(Stack, Desired, Option<Key>)> {
        let stack = Stack::given_instances(&[(&self.address, &self.body)], self.setting(), provider.secrets.clone());
        let mut survey = stack.survey(false).map_err(|error| self.fault(error))?;
        let (desired, key) =
            survey.instances.pop().ok_or_else(|| Fault::failed("it has no attributes that can be read"))?;
        Ok((stack, desired, key))
    }

    /// The token of a guest whose create has not ended. The next create of this resource can tell it without a state.
    pub fn provisional_token(&self) -> String {
        hex::encode(&Sha256::digest(format!("unfinished {}", self.urn))[..16])
    }

    /// Pulumi's ID is the one that an import takes, unless the kind has an `id` of its own.
    pub fn outputs(&self, value: &Value, key: Option<&Key>) -> (String, Properties) {
        let mut outputs = names::outputs(self.kind.schema(), value);
        outputs.remove("lifecycle");
        let own = outputs.remove("id").and_then(|id| id.to_text());
        (own.or(key.map(|key| key.id().to_owned())).unwrap_or_default(), outputs)
    }
}
