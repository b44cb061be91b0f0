//! Finding the objects that a state of Terraform names. Their values come from the cluster.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::find::{AT_ONCE, Findings, Found, Lookup, Skipped, look_up};
use super::naming::{at, label};
use super::pieces;
use crate::engine::Result;
use crate::model::{Address, InstanceKey, Key, is_identifier};
use crate::plan::Records;
use crate::resource::{AnyKind, Desired, Reader};

/// What an instance in Terraform's state stands for.
pub enum Meaning {
    /// `name` is the one that a guest should still have.
    Object { kind: &'static dyn AnyKind, key: Key, name: Option<String> },
    /// Something that a manifest declares within this object's block.
    Part(Key),
    /// Why it is skipped.
    Nothing(&'static str),
}

/// One instance of a resource in Terraform's state.
pub struct TerraformInstance {
    /// As Terraform spells it.
    pub address: String,
    /// The path of its module, which is empty at the root.
    pub module: String,
    /// The resource's label.
    pub name: String,
    pub key: InstanceKey,
    pub meaning: Meaning,
    pub work: Vec<super::Work>,
    pub pieces: Vec<super::Piece>,
    /// The write-only attributes that it has set, by their paths in pxctl.
    pub secrets: Vec<(&'static str, String)>,
}

impl TerraformInstance {
    /// The same address if the manifests have that module, and else one with the module's name in its label.
    pub(super) fn preferred_addresses(&self, kind: &str) -> Vec<Address> {
        let own = if is_identifier(&self.name) { self.name.clone() } else { label(&format!("{kind} {}", self.name)) };
        let nested = format!("{}.{kind}.{own}", self.module).parse::<Address>().ok();
        let flat = match self.module.as_str() {
            "" => own,
            module => format!("{}_{own}", label(&module.replace("module.", ""))),
        };
        let addresses = nested.into_iter().chain(is_identifier(&flat).then(|| at(kind, &flat)));
        addresses.map(|address| address.with_key(self.key.clone())).collect()
    }

    /// Why a guest that has its VMID is not the one that the state means.
    fn mismatch(&self, found: &Found) -> Option<String> {
        let Meaning::Object { name: Some(name), .. } = &self.meaning else { return None };
        let present = found.name().unwrap_or_default();
        (present != name).then(|| {
            format!("{} is named \"{present}\", not \"{name}\"; refresh the state if it is the same guest", found.key)
        })
    }
}

pub async fn find(
    instances: &[TerraformInstance],
    reader: &Reader,
    records: &Records,
    declared: &[(Desired, Option<Key>)],
) -> Result<Findings> {
    let mut findings = pieces::find(instances, reader, records, declared).await?;
    // An instance that is all piece has no object of its own.
    let covered: BTreeSet<String> = findings.covered.iter().map(|(address, _)| address.clone()).collect();
    let instances: Vec<&TerraformInstance> = instances.iter().filter(|it| !covered.contains(&it.address)).collect();
    let examine = async |instance: &TerraformInstance| match &instance.meaning {
        Meaning::Object { kind, key, .. } => look_up(reader, records, *kind, key).await,
        _ => Ok(Lookup::Absent),
    };
    let lookups: Vec<Lookup> =
        stream::iter(instances.iter().copied()).map(examine).buffered(AT_ONCE).try_collect().await?;
    let mut keys = BTreeSet::new();
    for (instance, lookup) in instances.iter().zip(lookups) {
        let why = match (&instance.meaning, lookup) {
            (Meaning::Nothing(why), _) => (*why).to_owned(),
            (Meaning::Part(_), _) => continue,
            (Meaning::Object { key, .. }, Lookup::Absent) => format!("{key} no longer exists"),
            (_, Lookup::Unreadable(why)) => why,
            (_, Lookup::Found(found)) if let Some(why) = instance.mismatch(&found) => why,
            (_, Lookup::Found(found)) => {
                if keys.insert(found.key.clone()) {
                    let preferred = instance.preferred_addresses(found.kind.name());
                    findings.found.push(Found { preferred, secrets: instance.secrets.clone(), ..found });
                }
                continue;
            }
        };
        findings.skipped.push(Skipped { what: instance.address.clone(), why });
    }
    for instance in instances {
        if let Meaning::Part(key) = &instance.meaning
            && !keys.contains(key)
        {
            let why = format!("it is part of {key}, which is not imported from this state");
            findings.skipped.push(Skipped { what: instance.address.clone(), why });
        }
    }
    Ok(findings)
}
