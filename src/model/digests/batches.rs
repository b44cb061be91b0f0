//! One slow digest for many secrets, which shows at the price of one that none of them has changed.
//!
//! To test a guess against it takes guessing every secret of the batch, and is as slow as against a single digest. A
//! batch is split in four, again and again, so that a few changes take a few more digests to find.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Digests, Fingerprint, fingerprint};
use crate::model::Value;

const PARTS: u8 = 4;
/// Fewer secrets are checked one by one.
const SMALLEST: usize = 4;

/// The digest of each batch, by a hash of its members' own digests. Losing it costs only time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchDigests(BTreeMap<String, String>);

/// Recorded digests in their order, each with the secret that it may be of.
struct Batch<'a> {
    members: Vec<(&'a str, Option<Fingerprint>)>,
    depth: usize,
}

impl<'a> Batch<'a> {
    /// Returns `None` if they are too few.
    fn new(mut members: Vec<(&'a str, Option<Fingerprint>)>, depth: usize) -> Option<Self> {
        members.sort_unstable();
        members.dedup();
        (members.len() >= SMALLEST).then_some(Self { members, depth })
    }

    fn name(&self) -> String {
        let hash = self.members.iter().fold(Sha256::new(), |hash, (digest, _)| hash.chain_update(digest));
        hex::encode(&hash.finalize()[..16])
    }

    /// Returns `None` unless every secret is at hand.
    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut hash = Sha256::new_with_prefix("batch");
        for (_, fingerprint) in &self.members {
            hash.update(fingerprint.as_ref()?);
        }
        Some(hash.finalize().into())
    }

    /// Which part a member is in depends on its digest alone, so a new member changes only the batches above it.
    fn parts(&self) -> impl Iterator<Item = Self> {
        let part_of = |digest: &str| Sha256::digest(digest).get(self.depth).map(|byte| byte % PARTS);
        (0..PARTS).filter_map(move |part| {
            let members = self.members.iter().filter(|(digest, _)| part_of(digest) == Some(part));
            Self::new(members.copied().collect(), self.depth + 1)
        })
    }
}

impl Digests {
    /// Learns which of these recorded digests are those of the values beside them, as far as the batches show it.
    pub async fn recognize<'a>(&self, recorded: impl Iterator<Item = (&'a str, &'a Value)>) {
        let members = recorded.map(|(digest, value)| (digest, Some(fingerprint(value))));
        let mut open = Vec::from_iter(Batch::new(members.collect(), 0));
        while let Some(batch) = open.pop() {
            if let Some((stored, fingerprint)) = self.0.batches.0.get(&batch.name()).zip(batch.fingerprint())
                && *stored == self.in_background(fingerprint).await
            {
                self.known()
                    .extend(batch.members.iter().filter_map(|(digest, of)| Some(((*of)?, (*digest).to_owned()))));
            } else {
                open.extend(batch.parts());
            }
        }
    }

    /// The batches to store for these sets of recorded digests, each of which a later plan will `recognize` at once.
    pub async fn batches(&self, sets: Vec<Vec<&str>>) -> BatchDigests {
        let secrets: HashMap<String, Fingerprint> = self.known().iter().map(|(of, it)| (it.clone(), *of)).collect();
        let member = |digest| (digest, secrets.get(digest).copied());
        let mut open: Vec<Batch> =
            sets.into_iter().filter_map(|set| Batch::new(set.into_iter().map(member).collect(), 0)).collect();
        let mut batches = BTreeMap::new();
        while let Some(batch) = open.pop() {
            let name = batch.name();
            match (self.0.batches.0.get(&name), batch.fingerprint()) {
                (Some(stored), _) => _ = batches.insert(name, stored.clone()),
                (None, Some(fingerprint)) => _ = batches.insert(name, self.in_background(fingerprint).await),
                (None, None) => {}
            }
            open.extend(batch.parts());
        }
        BatchDigests(batches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_batch_vouches_for_unchanged_secrets_and_for_no_other() {
        let mut values: Vec<Value> = (0..24).map(|number| format!("secret {number}").into()).collect();
        let writer = Digests::new("salt");
        let recorded: Vec<String> = values.iter().map(|value| writer.of_value(value)).collect();
        let batches = writer.batches(vec![recorded.iter().map(String::as_str).collect()]).await;
        let recognized = async |values: &[Value]| {
            let reader = Digests::with_batches("salt", batches.clone());
            reader.recognize(recorded.iter().map(String::as_str).zip(values)).await;
            let known = reader.known().clone();
            let found: Vec<Option<String>> = values.iter().map(|it| known.get(&fingerprint(it)).cloned()).collect();
            let computed = known.len() - found.iter().flatten().count();
            (found, computed)
        };
        assert_eq!(recognized(&values).await, (recorded.iter().cloned().map(Some).collect(), 1));

        values[0] = "changed".into();
        values.swap(1, 2);
        let (found, _) = recognized(&values).await;
        assert_eq!(found[..3], [None, None, None]);
        assert!(found.iter().zip(&recorded).all(|(found, digest)| found.as_ref().is_none_or(|it| it == digest)));
        assert!(found.iter().flatten().count() >= SMALLEST);
    }
}
