//! What an editor is told about manifests: their faults, what may be typed, what a word means and where it is declared.
//!
//! It reads manifests and evaluates them as `validate` does. It opens no connection, state or ephemeral. Places are
//! byte offsets in texts with `\n` line ends, and the protocol is the front end's.

mod completion;
mod cursor;
mod declarations;
mod definition;
mod diagnostics;
mod document;
mod hover;
mod language;
mod project;
mod stacks;

pub use completion::{Suggestion, SuggestionKind};
pub use diagnostics::Problem;
pub use document::Location;
pub use project::Project;
pub use stacks::StackFiles;
