//! `pxctl output`.

use crate::cli::args::{Format, OutputArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::saved_run::open_stack;
use crate::eval::Variables;
use crate::model::Diagnostic;
use crate::render::{json_line, output_lines, pretty_json, safe};

pub async fn run(console: &Console, args: OutputArgs) -> Outcome {
    let outputs = open_stack(console, &args.stack_args, Variables::Optional)?.snapshot().await?.outputs;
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
            // A script would take the placeholder for the value.
            if output.sensitive {
                return Err(Failure::new(format!("output {name} is sensitive, and pxctl stores no secret")));
            }
            match output.value.as_str().filter(|_| format == Format::Text) {
                Some(text) => text.lines().map(|line| safe(line).replace("\\t", "\t") + "\n").collect(),
                None => json_line(&output.value),
            }
        }
    };
    console.print(&text);
    Ok(Exit::Done)
}
