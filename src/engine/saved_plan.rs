//! Holding an apply to the plan that was shown or saved before it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::lock::LockedStack;
use super::{Error, Result, Selection, Workspace};
use crate::model::Digests;
use crate::plan::{Consent, Options, Plan, ReviewedPlan};

const MOST_LISTED: usize = 10;
const WAY_FORWARD: &str = "run `pxctl plan` again and look at it, or name the manifests with -f";

/// Slow, salted digests of what a plan was made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct InputDigests {
    salt: String,
    files: String,
    variables: String,
}

/// What is kept of a plan between runs. It holds no secret. The default allows no change at all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedPlan {
    pub selection: Selection,
    #[serde(rename = "outline")]
    pub reviewed_plan: ReviewedPlan,
    /// The fingerprint of the cluster's root CA.
    pub cluster: String,
    /// If it has these, it fits only the very same manifests and variables.
    pub inputs: Option<InputDigests>,
    /// The stack's name, which may come from a variable.
    pub stack: Option<String>,
    /// The state's lineage, if that owned anything. The environment may name another state by now.
    pub lineage: Option<String>,
    /// An apply has begun on it and has not finished. Its selection still holds, and its changes no longer do.
    #[serde(default)]
    pub begun: bool,
}

impl SavedPlan {
    /// Whether it has this selection, and holds an apply to no change at all.
    pub fn allows_nothing_in(&self, selection: &Selection) -> bool {
        self.selection == *selection && self.reviewed_plan.is_empty() && !self.begun
    }
}

/// A plan that came before an apply. Either way, the apply has to be of the same stack, state and cluster.
pub enum EarlierPlan {
    /// The apply may do no more than it showed.
    Limit(SavedPlan),
    /// The user reviews the apply's own plan instead.
    Superseded(SavedPlan),
}

impl EarlierPlan {
    pub fn saved(&self) -> &SavedPlan {
        let (Self::Limit(saved) | Self::Superseded(saved)) = self;
        saved
    }

    /// The changes that the apply may not go beyond.
    pub(super) fn limit(&self) -> Option<&ReviewedPlan> {
        match self {
            Self::Limit(saved) if !saved.begun => Some(&saved.reviewed_plan),
            _ => None,
        }
    }
}

impl Workspace {
    /// Digests of every file that has been read, and of the variables. A plan reads further files, so those of a
    /// [`SavedPlan`] have to be taken before it is made.
    pub fn input_digests(&self, salt: &str) -> InputDigests {
        let mut files = Sha256::new();
        for file in self.stack.sources.iter().filter(|file| !file.confidential) {
            files.update(Sha256::digest(file.text.as_bytes()));
        }
        let mut read: Vec<[u8; 32]> =
            self.stack.files_read.read_so_far().into_iter().map(|(_, digest)| digest).collect();
        read.sort_unstable();
        read.iter().for_each(|digest| files.update(digest));
        let digests = Digests::new(salt);
        InputDigests {
            salt: salt.to_owned(),
            files: digests.of_bytes(&files.finalize()),
            variables: digests.of_bytes(self.stack.given().as_bytes()),
        }
    }

    pub(super) fn refuse_other_inputs(&self, saved: &SavedPlan) -> Result<()> {
        let Some(then) = &saved.inputs else { return Ok(()) };
        let now = self.input_digests(&then.salt);
        let what = if now.files != then.files {
            "the manifests changed since the plan was saved"
        } else if now.variables != then.variables {
            "the variables are not those of the saved plan"
        } else {
            return Ok(());
        };
        Err(Error::refused(format!("nothing was changed: {what}"))
            .hint("a saved plan holds no --var values; give them again, or make a new plan"))
    }
}

impl LockedStack<'_> {
    /// A variable or the environment may pick another stack, state or cluster than it did for the plan.
    pub fn refuse_other_stack(&self, saved: &SavedPlan) -> Result<()> {
        let Workspace { name, state, .. } = self.session.workspace;
        let is_other_cluster = !saved.cluster.is_empty() && saved.cluster != self.session.connection.fingerprint;
        let other = match (&saved.stack, &saved.lineage) {
            (Some(stack), _) if stack != name => format!("stack {stack}, and this is {name}"),
            _ if is_other_cluster => "another cluster".to_owned(),
            (_, Some(lineage)) if self.stored_header.as_ref().is_none_or(|header| header.lineage != *lineage) => {
                format!("another state than the state {state}")
            }
            _ => return Ok(()),
        };
        Err(Error::refused(format!("nothing was changed: the plan that was shown was for {other}")).hint(WAY_FORWARD))
    }

    /// Refuses a `plan` that goes beyond `limit`. It was made with `selection` and `options`.
    pub async fn refuse_excess(
        &self,
        limit: &ReviewedPlan,
        plan: &Plan,
        selection: &Selection,
        options: &Options,
    ) -> Result<()> {
        let secrets = &self.session.workspace.frontend.secrets;
        let mut excess = limit.exceeded_by(plan, None, secrets);
        // The other consents only allow what a plan shows anyway, but that to restart adds to it.
        if !excess.is_empty() && plan.shown().any(|change| change.restart) {
            let mut options = options.clone();
            options.consents.0.retain(|(consent, _)| *consent != Consent::Restart);
            if let Ok((without_restarts, _)) = self.session.plan(&self.state, selection, &options).await {
                excess = limit.exceeded_by(plan, Some(&without_restarts), secrets);
            }
        }
        if excess.is_empty() {
            return Ok(());
        }
        let error = Error::refused("nothing more was changed: this goes beyond the plan that was shown");
        Err(error.hints(excess.into_iter().take(MOST_LISTED)).hint(WAY_FORWARD))
    }
}
