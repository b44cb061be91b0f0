//! The cluster's value of a sensitive attribute is a secret too, although this run may never have been given it.

use std::sync::Arc;

use super::{AnyKind, Observation, Query, Reader};
use crate::model::{Marks, Stored, Value};
use crate::pve::Result;

impl dyn AnyKind + '_ {
    /// Observes an object, and has the run scrub whatever that holds in an attribute which the manifest marks as
    /// sensitive or the state keeps as a digest. Use it wherever something may be said about the object.
    pub async fn observe_redacting(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation> {
        let mut observation = self.observe(reader, query).await?;
        let Observation::Present(live) = &mut observation else { return Ok(observation) };
        let declared = query.goal.desired().into_iter().flat_map(|desired| desired.attributes.iter());
        let declared = declared.filter(|(_, value)| value.marks.is_secret()).map(|(path, _)| path);
        let recorded = query.record.into_iter().flat_map(|record| &record.attributes);
        let recorded = recorded.filter(|(_, kept)| matches!(kept.value, Some(Stored::Digest(_)))).map(|(path, _)| path);
        // Proxmox shows only a placeholder for what is write-only.
        let is_readable = |path: &&String| self.schema().field(path).is_some_and(|field| !field.write_only);
        for path in declared.chain(recorded).filter(is_readable) {
            let Some(value) = live.attributes.get(path).map(Value::unmarked) else { continue };
            // A name may be too short to be scrubbed, but a title has it in quotes.
            if value.as_str().is_some() && live.title.contains(&value.to_string()) {
                Arc::make_mut(live).title = live.title.replace(&value.to_string(), Value::SENSITIVE_TEXT);
            }
            reader.secrets().add_marked(&value.marked(Marks::SENSITIVE));
        }
        Ok(observation)
    }
}
