//! `pxctl inventory`.

use crate::cli::args::InventoryArgs;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::saved_run::open_stack_if_any;
use crate::render::{Inventory, pretty_json};

pub async fn run(console: &Console, args: InventoryArgs) -> Outcome {
    let workspace = open_stack_if_any(console, &args.stack_args)?;
    console.catch_signals();
    let hosts = workspace.inventory().await?;
    let inventory = Inventory::new(&hosts);
    let answer = match &args.host {
        Some(name) => inventory.host(name),
        None => inventory.list(),
    };
    console.print(&pretty_json(&answer));
    Ok(Exit::Done)
}
