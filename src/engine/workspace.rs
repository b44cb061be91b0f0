//! A stack on this machine: its manifests, its name, and where its state is.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::capture::Baseline;
use super::other_stacks::{Own, StoredStacks};
use super::{Error, Event, Frontend, Result, Simulator};
use crate::eval::Variables;
use crate::eval::{Inputs, Sandboxed, Stack, Survey};
use crate::manifest::Buffers;
use crate::model::Diagnostic;
use crate::resource::machine::SECRET_FILES;
use crate::state::{Location, Remote};

/// Beside the first manifest, the folder of all that pxctl keeps on this machine.
pub(super) const FOLDER: &str = ".pxctl";
/// Within `.pxctl`, the folder of everything that a stack writes when its cluster is simulated.
pub(super) const SANDBOX: &str = "sandbox";
/// Within that, the folder of the states.
const STATES: &str = "states";

/// The manifests to load, and the values of their variables.
#[derive(Clone)]
pub struct Manifests {
    /// Files, or folders of them.
    pub paths: Vec<PathBuf>,
    /// Texts that stand in for files, as an editor has them.
    pub buffers: Buffers,
    pub inputs: Inputs,
    pub variables: Variables,
}

/// Where a stack's state is to be kept.
#[derive(Clone)]
pub enum StateSpec {
    /// In `.pxctl`, beside the first manifest.
    Default,
    File(PathBuf),
    Remote(Remote),
}

/// All that says which stack is meant.
#[derive(Clone)]
pub struct StackSpec {
    pub manifests: Manifests,
    /// Overrides the name that the manifests have or imply.
    pub name: Option<String>,
    /// Not used with a `simulator`, since whatever state it names may be a real one.
    pub state: StateSpec,
    pub simulator: Option<Rc<dyn Simulator>>,
    pub parallelism: usize,
    /// The most requests to one endpoint at once.
    pub connections: usize,
}

/// Manifests that have been read and evaluated without a cluster.
pub struct Loaded {
    pub stack: Stack,
    pub survey: Survey,
}

/// A stack that is open. Its methods are the use cases, and it holds no connection and no lock between them.
pub struct Workspace {
    pub(super) frontend: Frontend,
    pub(super) spec: StackSpec,
    pub stack: Stack,
    pub survey: Survey,
    pub name: String,
    /// `.pxctl` beside the manifest.
    pub(super) folder: PathBuf,
    /// With a simulated cluster, the folder that gets the state and every file.
    pub(super) sandbox_folder: Option<PathBuf>,
    pub state: Location,
    /// Where the state is, or would be if it were kept in a file.
    pub state_file: PathBuf,
}

fn load(frontend: &Frontend, manifests: &Manifests) -> Result<Loaded> {
    let stack = Stack::load(&manifests.paths, &manifests.buffers, &manifests.inputs, frontend.secrets.clone());
    frontend.notice(Event::Loaded(&stack.sources));
    let survey = stack.survey(manifests.variables)?;
    Ok(Loaded { stack, survey })
}

/// Checks manifests without a cluster or a state.
pub fn validate(frontend: &Frontend, manifests: &Manifests) -> Result<Loaded> {
    let loaded = load(frontend, manifests)?;
    let diagnostics = [loaded.survey.duplicates.clone(), loaded.survey.check_diagnostics()].concat();
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(Error::Invalid(diagnostics));
    }
    diagnostics.iter().for_each(|warning| frontend.notice(Event::Warning(warning)));
    Ok(loaded)
}

fn stack_name(spec: &StackSpec, survey: &Survey) -> Result<String> {
    let implied = match &spec.manifests.paths[..] {
        [path] if path.is_dir() => {
            path.canonicalize().ok().and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()))
        }
        [path] => path.file_stem().map(|stem| stem.to_string_lossy().into_owned()),
        _ => None,
    };
    let name = spec.name.clone().or(survey.name.clone()).or(implied.filter(|_| !survey.name_is_unknown));
    let fix = "set `stack:` in a manifest, give any variable in it a value, or pass --stack";
    match name {
        Some(name) if Stack::is_valid_name(&name) => Ok(name),
        Some(name) => Err(Error::failed(format!("`{name}` cannot name a stack: {}", Stack::NAME_RULE)).hint(fix)),
        None => Err(Error::failed("the stack has no name").hint(fix)),
    }
}

/// The usual place of the state of stack `name`. `folder` is a `.pxctl`.
pub(super) fn state_file(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.db"))
}

/// The same under `--sandbox`.
pub(super) fn simulated_state_file(folder: &Path, name: &str) -> PathBuf {
    state_file(&folder.join(SANDBOX).join(STATES), name)
}

impl Workspace {
    /// Loads the manifests. It reads neither the cluster nor the state.
    pub fn open(frontend: &Frontend, spec: StackSpec) -> Result<Self> {
        let Loaded { mut stack, survey } = load(frontend, &spec.manifests)?;
        let name = stack_name(&spec, &survey)?;
        let first = spec.manifests.paths.first().map_or(Path::new(""), PathBuf::as_path);
        let folder = if first.is_dir() { first } else { first.parent().unwrap_or(Path::new("")) }.join(FOLDER);
        let is_simulated = spec.simulator.is_some();
        let sandbox_folder = spec.simulator.as_ref().map(|simulator| simulator.folder(&folder));
        let baseline = spec.simulator.as_ref().and_then(|simulator| simulator.baseline());
        if let Some(sandbox_folder) = &sandbox_folder {
            let secret_files = std::path::absolute(sandbox_folder.join(SECRET_FILES));
            let secret_files = secret_files.map_err(|error| Error::io("find", &folder, error))?;
            let is_its_own = |it: &&Baseline| it.state.header.as_ref().is_some_and(|header| header.stack == name);
            let withheld = baseline.filter(is_its_own).map(|it| it.withheld.clone()).unwrap_or_default();
            stack.sandbox = Some(Sandboxed::new(secret_files, withheld));
        }
        let state_file = match &spec.state {
            _ if let Some(sandbox_folder) = &sandbox_folder => state_file(&sandbox_folder.join(STATES), &name),
            StateSpec::File(path) => path.clone(),
            StateSpec::Default | StateSpec::Remote(_) => state_file(&folder, &name),
        };
        let state = match &spec.state {
            StateSpec::Remote(remote) if !is_simulated => {
                Location::Remote { remote: remote.clone(), stack: name.clone() }
            }
            _ => Location::File(state_file.clone()),
        };
        let own = Own { state: state.clone(), folder: folder.clone(), is_simulated };
        stack.other_stacks = match baseline {
            Some(baseline) => baseline.other_stacks.clone(),
            None => Some(Arc::new(StoredStacks::new(frontend, Some(own)))),
        };
        Ok(Self { frontend: frontend.clone(), spec, stack, survey, name, folder, sandbox_folder, state, state_file })
    }

    /// The same stack, from its manifests as they are now.
    pub fn reopen(&self) -> Result<Self> {
        Self::open(&self.frontend, self.spec.clone())
    }

    pub fn is_simulated(&self) -> bool {
        self.spec.simulator.is_some()
    }

    /// Refuses to write a result over one of the files that the stack is made of.
    pub fn refuse_overwriting(&self, path: &Path) -> Result<()> {
        let Ok(resolved) = path.canonicalize() else { return Ok(()) };
        let mut own = self.stack.sources.iter().map(|file| &file.path).chain([&self.state_file]);
        if own.any(|file| file.canonicalize().is_ok_and(|file| file == resolved)) {
            let name = &self.name;
            return Err(Error::failed(format!("{} is part of stack {name}, and would be overwritten", path.display())));
        }
        Ok(())
    }

    /// The manifest's folder.
    pub(super) fn home(&self) -> &Path {
        self.folder.parent().unwrap_or(Path::new(""))
    }
}
