//! `secret`: a password or a key that pxctl generates into a file. The state has only its digest.

use async_trait::async_trait;
use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use super::disk::{self, Over, PRIVATE};
use super::{PATH, claiming, identity_of, path_field, showing_path};
use crate::model::{Address, Digests, Key, Marks, Record, Stored, Value, decode_text};
use crate::pve::{Cluster, Error, Result};
use crate::resource::compare::compare;
use crate::resource::machine::{Local, Machine};
use crate::resource::{
    AttributeDiff, Capabilities, ContextOf, Desired, Diff, Identity, KeyChange, Kind, KindObservation, KindQuery,
    Lifecycle, Links, Live, Next, Observation, Reader, RequiredPrivileges,
};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

const VALUE: &str = "value";
const PUBLIC_KEY: &str = "public_key";
const ED25519: &str = "ed25519";
const DEFAULT_LENGTH: usize = 32;

pub(super) struct Secrets(Schema);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Generated {
    /// Of the value that is in the file, or is about to be.
    digest: Option<String>,
    /// Only in a capture: the public half of the real key, for which the file has a stand-in.
    captured_public_key: Option<String>,
}

impl Secrets {
    pub fn new() -> Self {
        let fields = vec![
            path_field(),
            Field::new("type", Type::Enum(&["password", ED25519]), "Letters and digits, or a key for SSH.")
                .default("password")
                .mode(FieldMode::Fixed),
            Field::new("length", Type::Int(1, 4096), "Of a password.").default("32").mode(FieldMode::Origin),
            Field::new(VALUE, Type::TEXT, "The password, or the private key. It is sensitive.")
                .mode(FieldMode::Computed),
            Field::new(PUBLIC_KEY, Type::TEXT, "Of a key, as `ssh_keys` takes it.").mode(FieldMode::Computed),
            Lifecycle::field(),
        ];
        let schema = Schema::new("secret", "A secret that is generated once, into a file of mode 0600.", fields);
        Self(schema.removal_loses("the secret in {id}"))
    }
}

fn is_key(attributes: &Attributes) -> bool {
    attributes.text("type") == Some(ED25519)
}

/// The text of a new file.
fn generate(attributes: &Attributes) -> Result<String> {
    if !is_key(attributes) {
        let length = attributes.number("length").unwrap_or(DEFAULT_LENGTH);
        return Ok(Alphanumeric.sample_string(&mut rand::rng(), length) + "\n");
    }
    let text = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random())).to_openssh(LineEnding::LF);
    Ok(text.map_err(|error| Error::other(format!("cannot encode the key: {error}")))?.to_string())
}

/// What a file with this text holds. A key keeps its last line end, without which SSH refuses it.
fn parse(text: &str) -> Attributes {
    let text = text.replace("\r\n", "\n");
    let line = text.strip_suffix('\n').unwrap_or(&text);
    let key = PrivateKey::from_openssh(line).ok().filter(|key| key.algorithm().is_ed25519());
    let mut attributes = Attributes::default();
    attributes.set("type", if key.is_some() { ED25519 } else { "password" });
    let value = if key.is_some() { format!("{line}\n") } else { line.to_owned() };
    attributes.set(VALUE, Value::from(value).marked(Marks::SENSITIVE));
    if let Some(public) = key.and_then(|key| key.public_key().to_openssh().ok()) {
        attributes.set(PUBLIC_KEY, public);
    }
    attributes
}

/// What the file holds, and its version.
fn read(reader: &Reader, id: &str) -> std::result::Result<Option<(Attributes, String)>, String> {
    let Some(found) = disk::read(&reader.machine, id)? else { return Ok(None) };
    let attributes = parse(&decode_text(&found.bytes).map_err(|error| format!("{id} is not text: {error}"))?);
    reader.secrets().add_marked(attributes.value(VALUE));
    Ok(Some((attributes, found.version)))
}

fn not_yet_known(address: &Address) -> Attributes {
    let mut attributes = Attributes::default();
    attributes.set(VALUE, Value::unknown(format!("{address}.{VALUE}")).marked(Marks::SENSITIVE));
    attributes.set(PUBLIC_KEY, Value::unknown(format!("{address}.{PUBLIC_KEY}")));
    attributes
}

fn digest_of(live: &Live, digests: &Digests) -> Option<String> {
    Some(live.attributes.value(VALUE)).filter(|value| !value.is_unknown()).map(|value| digests.of_value(value))
}

/// Why the file cannot stand for the secret of the record.
fn doubt(resource: &ContextOf<Secrets>, live: &Live) -> Option<&'static str> {
    match (digest_of(live, resource.digests), resource.record.and(resource.memory.digest.as_ref())) {
        (None, _) => Some("is missing"),
        (Some(present), Some(recorded)) if present != *recorded => Some("holds another value than it did"),
        _ => None,
    }
}

#[async_trait]
impl Kind for Secrets {
    type Observed = ();
    type Memory = Generated;

    fn schema(&self) -> &Schema {
        &self.0
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { local: Some(self), key_change: KeyChange::NeedsConsent, ..Capabilities::default() }
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        // Otherwise a key would still pass for a password once its `type` is taken out.
        attributes.entry("type".to_owned()).or_insert_with(|| "password".into());
        if is_key(attributes) && attributes.has("length") {
            return vec![Problem::new("length", "a key has no `length`").in_key()];
        }
        Vec::new()
    }

    fn identity(&self, desired: &Desired) -> Identity {
        identity_of(self.key_kind(), desired)
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        claiming(desired, PATH)
    }

    async fn list(&self, _: &Reader) -> Result<Vec<Key>> {
        Ok(Vec::new())
    }

    /// A secret whose file is missing is still in use wherever it went, so it counts as there.
    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, Generated>) -> Result<KindObservation<()>> {
        let made = query.record.filter(|it| it.confirmed && it.deleting.is_none() && query.memory.digest.is_some());
        let (mut attributes, occupant) = match (read(reader, query.key.id()), made) {
            (Err(why), _) => return Ok(Observation::Blocked(why).into()),
            (Ok(Some(found)), _) => found,
            (Ok(None), Some(record)) => (not_yet_known(&record.address), String::new()),
            (Ok(None), None) => return Ok(Observation::absent().into()),
        };
        if let Some(public) = &query.memory.captured_public_key {
            attributes.set(PUBLIC_KEY, public.as_str());
        }
        let title = format!("the file {}", query.key.id());
        Ok(KindObservation::present(Live { title, attributes, occupant, ..Live::default() }, ()))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let Some(desired) = resource.goal.desired() else { return Diff::default() };
        let Some(live) = resource.live() else {
            let mut diff = Diff { planned: not_yet_known(&desired.address), ..compare(&self.0, resource, desired) };
            diff.attributes.push(showing_path(desired));
            return diff;
        };
        let (title, address) = (&live.title, &desired.address);
        if let Some(why) = doubt(resource, live) {
            let hidden = |text: &str| Some(Value::from(text).marked(Marks::SENSITIVE));
            let change = AttributeDiff::new(VALUE, digest_of(live, resource.digests).and(hidden("is")), hidden("was"));
            let refusal = format!("{title} {why}; put it back, or pass --replace {address} to make a new secret");
            return Diff {
                attributes: vec![AttributeDiff { drift: true, ..change }],
                refusal: Some(refusal),
                ..Diff::default()
            };
        }
        let mut diff = compare(&self.0, resource, desired);
        if resource.record.is_none() && (!diff.is_empty() || live.attributes.text(VALUE) == Some("")) {
            diff.refusal = Some(format!("{title} is there already, and holds no such secret; move it away"));
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let new = resource.key.filter(|_| resource.live().is_none());
        diff.problems
            .extend(new.and_then(|key| disk::obstacle(&reader.machine, key.id())).map(|why| Problem::new(PATH, why)));
        Ok(())
    }

    /// Its removal always needs consent.
    fn foreign_content(&self, _: &ContextOf<Self>, _: &Record, _: &Live) -> Vec<String> {
        Vec::new()
    }

    fn is_as_requested(&self, resource: &ContextOf<Self>, _: &Record, live: &Live) -> bool {
        resource.memory.digest.is_some() && resource.memory.digest == digest_of(live, resource.digests)
    }

    async fn needs(&self, _: &Desired, _: &mut RequiredPrivileges<'_>) {}

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let id = resource.key.map_or("", Key::id);
        Ok(match (resource.goal.desired(), resource.live()) {
            (Some(desired), None) => {
                let text = generate(&desired.attributes)?;
                let digest = resource.digests.of_value(parse(&text).value(VALUE));
                let step = disk::writing(id, text.into(), PRIVATE, Over::Nothing);
                step.remember(move |memory: &mut Generated| {
                    *memory = Generated { digest: Some(digest.clone()), captured_public_key: None }
                })
                .into()
            }
            (None, Some(_)) if resource.goal.destroys() => disk::deleting(id).into(),
            _ => diff.refusal.as_ref().map_or(Ok(Next::Done), |why| Err(Error::other(why)))?,
        })
    }

    fn remember(&self, resource: &ContextOf<Self>, memory: &mut Generated) {
        if memory.digest.is_none() {
            memory.digest = resource.live().and_then(|live| digest_of(live, resource.digests));
        }
    }
}

impl Local for Secrets {
    fn prepare_stand_in(&self, machine: &Machine, record: &mut Record) {
        let text = disk::read(machine, record.key.id()).ok().flatten().and_then(|found| decode_text(&found.bytes).ok());
        let public = text.and_then(|text| parse(&text).text(PUBLIC_KEY).map(str::to_owned));
        record.memory.kind.edit(|memory: &mut Generated| {
            *memory = Generated { digest: None, captured_public_key: memory.captured_public_key.take().or(public) };
        });
    }

    fn stand_in(&self, machine: &Machine, record: &mut Record, digests: &Digests) -> std::result::Result<(), String> {
        let mut attributes = Attributes::default();
        if let Some(Stored::Value(json)) = record.attributes.get("type").and_then(|kept| kept.value.as_ref()) {
            attributes.set("type", Value::from_json(json));
        }
        let text = generate(&attributes).map_err(|error| error.to_string())?;
        record
            .memory
            .kind
            .edit(|memory: &mut Generated| memory.digest = Some(digests.of_value(parse(&text).value(VALUE))));
        disk::write(machine, record.key.id(), text.as_bytes(), PRIVATE, Over::Own).map_err(|error| error.to_string())
    }

    fn take_over(
        &self,
        reader: &Reader,
        desired: &Desired,
        value: Option<&str>,
        digests: &Digests,
    ) -> std::result::Result<Record, String> {
        let Identity::Declared(key) = self.identity(desired) else { return Err("its path is not known yet".into()) };
        let value = value.filter(|value| !value.is_empty()).ok_or("the state does not hold its value")?;
        let text = format!("{}\n", value.strip_suffix('\n').unwrap_or(value));
        let given = parse(&text);
        match read(reader, key.id())? {
            _ if is_key(&given) != is_key(&desired.attributes) => return Err("its block has another `type`".into()),
            Some((present, _)) if present.value(VALUE) == given.value(VALUE) => {}
            Some(_) => return Err(format!("{} holds another secret already", key.id())),
            None => disk::write(&reader.machine, key.id(), text.as_bytes(), PRIVATE, Over::Nothing)
                .map_err(|error| error.to_string())?,
        }
        let mut record = Record::new(key, desired.address.clone());
        record.memory.kind.edit(|memory: &mut Generated| memory.digest = Some(digests.of_value(given.value(VALUE))));
        Ok(record)
    }
}
