//! The digests in the records, grouped as a plan meets their secrets: one wave of blocks at a time.

use std::collections::HashMap;

use super::Context;
use crate::eval::Stack;
use crate::model::{Record, Selector, Stored};
use crate::resource::Desired;

fn digests(record: &Record) -> impl Iterator<Item = (&String, &str)> {
    record.attributes.iter().filter_map(|(path, kept)| match &kept.value {
        Some(Stored::Digest(digest)) => Some((path, digest.as_str())),
        _ => None,
    })
}

/// Finds out at once which secrets of one wave's instances are as recorded.
pub(super) async fn recognize<'a>(context: &Context<'a>, instances: impl Iterator<Item = &'a Desired>) {
    let recorded = instances.flat_map(|desired| {
        let digests = context.records.of(&desired.address, None).into_iter().flat_map(digests);
        digests.filter_map(|(path, digest)| Some((digest, desired.attributes.get(path)?)))
    });
    context.digests.recognize(recorded).await;
}

/// The digests in `records`, in one set for each wave.
pub fn digests_by_wave<'r>(stack: &Stack, records: impl Iterator<Item = &'r Record>) -> Vec<Vec<&'r str>> {
    let mut wave_of: HashMap<Selector, usize> = HashMap::new();
    for (wave, nodes) in stack.graph.waves.iter().enumerate() {
        wave_of.extend(nodes.iter().filter_map(|node| Some((stack.selector(*node)?, wave))));
    }
    let mut sets = vec![Vec::new(); stack.graph.waves.len()];
    for record in records {
        if let Some(wave) = wave_of.get(&record.address.block()) {
            sets[*wave].extend(digests(record).map(|(_, digest)| digest));
        }
    }
    sets
}
