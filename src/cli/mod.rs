//! The command line: the only code that prints, prompts or reads the environment.

mod apply;
mod approve;
mod args;
mod console;
mod doctor;
mod failure;
mod help;
mod history;
mod import;
mod limit;
mod location;
mod memory;
mod plan;
mod progress;
mod rounds;
mod sensitive;
mod serve;
mod session;
mod state;
mod transfer;
mod workspace;

use std::process::ExitCode;

use args::{Cli, Command, SandboxCommand};
use clap::Parser;
use console::Console;
use failure::{Exit, Outcome};

use crate::model::Secrets;

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            // It may quote an argument, and a database's URL may hold a password.
            match error.to_string() {
                text if error.use_stderr() && text.contains("://") => {
                    console::say(Secrets::default().scrub(&text).trim_end())
                }
                _ => _ = error.print(),
            }
            // Clap's own 2 would read as "there are changes".
            return if error.use_stderr() { Exit::Error } else { Exit::Done }.into();
        }
    };
    let console = Console::new(cli.verbose);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build();
    let outcome =
        runtime.map_err(|error| failure::Failure::new(format!("cannot start: {error}"))).and_then(|runtime| {
            let outcome = runtime.block_on(dispatch(&console, cli.command));
            // A prompt may still be waiting for a line.
            runtime.shutdown_background();
            outcome
        });
    console.conclude(outcome).into()
}

async fn dispatch(console: &Console, command: Command) -> Outcome {
    match command {
        Command::Plan(args) => plan::plan(console, args).await,
        Command::Apply(args) => apply::apply(console, args).await,
        Command::Destroy(args) => apply::destroy(console, args).await,
        Command::Import(args) => import::import(console, args).await,
        Command::Export(args) => import::export(console, args).await,
        Command::Doctor(target) => doctor::doctor(console, target).await,
        Command::Graph(args) => plan::graph(console, args).await,
        Command::History(args) => history::history(console, args).await,
        Command::Explain { path } => help::explain(console, path.as_deref()),
        Command::Schema => Ok(help::schema(console)),
        Command::Completions { shell } => Ok(help::completions(console, shell)),
        Command::Man { folder } => help::man(console, folder.as_deref()),
        Command::Validate(target) => plan::validate(console, target),
        Command::Output(args) => state::output(console, args).await,
        Command::State(command) => state::run(console, command).await,
        Command::Sandbox(SandboxCommand::Serve(args)) => serve::serve(console, args).await,
    }
}
