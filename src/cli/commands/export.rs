//! `pxctl export`.

use super::import::{kinds_left_out, omissions_table, skipped_table};
use crate::cli::args::{ExportArgs, Syntax};
use crate::cli::console::{Console, say};
use crate::cli::failure::{Exit, Outcome};
use crate::cli::object_filter::scope;
use crate::cli::saved_run::open_stack_if_any;
use crate::manifest::Format;

pub async fn run(console: &Console, args: ExportArgs) -> Outcome {
    let scope = scope(args.kind.as_deref(), args.id.as_deref(), &args.filter)?;
    let workspace = open_stack_if_any(console, &args.stack_args)?;
    let format = match args.format {
        Syntax::Yaml => Format::Yaml,
        Syntax::Hcl => Format::Hcl,
    };
    console.catch_signals();
    let export = workspace.export(&scope, format).await?;
    console.print(&export.manifest);
    let mut remarks = skipped_table(console, "Left out:", &export.skipped);
    if export.found == 0 {
        remarks += "These credentials see nothing to export.\n";
    }
    remarks += &kinds_left_out(&scope);
    // A manifest that is saved from here has to say what it lacks, too.
    if !export.manifest.is_empty() && !remarks.is_empty() {
        console.print(&format!("\n{}", remarks.lines().map(|line| format!("# {line}\n")).collect::<String>()));
    }
    (omissions_table(&export.instances) + &remarks).lines().for_each(say);
    Ok(Exit::Done)
}
