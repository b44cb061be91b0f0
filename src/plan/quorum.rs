//! A cluster without quorum takes no write, so a plan defers all its work.

use super::{Action, Change, Context, Reason};
use crate::pve::JsonExt;

/// Asks for the quorum only if there is something to do. It takes `Sys.Audit` on `/` to be told.
pub(super) async fn defer_if_lost(context: &Context<'_>, changes: &mut [Change]) {
    let is_affected =
        |change: &Change| !change.is_unread && (change.action == Action::Deferred || change.action.is_work());
    if !changes.iter().any(is_affected) {
        return;
    }
    let status = context.reader.get("/cluster/status").await;
    let is_lost = |rows: &crate::pve::Json| {
        rows.rows().iter().any(|row| row.text("type") == Some("cluster") && !row.flag("quorate"))
    };
    let cluster = context.reader.cluster();
    let (online, all) = (cluster.online_nodes().count(), cluster.nodes.len());
    for change in changes.iter_mut().filter(|change| is_affected(change) && !change.is_collision()) {
        match &status {
            Ok(rows) if is_lost(rows) => change.defer(Reason::NoQuorum),
            // A QDevice or extra votes can keep the quorum of so few.
            Err(_) if online * 2 <= all => change.diff.note(format!(
                "only {online} of {all} nodes are online, so the cluster may have no quorum and take no change"
            )),
            _ => {}
        }
    }
}
