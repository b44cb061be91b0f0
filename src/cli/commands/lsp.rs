//! `pxctl lsp`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use crate::cli::console::{Console, say};
use crate::cli::failure::Outcome;
use crate::cli::lsp;
use crate::cli::saved_run::{LAST, SavedRun};
use crate::editor::{Project, StackFiles};

pub fn run(console: &Console) -> Outcome {
    if std::io::stdin().is_terminal() {
        say("This is a language server, for an editor to start. Press Ctrl-C to leave.");
    }
    Ok(lsp::serve(Project::new(last_used, console.environment.get("HOME").map(Into::into))))
}

/// The stack of the last plan or apply in `folder`.
fn last_used(folder: &Path) -> Option<StackFiles> {
    let flags = SavedRun::read(&folder.join(LAST)).ok()?.stack_flags;
    // A file of variables may have been a pipe, or the server's own stdin.
    let present = |paths: Vec<PathBuf>| {
        paths.iter().map(|path| folder.join(path)).filter(|path| path.is_file() || path.is_dir()).collect()
    };
    Some(StackFiles { manifests: present(flags.paths), variables: present(flags.var_files) })
}
