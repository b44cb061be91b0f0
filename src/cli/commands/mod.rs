//! One file for each command.

mod accept;
mod apply;
mod backup;
mod completions;
mod console;
mod convert;
mod destroy;
mod doctor;
mod drain;
mod explain;
mod export;
mod fmt;
mod graph;
mod history;
mod import;
mod init;
mod inventory;
mod lsp;
mod man;
mod operation;
mod output;
mod plan;
mod rehearse;
mod restore;
mod sandbox;
mod schema;
mod snapshot;
mod state;
mod status;
mod test;
mod validate;
mod watch;

use super::args::{Command, SandboxCommand};
use super::console::Console;
use super::failure::Outcome;

pub async fn run(console: &Console, command: Command) -> Outcome {
    match command {
        Command::Init(args) => init::run(console, args).await,
        Command::Plan(args) => plan::run(console, args).await,
        Command::Apply(args) => apply::run(console, args).await,
        Command::Rehearse(args) => rehearse::run(console, args).await,
        Command::Destroy(args) => destroy::run(console, args).await,
        Command::Snapshot(command) => snapshot::run(console, command).await,
        Command::Backup(args) => backup::run(console, args).await,
        Command::Restore(args) => restore::run(console, args).await,
        Command::Status(args) => status::run(console, args).await,
        Command::Accept(args) => accept::run(console, args).await,
        Command::Watch(args) => watch::run(console, args).await,
        Command::Drain(args) => drain::run(console, args).await,
        Command::Import(args) => import::run(console, args).await,
        Command::Convert(args) => convert::run(console, &args),
        Command::Export(args) => export::run(console, args).await,
        Command::Doctor(args) => doctor::run(console, &args).await,
        Command::Inventory(args) => inventory::run(console, args).await,
        Command::Graph(args) => graph::run(console, args).await,
        Command::History(args) => history::run(console, args).await,
        Command::Explain { path } => explain::run(console, path.as_deref()),
        Command::Fmt { check, paths } => fmt::run(console, &paths, check),
        Command::Lsp { stdio: _ } => lsp::run(console),
        Command::Schema => schema::run(console),
        Command::Completions { shell } => completions::run(console, shell),
        Command::Man { folder } => man::run(console, folder.as_deref()),
        Command::Validate(args) => validate::run(console, &args),
        Command::Test(args) => test::run(console, args).await,
        Command::Console(args) => console::run(console, args).await,
        Command::Output(args) => output::run(console, args).await,
        Command::State(command) => state::run(console, command).await,
        Command::Sandbox(SandboxCommand::Capture(args)) => sandbox::capture(console, args).await,
        Command::Sandbox(SandboxCommand::Serve(args)) => sandbox::serve(console, args).await,
    }
}
