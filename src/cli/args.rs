//! Commands and flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};

use crate::model::{Address, Selector};
use crate::plan::{Consent, Consents, Id};

#[derive(Parser)]
#[command(name = "pxctl", version, about = "Make a Proxmox VE cluster match YAML or HCL manifests")]
#[command(
    after_help = "Exit codes: 0 done, 1 error, 2 changes (with --detailed-exitcode), 3 your decision is needed, \
                        4 something is deferred, 130 interrupted"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log retries and ephemerals; twice, every request too
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what an apply would change. Changes nothing
    Plan(PlanArgs),
    /// Plan, ask, and make the changes
    Apply(ApplyArgs),
    /// Remove everything that the stack owns
    Destroy(DestroyArgs),
    /// Take an existing object into the stack, and add its block to the manifest
    Import(ImportArgs),
    /// Check the manifests, without a cluster
    Validate(Target),
    /// Print the outputs of the last apply
    Output(OutputArgs),
    /// Look at or mend what the stack owns
    #[command(subcommand)]
    State(StateCommand),
    /// A simulated cluster
    #[command(subcommand)]
    Sandbox(SandboxCommand),
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Stack")]
pub struct Target {
    /// A manifest, or a folder of them [default: those last used here, else cluster.yaml or cluster.hcl]
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The stack's name [default: `stack:`, else the file's or folder's name]
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// The state file [default: .pxctl/NAME.db beside the manifest]
    #[arg(long, value_name = "FILE")]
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
    /// How many steps, and requests to each endpoint, may be under way at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub parallelism: u16,
}

/// The IDs of one use of a flag.
#[derive(Clone)]
pub struct Ids(pub Vec<Id>);

/// Splits on the commas that are not inside an instance's key.
fn ids(text: &str) -> Result<Ids, String> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    });
    parts.map(|part| part.trim().parse()).collect::<Result<_, _>>().map(Ids)
}

pub fn flatten(uses: &[Ids]) -> Vec<Id> {
    uses.iter().flat_map(|ids| ids.0.iter().cloned()).collect()
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Selectors and consents (ID is a VMID or an address; repeat the flag, or use commas)")]
pub struct Choices {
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

impl Choices {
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

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
pub struct PlanArgs {
    /// How to print the plan
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Save the plan, for `pxctl apply FILE`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Exit with 2 if there are changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Plan the removal of everything that the stack owns
    #[arg(long)]
    pub destroy: bool,
    #[command(flatten)]
    pub place: Target,
    #[command(flatten)]
    pub choices: Choices,
}

#[derive(Args)]
pub struct ApplyArgs {
    /// A plan saved by `pxctl plan --out`. The apply does no more than it shows
    #[arg(value_name = "FILE", conflicts_with_all = ["files", "target", "exclude", "replace", "stack", "sandbox"])]
    pub saved: Option<PathBuf>,
    /// Do not ask. This is never consent to a collision, a loss of data or a restart
    #[arg(short, long, visible_alias = "auto-approve")]
    pub yes: bool,
    #[command(flatten)]
    pub place: Target,
    #[command(flatten)]
    pub choices: Choices,
}

#[derive(Args)]
pub struct DestroyArgs {
    /// Do not ask
    #[arg(short, long, visible_alias = "auto-approve")]
    pub yes: bool,
    #[command(flatten)]
    pub place: Target,
    #[command(flatten)]
    pub choices: Choices,
}

#[derive(Args)]
pub struct ImportArgs {
    /// vm, container or pool
    pub kind: String,
    /// A guest's VMID, or a pool's name
    pub id: String,
    /// The block's label [default: the object's name, or KIND_ID]
    #[arg(long = "as", value_name = "NAME")]
    pub label: Option<String>,
    #[command(flatten)]
    pub place: Target,
    #[command(flatten)]
    pub choices: Choices,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Print only this one, and without quotes if it is text
    pub name: Option<String>,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub place: Target,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// List the objects that the stack owns
    List(Target),
    /// Show what is recorded about one
    Show {
        address: Address,
        #[command(flatten)]
        place: Target,
    },
    /// Give an object, or a whole group, another address
    Mv {
        from: Address,
        to: Address,
        #[command(flatten)]
        place: Target,
        #[command(flatten)]
        choices: Choices,
    },
    /// Release an object, group or module: it stays as it is, and loses its marker
    Rm {
        address: Selector,
        #[command(flatten)]
        place: Target,
        #[command(flatten)]
        choices: Choices,
    },
    /// Say that this folder, these files and this cluster are the stack's, after a move
    Claim(Target),
    /// Restore a lost state from the guests' markers
    Rebuild {
        /// As a plan names it. Without it, the lineages that there are are listed
        lineage: Option<String>,
        #[command(flatten)]
        place: Target,
    },
}

#[derive(Subcommand)]
pub enum SandboxCommand {
    /// Serve an empty cluster over HTTPS until stopped, and print how to reach it
    Serve(ServeArgs),
}

#[derive(Args)]
pub struct ServeArgs {
    /// The address to serve on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    pub listen: SocketAddr,
    /// How many nodes it has
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub nodes: u8,
    /// The version of Proxmox VE
    #[arg(long, value_name = "8|9", default_value_t = 9, value_parser = clap::value_parser!(u8).range(8..=9))]
    pub pve: u8,
    /// Added to every request, such as 20ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub latency: Option<Duration>,
    /// How long every task runs, such as 2s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub task_time: Option<Duration>,
    /// Append a line of JSON for each request
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
}

fn duration(text: &str) -> Result<Duration, String> {
    crate::kinds::parse_duration(text).ok_or_else(|| "expected a duration such as 20ms or 2s".to_owned())
}
