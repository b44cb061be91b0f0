//! The arguments of `pxctl drain`.

use clap::Args;

use super::shared::{Ids, flatten, ids};
use super::{Format, StackArgs};
use crate::engine::{PlanRequest, Selection};
use crate::plan::{Consent, Consents};

#[derive(Args)]
pub struct DrainArgs {
    /// The node to empty
    pub node: String,
    /// Let applies use the node again. Moves nothing
    #[arg(long, conflicts_with_all = ["restart", "overwrite", "target", "exclude", "approve"])]
    pub undo: bool,
    /// Do not ask. This is never consent to a restart
    #[arg(short, long, visible_alias = "auto-approve")]
    pub yes: bool,
    /// Shut this down to move it, if that is the only way; ID may also be a group, a module or the stack
    #[arg(long, value_name = "ID", value_parser = ids)]
    restart: Vec<Ids>,
    /// Activate someone else's pending changes on this by restarting it
    #[arg(long, value_name = "ID", value_parser = ids)]
    overwrite: Vec<Ids>,
    /// Move only this, and what it depends on
    #[arg(long, value_name = "ID", value_parser = ids)]
    target: Vec<Ids>,
    /// Leave this where it is, and what depends on it
    #[arg(long, value_name = "ID", value_parser = ids)]
    exclude: Vec<Ids>,
    /// Grant every consent of the plan that printed this code. It fits no other
    #[arg(long, value_name = "CODE")]
    approve: Option<String>,
    /// With json, stdout has one event on each line
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

impl DrainArgs {
    pub fn request(&self) -> PlanRequest {
        let mut consents = Consents::default();
        for (consent, uses) in [(Consent::Restart, &self.restart), (Consent::Overwrite, &self.overwrite)] {
            consents.0.extend(flatten(uses).into_iter().map(|id| (consent, id)));
        }
        let (targets, excludes) = (flatten(&self.target), flatten(&self.exclude));
        let selection = Selection { targets, excludes, ..Selection::default() };
        PlanRequest { selection, consents, approval_code: self.approve.clone() }
    }
}
