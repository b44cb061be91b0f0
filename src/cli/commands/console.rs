//! `pxctl console`.

use crate::cli::args::ConsoleArgs;
use crate::cli::console::{Console, say};
use crate::cli::failure::{Exit, Outcome};
use crate::cli::saved_run::open_stack_if_any;
use crate::engine::{Answer, Workspace};
use crate::model::Diagnostic;
use crate::render::{safe, value_text};

pub async fn run(console: &Console, args: ConsoleArgs) -> Outcome {
    let mut workspace = open_stack_if_any(console, &args.stack_args)?;
    console.catch_signals();
    if let Some(text) = &args.expression {
        return answer(console, &mut workspace, text).await;
    }
    let is_interactive = console.is_interactive();
    if is_interactive {
        say(&format!("Stack {}. Type an expression, or `exit` to leave.", safe(&workspace.name)));
    }
    let mut worst = Exit::Done;
    while let Some(line) = console.read_line(if is_interactive { "> " } else { "" }).await? {
        if line == "exit" {
            break;
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match answer(console, &mut workspace, &line).await.unwrap_or_else(|failure| console.fail(failure)) {
            Exit::Interrupted => return Ok(Exit::Interrupted),
            // A slip at the terminal is no failure of the session.
            exit if !is_interactive && exit != Exit::Done && worst != Exit::Error => worst = exit,
            _ => {}
        }
    }
    Ok(worst)
}

async fn answer(console: &Console, workspace: &mut Workspace, text: &str) -> Outcome {
    let Answer { value, unread } = workspace.evaluate(text).await?;
    for error in unread.iter().flat_map(|error| error.diagnostics()) {
        let warning = Diagnostic::warning(format!("this is only what the manifests declare: {}", error.message));
        console.report(&[Diagnostic { hints: error.hints, ..warning }]);
    }
    console.print(&value_text(&value, &console.secrets));
    let Some(awaits) = value.awaits() else { return Ok(Exit::Done) };
    if !value.marks.is_secret() {
        say(&safe(console.secrets.scrub(&format!("It awaits {awaits}."))));
    }
    Ok(if unread.is_some() { Exit::Deferred } else { Exit::Done })
}
