//! What Terraform has done on this machine and in guests, so that the first apply repeats and rotates none of it.

use std::collections::HashMap;

use super::{ImportOutcome, Skipped, TerraformInstance};
use crate::engine::Result;
use crate::engine::lock::LockedStack;
use crate::model::{Address, Record};
use crate::resource::{AnyKind, Desired};

/// Something of an instance in Terraform's state that a block of `kind` with the same label would do again.
pub struct Work {
    pub kind: &'static dyn AnyKind,
    /// The secret or the content that the state has.
    pub value: Option<String>,
}

/// One block that takes such work over.
pub struct Handover<'a> {
    pub instance: &'a TerraformInstance,
    work: &'a Work,
    pub desired: Desired,
}

impl LockedStack<'_> {
    /// The blocks of the manifests that stand for the work of `instances`.
    pub(super) fn handovers<'a>(&self, instances: &'a [TerraformInstance]) -> Vec<Handover<'a>> {
        let workspace = self.session.workspace;
        let blocks = workspace.stack.blocks();
        let known: HashMap<&Address, &Desired> =
            workspace.survey.instances.iter().map(|(it, _)| (&it.address, it)).collect();
        let mut handovers = Vec::new();
        for (instance, work) in instances.iter().flat_map(|it| it.work.iter().map(move |work| (it, work))) {
            let declared = |suffix: String| {
                let block = format!("{}.{}.{}{suffix}", instance.module, work.kind.name(), instance.name);
                let address = block.trim_start_matches('.').parse::<Address>().ok()?.with_key(instance.key.clone());
                blocks.contains(&address.block()).then_some(address)
            };
            let is_numbered = work.kind.capabilities().local.is_some_and(|local| local.is_numbered());
            let numbered = (1..).map_while(|number| declared(format!("_{number}")).filter(|_| is_numbered));
            for address in declared(String::new()).into_iter().chain(numbered) {
                // The keys of a group may not be known before a plan.
                let desired =
                    known.get(&address).map_or_else(|| Desired::blank(&address), |desired| (*desired).clone());
                handovers.push(Handover { instance, work, desired });
            }
        }
        handovers
    }

    pub(super) async fn hand_over(&self, handovers: &[Handover<'_>], outcome: &mut ImportOutcome) -> Result<()> {
        let (reader, writer) = (&self.session.connection.reader, self.writer());
        if !handovers.is_empty() {
            self.store.set_header(&self.state.header).await?;
        }
        let mut made: Vec<Address> = Vec::new();
        for Handover { instance, work, desired } in handovers {
            let Some(local) = work.kind.capabilities().local else { continue };
            let address = &desired.address;
            if self.state.records.of(address, None).is_none() && !made.contains(address) {
                let record = match local.take_over(reader, desired, work.value.as_deref(), &self.state.digests) {
                    Ok(record) if self.state.records.at(&record.key).is_some() => {
                        Err(format!("the stack has {} under another address", record.key))
                    }
                    record => record,
                };
                match record {
                    Ok(record) => {
                        let record = Record { confirmed: true, ..record };
                        self.store.put([&record]).await?;
                        writer.add_to_history("import", address, &record.key, None).await;
                        made.push(address.clone());
                    }
                    Err(why) => {
                        outcome.not_handed_over.push(Skipped { what: address.to_string(), why });
                        continue;
                    }
                }
            }
            outcome.handed_over.push((instance.address.clone(), address.clone()));
        }
        Ok(())
    }
}
