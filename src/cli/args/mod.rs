//! Commands and flags.

mod convert;
mod drain;
mod drift;
mod init;
mod inventory;
mod operations;
mod sandbox;
mod shared;
mod testing;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, ArgGroup, Args, Parser, Subcommand, ValueEnum};
pub use convert::ConvertArgs;
pub use drain::DrainArgs;
pub use drift::{AcceptArgs, StatusArgs, WatchArgs};
pub use init::InitArgs;
pub use inventory::InventoryArgs;
pub use operations::{BackupArgs, BackupToArgs, OperationArgs, RestoreArgs, SafeguardArgs, SnapshotCommand};
pub use sandbox::{CaptureArgs, RehearseArgs};
pub use shared::{ExecutionArgs, FilterArgs, SelectorArgs, StackArgs};
pub use testing::{ConsoleArgs, TestArgs};

use crate::model::{Address, Selector};
use crate::plan::Id;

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
    /// Write a first manifest from what a cluster has. Changes nothing there
    Init(InitArgs),
    /// Show what an apply would change. Changes nothing
    Plan(PlanArgs),
    /// Plan, ask, and make the changes
    Apply(ApplyArgs),
    /// Apply on a copy of the cluster and the state, and report what happens. Changes nothing
    Rehearse(RehearseArgs),
    /// Remove everything that the stack owns
    Destroy(DestroyArgs),
    /// Take, list, roll back to or delete snapshots of the stack's guests
    #[command(subcommand)]
    Snapshot(SnapshotCommand),
    /// Back guests up. No older backup is pruned
    Backup(BackupArgs),
    /// Put guests back as a backup has them. All that they have written since is lost
    Restore(RestoreArgs),
    /// Show the stack's guests, and what was changed outside pxctl. Changes nothing
    Status(StatusArgs),
    /// Write what was changed outside pxctl into the manifests
    Accept(AcceptArgs),
    /// Keep looking for drift, report it, and with --heal put it back
    Watch(WatchArgs),
    /// Move the stack's guests off a node, and keep them off
    Drain(DrainArgs),
    /// Take existing objects into the stack, and add their blocks to the manifest
    Import(ImportArgs),
    /// Print existing objects as a manifest. Takes nothing
    Export(ExportArgs),
    /// Turn a Terraform or OpenTofu configuration into manifests. Needs no cluster
    Convert(ConvertArgs),
    /// Check the connection and the privileges, and print the role that the manifests need
    Doctor(StackArgs),
    /// Check the manifests, without a cluster
    Validate(StackArgs),
    /// Run the files in the stack's tests folder, each on a new sandbox
    Test(TestArgs),
    /// Evaluate expressions against the stack. Changes nothing
    Console(ConsoleArgs),
    /// Print the outputs of the last apply
    Output(OutputArgs),
    /// Print the cluster's guests as a dynamic inventory for Ansible
    Inventory(InventoryArgs),
    /// Draw what waits for what, with the planned actions coloured
    Graph(GraphArgs),
    /// Show who changed what, and when
    History(HistoryArgs),
    /// Describe a kind or an attribute, such as vm.disks
    Explain {
        /// Without it, the kinds are listed
        path: Option<String>,
    },
    /// Lay manifests out in the usual way, and print the names of those that change
    Fmt {
        /// Write nothing, and exit with 2 if a file would change
        #[arg(long)]
        check: bool,
        /// A file, or a folder for pxctl's files in and below it
        #[arg(value_name = "PATH", default_value = ".")]
        paths: Vec<PathBuf>,
    },
    /// Serve an editor over stdin and stdout, by the Language Server Protocol
    Lsp {
        /// Has no effect. Some editors pass it
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Print a JSON Schema of YAML manifests, for an editor
    Schema,
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a folder
    Man { folder: Option<PathBuf> },
    /// Look at or fix what the stack owns
    #[command(subcommand)]
    State(StateCommand),
    /// A simulated cluster
    #[command(subcommand)]
    Sandbox(SandboxCommand),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum PlanFormat {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Syntax {
    #[default]
    Yaml,
    Hcl,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum GraphFormat {
    #[default]
    Dot,
    Mermaid,
}

#[derive(Args)]
pub struct PlanArgs {
    /// How to print the plan
    #[arg(long, value_enum, default_value_t)]
    pub format: PlanFormat,
    /// Save the plan, for `pxctl apply FILE`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Exit with 2 if there are changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Plan the removal of everything that the stack owns
    #[arg(long)]
    pub destroy: bool,
    /// Show the consents as granted by this code, or exit with 3 if it does not fit
    #[arg(long, value_name = "CODE")]
    pub approve: Option<String>,
    #[command(flatten)]
    pub safeguards: SafeguardArgs,
    #[command(flatten)]
    pub stack_args: StackArgs,
    #[command(flatten)]
    pub selectors: SelectorArgs,
}

#[derive(Args)]
pub struct ApplyArgs {
    /// A plan saved by `pxctl plan --out`. The apply does no more than it shows
    #[arg(value_name = "FILE", conflicts_with_all = ["files", "target", "exclude", "stack", "sandbox", "sandbox_from"])]
    pub saved: Option<PathBuf>,
    #[command(flatten)]
    pub safeguards: SafeguardArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

#[derive(Args)]
pub struct DestroyArgs {
    #[command(flatten)]
    pub backup: BackupToArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["id", "all", "from_tfstate"])))]
#[command(override_usage = "pxctl import [OPTIONS] KIND ID\n       pxctl import [OPTIONS] [KIND] --all\n       \
                            pxctl import [OPTIONS] --from-tfstate FILE")]
pub struct ImportArgs {
    /// vm, container, pool, or any other that `pxctl explain` lists
    #[arg(conflicts_with = "from_tfstate")]
    pub kind: Option<String>,
    /// A guest's VMID, or another object's name
    #[arg(conflicts_with = "filter")]
    pub id: Option<String>,
    /// The block's label [default: the object's name, or KIND_ID]
    #[arg(long = "as", value_name = "NAME", conflicts_with_all = ["all", "from_tfstate"])]
    pub label: Option<String>,
    /// Take everything that no stack owns, or what the filters leave of it
    #[arg(long)]
    pub all: bool,
    /// Take what a state of Terraform or OpenTofu holds, under the same names. `-` reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "filter")]
    pub from_tfstate: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long, visible_alias = "auto-approve")]
    pub yes: bool,
    #[command(flatten)]
    pub filter: FilterArgs,
    #[command(flatten)]
    pub stack_args: StackArgs,
    #[command(flatten)]
    pub selectors: SelectorArgs,
}

#[derive(Args)]
pub struct ExportArgs {
    /// vm, container, pool, or any other that `pxctl explain` lists
    pub kind: Option<String>,
    /// A guest's VMID, or another object's name
    #[arg(conflicts_with = "filter")]
    pub id: Option<String>,
    /// The syntax to write
    #[arg(long, value_enum, default_value_t)]
    pub format: Syntax,
    #[command(flatten)]
    pub filter: FilterArgs,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

#[derive(Args)]
pub struct GraphArgs {
    /// The language to write
    #[arg(long, value_enum, default_value_t)]
    pub format: GraphFormat,
    #[command(flatten)]
    pub stack_args: StackArgs,
    #[command(flatten)]
    pub selectors: SelectorArgs,
}

#[derive(Args)]
pub struct HistoryArgs {
    /// Only this VMID, address, group or module
    pub id: Option<Id>,
    /// Only the latest N changes
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<usize>,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

#[derive(Args)]
pub struct TransferArgs {
    /// postgres://… or s3://… [default: --state, else PXCTL_STATE]
    pub url: Option<String>,
    /// Overwrite a state that is newer, or is another stack's of the same name
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Print only this one, and without quotes if it is text
    pub name: Option<String>,
    /// Compute a sensitive output again from its sources, and print it
    #[arg(long, requires = "name")]
    pub show_sensitive: bool,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// List the objects that the stack owns
    List(StackArgs),
    /// Show what is recorded about one
    Show {
        address: Address,
        #[command(flatten)]
        stack_args: StackArgs,
    },
    /// Give an object, or a whole group, another address
    Mv {
        from: Address,
        to: Address,
        #[command(flatten)]
        stack_args: StackArgs,
        #[command(flatten)]
        selectors: SelectorArgs,
    },
    /// Stop managing an object, group or module: it stays as it is, and loses its marker
    Rm {
        address: Selector,
        #[command(flatten)]
        stack_args: StackArgs,
        #[command(flatten)]
        selectors: SelectorArgs,
    },
    /// Say that this folder, these files and this cluster are the stack's, after a move
    Claim(StackArgs),
    /// Restore a lost state from the guests' markers
    Rebuild {
        /// As a plan names it. Without it, the lineages that there are are listed
        lineage: Option<String>,
        #[command(flatten)]
        stack_args: StackArgs,
    },
    /// Copy the state to PostgreSQL or S3, from its file or from another store
    Push(TransferArgs),
    /// Copy the state from PostgreSQL or S3, to its file or to another store
    Pull(TransferArgs),
}

#[derive(Subcommand)]
pub enum SandboxCommand {
    /// Serve a simulated cluster over HTTPS until stopped, and print how to reach it
    Serve(ServeArgs),
    /// Read the real cluster and the stack's records into a file without secrets, for --sandbox-from
    Capture(CaptureArgs),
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
    /// Keep the cluster in this folder, and start from what it holds
    #[arg(long, value_name = "FOLDER")]
    pub folder: Option<PathBuf>,
    /// Start as a copy of the cluster in this capture
    #[arg(long, value_name = "FILE", conflicts_with_all = ["nodes", "pve"])]
    pub from: Option<PathBuf>,
}

fn duration(text: &str) -> Result<Duration, String> {
    crate::resource::parse_duration(text).ok_or_else(|| "expected a duration such as 20ms or 2s".to_owned())
}
