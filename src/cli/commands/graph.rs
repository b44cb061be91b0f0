//! `pxctl graph`.

use crate::cli::args::{GraphArgs, GraphFormat};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::saved_run::open_stack;
use crate::eval::Variables;
use crate::render::Picture;

pub async fn run(console: &Console, args: GraphArgs) -> Outcome {
    let workspace = open_stack(console, &args.stack_args, Variables::Required)?;
    console.catch_signals();
    let outcome = workspace.plan(&args.selectors.request(args.selectors.selection(), None)).await?;
    let picture = Picture::of(&outcome.proposal.plan, &workspace.stack);
    console.print(&match args.format {
        GraphFormat::Dot => picture.dot(),
        GraphFormat::Mermaid => picture.mermaid(),
    });
    Ok(Exit::Done)
}
