//! `talos_schematic`: a description of a Talos image, registered with an Image Factory.
//!
//! Its ID is a hash, so a plan can usually compute it, and images keyed by it need no second round.

mod canonical;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::model::{Address, Key, KindName};
use crate::pve::{Error, Exchange, Json, JsonExt, Method, Request, Result};
use crate::resource::compare::compare;
use crate::resource::{
    ContextOf, Desired, Diff, ExternalCall, Identity, Kind, KindObservation, KindQuery, Lifecycle, Live, MemoryEdit,
    Next, Observation, Reader, RequiredPrivileges, Step,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

const PUBLIC_FACTORY: &str = "https://factory.talos.dev";
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Registered {
    /// The ID that the factory gave.
    id: Option<String>,
}

pub(super) struct Schematics(Schema);

fn factory(attributes: &Attributes) -> &str {
    attributes.text("factory").unwrap_or(PUBLIC_FACTORY).trim_end_matches('/')
}

/// The factory without its credentials, which say who is asking and have no place in a key.
fn anonymous_factory(attributes: &Attributes) -> String {
    let Ok(mut url) = Url::parse(factory(attributes)) else { return String::new() };
    _ = url.set_username("").and(url.set_password(None));
    url.as_str().trim_end_matches('/').to_owned()
}

/// A factory of one's own may add an owner, which changes the ID.
fn predicted_id(attributes: &Attributes) -> Option<String> {
    let document = canonical::document(attributes).ok().filter(|_| factory(attributes) == PUBLIC_FACTORY)?;
    Some(hex::encode(Sha256::digest(canonical::text(&document)?)))
}

impl Schematics {
    pub fn new() -> Self {
        let fields = vec![
            Field::new(
                "customization",
                Type::Any,
                "Extensions, kernel arguments and the rest, as the factory spells them.",
            ),
            Field::new("overlay", Type::Any, "`image`, `name` and `options` for a single-board computer."),
            Field::new("factory", Type::Text(Format::Url), "The Image Factory.").default(PUBLIC_FACTORY),
            Field::new("id", Type::TEXT, "The ID that image URLs hold.").mode(FieldMode::Computed),
            Lifecycle::field(),
        ];
        Self(Schema::new("talos_schematic", "A Talos image's schematic. A factory cannot delete one.", fields))
    }
}

#[async_trait]
impl Kind for Schematics {
    type Observed = ();
    type Memory = Registered;
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        match attributes.iter().find(|(path, value)| *path != "factory" && value.marks.is_secret()) {
            Some((path, _)) => {
                vec![Problem::new(path, "a schematic is public to all who know its ID, so it cannot be sensitive")]
            }
            None => canonical::document(attributes).err().into_iter().collect(),
        }
    }

    fn identity(&self, desired: &Desired) -> Identity {
        if let Some(awaits) = desired.attributes.values().find_map(|value| value.awaits()) {
            return Identity::Unknown(awaits.clone());
        }
        // Two blocks may well describe the same schematic, so the address is part of the key.
        let content = format!(
            "{} {}",
            anonymous_factory(&desired.attributes),
            canonical::document(&desired.attributes).unwrap_or_default()
        );
        Identity::Declared(Key::new(
            self.key_kind(),
            format!("{} of {}", &hex::encode(Sha256::digest(content))[..12], desired.address),
        ))
    }

    fn key_kind(&self) -> KindName {
        KindName::new("schematic")
    }

    /// A factory does not say which schematics it has.
    async fn list(&self, _: &Reader) -> Result<Vec<Key>> {
        Ok(Vec::new())
    }

    /// A factory never forgets, so the record says all there is to know.
    async fn observe(&self, _: &Reader, query: &KindQuery<'_, Registered>) -> Result<KindObservation<()>> {
        let Some((id, desired)) = query.memory.id.as_deref().zip(query.goal.desired()) else {
            return Ok(Observation::absent().into());
        };
        let mut live =
            Live { title: format!("schematic {id}"), attributes: desired.attributes.clone(), ..Live::default() };
        live.attributes.set("id", id);
        Ok(KindObservation::present(live, ()))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let Some(desired) = resource.goal.desired().filter(|_| resource.live().is_none()) else {
            return Diff::default();
        };
        let mut diff = compare(&self.0, resource, desired);
        diff.planned.extend(predicted_id(&desired.attributes).map(|id| ("id".to_owned(), id.into())));
        diff
    }

    async fn needs(&self, _: &Desired, _: &mut RequiredPrivileges<'_>) {}

    fn next(&self, resource: &ContextOf<Self>, _: &Diff) -> Result<Next> {
        let Some(Desired { attributes, .. }) = resource.goal.desired().filter(|_| resource.live().is_none()) else {
            return Ok(Next::Done);
        };
        let url = format!("{}/schematics", factory(attributes))
            .parse()
            .map_err(|_| Error::other("`factory` is not a URL"))?;
        let body = canonical::document(attributes).map_err(|problem| Error::other(problem.message))?.to_string();
        let exchange = Exchange {
            method: Method::POST,
            url,
            headers: Vec::new(),
            body: Some(body),
            timeout: Duration::from_secs(60),
        };
        let external_call = Registration { exchange, expected: predicted_id(attributes) };
        Ok(Step {
            external_call: Some(Arc::new(external_call)),
            ..Step::new("registering with the factory", Request::post("/schematics"))
        }
        .into())
    }
}

struct Registration {
    exchange: Exchange,
    expected: Option<String>,
}

#[async_trait]
impl ExternalCall for Registration {
    async fn run(&self, reader: &Reader) -> Result<MemoryEdit> {
        let (status, body) = reader.exchange(self.exchange.clone()).await?;
        let reply: Json = serde_json::from_str(&body).unwrap_or_default();
        match reply.text("id").filter(|id| (200..300).contains(&status) && id.len() == 64 && hex::decode(id).is_ok()) {
            None => Err(Error::other(format!(
                "the factory answered {status}: {}",
                body.trim().chars().take(300).collect::<String>()
            ))),
            Some(id) if self.expected.as_ref().is_some_and(|expected| expected != id) => Err(Error::other(format!(
                "the factory's ID is {id}, and the plan was made with {}",
                self.expected.as_deref().unwrap_or_default()
            ))),
            Some(id) => {
                let id = id.to_owned();
                Ok(MemoryEdit::of_kind(move |memory: &mut Registered| memory.id = Some(id.clone())))
            }
        }
    }
}
