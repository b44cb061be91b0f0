//! The flags that several commands take.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::Format;
use crate::engine::{PlanRequest, Selection};
use crate::plan::{Consent, Consents, Id};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Stack")]
pub struct StackArgs {
    /// A manifest, or a folder of them [default: those last used here, else cluster.yaml or cluster.hcl]
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The stack's name [default: `stack:`, else the file's or folder's name]
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// The state: a file, postgres://… or s3://… [default: the one last used here, else PXCTL_STATE, else .pxctl/NAME.db beside the manifest]
    #[arg(long, value_name = "FILE|URL", value_hint = ValueHint::FilePath)]
    pub state: Option<PathBuf>,
    /// Set a variable
    #[arg(long = "var", value_name = "NAME=VALUE")]
    pub vars: Vec<String>,
    /// Set variables from a YAML, JSON or .tfvars file
    #[arg(long = "var-file", value_name = "FILE")]
    pub var_files: Vec<PathBuf>,
    /// Use a simulated cluster, kept in .pxctl/sandbox beside the manifest
    #[arg(long)]
    pub sandbox: bool,
    /// Use a simulated cluster that starts as this capture has it, with the stack's records
    #[arg(long, value_name = "FILE")]
    pub sandbox_from: Option<PathBuf>,
    /// How many steps, and requests to each endpoint, may be under way at once [default: 16 steps, and requests to suit the distance]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub parallelism: Option<u16>,
}

/// The IDs of one use of a flag.
#[derive(Clone)]
pub struct Ids(pub Vec<Id>);

/// Splits on the commas that are not inside an instance's key.
pub(super) fn ids(text: &str) -> Result<Ids, String> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    });
    parts.map(|part| part.trim().parse()).collect::<Result<_, _>>().map(Ids)
}

pub(super) fn flatten(uses: &[Ids]) -> Vec<Id> {
    uses.iter().flat_map(|ids| ids.0.iter().cloned()).collect()
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Selectors and consents (ID is a VMID or an address; repeat the flag, or use commas)")]
pub struct SelectorArgs {
    /// Change only this, and what it depends on
    #[arg(long, value_name = "ID", value_parser = ids)]
    pub target: Vec<Ids>,
    /// Leave this out, and what depends on it
    #[arg(long, value_name = "ID", value_parser = ids)]
    pub exclude: Vec<Ids>,
    /// Destroy this and make it anew
    #[arg(long, value_name = "ID", value_parser = ids)]
    pub replace: Vec<Ids>,
    /// Take this unowned object, which matches the manifest
    #[arg(long, value_name = "ID", value_parser = ids)]
    adopt: Vec<Ids>,
    /// Take this object and change it, or activate someone else's pending changes on it
    #[arg(long, value_name = "ID", value_parser = ids)]
    overwrite: Vec<Ids>,
    /// Take this guest from the stack that has marked it
    #[arg(long, value_name = "ID", value_parser = ids)]
    take_over: Vec<Ids>,
    /// Allow losing this data; ID may also be a group, a module or the stack
    #[arg(long, value_name = "ID", value_parser = ids)]
    allow_destroy: Vec<Ids>,
    /// Restart this if a change needs it; ID may also be a group, a module or the stack
    #[arg(long, value_name = "ID", value_parser = ids)]
    restart: Vec<Ids>,
}

impl SelectorArgs {
    /// What the selectors pick, for a plan that follows the manifests.
    pub fn selection(&self) -> Selection {
        Selection {
            targets: flatten(&self.target),
            excludes: flatten(&self.exclude),
            replace: flatten(&self.replace),
            ..Selection::default()
        }
    }

    /// A request for `selection`, with the consents of these flags.
    pub fn request(&self, selection: Selection, approval_code: Option<String>) -> PlanRequest {
        PlanRequest { selection, consents: self.consents(), approval_code }
    }

    /// All but `--replace`, which is remembered with the selectors.
    pub fn consents(&self) -> Consents {
        let flags = [
            (Consent::Adopt, &self.adopt),
            (Consent::Overwrite, &self.overwrite),
            (Consent::TakeOver, &self.take_over),
            (Consent::AllowDestroy, &self.allow_destroy),
            (Consent::Restart, &self.restart),
        ];
        Consents(
            flags
                .into_iter()
                .flat_map(|(consent, uses)| flatten(uses).into_iter().map(move |id| (consent, id)))
                .collect(),
        )
    }
}

#[derive(Args)]
pub struct ExecutionArgs {
    /// Do not ask. This is never consent to a collision, a loss of data or a restart
    #[arg(short, long, visible_alias = "auto-approve")]
    pub yes: bool,
    /// Grant every consent of the plan that printed this code. It fits no other
    #[arg(long, value_name = "CODE")]
    pub approve: Option<String>,
    /// With json, stdout has one event on each line
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub stack_args: StackArgs,
    #[command(flatten)]
    pub selectors: SelectorArgs,
}

#[derive(Args, Clone, Default)]
#[group(id = "filter", multiple = true)]
#[command(next_help_heading = "Filters (repeat the flag, or use commas)")]
pub struct FilterArgs {
    /// Only these kinds [default: guests, pools, accounts and the like, but not the set-up of the cluster and its nodes]
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    pub kinds: Vec<String>,
    /// Only this pool and its guests
    #[arg(long = "pool", value_name = "NAME", value_delimiter = ',')]
    pub pools: Vec<String>,
    /// Only guests with this tag
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    pub tags: Vec<String>,
    /// Only what is on this node
    #[arg(long = "node", value_name = "NAME", value_delimiter = ',')]
    pub nodes: Vec<String>,
}
