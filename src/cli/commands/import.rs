//! `pxctl import`.

use async_trait::async_trait;

use crate::cli::args::ImportArgs;
use crate::cli::console::{Console, say};
use crate::cli::failure::{Exit, Outcome, Result};
use crate::cli::object_filter::scope;
use crate::cli::prompts::Asking;
use crate::cli::saved_run::SavedRun;
use crate::cli::stack_flags::StackFlags;
use crate::cli::terraform::TerraformState;
use crate::engine::import::{
    Candidate, ImportApprover, ImportOutcome, ImportProposal, ImportRequest, Instance, Scope, Skipped, Source, import,
    omission_phrases,
};
use crate::engine::{self, Decision, Error};
use crate::eval::Variables;
use crate::kinds;
use crate::render::{count, safe, table};
use crate::resource::Proof;

const NO_KIND: &str = "pxctl has no kind for the rest, such as second factors, subscriptions and Ceph's daemons.\n";
/// It is true of every guest and volume, so it is said once rather than in each block.
const NEVER_DECLARED: &str =
    "No block has the data on disks, a power state, or what Proxmox generates, such as its MACs and UUIDs.\n";

pub async fn run(console: &Console, args: ImportArgs) -> Outcome {
    let outcome = if let Some(path) = &args.from_tfstate {
        let state = TerraformState::read(path)?;
        let outcome = import_from(console, &args, Source::Terraform(&state.instances)).await?;
        console.print(&state.next_steps(&outcome));
        outcome
    } else {
        let scope = scope(args.kind.as_deref(), args.id.as_deref(), &args.filter)?;
        import_from(console, &args, Source::Cluster(&scope)).await?
    };
    outcome.into_result()?;
    Ok(Exit::Done)
}

async fn import_from(console: &Console, args: &ImportArgs, source: Source<'_>) -> Result<ImportOutcome> {
    let flags = SavedRun::recall(&args.stack_args)?.stack_flags;
    let spec = flags.spec(console, &args.stack_args, Variables::Required)?;
    let request = ImportRequest { source, label: args.label.as_deref(), consents: args.selectors.consents() };
    let asking = match Asking::at(console) {
        _ if args.yes || request.is_of_one_object() => Asking::Never,
        // A state of Terraform names each object, as an ID does, so a script needs no `--yes` for it.
        Asking::NoTerminal if args.from_tfstate.is_some() => Asking::Never,
        asking => asking,
    };
    console.catch_signals();
    let review = Review { console, request: &request, asking, flags };
    let outcome = import(&console.frontend(), spec, &request, &review).await?;
    print_outcome(console, &request, &outcome);
    Ok(outcome)
}

/// Shows what an import would take, and asks.
struct Review<'a> {
    console: &'a Console,
    request: &'a ImportRequest<'a>,
    asking: Asking,
    flags: StackFlags,
}

#[async_trait(?Send)]
impl ImportApprover for Review<'_> {
    async fn approve(&self, proposal: &ImportProposal<'_>) -> engine::Result<Decision> {
        let ImportProposal { stack, candidates, owned, .. } = proposal;
        if self.request.is_of_one_object() {
            for (key, address) in owned {
                self.console.print(&format!("{} is {} already.\n", safe(key), safe(address)));
            }
        } else {
            self.console.print(&self.overview(proposal));
        }
        omissions_table(candidates.iter().filter_map(|it| it.instance.as_ref())).lines().for_each(say);
        if candidates.is_empty() {
            return Ok(Decision::Approved);
        }
        let question = format!("\nTake {} into stack {stack}? Nothing restarts.", count(candidates.len(), "object"));
        match self.asking {
            Asking::AtTerminal if !self.console.confirm(&question).await? => return Ok(Decision::Declined),
            Asking::NoTerminal => {
                let error = Error::failed("nothing was imported: there is no terminal to ask at");
                return Err(error.hint("pass --yes to take these"));
            }
            Asking::AtTerminal | Asking::Never => {}
        }
        SavedRun::new(self.flags.clone(), None).remember()?;
        Ok(Decision::Approved)
    }
}

impl Review<'_> {
    fn overview(&self, ImportProposal { candidates, skipped, owned, .. }: &ImportProposal) -> String {
        let row = |Candidate { change, found, instance }: &Candidate| {
            let id = found.key.id();
            let title = match found.kind.capabilities().proof() {
                Proof::Marker => format!("{id}  {}", self.console.secrets.scrub(&found.live.title)),
                Proof::Record => id.to_owned(),
            };
            let remark = if instance.is_none() { "is in the manifest already" } else { "" };
            [change.address.to_string(), title, remark.to_owned()]
        };
        let mut parts = vec![match &candidates[..] {
            [] => "Nothing to import.\n".to_owned(),
            _ => format!("To import:\n{}", table(candidates.iter().map(row))),
        }];
        parts.push(skipped_table(self.console, "Skipped:", skipped));
        if !owned.is_empty() {
            parts.push(format!("The stack already owns {}.\n", count(owned.len(), "object")));
        }
        if let Source::Cluster(scope) = self.request.source {
            parts.push(kinds_left_out(scope));
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

fn print_outcome(console: &Console, request: &ImportRequest, outcome: &ImportOutcome) {
    let manifest = outcome.manifest.as_ref().map(|path| path.display());
    match &outcome.imported[..] {
        [] if outcome.failed.is_empty() => {}
        [one] if request.is_of_one_object() => {
            let block = match &manifest {
                Some(path) => format!("and added its block to {path}"),
                None => "which the manifest already has".to_owned(),
            };
            let line = format!("Imported {} as {}, {block}.", one.title, one.address);
            console.print(&(safe(console.secrets.scrub(&line)) + "\n"));
        }
        imported => {
            let blocks = manifest.as_ref().map(|path| format!(" The new blocks are in {}.", safe(path)));
            console.print(&format!("\nImported {}.{}\n", count(imported.len(), "object"), blocks.unwrap_or_default()));
        }
    }
    if !outcome.handed_over.is_empty() {
        let rows = outcome.handed_over.iter().map(|(former, address)| [address.to_string(), format!("was {former}")]);
        console.print(&format!("\nDone already, so that no apply repeats it:\n{}", table(rows)));
    }
    console.print(&skipped_table(console, "\nNot taken over:", &outcome.not_handed_over));
    if manifest.is_some() && outcome.is_state_shared {
        console.print(
            "The state is shared, so merge the new blocks now: to a checkout without them, these are removed.\n",
        );
    }
    if outcome.imported.iter().any(|imported| imported.differs) {
        console.print("The manifest differs from the cluster; `pxctl plan` shows how.\n");
    }
}

/// Empty if nothing was skipped.
pub fn skipped_table(console: &Console, heading: &str, skipped: &[Skipped]) -> String {
    let row = |Skipped { what, why }: &Skipped| [what.clone(), console.secrets.scrub(why)];
    if skipped.is_empty() { String::new() } else { format!("{heading}\n{}", table(skipped.iter().map(row))) }
}

/// What a search of the whole cluster does not look for. Empty for any other scope.
pub fn kinds_left_out(scope: &Scope) -> String {
    match scope {
        Scope::Search(search) if search.is_of_whole_cluster() => {
            let names: Vec<&str> =
                kinds::remote().filter(|kind| !search.covers(*kind)).map(|kind| kind.name()).collect();
            format!("Left out unless named with --kind: {}.\n{NO_KIND}", names.join(", "))
        }
        _ => String::new(),
    }
}

/// What the new blocks leave out. Empty if that is nothing.
pub fn omissions_table<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> String {
    let mut rows = Vec::new();
    let mut has_disks = false;
    for Instance { address, attributes, omissions, .. } in instances {
        rows.extend(omission_phrases(omissions).into_iter().map(|phrase| [address.to_string(), phrase]));
        has_disks |= attributes.has("vmid");
    }
    let mut text = if rows.is_empty() { String::new() } else { format!("Left out of the blocks:\n{}", table(rows)) };
    if has_disks {
        text.push_str(NEVER_DECLARED);
    }
    text
}
