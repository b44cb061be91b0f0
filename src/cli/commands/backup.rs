//! `pxctl backup`.

use super::operation;
use crate::cli::args::BackupArgs;
use crate::cli::console::Console;
use crate::cli::failure::Outcome;
use crate::model::Operation;

pub async fn run(console: &Console, BackupArgs { id, storage, args }: BackupArgs) -> Outcome {
    operation::run(console, id, Operation::backup(&storage), args).await
}
