//! `pxctl test`.

use std::path::Path;

use crate::cli::args::{StackArgs, TestArgs};
use crate::cli::console::{Console, say};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::saved_run::SavedRun;
use crate::cli::stack_flags::StackFlags;
use crate::engine::testing::{Tests, find_tests};
use crate::engine::{Capture, Error, write_atomically};
use crate::eval::Variables;
use crate::manifest::Format;
use crate::model::{Diagnostic, Diagnostics};
use crate::render::{CommandLine, TestResults, explanation};

pub async fn run(console: &Console, args: TestArgs) -> Outcome {
    let TestArgs { tests, junit, files, stack, vars, var_files, sandbox_from } = args;
    let stack_args = StackArgs { files, stack, vars, var_files, ..StackArgs::default() };
    let mut flags = StackFlags::given(&stack_args)?;
    // Only the manifests are taken from the last run. Its variables would make tests pass here and fail elsewhere.
    if let Some(last) = SavedRun::last().filter(|_| stack_args.files.is_empty()) {
        flags.paths = last.stack_flags.paths;
        say(&format!("Using {}, as last used here.", StackFlags { paths: flags.paths.clone(), ..Default::default() }));
    }
    flags.require_manifests(&stack_args)?;
    if let Some(path) = junit.as_deref().filter(|path| is_input(path, sandbox_from.as_deref())) {
        return Err(Failure::new(format!("{} would be overwritten with XML", path.display())).hint("name it *.xml"));
    }
    let files = find_tests(&tests, &flags.paths)?;
    console.catch_signals();
    let tests = Tests {
        frontend: &console.frontend(),
        spec: StackFlags { sandbox: true, ..flags }.spec(console, &stack_args, Variables::Required)?,
        capture: sandbox_from.as_deref().map(Capture::read).transpose()?,
        wording,
    };
    let mut results = TestResults::default();
    for path in &files {
        console.print(&results.begin(path));
        tests.run_file(path, &mut |step| console.print(&results.add(step, &console.secrets))).await?;
    }
    console.print(&results.summary());
    if let Some(path) = &junit {
        std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))
            .and_then(|()| write_atomically(path, results.junit().as_bytes()))
            .map_err(|error| Error::io("write", path, error))?;
    }
    Ok(if results.have_passed() { Exit::Done } else { Exit::Error })
}

/// `pxctl test --junit tests/web.yaml` is an easy slip.
fn is_input(path: &Path, capture: Option<&Path>) -> bool {
    let holds_values = path.extension().is_some_and(|end| ["json", "tfvars", "db"].iter().any(|known| end == *known));
    Format::of(path).is_some() || holds_values || capture == Some(path)
}

/// The error as `pxctl apply` would print it, with what its plan says about the changes that are refused.
fn wording(error: Error) -> Diagnostics {
    let mut reasons = Vec::new();
    if let Error::Blocked(changes) = &error {
        for change in changes {
            let costs = change.diff.losses.iter().map(|loss| format!("loses {loss}"));
            let lines = explanation(change, &CommandLine).into_iter().chain(costs);
            let hints = lines.chain(change.diff.interruption.clone()).collect();
            let title = format!("{} {} is refused", change.shown_action().name(), change.address);
            reasons.push(Diagnostic { hints, ..Diagnostic::error(title) });
        }
    }
    [Failure::from(error).diagnostics, reasons].concat()
}
