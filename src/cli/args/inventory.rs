//! The flags of `inventory`, which are those that Ansible passes to a script.

use clap::{ArgGroup, Args};

use super::StackArgs;

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["list", "host"])))]
pub struct InventoryArgs {
    /// Print every host and group
    #[arg(long)]
    pub list: bool,
    /// Print the variables of one host
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    #[command(flatten)]
    pub stack_args: StackArgs,
}
