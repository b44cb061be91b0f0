//! `import`: the block goes into the manifest first, and then the marker onto the object.
//!
//! In that order, a run that dies in between leaves a plan that asks to adopt, never one that would destroy.

use std::path::{Path, PathBuf};

use super::args::ImportArgs;
use super::console::Console;
use super::failure::{Exit, Failure, Outcome, Result};
use super::memory::{Memory, write_atomically};
use super::session::{Session, with_session};
use super::workspace::{Variables, Workspace};
use crate::kinds::{self, Case, Desired, Goal, Kind, Live, Query, Seen};
use crate::manifest::{Format, add_resource};
use crate::model::{Address, Digests, InstanceKey, Key, Record, Value, is_identifier};
use crate::plan::{Change, Consent, Id, Records, Standing, settled, standing};
use crate::render::{draft, safe};
use crate::schema::{Field, Leaves, decode, is_within};

pub async fn import(console: &Console, args: ImportArgs) -> Outcome {
    let kind = kinds::by_name(&args.kind).ok_or_else(|| {
        Failure::new(format!("`{}` cannot be imported; the kinds are {}", args.kind, kinds::names().join(", ")))
    })?;
    let key = kind
        .key(&args.id)
        .ok_or_else(|| Failure::new(format!("`{}` is not a VMID, which is a number from 100", args.id)))?;
    let memory = Memory::recall(&args.place)?;
    let first = memory.place.paths.first().cloned().unwrap_or_default();
    let holds_manifests = |folder: &Path| {
        folder.read_dir().into_iter().flatten().flatten().any(|entry| Format::of(&entry.path()).is_some())
    };
    let new = if first.is_dir() {
        Some(first.join("cluster.yaml")).filter(|_| !holds_manifests(&first))
    } else {
        Some(first)
    };
    let new = new.filter(|path| !path.exists());
    if let Some(path) = &new {
        std::fs::write(path, "").map_err(|error| Failure::io("create", path, error))?;
    }
    let outcome = async {
        let workspace = Workspace::load_and_leave(
            console,
            &Memory::new(memory.place.clone(), None),
            &args.place,
            Variables::Required,
        )?;
        with_session(console, &workspace, async |session| take(session, &args, kind, &key).await).await
    };
    let outcome = outcome.await;
    if let Some(path) = new.filter(|path| path.metadata().is_ok_and(|file| file.len() == 0)) {
        // Nothing went into the manifest that was made for it.
        _ = std::fs::remove_file(path);
    }
    outcome
}

async fn take(session: &mut Session<'_>, args: &ImportArgs, kind: &'static dyn Kind, key: &Key) -> Outcome {
    let (console, workspace) = (session.console, session.workspace);
    let store = workspace.lock()?;
    let snapshot = store.snapshot()?;
    let header = workspace.header(&snapshot, &session.cluster)?;
    let (digests, records) = (Digests::new(&header.salt), Records::new(snapshot.records));
    if !snapshot.unfinished.is_empty() {
        session.engine(&store, &header, &digests).recover(&snapshot.unfinished).await?;
        session.refresh().await?;
    }
    let seen = kind.observe(&session.reader, &Query { key, goal: Goal::Mark, record: records.at(key) }).await?;
    let live = match &seen {
        Seen::Present(live) => live,
        Seen::Absent(_) => {
            let mut keys = kind.list(&session.reader).await?;
            keys.sort();
            let ids: Vec<&str> = keys.iter().take(12).map(Key::id).collect();
            let failure = Failure::new(format!("there is no {} {}", kind.name(), args.id));
            return Err(if ids.is_empty() { failure } else { failure.hint(format!("there are {}", ids.join(", "))) });
        }
        Seen::Blocked(reason) | Seen::Unavailable { reason, .. } => return Err(Failure::new(reason)),
    };
    let standing = standing(kind, live, records.at(key));
    let own = records.at(key).filter(|_| standing.is_ours());
    if let Some(record) = own.filter(|record| record.confirmed && workspace.stack.declares(&record.address)) {
        console.print(&format!("{key} is {} already.\n", safe(&record.address)));
        return Ok(Exit::Done);
    }
    let (address, bound) = address(workspace, &records, args, kind, key, live)?;
    let mut change = Change::marking(address.clone(), kind, key, live, &header.stack, &args.choices.consents());
    if matches!(standing, Standing::Marked(_)) && !change.is_granted(Consent::TakeOver) {
        let failure = Failure::refusal(format!("{key} is {}, {}", live.title, standing.describe(&header.stack)));
        return Err(failure.hint(format!(
            "release it there with `pxctl state rm`, or pass --take-over {}",
            Id::of(&address, Some(key))
        )));
    }
    let former = records.of(&address, None).filter(|record| record.key != *key);
    if let Some(former) = former {
        let seen =
            kind.observe(&session.reader, &Query { key: &former.key, goal: Goal::Mark, record: Some(former) }).await?;
        if !matches!(seen, Seen::Absent(_))
            && seen.live().is_none_or(|live| crate::plan::standing(kind, live, Some(former)).is_ours())
        {
            return Err(Failure::refusal(format!("{address} is {} already", former.key))
                .hint("release that with `pxctl state rm` first"));
        }
    }
    let cluster = session.reader.cluster();
    let case = Case::new(Goal::Mark, key, &seen, &cluster, &digests);
    change.diff = kind.diff(&case);
    super::state::allow_pending(&change)?;
    kind.check(&session.reader, &case, &mut change.diff).await?;
    change.diff.problems.first().map_or(Ok(()), |problem| Err(Failure::new(&problem.message)))?;
    let edit = (!bound).then(|| Edit::make(workspace, kind, &address, live)).transpose()?;
    let marked = async {
        let reloaded = Workspace::load(console, workspace.place.clone(), &args.place, Variables::Required)?;
        let desired = reloaded
            .survey
            .instances
            .into_iter()
            .map(|(desired, _)| desired)
            .find(|desired| desired.address == address);
        let desired: Desired =
            desired.ok_or_else(|| Failure::new(format!("{address} is not in the manifests after all")))?;
        change.record = own.cloned().or_else(|| records.at(key)?.second_attempt(&address));
        let case = Case { goal: Goal::Match(&desired), ..case };
        let differences = kind.diff(&case);
        let record: Record = settled(&change, &case, &differences, change.intended(&desired, key));
        store.set_header(&header)?;
        session
            .engine(&store, &header, &digests)
            .mark(&change, Record { confirmed: own.is_some(), ..record.clone() }, true)
            .await?;
        store.swap(former.map_or(key, |former| &former.key), &record)?;
        Ok(differences.leaves.len())
    };
    let outcome: Result<usize> = marked.await;
    if let Some(edit) = edit.as_ref().filter(|_| outcome.is_err()) {
        write_atomically(&edit.path, &edit.before).map_err(|error| Failure::io("restore", &edit.path, error))?;
    }
    let differences = outcome?;
    let written = edit.map_or("which the manifest already has".to_owned(), |edit| {
        format!("and added its block to {}", edit.path.display())
    });
    console.print(&safe(console.secrets.scrub(&format!("Imported {} as {address}, {written}.", live.title))));
    console.print(if differences > 0 { "\nThe manifest differs from it; `pxctl plan` shows how.\n" } else { "\n" });
    Ok(Exit::Done)
}

/// The address that the object gets, and whether the manifests have that already.
fn address(
    workspace: &Workspace,
    records: &Records,
    args: &ImportArgs,
    kind: &dyn Kind,
    key: &Key,
    live: &Live,
) -> Result<(Address, bool)> {
    let instances = &workspace.survey.instances;
    let at = |label: &str| Address {
        module: Vec::new(),
        kind: kind.name().to_owned(),
        label: label.to_owned(),
        key: InstanceKey::None,
    };
    let asked = args.label.as_ref().map(|label| {
        let address = format!("{}.{label}", kind.name()).parse().or_else(|_| label.parse::<Address>());
        address
            .ok()
            .filter(|address| address.kind == kind.name())
            .ok_or_else(|| Failure::new(format!("`{label}` is not a label: use letters, digits, `_` and `-`")))
    });
    let asked = asked.transpose()?;
    if let Some((desired, _)) = instances.iter().find(|(_, stated)| stated.as_ref() == Some(key)) {
        let fits = desired.address.kind == kind.name() && asked.as_ref().is_none_or(|asked| *asked == desired.address);
        return if fits {
            Ok((desired.address.clone(), true))
        } else {
            Err(Failure::refusal(format!("the manifest gives {key} to {}", desired.address)))
        };
    }
    let is_free = |address: &Address| {
        !workspace.stack.declares(address) && records.of(address, None).is_none_or(|record| record.key == *key)
    };
    match asked {
        Some(asked) if instances.iter().any(|(desired, stated)| desired.address == asked && stated.is_none()) => {
            Ok((asked, true))
        }
        Some(asked) if is_free(&asked) && asked == at(&asked.label) => Ok((asked, false)),
        Some(asked) => Err(Failure::new(format!("{asked} is taken, or is not a block that can be added"))
            .hint("choose another label with --as")),
        None => {
            let name = live
                .leaves
                .text("name")
                .or(live.leaves.text("hostname"))
                .filter(|name| is_identifier(name) && !name.starts_with("x-"));
            let words = key.id().split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            let fallback = [kind.name()].into_iter().chain(words).collect::<Vec<_>>().join("_");
            let address = name.into_iter().chain([fallback.as_str()]).map(at).find(is_free);
            address
                .map(|address| (address, false))
                .ok_or_else(|| Failure::new("both of its usual labels are taken").hint("choose one with --as"))
        }
    }
}

/// A manifest that has had a block added.
struct Edit {
    path: PathBuf,
    before: Vec<u8>,
}

impl Edit {
    fn make(workspace: &Workspace, kind: &dyn Kind, address: &Address, live: &Live) -> Result<Self> {
        let path = workspace.stack.manifests.first().cloned().unwrap_or_default();
        let before = std::fs::read(&path).map_err(|error| Failure::io("read", &path, error))?;
        let body = draft(kind.schema(), &statable(kind, address, kind.export(live)));
        let after =
            add_resource(&before, Format::of(&path).unwrap_or(Format::Yaml), kind.name(), &address.label, &body);
        let after = after.map_err(|why| Failure::io("add the block to", &path, why))?;
        write_atomically(&path, &after).map_err(|error| Failure::io("write", &path, error))?;
        Ok(Self { path, before })
    }
}

/// Leaves out what a manifest could not state, such as a value from a newer Proxmox. That stays unmanaged.
fn statable(kind: &dyn Kind, address: &Address, mut leaves: Leaves) -> Leaves {
    loop {
        let (mut decoded, mut problems) = decode(kind.schema(), &leaves.to_value(kind.schema(), &|_| Value::NULL));
        problems.extend(kind.complete(address, &mut decoded));
        let before = leaves.len();
        // A fault within a row takes the whole list.
        let is_faulty = |path: &str, at: &str| {
            is_within(path, at) || is_within(at, path) && !kind.schema().field(path).is_some_and(Field::is_branch)
        };
        leaves.retain(|path, _| !problems.iter().any(|problem| is_faulty(path, &problem.path)));
        if leaves.len() == before {
            return leaves;
        }
    }
}
