//! The data source that each kind has under its own name.

use async_trait::async_trait;

use super::{Found, Source, Surroundings, readable};
use crate::model::{Address, Key};
use crate::pve::Result;
use crate::resource::preflight::choices;
use crate::resource::{AnyKind, Desired, Identity, Observation, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Problem, Schema};

/// Reads one object by the attributes that are its identity.
pub struct Object {
    kind: &'static dyn AnyKind,
    schema: Schema,
}

impl Object {
    pub fn new(kind: &'static dyn AnyKind) -> Self {
        let doc = "Reads the object with this identity, whoever manages it.";
        Self { kind, schema: Schema::new(kind.name(), doc, readable::fields(kind.schema())) }
    }

    async fn missing(&self, reader: &Reader, key: &Key) -> Result<Problem> {
        let problem = Problem::new("", format!("{} sees no {} `{}`", reader.user(), self.kind.name(), key.id()));
        match self.kind.list(reader).await {
            Ok(keys) => Ok(problem.hint(choices(key.id(), "others", keys.iter().map(Key::id)))),
            Err(error) if error.is_forbidden() => Ok(problem),
            Err(error) => Err(error),
        }
    }
}

#[async_trait]
impl Source for Object {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        if let Some((path, _)) = attributes.iter().find(|(_, value)| value.marks.is_secret()) {
            let problem = Problem::new(path, format!("`{path}` cannot be sensitive, because it names the object"));
            return vec![problem.hint("set it plainly, or wrap it in nonsensitive()")];
        }
        // The kind gives the name its default and its spelling. Its objections are to making such an object.
        self.kind.complete(address, attributes);
        attributes.retain(|path, _| self.schema.field(path).is_some_and(|field| field.is_identity));
        match self.kind.identity(&Desired { attributes: attributes.clone(), ..Desired::blank(address) }) {
            Identity::Unknown(name) if attributes.values().all(|value| value.awaits().is_none()) => {
                vec![Problem::new("", format!("set the `{name}` of the {} to read", self.kind.name()))]
            }
            _ => Vec::new(),
        }
    }

    async fn needs(&self, instance: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.for_reading(self.kind, instance).await;
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let Identity::Declared(key) = self.kind.identity(instance) else {
            return Ok(Err(Problem::new("", format!("it does not say which {} to read", self.kind.name()))));
        };
        Ok(match readable::observe(reader, self.kind, &key).await? {
            Observation::Present(live) => {
                let mut attributes = instance.attributes.clone();
                attributes.overlay(&live.attributes);
                Ok(readable::value(reader, self.kind, &self.schema, &attributes))
            }
            Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => Err(Problem::new("", reason)),
            Observation::Absent(_) => Err(self.missing(reader, &key).await?),
        })
    }
}
