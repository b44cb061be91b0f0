//! A cluster without quorum takes no write, so a plan defers all its work.

use std::sync::Arc;

use super::{Action, Change, Context, Reason};
use crate::pve::{Json, JsonExt, Result};
use crate::resource::Reader;

/// `None` if the caller is not told. It takes `Sys.Audit` on `/`.
async fn status(reader: &Reader) -> Result<Arc<Option<Json>>> {
    reader.once("quorum", async { Ok(reader.get("/cluster/status").await.ok()) }).await
}

/// Asks for the quorum while a change is being `checked`, which spares the plan a round trip at its end.
pub(super) async fn ask_during<T>(reader: &Reader, checked: impl Future<Output = T>) -> T {
    tokio::join!(checked, status(reader)).0
}

/// Asks for the quorum only if there is something to do.
pub(super) async fn defer_if_lost(context: &Context<'_>, changes: &mut [Change]) {
    let is_affected =
        |change: &Change| !change.is_unread && (change.action == Action::Deferred || change.action.is_work());
    if !changes.iter().any(is_affected) {
        return;
    }
    let status = status(context.reader).await.unwrap_or_default();
    let is_lost =
        |rows: &Json| rows.rows().iter().any(|row| row.text("type") == Some("cluster") && !row.flag("quorate"));
    let cluster = context.reader.cluster();
    let (online, all) = (cluster.online_nodes().count(), cluster.nodes.len());
    for change in changes.iter_mut().filter(|change| is_affected(change) && !change.is_collision()) {
        match &*status {
            Some(rows) if is_lost(rows) => change.defer(Reason::NoQuorum),
            // A QDevice or extra votes can keep the quorum of so few.
            None if online * 2 <= all => change.diff.note(format!(
                "only {online} of {all} nodes are online, so the cluster may have no quorum and take no change"
            )),
            _ => {}
        }
    }
}
