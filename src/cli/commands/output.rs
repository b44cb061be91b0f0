//! `pxctl output`.

use crate::cli::args::{Format, OutputArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::saved_run::open_stack;
use crate::eval::Variables;
use crate::model::Diagnostic;
use crate::render::{json_line, output_lines, pretty_json, safe};

pub async fn run(console: &Console, args: OutputArgs) -> Outcome {
    let workspace = open_stack(console, &args.stack_args, Variables::Optional)?;
    let outputs = workspace.snapshot().await?.outputs;
    let text = match (&args.name, args.format) {
        (None, Format::Text) => output_lines(&outputs),
        (None, Format::Json) => {
            pretty_json(&outputs.into_iter().map(|(name, output)| (name, output.value)).collect::<serde_json::Value>())
        }
        (Some(name), format) => {
            let absent = || {
                Diagnostic::error(format!("the state has no output {name}"))
                    .suggest(name, outputs.keys().map(String::as_str))
            };
            let output = outputs.get(name).ok_or_else(absent)?;
            let value = match (output.sensitive, args.show_sensitive) {
                (false, _) => output.value.clone(),
                (true, true) => {
                    console.catch_signals();
                    workspace.sensitive_output(name).await?
                }
                // A script would take the placeholder for the value.
                (true, false) => {
                    let failure = Failure::new(format!("output {name} is sensitive, and pxctl stores no secret"));
                    return Err(failure.hint("pass --show-sensitive to compute it again"));
                }
            };
            match value.as_str().filter(|_| format == Format::Text) {
                Some(text) => text.lines().map(|line| safe(line).replace("\\t", "\t") + "\n").collect(),
                None => json_line(&value),
            }
        }
    };
    console.print(&text);
    Ok(Exit::Done)
}
