//! `pxctl restore`.

use super::operation;
use crate::cli::args::RestoreArgs;
use crate::cli::console::Console;
use crate::cli::failure::Outcome;
use crate::model::Operation;

pub async fn run(console: &Console, RestoreArgs { id, archive, args }: RestoreArgs) -> Outcome {
    operation::run(console, id, Operation::Restore { archive }, args).await
}
