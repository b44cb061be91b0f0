//! Whether a state is this stack's. A copy of a folder or of a manifest must not act on the original's objects.

use super::{Error, Result, Workspace};
use crate::model::count;
use crate::state::{Header, Location, Mismatch, Origin, Snapshot};

impl Workspace {
    /// A name that comes from a file's is `cluster` in many a repository, and in a database those would be one stack.
    /// So manifests that keep none of its objects are not taken for that stack's.
    pub(super) fn refuse_name_clash(&self, owned: usize, kept: usize) -> Result<()> {
        let is_implied = self.spec.name.is_none() && self.survey.name.is_none();
        if !is_implied || self.state.path().is_some() || owned == 0 || kept > 0 {
            return Ok(());
        }
        let state = &self.state;
        let owned = count(owned, "object");
        Err(Error::refused(format!("the state {state} owns {owned} that these manifests know nothing of"))
            .hint("to start a new stack, set `stack:` with a name of its own, or pass --stack")
            .hint(format!("if it is the same stack, set `stack: {}`", self.name)))
    }

    /// The origin that a state at this location gets from this run. `cluster` is the fingerprint of the root CA.
    pub(super) fn origin_at(&self, state: &Location, cluster: &str) -> Origin {
        let files = [&self.stack.manifests[..], &self.spec.manifests.inputs.files].concat();
        let cluster = self.baseline().map_or(cluster, |baseline| &baseline.identity);
        Origin::new(state.path(), self.home(), &files, cluster.to_owned())
    }

    /// The header that the state has or will get. A copy of a folder or of a manifest is refused here.
    pub(super) fn header(&self, snapshot: &Snapshot, cluster: &str) -> Result<Header> {
        self.header_at(&self.state, snapshot, cluster)
    }

    /// The same for a state that is kept elsewhere than the stack's own.
    pub(super) fn header_at(&self, state: &Location, snapshot: &Snapshot, cluster: &str) -> Result<Header> {
        let origin = self.origin_at(state, cluster);
        let Some(recorded) = &snapshot.header else { return Ok(Header::new(&self.name, origin)) };
        let name = &recorded.stack;
        let another = "to start a new stack, give the copy another `stack:` name or pass --stack, and give its guests other VMIDs";
        let (why, how_to_start_anew) = match recorded.origin.mismatch(&origin, self.home()) {
            // A state that owns nothing has nothing to protect.
            None if *name == self.name => return Ok(Header { origin, ..recorded.clone() }),
            _ if snapshot.records.is_empty() => return Ok(Header::new(&self.name, origin)),
            None => (
                format!("the state {state} is that of stack {name}, not {}", self.name),
                "to start a new stack, give it a state of its own",
            ),
            Some(Mismatch::Elsewhere { was }) => (
                format!("the state of stack {name} belongs at {}, so this folder looks like a copy", was.display()),
                "to start a new stack, delete .pxctl in this copy, and give it another `stack:` name and other VMIDs",
            ),
            Some(Mismatch::LeavesOut { file }) => (
                format!(
                    "stack {name} includes {}, which this run leaves out, so this looks like a copy of a manifest",
                    file.display()
                ),
                another,
            ),
            Some(Mismatch::OtherCluster { was, is }) => (
                format!("stack {name} is on another cluster: its root CA is {was}, and this one's is {is}"),
                "check the endpoint; to start a new stack on this cluster, pass --stack with another name",
            ),
        };
        Err(Error::refused(why)
            .hint(how_to_start_anew)
            .hint("if it is the same stack, run `pxctl state claim` with the same flags"))
    }
}
