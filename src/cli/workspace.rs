//! A stack on this machine: its manifests, its name, and where its state is.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::args::Target;
use super::console::Console;
use super::failure::{Failure, Result};
use super::location::{as_url, without_password};
use super::memory::{Hashes, Memory, Place, make_folder};
use crate::eval::{Inputs, Sandboxed, Stack, Survey};
use crate::model::{Diagnostic, Digests};
use crate::render::count;
use crate::state::{Header, Location, Mismatch, Origin, Snapshot, Store};

/// Within `.pxctl`, the folder of everything that `--sandbox` writes.
pub const SANDBOX: &str = "sandbox";

pub struct Workspace {
    pub place: Place,
    pub stack: Stack,
    pub survey: Survey,
    pub name: String,
    /// `.pxctl` beside the manifest.
    pub folder: PathBuf,
    pub state: Location,
    /// Where the state is or would be if it is kept in a file.
    pub file: PathBuf,
    pub parallelism: usize,
}

/// Whether a command needs every variable to have a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    Required,
    Optional,
}

pub fn survey(console: &Console, place: &Place, target: &Target, variables: Variables) -> Result<(Stack, Survey)> {
    if let Some(path) = place.paths.iter().find(|path| !path.exists()).filter(|_| target.files.is_empty()) {
        return Err(Failure::new(format!("there is no {} here", path.display()))
            .hint("pass -f with a manifest, or a folder of them"));
    }
    let flag = |text: &String| {
        let pair = text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        pair.ok_or_else(|| Failure::new("--var takes NAME=VALUE"))
    };
    let environment = console
        .environment
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix("PXCTL_VAR_")?.to_owned(), value.clone())));
    let inputs = Inputs {
        environment: environment.collect(),
        files: place.var_files.clone(),
        flags: target.vars.iter().map(flag).collect::<Result<_>>()?,
    };
    let stack = Stack::load(&place.paths, &inputs, console.secrets.clone());
    console.quote_from(&stack.sources);
    let survey = stack.survey(variables == Variables::Optional)?;
    Ok((stack, survey))
}

fn name(place: &Place, survey: &Survey) -> Result<String> {
    let implied = match &place.paths[..] {
        [path] if path.is_dir() => {
            path.canonicalize().ok().and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()))
        }
        [path] => path.file_stem().map(|stem| stem.to_string_lossy().into_owned()),
        _ => None,
    };
    let name = place.stack.clone().or(survey.name.clone()).or(implied.filter(|_| !survey.name_is_unknown));
    let fix = "set `stack:` in a manifest, give any variable in it a value, or pass --stack";
    match name {
        Some(name) if Stack::is_valid_name(&name) => Ok(name),
        Some(name) => Err(Failure::new(format!("`{name}` cannot name a stack: {}", Stack::NAME_RULE)).hint(fix)),
        None => Err(Failure::new("the stack has no name").hint(fix)),
    }
}

impl Workspace {
    /// Loads the stack that a command line means. What is remembered for the next command stays as it is.
    pub fn recall(console: &Console, target: &Target, variables: Variables) -> Result<Self> {
        Self::load(console, Memory::recall(target)?.place, target, variables)
    }

    /// A stack that fails to load is remembered too, or the next bare command would be about the one before it.
    pub fn load_and_leave(console: &Console, memory: &Memory, target: &Target, variables: Variables) -> Result<Self> {
        if memory.place.paths.iter().all(|path| path.exists()) || !target.files.is_empty() {
            memory.leave()?;
        }
        Self::load(console, memory.place.clone(), target, variables)
    }

    pub fn load(console: &Console, place: Place, target: &Target, variables: Variables) -> Result<Self> {
        let (mut stack, survey) = survey(console, &place, target, variables)?;
        let name = name(&place, &survey)?;
        let first = place.paths.first().map_or(Path::new(""), PathBuf::as_path);
        let folder = if first.is_dir() { first } else { first.parent().unwrap_or(Path::new("")) }.join(".pxctl");
        let (mut states, mut named) = (folder.clone(), place.state.as_deref().or(console.default_state()));
        if place.sandbox {
            let secret_files = folder.join(SANDBOX).join("secrets");
            let secret_files =
                std::path::absolute(&secret_files).map_err(|error| Failure::io("find", &folder, error))?;
            stack.sandbox = Some(Sandboxed { secret_files });
            // Whatever state is named may be a real one.
            (states, named) = (folder.join(SANDBOX).join("states"), None);
            if place.state.is_some() {
                console.warn(format!("--state is not used: the sandbox keeps its states in {}", states.display()));
            }
        }
        named.map(without_password).transpose()?;
        let file = named.filter(|state| as_url(state).is_none());
        let file = file.map_or_else(|| states.join(format!("{name}.db")), Path::to_owned);
        let state = match named.and_then(as_url) {
            Some(url) => Location::Postgres { database: Box::new(console.database(url, target)?), stack: name.clone() },
            None => Location::File(file.clone()),
        };
        Ok(Self { place, stack, survey, name, folder, state, file, parallelism: target.parallelism.into() })
    }

    /// For a command that also works in a folder without manifests.
    pub fn load_if_any(console: &Console, target: &Target) -> Result<Self> {
        let mut place = Memory::recall(target)?.place;
        if target.files.is_empty() && !place.paths.iter().any(|path| path.exists()) {
            (place.paths, place.var_files) = Default::default();
            place.stack.get_or_insert_with(|| "cluster".to_owned());
        }
        Self::load(console, place, target, Variables::Optional)
    }

    /// Refuses to write a result over one of the files that the stack is made of.
    pub fn refuse_overwriting(&self, path: &Path) -> Result<()> {
        let Ok(resolved) = path.canonicalize() else { return Ok(()) };
        let mut own = self.stack.sources.iter().map(|file| &file.path).chain([&self.file]);
        if own.any(|file| file.canonicalize().is_ok_and(|file| file == resolved)) {
            return Err(Failure::new(format!(
                "{} is part of stack {}, and would be overwritten",
                path.display(),
                self.name
            )));
        }
        Ok(())
    }

    /// The manifest's folder.
    pub fn home(&self) -> &Path {
        self.folder.parent().unwrap_or(Path::new(""))
    }

    /// Reads the state without locking it.
    pub async fn read(&self, console: &Console) -> Result<Snapshot> {
        let snapshot = Store::read(&self.state).await?;
        self.mention_file(console, &snapshot).await;
        Ok(snapshot)
    }

    /// Locks the state, creating it if need be, and reads it. A file that was pushed is no longer the stack's.
    pub async fn lock(&self, console: &Console) -> Result<(Store, Snapshot)> {
        let store = self.lock_at(console, &self.state).await?;
        let snapshot = store.snapshot().await?;
        if let Some(database) = &snapshot.pushed_to {
            return Err(Failure::refusal(format!(
                "nothing was changed: the state {} was pushed to {database}",
                self.state
            ))
            .hint("name that in PXCTL_STATE or --state, or bring the stack back here with `pxctl state pull`")
            .hint("if that database is gone, `pxctl state claim` makes this file the stack's again"));
        }
        self.mention_file(console, &snapshot).await;
        Ok((store, snapshot))
    }

    pub async fn lock_at(&self, console: &Console, state: &Location) -> Result<Store> {
        if state.path().is_some_and(|path| path.starts_with(&self.folder)) {
            make_folder(&self.folder).map_err(|error| Failure::io("create", &self.folder, error))?;
        }
        Ok(Store::open(state, &console.person()).await?)
    }

    /// A name that comes from a file's is `cluster` in many a repository, and in a database those would be one stack.
    /// So manifests that keep none of its objects are not taken for that stack's.
    pub fn refuse_namesake(&self, owned: usize, kept: usize) -> Result<()> {
        let is_implied = self.place.stack.is_none() && self.survey.name.is_none();
        if !is_implied || self.state.path().is_some() || owned == 0 || kept > 0 {
            return Ok(());
        }
        let (state, owned) = (&self.state, count(owned, "object"));
        Err(Failure::refusal(format!("the state {state} owns {owned} that these manifests know nothing of"))
            .hint("to start a new stack, set `stack:` with a name of its own, or pass --stack")
            .hint(format!("if it is the same stack, set `stack: {}`", self.name)))
    }

    /// Someone who has just named a database may not have copied the stack there, and someone who has may forget to name it.
    async fn mention_file(&self, console: &Console, snapshot: &Snapshot) {
        if let Some(database) = &snapshot.pushed_to {
            let stale =
                Diagnostic::warning(format!("the state {} was pushed to {database}, and may be behind", self.state));
            console.report(&[
                stale.hint("name that in PXCTL_STATE or --state; `pxctl state pull` brings the stack back here")
            ]);
        }
        let is_used =
            async || Store::read(&Location::File(self.file.clone())).await.is_ok_and(|local| !local.records.is_empty());
        if snapshot.header.is_none() && self.state.path().is_none() && is_used().await {
            let (state, file) = (&self.state, self.file.display());
            console.warn(format!("the state {state} is empty, and {file} is not; `pxctl state push` copies it there"));
        }
    }

    pub fn origin_at(&self, state: &Location, cluster: &str) -> Origin {
        let files = [&self.stack.manifests[..], &self.place.var_files].concat();
        Origin::new(state.path(), self.home(), &files, cluster.to_owned())
    }

    /// The header that the state has or will get. A copy of a folder or of a manifest is refused here.
    pub fn header(&self, snapshot: &Snapshot, cluster: &str) -> Result<Header> {
        self.header_at(&self.state, snapshot, cluster)
    }

    pub fn header_at(&self, state: &Location, snapshot: &Snapshot, cluster: &str) -> Result<Header> {
        let origin = self.origin_at(state, cluster);
        let Some(recorded) = &snapshot.header else { return Ok(Header::new(&self.name, origin)) };
        let name = &recorded.stack;
        let another = "to start a new stack, give the copy another `stack:` name or pass --stack, and give its guests other VMIDs";
        let (why, anew) = match recorded.origin.mismatch(&origin, self.home()) {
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
        Err(Failure::refusal(why)
            .hint(anew)
            .hint("if it is the same stack, run `pxctl state claim` with the same flags"))
    }

    /// Digests of every file that has been read, and of the variables.
    pub fn hashes(&self, salt: &str) -> Hashes {
        let mut files = Sha256::new();
        self.stack
            .sources
            .iter()
            .filter(|file| !file.confidential)
            .for_each(|file| files.update(Sha256::digest(file.text.as_bytes())));
        let mut read: Vec<[u8; 32]> =
            self.stack.files_read.read_so_far().into_iter().map(|(_, digest)| digest).collect();
        read.sort_unstable();
        read.iter().for_each(|digest| files.update(digest));
        let digests = Digests::new(salt);
        Hashes {
            salt: salt.to_owned(),
            files: digests.of_bytes(&files.finalize()),
            variables: digests.of_bytes(self.stack.given().as_bytes()),
        }
    }
}
