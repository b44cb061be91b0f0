//! Reading the outputs of other stacks, for the data source that gives them. It takes no lock.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::Frontend;
use super::workspace::{FOLDER, simulated_state_file, state_file};
use crate::data::{OtherStacks, StackReference};
use crate::eval::Stack;
use crate::model::{Secrets, Value};
use crate::schema::Problem;
use crate::state::{Location, Remote, Snapshot, Store};

/// The stack that is reading.
pub struct Own {
    pub state: Location,
    /// `.pxctl` beside its manifest.
    pub folder: PathBuf,
    pub is_simulated: bool,
}

/// The states that a run can reach.
pub struct StoredStacks {
    /// Absent if the front end keeps the state itself.
    own: Option<Own>,
    environment: Arc<HashMap<String, String>>,
    secrets: Secrets,
}

fn is_same_state(one: &Location, other: &Location) -> bool {
    let resolved = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    match (one, other) {
        (Location::File(one), Location::File(other)) => resolved(one) == resolved(other),
        _ => one.to_string() == other.to_string(),
    }
}

impl StoredStacks {
    pub fn new(frontend: &Frontend, own: Option<Own>) -> Self {
        Self { own, environment: frontend.environment.clone(), secrets: frontend.secrets.clone() }
    }

    fn is_simulated(&self) -> bool {
        self.own.as_ref().is_some_and(|own| own.is_simulated)
    }

    /// A simulated run reads only what another simulated run has written: in the folder that `path` leads to, or else
    /// in its own.
    fn locate_simulated(own: &Own, name: &str, path: Option<&Path>) -> Location {
        let folder = match path {
            Some(path) if path.is_dir() => path.join(FOLDER),
            Some(path) if let Some(parent) = path.parent().filter(|parent| parent.ends_with(FOLDER)) => {
                parent.to_owned()
            }
            _ => own.folder.clone(),
        };
        Location::File(simulated_state_file(&folder, name))
    }

    fn locate(&self, stack: &StackReference) -> Result<Location, Problem> {
        let name = stack.name;
        if !Stack::is_valid_name(name) {
            return Err(Problem::new("name", format!("`{name}` cannot name a stack: {}", Stack::NAME_RULE)));
        }
        let url = stack.state.filter(|state| Remote::is_meant_by(state));
        let remote = url.map(Remote::parse).transpose().map_err(|cause| Problem::new("state", cause))?;
        let path = stack.state.filter(|_| url.is_none()).map(|path| stack.folder.join(path));
        let own_remote = self.own.as_ref().and_then(|own| own.state.remote()).cloned();
        Ok(match (&self.own, remote, path) {
            (Some(own), _, path) if own.is_simulated => Self::locate_simulated(own, name, path.as_deref()),
            (_, Some(remote), _) => {
                let remote = remote.with_credentials(own_remote.as_slice(), &self.environment, &self.secrets);
                Location::Remote { remote, stack: name.to_owned() }
            }
            (_, _, Some(path)) if path.is_dir() => Location::File(state_file(&path.join(FOLDER), name)),
            (_, _, Some(path)) => Location::File(path),
            _ if let Some(remote) = own_remote => Location::Remote { remote, stack: name.to_owned() },
            (Some(own), ..) => Location::File(state_file(&own.folder, name)),
            (None, ..) => return Err(Problem::new("", "set `state`, to say where that stack keeps its state")),
        })
    }

    /// Refuses a state that is not, or is no longer, that of the stack `name`.
    fn check(&self, name: &str, state: &Location, snapshot: &Snapshot) -> Result<(), Problem> {
        match (&snapshot.header, &snapshot.pushed_to) {
            (None, _) if self.is_simulated() => {
                let message = format!("--sandbox reads no real state, and there is no simulated state {state}");
                Err(Problem::new("", message).hint(format!("apply stack {name} with --sandbox first")))
            }
            (None, _) => Err(Problem::new("", format!("there is no state {state}"))
                .hint("check `name` and `state`, and apply that stack first")),
            (Some(header), _) if header.stack != name => {
                Err(Problem::new("", format!("the state {state} is that of stack {}, not {name}", header.stack)))
            }
            (_, Some(remote)) => {
                Err(Problem::new("", format!("the state {state} was pushed to {remote}, and may be behind"))
                    .hint("name that in `state`"))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl OtherStacks for StoredStacks {
    async fn outputs(&self, stack: &StackReference<'_>) -> Result<BTreeMap<String, Value>, Problem> {
        let state = self.locate(stack)?;
        if self.own.as_ref().is_some_and(|own| is_same_state(&own.state, &state)) {
            return Err(Problem::new("", "a stack cannot read its own outputs"));
        }
        let snapshot = Store::read(&state).await.map_err(|error| {
            let problem = Problem::new("", error.to_string());
            match error.hint() {
                Some(hint) => problem.hint(hint),
                None => problem,
            }
        })?;
        self.check(stack.name, &state, &snapshot)?;
        let public = snapshot.outputs.into_iter().filter(|(_, output)| !output.sensitive);
        Ok(public.map(|(name, output)| (name, Value::from_json(&output.value))).collect())
    }
}
