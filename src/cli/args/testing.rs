//! The flags of `test` and `console`.

use clap::Args;

use super::StackArgs;

#[derive(Args)]
pub struct ConsoleArgs {
    /// Evaluate only this. Without it, each line of the input is one expression
    #[arg(short, long, value_name = "EXPR", allow_hyphen_values = true)]
    pub expression: Option<String>,
    #[command(flatten)]
    pub stack_args: StackArgs,
}
