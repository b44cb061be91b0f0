//! `import` and `export`.

mod blocks;
mod naming;
mod omissions;
mod select;
mod take;
mod tfstate;

use std::path::{Path, PathBuf};

use naming::Naming;
use select::{Found, Selection, Skipped};
use take::{Taking, Verdict};

use super::args::{ExportArgs, ImportArgs, Syntax};
use super::console::{Console, say};
use super::failure::{Exit, Failure, Outcome, Result};
use super::memory::Memory;
use super::rounds::while_locked;
use super::sensitive::Sensitive;
use super::session::{Ledger, Session, with_session};
use super::workspace::{Variables, Workspace};
use crate::manifest::{Format, add_blocks};
use crate::model::{Digests, Key};
use crate::plan::Records;
use crate::render::{count, safe, table};
use crate::state::{Snapshot, Store};

/// What an import is asked to take.
enum Source {
    Cluster(Selection),
    Terraform(tfstate::State),
}

fn listed(console: &Console, heading: &str, skipped: &[Skipped]) -> String {
    let row = |Skipped { what, why }: &Skipped| [what.clone(), console.secrets.scrub(why)];
    if skipped.is_empty() { String::new() } else { format!("{heading}\n{}", table(skipped.iter().map(row))) }
}

pub async fn export(console: &Console, args: ExportArgs) -> Outcome {
    let selection = Selection::new(args.kind.as_deref(), args.id.as_deref(), &args.filter)?;
    let workspace = Workspace::load_if_any(console, &args.place)?;
    with_session(console, &workspace, async |session| {
        let (mut found, mut skipped) =
            console.interruptible(selection.find(&session.reader, &Records::default(), &[])).await??;
        select::withhold(&Sensitive::of(&workspace, console, &workspace.read(console).await?), &mut found, |_| true);
        let mut naming = Naming::default();
        let named: Vec<_> = found.iter().map(|found| Ok((naming.invent(found)?, found))).collect::<Result<_>>()?;
        let omissions = console.interruptible(select::omissions(&session.reader, &found)).await??;
        let cluster = session.reader.cluster();
        let (mut claims, mut instances) = (blocks::Claims::of(&cluster, &[]), Vec::new());
        for ((address, found), omissions) in named.into_iter().zip(omissions) {
            match claims.block(found, &address) {
                Ok(block) => instances.push(claims.admit(found, block, omissions)),
                Err(why) if args.id.is_some() => return Err(Failure::new(format!("{}: {why}", found.key))),
                Err(why) => skipped.push(Skipped::of(found, why)),
            }
        }
        let instances = Vec::from_iter(&instances);
        let format = match args.format {
            Syntax::Yaml => Format::Yaml,
            Syntax::Hcl => Format::Hcl,
        };
        let text = add_blocks(b"", format, &blocks::sections(&instances, |_| false)).map_err(Failure::new)?;
        console.print(&String::from_utf8_lossy(&text));
        let remarks = listed(console, "Left out:", &skipped) + &selection.remark(found.len());
        // A manifest that is saved from here has to say what it lacks, too.
        if !text.is_empty() && !remarks.is_empty() {
            console.print(&format!("\n{}", remarks.lines().map(|line| format!("# {line}\n")).collect::<String>()));
        }
        (omissions::report(&instances) + &remarks).lines().for_each(say);
        Ok(Exit::Done)
    })
    .await
}

/// The manifest that has to be made, if there is none yet.
fn missing_manifest(first: &Path) -> Option<PathBuf> {
    let holds_manifests =
        || first.read_dir().into_iter().flatten().flatten().any(|it| Format::of(&it.path()).is_some());
    let path =
        if first.is_dir() { (!holds_manifests()).then(|| first.join("cluster.yaml"))? } else { first.to_owned() };
    (!path.exists()).then_some(path)
}

pub async fn import(console: &Console, args: ImportArgs) -> Outcome {
    let source = match &args.from_tfstate {
        Some(path) => Source::Terraform(tfstate::State::read(path)?),
        None => Source::Cluster(Selection::new(args.kind.as_deref(), args.id.as_deref(), &args.filter)?),
    };
    let place = Memory::recall(&args.place)?.place;
    let new = place.paths.first().and_then(|first| missing_manifest(first));
    if let Some(path) = &new {
        if Format::of(path).is_none() {
            let failure = Failure::new(format!("there is no {}", path.display()));
            return Err(failure.hint("to have a manifest made, name it *.yaml, *.yml or *.hcl"));
        }
        std::fs::write(path, "").map_err(|error| Failure::io("create", path, error))?;
    }
    let outcome = async {
        let workspace = Workspace::load(console, place, &args.place, Variables::Required)?;
        with_session(console, &workspace, async |session| {
            let (store, snapshot) = workspace.lock(console).await?;
            while_locked(&store, run(session, &store, snapshot, &args, &source)).await
        })
        .await
    };
    let outcome = outcome.await;
    if let Some(path) = new.filter(|path| path.metadata().is_ok_and(|file| file.len() == 0)) {
        // Nothing went into the manifest that was made for it.
        _ = std::fs::remove_file(path);
    }
    outcome
}

async fn run(
    session: &mut Session<'_>,
    store: &Store,
    snapshot: Snapshot,
    args: &ImportArgs,
    source: &Source,
) -> Outcome {
    let (console, workspace) = (session.console, session.workspace);
    let header = workspace.header(&snapshot, &session.cluster)?;
    let sensitive = Sensitive::of(workspace, console, &snapshot);
    let (digests, records) = (Digests::new(&header.salt), Records::new(snapshot.records));
    let blocks = workspace.stack.blocks();
    let kept = records.iter().filter(|record| blocks.contains(&record.address.block())).count();
    workspace.refuse_namesake(records.iter().count(), kept)?;
    if !snapshot.unfinished.is_empty() {
        session.engine(store, &header, &digests).recover(&snapshot.unfinished).await?;
        session.refresh().await?;
    }
    let ledger = Ledger { header: &header, records: &records, digests: &digests };
    let declared = &workspace.survey.instances;
    let (mut found, mut skipped): (Vec<Found>, _) = match source {
        Source::Cluster(selection) => {
            console.interruptible(selection.find(&session.reader, &records, declared)).await??
        }
        Source::Terraform(state) => console.interruptible(state.find(&session.reader, &records)).await??,
    };
    let is_stated = |key: &Key| {
        let is_recorded = records.at(key).is_some_and(|record| blocks.contains(&record.address.block()));
        is_recorded || declared.iter().any(|(_, own)| own.as_ref() == Some(key))
    };
    select::withhold(&sensitive, &mut found, |key| !is_stated(key));
    let verdicts = console.interruptible(take::judge(session, &ledger, &found, args)).await??;
    let (mut takings, mut owned) = (Vec::new(), Vec::new());
    for (found, verdict) in found.iter().zip(verdicts) {
        match verdict {
            Verdict::Take(taking) => takings.push(*taking),
            Verdict::Owned(address) if args.id.is_some() => {
                console.print(&format!("{} is {} already.\n", safe(&found.key), safe(address)))
            }
            Verdict::Owned(_) => owned.push(&found.key),
            Verdict::Refused(failure) if args.id.is_some() => return Err(failure),
            Verdict::Refused(failure) => skipped.push(Skipped::of(found, failure.to_string().replace('\n', "; "))),
        }
    }
    if args.id.is_none() {
        propose(console, &takings, &skipped, owned.len(), source);
    }
    omissions::report(&Vec::from_iter(takings.iter().filter_map(|it| it.instance.as_ref()))).lines().for_each(say);
    if args.id.is_none() {
        approve(console, args, takings.len(), &workspace.name).await?;
    }
    if !takings.is_empty() {
        Memory::new(workspace.place.clone(), None).leave()?;
    }
    let taken = take::take(session, store, &ledger, &takings, &args.place).await?;
    console.print(&match (&takings[..], args.id.is_some()) {
        ([], _) => String::new(),
        ([one], true) if taken.stopped.is_empty() => {
            let manifest = taken.manifest.as_ref().map(|path| format!("and added its block to {}", path.display()));
            let manifest = manifest.unwrap_or("which the manifest already has".to_owned());
            let line = format!("Imported {} as {}, {manifest}.", one.found.live.title, one.change.address);
            safe(console.secrets.scrub(&line)) + "\n"
        }
        _ => {
            let manifest =
                taken.manifest.as_ref().map(|path| format!(" The new blocks are in {}.", safe(path.display())));
            format!("\nImported {}.{}\n", count(taken.done.len(), "object"), manifest.unwrap_or_default())
        }
    });
    if taken.manifest.is_some() && workspace.state.path().is_none() {
        console.print(
            "The state is shared, so merge the new blocks now: to a checkout without them, these are removed.\n",
        );
    }
    if taken.differs {
        console.print("The manifest differs from the cluster; `pxctl plan` shows how.\n");
    }
    if let Source::Terraform(state) = source {
        console.print(&state.next_steps(&taken.done.iter().chain(owned).collect()));
    }
    taken.outcome()
}

fn propose(console: &Console, takings: &[Taking], skipped: &[Skipped], owned: usize, source: &Source) {
    let row = |Taking { change, found, bound, .. }: &Taking| {
        let title = found.key.vmid().map(|vmid| format!("{vmid}  {}", console.secrets.scrub(&found.live.title)));
        let remark = if *bound { "is in the manifest already" } else { "" };
        [change.address.to_string(), title.unwrap_or_else(|| found.key.id().to_owned()), remark.to_owned()]
    };
    let mut parts = vec![match takings {
        [] => "Nothing to import.\n".to_owned(),
        _ => format!("To import:\n{}", table(takings.iter().map(row))),
    }];
    parts.push(listed(console, "Skipped:", skipped));
    parts.extend((owned > 0).then(|| format!("The stack already owns {}.\n", count(owned, "object"))));
    parts.extend(if let Source::Cluster(selection) = source { Some(selection.remark(1)) } else { None });
    parts.retain(|part| !part.is_empty());
    console.print(&parts.join("\n"));
}

/// A state of Terraform names each object, as an ID does, so a script needs no `--yes` for it.
async fn approve(console: &Console, args: &ImportArgs, number: usize, stack: &str) -> Result<()> {
    let question = format!("\nTake {} into stack {stack}? Nothing restarts.", count(number, "object"));
    match console.is_interactive() {
        _ if args.yes || number == 0 => Ok(()),
        true if console.confirm(&question).await? => Ok(()),
        true => Err(Failure::new("nothing was imported")),
        false if args.from_tfstate.is_some() => Ok(()),
        false => {
            Err(Failure::new("nothing was imported: there is no terminal to ask at").hint("pass --yes to take these"))
        }
    }
}
