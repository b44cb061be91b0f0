//! Planning and applying for one call, over a state that lasts no longer than the call.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{ProviderState, Resource};
use crate::apply::{Applier, ApplierInputs};
use crate::ephemeral::{Environment, Leases};
use crate::eval::{Stack, Values};
use crate::model::{Digests, Key, Record, Selector};
use crate::plan::{self, Action, Change, Consent, Consents, Context, Id, Options, Plan, Records};
use crate::pulumi::fault::{Fault, Result};
use crate::pulumi::log::Status;
use crate::pulumi::names;
use crate::pulumi::provider::{Connection, PARALLELISM, Provider};
use crate::pve;
use crate::resource::{Goal, Query, Reader};
use crate::state::{Header, Origin, Store};

/// The variables that give consents, for one run. Each lists VMIDs, or resources as `Interface:vmbr1`.
const VARIABLES: [(Consent, &str); 4] = [
    (Consent::Restart, "PXCTL_RESTART"),
    (Consent::Replace, "PXCTL_REPLACE"),
    (Consent::Overwrite, "PXCTL_OVERWRITE"),
    (Consent::TakeOver, "PXCTL_TAKE_OVER"),
];

/// One call to the provider.
pub struct Call<'a> {
    pub provider: &'a Provider,
    /// Cancelled by `Cancel`, and when the engine stops waiting for the reply.
    pub interrupt: CancellationToken,
}

pub struct CallSession<'a> {
    pub call: &'a Call<'a>,
    pub connection: &'a Connection,
    pub reader: Reader,
    pub header: Header,
    pub digests: Digests,
    pub records: Records,
    pub options: Options,
    pub store: Store,
    urn: String,
}

impl Resource {
    /// Whether the environment gives this consent for it.
    pub fn is_allowed(&self, provider: &Provider, consent: Consent, key: &Key) -> bool {
        let variable =
            VARIABLES.iter().find(|(own, _)| *own == consent).and_then(|(_, name)| provider.environment.get(*name));
        let names = |word: &str| word == self.mention() || key.vmid().is_some_and(|vmid| word == vmid.to_string());
        variable.is_some_and(|list| list.split(',').map(str::trim).any(names))
    }

    /// A name alone could mean resources of several kinds.
    fn mention(&self) -> String {
        format!("{}:{}", names::pascal(self.kind.name()), self.name)
    }

    fn import_command(&self, key: &Key) -> String {
        let (token, name) = (names::resource_token(self.kind.schema()), crate::render::shell_word(&self.name));
        format!("pulumi import {token} {name} {}", crate::render::shell_word(key.id()))
    }

    /// Why a change cannot be made as things are.
    pub fn objection(&self, change: &Change) -> Option<Fault> {
        let advice = |need: &plan::RequiredConsent| {
            let id = if let Id::Number(vmid) = need.id { vmid.to_string() } else { self.mention() };
            let is_taken = matches!(change.action, Action::Adopt | Action::Overwrite);
            match (&change.key, VARIABLES.iter().find(|(consent, _)| *consent == need.consent)) {
                (Some(key), _) if is_taken => {
                    let other = if key.vmid().is_some() { "vmid" } else { "name" };
                    let consent = if need.consent == Consent::TakeOver {
                        format!("PXCTL_TAKE_OVER={id} ")
                    } else {
                        String::new()
                    };
                    format!("choose another {other}, or take this one with `{consent}{}`", self.import_command(key))
                }
                (_, variable) => {
                    format!("to allow that, set {}={id} for this run", variable.map_or("", |(_, name)| name))
                }
            }
        };
        let pending = change
            .diff
            .foreign
            .iter()
            .map(|attribute| format!("someone's pending change of {} would take effect", attribute.path));
        let reasons = change.reasons.iter().chain(&change.diff.interruption).cloned().chain(pending);
        let is_barred = change.action == Action::Conflict || change.missing().next().is_some();
        is_barred
            .then(|| Fault::failed(reasons.chain(change.missing().take(1).map(advice)).collect::<Vec<_>>().join("\n")))
    }
}

impl<'a> CallSession<'a> {
    /// `urn` is the resource in whose name messages are logged.
    pub async fn open(call: &'a Call<'a>, stack: &str, urn: &str, creates: bool) -> Result<Self> {
        let connection = call.provider.connection().await?;
        let reader = if creates { connection.creating_reader().await? } else { connection.reader().await? };
        // Pulumi encrypts the digests, so their salt need not be random.
        let header = Header {
            stack: stack.to_owned(),
            lineage: "pulumi".to_owned(),
            salt: stack.to_owned(),
            origin: Origin::default(),
        };
        let options = Options { later_round: true, ..Options::default() };
        let (digests, records, store) = (Digests::new(&header.salt), Records::default(), Store::in_memory()?);
        Ok(Self { call, connection, reader, header, digests, records, options, store, urn: urn.to_owned() })
    }

    /// For a resource that Pulumi's state has.
    pub async fn resume(call: &'a Call<'a>, resource: &Resource, provider_state: &ProviderState) -> Result<Self> {
        let mut call_session = Self::open(call, &resource.stack, &resource.urn, false).await?;
        call_session.admit(resource, provider_state).await?;
        Ok(call_session)
    }

    /// Takes in a resource's record, with the consents that there are for it.
    pub async fn admit(
        &mut self,
        resource: &Resource,
        ProviderState { record, cluster, .. }: &ProviderState,
    ) -> Result<()> {
        let provider = self.call.provider;
        if *cluster != self.connection.cluster
            && provider.environment.get("PXCTL_CLAIM") != Some(&self.connection.cluster)
        {
            let is = &self.connection.cluster;
            return Err(Fault::failed(format!(
                "{} is on another cluster: its root CA is {cluster}, and this one's is {is}\n\
                 check the endpoint; if it is the same cluster, run `pulumi refresh` with PXCTL_CLAIM={is}",
                record.key
            )));
        }
        self.add(Record { address: resource.address.clone(), ..record.clone() }).await?;
        // A consent to overwrite is about pending changes here. Only an import takes an object.
        self.grant(resource, &record.key, &[Consent::Restart, Consent::Replace, Consent::Overwrite]);
        Ok(())
    }

    /// Allows what the environment gives of `consents`, and any loss, which Pulumi has shown and asked about by now.
    pub fn grant(&mut self, resource: &Resource, key: &Key, consents: &[Consent]) {
        let provider = self.call.provider;
        let given = consents.iter().copied().filter(|consent| resource.is_allowed(provider, *consent, key));
        given.chain([Consent::AllowDestroy]).for_each(|consent| self.allow(consent, resource));
    }

    pub async fn add(&mut self, record: Record) -> Result<()> {
        self.store.put([&record]).await?;
        self.records.insert(record);
        Ok(())
    }

    pub fn allow(&mut self, consent: Consent, resource: &Resource) {
        self.options.consents.0.push((consent, Id::Selector(Selector::from(resource.address.clone()))));
    }

    pub fn context(&self) -> Context<'_> {
        let Self { reader, header, records, digests, options, .. } = self;
        Context { reader, header, records, digests, options }
    }

    pub fn engine(&self) -> Applier<'_> {
        let provider = self.call.provider;
        Applier::new(ApplierInputs {
            client: &self.connection.client,
            reader: &self.reader,
            store: &self.store,
            header: &self.header,
            digests: &self.digests,
            watcher: Arc::new(Status { log: provider.log.clone(), urn: self.urn.clone() }),
            interrupt: self.call.interrupt.clone(),
            parallelism: PARALLELISM,
            shared_limits: provider.shared_limits.clone(),
        })
    }

    /// These stacks have no ephemerals.
    fn leases() -> Leases {
        let connect = Arc::new(|_: &_| Err(pve::Error::other("there is no ephemeral to connect for")));
        Leases::new(Environment { environment: Default::default(), folder: Default::default(), connect })
    }

    pub async fn plan<'s>(&self, stack: &'s Stack) -> plan::Result<(Plan, Values<'s>)> {
        let mut values = Values::new(stack, false);
        let plan = plan::plan(&self.context(), &mut values, &Self::leases()).await?;
        plan.notes().for_each(|note| self.call.provider.log.note(&self.urn, note.text));
        Ok((plan, values))
    }

    pub async fn apply(&self, plan: &Plan, values: &mut Values<'_>) -> Result<()> {
        if let Some(change) = plan.shown().find(|change| change.action == Action::Deferred) {
            return Err(Fault::failed(format!("it cannot be changed now: {}", change.reasons.join("; "))));
        }
        let report = self.engine().apply(plan, &self.records, values, &Self::leases()).await?;
        let several = plan.changes.len() > 1;
        let line = |(address, why): &(_, _)| {
            let message = Fault::from(why).message();
            if several { format!("{address}: {message}") } else { message }
        };
        let faults: Vec<String> =
            report.stopped.iter().map(line).chain(report.diagnostics.iter().map(|it| it.message.clone())).collect();
        if faults.is_empty() { Ok(()) } else { Err(Fault::failed(faults.join("\n"))) }
    }

    /// The records as an apply has left them.
    pub async fn stored(&self) -> Result<BTreeMap<Key, Record>> {
        Ok(self.store.snapshot().await?.records)
    }

    /// Gives a guest the marker of `record`, if it is still the one that is meant. Says whether it was.
    pub async fn mark(
        &self,
        resource: &Resource,
        record: &Record,
        is_it: impl Fn(&crate::resource::Live) -> bool,
    ) -> Result<bool> {
        let (reader, key) = (self.connection.reader().await?.renewed(true), &record.key);
        let seen = resource.kind.observe(&reader, &Query { key, goal: Goal::Mark, record: Some(record) }).await?;
        let Some(live) = seen.live().filter(|live| is_it(live)) else { return Ok(false) };
        let change = Change::marking(
            resource.address.clone(),
            resource.kind,
            key,
            live,
            &self.header.stack,
            &Consents::default(),
        );
        self.engine().silent().mark(&change, record.clone(), true).await.map_err(|stop| Fault::from(&stop))?;
        Ok(true)
    }
}
