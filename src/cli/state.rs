//! The `state` commands, and `output`.

use std::collections::BTreeMap;

use super::args::{Choices, Format, OutputArgs, StateCommand, Target};
use super::console::Console;
use super::failure::{Exit, Failure, Outcome, Result};
use super::sensitive::Sensitive;
use super::session::{Session, with_session};
use super::transfer::{Direction, transfer};
use super::workspace::{Variables, Workspace};
use crate::kinds;
use crate::model::{Address, Diagnostic, Digests, InstanceKey, Key, Record, Selector, Stored, Value};
use crate::plan::{Change, Consent, Id, ownership};
use crate::render::{count, json_line, output_lines, pretty_json, safe};
use crate::resource::{Goal, Observation, Proof, Query, ResourceContext};
use crate::state::{Header, Snapshot, Store};

async fn read(console: &Console, target: &Target) -> Result<Snapshot> {
    let workspace = Workspace::recall(console, target, Variables::Optional)?;
    let mut snapshot = workspace.read(console).await?;
    // What was marked since the last apply is still in the state.
    let sensitive = Sensitive::of(&workspace, console, &snapshot);
    for record in snapshot.records.values_mut() {
        sensitive.conceal_record(record);
    }
    Ok(snapshot)
}

fn not_found<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Failure {
    Failure {
        exit: Exit::Error,
        diagnostics: vec![Diagnostic::error(format!("the state has no {what}{name}")).suggest(name, known)],
    }
}

fn matching(snapshot: &Snapshot, selector: &Selector) -> Result<Vec<Record>> {
    let records: Vec<Record> =
        snapshot.records.values().filter(|record| selector.matches(&record.address)).cloned().collect();
    let known: Vec<String> = snapshot.records.values().map(|record| record.address.to_string()).collect();
    if records.is_empty() {
        Err(not_found("", &selector.to_string(), known.iter().map(String::as_str)))
    } else {
        Ok(records)
    }
}

pub async fn output(console: &Console, args: OutputArgs) -> Outcome {
    let outputs = read(console, &args.place).await?.outputs;
    let text = match (&args.name, args.format) {
        (None, Format::Text) => output_lines(&outputs),
        (None, Format::Json) => {
            pretty_json(&outputs.into_iter().map(|(name, output)| (name, output.value)).collect::<serde_json::Value>())
        }
        (Some(name), format) => {
            let output =
                outputs.get(name).ok_or_else(|| not_found("output ", name, outputs.keys().map(String::as_str)))?;
            // A script would take the placeholder for the value.
            if output.sensitive {
                return Err(Failure::new(format!("output {name} is sensitive, and pxctl stores no secret")));
            }
            match output.value.as_str().filter(|_| format == Format::Text) {
                Some(text) => text.lines().map(|line| safe(line).replace("\\t", "\t") + "\n").collect(),
                None => json_line(&output.value),
            }
        }
    };
    console.print(&text);
    Ok(Exit::Done)
}

pub async fn run(console: &Console, command: StateCommand) -> Outcome {
    let place = match &command {
        StateCommand::List(target) => return Ok(list(console, &read(console, target).await?)),
        StateCommand::Show { address, place } => {
            return Ok(show(console, &matching(&read(console, place).await?, &address.clone().into())?));
        }
        StateCommand::Push(args) => return transfer(console, args, Direction::Push).await,
        StateCommand::Pull(args) => return transfer(console, args, Direction::Pull).await,
        StateCommand::Claim(place) => return claim(console, place).await,
        StateCommand::Mv { place, .. } | StateCommand::Rm { place, .. } | StateCommand::Rebuild { place, .. } => place,
    };
    let workspace = Workspace::recall(console, place, Variables::Optional)?;
    with_session(console, &workspace, async |session| {
        let (store, snapshot) = workspace.lock(console).await?;
        match &command {
            StateCommand::Mv { from, to, choices, .. } => {
                rename(session, &store, &snapshot, (from, to), choices).await?
            }
            StateCommand::Rm { address, choices, .. } => {
                let header = workspace.header(&snapshot, &session.cluster)?;
                for record in matching(&snapshot, address)? {
                    remark(session, &store, &header, &record, None, choices).await?;
                    console.print(&format!(
                        "Released {} ({}); it stays as it is.\n",
                        safe(&record.address),
                        safe(&record.key)
                    ));
                }
            }
            StateCommand::Rebuild { lineage, .. } => rebuild(session, &store, &snapshot, lineage.as_deref()).await?,
            _ => {}
        }
        Ok(Exit::Done)
    })
    .await
}

async fn claim(console: &Console, target: &Target) -> Outcome {
    let workspace = Workspace::recall(console, target, Variables::Optional)?;
    with_session(console, &workspace, async |session| {
        let store = workspace.lock_at(console, &workspace.state).await?;
        let header = store.snapshot().await?.header;
        let header = header.ok_or_else(|| Failure::new(format!("there is no state {} to claim", workspace.state)))?;
        let origin = workspace.origin_at(&workspace.state, &session.cluster);
        store.set_header(&Header { stack: workspace.name.clone(), origin, ..header }).await?;
        store.set_pushed_to(None).await?;
        console.print(&format!("Stack {} now belongs to this folder, these files and this cluster.\n", workspace.name));
        Ok(Exit::Done)
    })
    .await
}

fn list(console: &Console, snapshot: &Snapshot) -> Exit {
    let mut records: Vec<&Record> = snapshot.records.values().collect();
    records.sort_by_key(|record| &record.address);
    let width = records.iter().map(|record| record.address.to_string().chars().count()).max().unwrap_or(0);
    let line = |record: &Record| {
        format!(
            "{:width$}  {}{}\n",
            safe(&record.address),
            safe(record.key.id()),
            if record.confirmed { "" } else { "  (unfinished)" }
        )
    };
    console.print(&records.into_iter().map(line).collect::<String>());
    Exit::Done
}

fn show(console: &Console, records: &[Record]) -> Exit {
    for record in records {
        let mut text = format!("{} is {}\n", safe(&record.address), safe(&record.key));
        let flags = [("lifecycle.protect", record.protect), ("lifecycle.retain", record.retain)];
        let width = record.attributes.keys().map(String::len).chain([17]).max().unwrap_or(0);
        for (path, kept) in &record.attributes {
            let value = match &kept.value {
                Some(Stored::Value(json)) => Value::from_json(json).to_string(),
                Some(Stored::Digest(_)) => Value::SENSITIVE_TEXT.to_owned(),
                None => "(being written)".to_owned(),
            };
            text += &format!("  {:width$}  {}\n", safe(path), safe(value));
        }
        flags.iter().filter(|(_, on)| *on).for_each(|(path, _)| text += &format!("  {path:width$}  true\n"));
        console.print(&text);
    }
    Exit::Done
}

/// Refuses to write a marker where that would activate someone's pending changes, unless that is allowed.
pub fn allow_pending(change: &Change) -> Result<()> {
    let paths: Vec<&str> = change.diff.foreign.iter().map(|attribute| attribute.path.as_str()).collect();
    if paths.is_empty() || change.is_granted(Consent::Overwrite) {
        return Ok(());
    }
    let failure = Failure::refusal(format!(
        "writing the marker of {} would activate pending changes of {}",
        change.address,
        paths.join(", ")
    ));
    Err(failure.hint(format!(
        "apply or revert them in the web UI, or pass --overwrite {}",
        Id::of(&change.address, change.key.as_ref())
    )))
}

/// Replaces a record by `successor` or by nothing, and makes the object's marker say the same if it is still ours.
async fn remark(
    session: &Session<'_>,
    store: &Store,
    header: &Header,
    record: &Record,
    successor: Option<Record>,
    choices: &Choices,
) -> Result<()> {
    let kind = kinds::by_name(&record.address.kind)
        .ok_or_else(|| Failure::new(format!("{} is of an unknown kind", record.address)))?;
    let (key, digests, cluster) = (&record.key, Digests::new(&header.salt), session.reader.cluster());
    let observation = kind.observe(&session.reader, &Query { key, goal: Goal::Mark, record: Some(record) }).await?;
    match &observation {
        Observation::Present(live)
            if kind.capabilities().proof() == Proof::Marker && ownership(kind, live, Some(record)).is_ours() =>
        {
            let mut change =
                Change::marking(record.address.clone(), kind, key, live, &header.stack, &choices.consents());
            let resource = ResourceContext {
                record: Some(record),
                ..ResourceContext::new(Goal::Mark, key, &observation, &cluster, &digests)
            };
            change.diff = kind.diff(&resource);
            allow_pending(&change)?;
            session
                .engine(store, header, &digests)
                .mark(&change, successor.clone().unwrap_or(record.clone()), successor.is_some())
                .await?;
        }
        Observation::Blocked(reason) | Observation::Unavailable { reason, .. }
            if kind.capabilities().proof() == Proof::Marker =>
        {
            session.console.warn(format!("the marker of {} could not be changed: {reason}", record.address));
        }
        _ => {}
    }
    match &successor {
        Some(successor) => store.put([successor]).await?,
        None => store.remove(key).await?,
    }
    let engine = session.engine(store, header, &digests);
    match &successor {
        Some(successor) => engine.add_to_history("move", &successor.address, key, Some(&record.address)).await,
        None => engine.add_to_history("release", &record.address, key, None).await,
    }
    Ok(())
}

async fn rename(
    session: &Session<'_>,
    store: &Store,
    snapshot: &Snapshot,
    (from, to): (&Address, &Address),
    choices: &Choices,
) -> Result<()> {
    let header = session.workspace.header(snapshot, &session.cluster)?;
    if from.kind != to.kind {
        return Err(Failure::new(format!("a {} cannot become a {}", from.kind, to.kind)));
    }
    let mut moves = BTreeMap::new();
    for record in matching(snapshot, &from.clone().into())? {
        let whole_group = from.key == InstanceKey::None && to.key == InstanceKey::None;
        let address = if whole_group { to.with_key(record.address.key.clone()) } else { to.clone() };
        if moves.insert(address.clone(), record).is_some() {
            return Err(Failure::new(format!("several objects would become {address}")));
        }
    }
    if let Some(holder) = snapshot.records.values().find(|record| moves.contains_key(&record.address)) {
        return Err(Failure::new(format!("{} is {} already", holder.address, holder.key)));
    }
    for (address, record) in moves {
        remark(session, store, &header, &record, Some(Record { address: address.clone(), ..record.clone() }), choices)
            .await?;
        session.console.print(&format!("Moved {} to {}.\n", safe(&record.address), safe(address)));
    }
    Ok(())
}

async fn rebuild(session: &Session<'_>, store: &Store, snapshot: &Snapshot, lineage: Option<&str>) -> Result<()> {
    let workspace = session.workspace;
    let mut markers = session.console.interruptible(kinds::markers(&session.reader)).await??;
    markers.retain(|_, marker| marker.stack == workspace.name && marker.issued_for.is_some());
    let mut lineages: BTreeMap<&str, usize> = BTreeMap::new();
    markers.values().for_each(|marker| *lineages.entry(&marker.lineage).or_default() += 1);
    let Some(lineage) = lineage.filter(|lineage| lineages.contains_key(lineage)) else {
        let why = lineage.map_or("name the lineage to restore".to_owned(), |lineage| {
            format!("no guest of stack {} has the lineage {lineage}", workspace.name)
        });
        return Err(Failure::new(why)
            .hints(lineages.iter().map(|(lineage, guests)| format!("{lineage} is on {}", count(*guests, "guest")))));
    };
    let header = workspace.header(snapshot, &session.cluster)?;
    if header.lineage != lineage
        && snapshot.records.values().any(|record| record.key.vmid().is_some() && record.confirmed)
    {
        return Err(Failure::refusal(format!("this state already owns guests of another lineage, {}", header.lineage))
            .hint("move it away first"));
    }
    let restore = |(vmid, marker): (&u32, &crate::resource::Marker)| {
        let record = Record::new(Key::guest(*vmid), marker.address.parse().ok()?);
        Some(Record {
            token: marker.token.clone(),
            confirmed: true,
            protect: marker.protect,
            retain: marker.retain,
            ..record
        })
    };
    let known =
        |record: &Record| snapshot.records.get(&record.key).is_some_and(|present| present.token == record.token);
    let records: Vec<Record> = markers
        .iter()
        .filter(|(_, marker)| marker.lineage == lineage)
        .filter_map(restore)
        .filter(|r| !known(r))
        .collect();
    let (digests, header) = (Digests::new(&header.salt), Header { lineage: lineage.to_owned(), ..header });
    store.set_header(&header).await?;
    store.put(&records).await?;
    let engine = session.engine(store, &header, &digests);
    for record in &records {
        engine.add_to_history("restore", &record.address, &record.key, None).await;
    }
    let others = "Other objects carry no marker, so the next plan asks to adopt them.";
    session.console.print(&format!(
        "Restored {} of stack {}. {others}\n",
        count(records.len(), "guest"),
        workspace.name
    ));
    Ok(())
}
