//! Taking every secret out of a capture, and noting the attributes that a plan can then no longer compare.
//!
//! Each owned object is read from a copy with the secrets and from one without. What differs has been withheld.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use futures_util::{StreamExt, stream};

use super::{Baseline, Capture};
use crate::engine::{Error, Result, ScratchCluster, Workspace};
use crate::kinds;
use crate::model::{Key, Record, Secrets, Stored, Value};
use crate::resource::{Goal, Observation, Query};
use crate::sandbox::Original;
use crate::schema::Attributes;

const READS_AT_ONCE: usize = 32;

/// The attributes of each object that is there.
type Observed = BTreeMap<Key, Attributes>;

/// One object in the copy with its secrets, and in the one without.
#[derive(Clone, Copy)]
struct Views<'a> {
    whole: Option<&'a Attributes>,
    cleaned: Option<&'a Attributes>,
}

impl Views<'_> {
    fn differ_at(&self, path: &str) -> bool {
        let value = |view: Option<&Attributes>| view.and_then(|attributes| attributes.get(path)).map(Value::unmarked);
        value(self.whole) != value(self.cleaned)
    }
}

impl Workspace {
    /// Reads the objects of these records, and has the run scrub what their sensitive attributes hold.
    async fn observe_owned(&self, records: &[Record]) -> Result<Observed> {
        let declared: HashMap<_, _> =
            self.survey.instances.iter().map(|(desired, _)| (&desired.address, desired)).collect();
        self.with_session(async |session| {
            let observe = async |record: &Record| {
                let kind = kinds::by_name(&record.address.kind).filter(|kind| kind.capabilities().local.is_none())?;
                let goal = declared.get(&record.address).map_or(Goal::Mark, |desired| Goal::Match(desired));
                let query = Query { key: &record.key, goal, record: Some(record) };
                // What cannot be read from the copy is not in the capture either.
                match kind.observe_redacting(&session.connection.reader, &query).await {
                    Ok(Observation::Present(live)) => Some((record.key.clone(), live.attributes.clone())),
                    _ => None,
                }
            };
            let found: Vec<_> = stream::iter(records).map(&observe).buffered(READS_AT_ONCE).collect().await;
            Ok(found.into_iter().flatten().collect())
        })
        .await
    }

    /// Completes `capture` with the recording of `cluster`, on which `copy` is this stack.
    pub(super) async fn withhold_secrets(
        &self,
        capture: &mut Capture,
        copy: &Self,
        cluster: &ScratchCluster,
        baseline: &Rc<Baseline>,
    ) -> Result<()> {
        let secrets = &self.frontend.secrets;
        let whole = copy.observe_owned(&capture.stack.records).await?;
        capture.cluster = cluster.server.recording();
        capture.withheld = capture.cluster.withhold_secrets(&|text| secrets.scrub(text));
        capture.unseen = capture.cluster.unseen();
        let cleaned = if capture.withheld.is_empty() {
            whole.clone()
        } else {
            let original = Original { recording: capture.cluster.clone(), source: None };
            self.on_copy(original, baseline).await?.0.observe_owned(&capture.stack.records).await?
        };
        let machine = self.machine();
        for record in &mut capture.stack.records {
            let views = Views { whole: whole.get(&record.key), cleaned: cleaned.get(&record.key) };
            self.check_withheld(record, views)?;
            if let Some(local) = kinds::by_name(&record.address.kind).and_then(|kind| kind.capabilities().local) {
                local.prepare_stand_in(&machine, record);
            }
            withhold_from(record, views, secrets);
        }
        let other_outputs = capture.other_stacks.0.values_mut().flat_map(BTreeMap::values_mut);
        for value in capture.stack.outputs.values_mut().map(|output| &mut output.value).chain(other_outputs) {
            *value = secrets.scrub_json(value.take());
        }
        Ok(())
    }

    /// Fails if the capture would give a sensitive value of this object away, or would lose the object.
    fn check_withheld(&self, record: &Record, views: Views) -> Result<()> {
        let (address, secrets) = (&record.address, &self.frontend.secrets);
        let Some((kind, whole)) = kinds::by_name(&address.kind).zip(views.whole) else { return Ok(()) };
        if views.cleaned.is_none() {
            return Err(Error::failed(format!(
                "nothing was written: a secret of this run is part of what names {address}"
            ))
            .hint("change that secret, or no longer mark it as sensitive"));
        }
        for (path, kept) in &record.attributes {
            let is_readable = kind.schema().field(path).is_some_and(|field| !field.write_only && !field.is_branch());
            let is_exposed = matches!(kept.value, Some(Stored::Digest(_))) && is_readable && !views.differ_at(path);
            let Some(value) = whole.get(path).filter(|_| is_exposed) else { continue };
            let json = value.unmarked().to_redacted_json();
            if secrets.scrub_json(json.clone()) != json {
                return Err(Error::failed(format!(
                    "nothing was written: the sensitive `{path}` of {address} cannot be withheld"
                ))
                .hint("Proxmox spells it in its own way; if it is no secret, no longer mark it as sensitive"));
            }
            self.frontend.warn(format!(
                "the sensitive `{path}` of {address} is too short to be told from other text, and is in the capture"
            ));
        }
        Ok(())
    }
}

/// Leaves a record without digests, and without the values that the cluster's replies have lost.
fn withhold_from(record: &mut Record, views: Views, secrets: &Secrets) {
    let recorded = record.attributes.iter_mut().filter_map(|(path, kept)| Some((path, kept.value.as_mut()?)));
    for (path, stored) in recorded.chain(&mut record.requested) {
        let is_secret = match &*stored {
            Stored::Digest(_) => true,
            Stored::Value(json) => views.differ_at(path) || secrets.scrub_json(json.clone()) != *json,
        };
        if is_secret {
            *stored = Stored::withheld();
        }
    }
    let memory = serde_json::to_value(&record.memory).map(|json| secrets.scrub_json(json));
    record.memory = memory.and_then(serde_json::from_value).unwrap_or_default();
}
