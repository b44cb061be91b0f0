//! Taking the stack's guests off a node, and keeping them off until that is undone.

use super::lock::LockedStack;
use super::{ApplyOutcome, Approver, Error, PlanRequest, Result, Workspace};
use crate::model::{Address, InstanceKey, Key, KindName, safe};
use crate::plan::{self, Options};
use crate::resource::preflight::choices;

/// What a drain has done, and what is still on its node.
pub struct DrainOutcome {
    pub apply: ApplyOutcome,
    /// The stack's own.
    pub remaining: Vec<Address>,
    /// Those of others, as far as the caller can see them.
    pub others: Vec<Key>,
}

impl Workspace {
    /// Moves the stack's guests off `node`, and changes nothing else about them. Later plans keep off that node, even
    /// if some could not be moved.
    pub async fn drain(&self, node: &str, request: &PlanRequest, approver: &dyn Approver) -> Result<DrainOutcome> {
        self.with_lock(async |locked| {
            locked.require_node(node)?;
            let is_new = locked.state.header.drained.insert(node.to_owned());
            let options = Options { drain: Some(node.to_owned()), ..request.options() };
            let (mut plan, mut values) = locked.session.plan(&locked.state, &request.selection, &options).await?;
            // The outputs stay those of the last apply.
            plan.output_changes.clear();
            let plan = locked.review_operation(plan, request.approval_code.as_deref(), approver).await?;
            locked.save_header().await?;
            if is_new {
                locked.add_node_to_history("drain", node).await;
            }
            let report = locked.carry_out(&plan, &mut values).await?;
            let interrupted = self.frontend.interrupt.is_cancelled();
            let apply = ApplyOutcome { report, deferred: plan.deferred(), interrupted, ..ApplyOutcome::default() };
            let cluster = locked.session.connection.reader.relist().await?;
            let mut outcome = DrainOutcome { apply, remaining: Vec::new(), others: Vec::new() };
            for key in plan::listed_on(&cluster, node) {
                match locked.state.records.at(&key) {
                    Some(record) => outcome.remaining.push(record.address.clone()),
                    None => outcome.others.push(key),
                }
            }
            Ok(outcome)
        })
        .await
    }

    /// Ends the drain of `node`, and moves nothing. Returns whether it was drained.
    pub async fn undo_drain(&self, node: &str) -> Result<bool> {
        self.with_lock(async |locked| {
            if !locked.state.header.drained.remove(node) {
                return locked.require_node(node).map(|()| false);
            }
            locked.save_header().await?;
            locked.add_node_to_history("undrain", node).await;
            Ok(true)
        })
        .await
    }
}

impl LockedStack<'_> {
    fn require_node(&self, node: &str) -> Result<()> {
        let cluster = self.session.connection.reader.cluster();
        if cluster.nodes.contains_key(node) {
            return Ok(());
        }
        let hint = choices(node, "nodes", cluster.nodes.keys().map(String::as_str));
        Err(Error::failed(format!("the cluster has no node `{}`", safe(node))).hint(hint))
    }

    /// A node has no block, and its name need not be a valid label, so it stands in the history as a key.
    async fn add_node_to_history(&self, action: &str, node: &str) {
        let (kind, label) = ("cluster".to_owned(), KindName::NODE.to_string());
        let address = Address { module: Vec::new(), kind, label, key: InstanceKey::Name(node.to_owned()) };
        self.writer().add_to_history(action, &address, &Key::new(KindName::NODE, node), None).await;
    }
}
