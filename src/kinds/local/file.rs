//! `local_file`: a file on this machine with the content that the manifest declares.

use async_trait::async_trait;

use super::disk::{self, Over, PRIVATE};
use super::{PATH, claiming, identity_of, path_field, showing_path};
use crate::model::{Digests, Key, Marks, Record, RecordedAttribute, Stored, Value};
use crate::pve::{Cluster, Result};
use crate::resource::compare::compare;
use crate::resource::machine::{Local, Machine};
use crate::resource::{
    Capabilities, ContextOf, Desired, Diff, Identity, Kind, KindObservation, KindQuery, Lifecycle, Links, Live, Next,
    Observation, Reader, RequiredPrivileges,
};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type};

const CONTENT: &str = "content";
const MODE: &str = "mode";
const ORDINARY: u32 = 0o644;

pub(super) struct LocalFiles(Schema);

/// The bytes and the mode of the file.
#[derive(Default)]
pub(super) struct OnDisk {
    bytes: Vec<u8>,
    mode: u32,
}

impl LocalFiles {
    pub fn new() -> Self {
        let mode = Type::pattern("0?[0-7]{3}", "a mode in quotes, such as \"0644\"");
        let fields = vec![
            path_field(),
            Field::new(CONTENT, Type::Text(Format::Exact), "Its text, which may be sensitive or ephemeral.")
                .takes_ephemeral(),
            Field::new(MODE, mode, "Its permissions. A new file gets 0644, and one with a secret 0600.").kept(),
            Lifecycle::field(),
        ];
        Self(Schema::new(
            "local_file",
            "A file on this machine. One that pxctl did not write is never overwritten.",
            fields,
        ))
    }
}

/// Whether the file holds something else than pxctl last put there.
fn is_edited(resource: &ContextOf<LocalFiles>, live: &Live) -> bool {
    let Some(record) = resource.record else { return true };
    let recorded = record.attributes.get(CONTENT).and_then(|kept| kept.value.as_ref());
    let mut written = recorded.into_iter().chain(record.requested.get(CONTENT));
    !written.any(|stored| resource.digests.matches(stored, live.attributes.value(CONTENT)))
}

fn is_secret(desired: &Desired) -> bool {
    desired.attributes.value(CONTENT).marks.is_secret()
}

#[async_trait]
impl Kind for LocalFiles {
    type Observed = OnDisk;
    type Memory = ();

    fn schema(&self) -> &Schema {
        &self.0
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { local: Some(self), ..Capabilities::default() }
    }

    fn complete(&self, _: &crate::model::Address, attributes: &mut Attributes) -> Vec<Problem> {
        attributes.entry(CONTENT.to_owned()).or_insert_with(|| "".into());
        if let Some(mode) = attributes.text(MODE) {
            attributes.set(MODE, Value::from(format!("{mode:0>4}")).marked(attributes.value(MODE).marks));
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

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, ()>) -> Result<KindObservation<OnDisk>> {
        let found = match disk::read(&reader.machine, query.key.id()) {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(Observation::absent().into()),
            Err(why) => return Ok(Observation::Blocked(why).into()),
        };
        let mut live =
            Live { title: format!("the file {}", query.key.id()), occupant: found.version, ..Live::default() };
        live.attributes.set(CONTENT, String::from_utf8_lossy(&found.bytes).as_ref());
        live.attributes.set(MODE, format!("{:04o}", found.mode));
        Ok(KindObservation::present(live, OnDisk { bytes: found.bytes, mode: found.mode }))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let Some(desired) = resource.goal.desired() else { return Diff::default() };
        let mut diff = compare(&self.0, resource, desired);
        let Some(live) = resource.live() else {
            diff.attributes.push(showing_path(desired));
            return diff;
        };
        if let Some(change) = diff.attributes.iter_mut().find(|it| it.path == CONTENT && is_edited(resource, live)) {
            // What someone else has put there could be anything.
            change.before = change.before.take().map(|text| text.marked(Marks::SENSITIVE));
            match resource.record {
                Some(_) => diff.lose(format!("what was edited in {}", live.title)),
                None => diff.refusal = Some(format!("{} is there already; move it away, or name another", live.title)),
            }
        }
        if is_secret(desired) && !desired.attributes.has(MODE) && resource.observed.mode & !PRIVATE != 0 {
            diff.pending_work.push("give it mode 0600, since it holds a secret".to_owned());
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let obstacle = resource.key.and_then(|key| disk::obstacle(&reader.machine, key.id()));
        diff.problems.extend(obstacle.map(|why| Problem::new(PATH, why)));
        Ok(())
    }

    fn foreign_content(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> Vec<String> {
        if is_edited(resource, live) {
            vec![format!("what was edited in {}", live.title)]
        } else if record.is_created() {
            Vec::new()
        } else {
            vec![format!("{}, which pxctl did not make", live.title)]
        }
    }

    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        let requested = record.requested.get(CONTENT);
        requested.is_some_and(|stored| resource.digests.matches(stored, live.attributes.value(CONTENT)))
    }

    async fn needs(&self, _: &Desired, _: &mut RequiredPrivileges<'_>) {}

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let (id, is_there) = (resource.key.map_or("", Key::id), resource.live().is_some());
        let Some(desired) = resource.goal.desired().filter(|_| !is_there || !diff.is_empty()) else {
            return Ok(if resource.goal.destroys() && is_there { disk::deleting(id).into() } else { Next::Done });
        };
        let declared = desired.attributes.text(MODE).and_then(|mode| u32::from_str_radix(mode, 8).ok());
        let mode = match declared.filter(|_| !resource.ignores(MODE)) {
            Some(mode) => mode,
            None if is_secret(desired) => PRIVATE,
            None if is_there => resource.observed.mode,
            None => ORDINARY,
        };
        if is_there && !diff.touches(CONTENT) {
            return Ok(disk::writing(id, resource.observed.bytes.clone(), mode, Over::Own).into());
        }
        let content = desired.attributes.value(CONTENT);
        let over = if is_there { Over::Own } else { Over::Nothing };
        Ok(disk::writing(id, content.as_str().unwrap_or_default().into(), mode, over).writing(CONTENT).into())
    }
}

impl Local for LocalFiles {
    fn stand_in(&self, machine: &Machine, record: &mut Record, _: &Digests) -> std::result::Result<(), String> {
        let recorded = |path: &str| match record.attributes.get(path)?.value.as_ref()? {
            Stored::Value(json) => json.as_str(),
            Stored::Digest(_) => None,
        };
        let usual = if recorded(CONTENT).is_some() { ORDINARY } else { PRIVATE };
        let mode = recorded(MODE).and_then(|mode| u32::from_str_radix(mode, 8).ok()).unwrap_or(usual);
        let content = recorded(CONTENT).unwrap_or(Value::SENSITIVE_TEXT);
        disk::write(machine, record.key.id(), content.as_bytes(), mode, Over::Own).map_err(|error| error.to_string())
    }

    fn take_over(
        &self,
        reader: &Reader,
        desired: &Desired,
        content: Option<&str>,
        digests: &Digests,
    ) -> std::result::Result<Record, String> {
        let Identity::Declared(key) = self.identity(desired) else { return Err("its path is not known yet".into()) };
        let found = disk::read(&reader.machine, key.id())?.ok_or("the file is not there; an apply writes it")?;
        let written = Value::from(content.unwrap_or(&String::from_utf8_lossy(&found.bytes)));
        // Until a plan knows the content, it cannot tell whether that is a secret.
        let value = Some(digests.store(&written.marked(Marks::SENSITIVE)));
        let mut record = Record::new(key, desired.address.clone());
        record.attributes.insert(CONTENT.to_owned(), RecordedAttribute { value, written: true });
        Ok(record)
    }
}
