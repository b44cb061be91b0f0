//! The flags of `sandbox capture` and `rehearse`.

use std::path::PathBuf;

use clap::Args;

use super::{ExecutionArgs, SafeguardArgs, StackArgs};

#[derive(Args)]
pub struct CaptureArgs {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

#[derive(Args)]
#[command(mut_arg("yes", |yes| yes.help("Accepted as apply takes it. A rehearsal never asks")))]
pub struct RehearseArgs {
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    #[command(flatten)]
    pub safeguards: SafeguardArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}
