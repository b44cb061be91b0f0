//! Plans, progress, diagnostics and the field tables as text, JSON and Markdown. Nothing here prints; colours are ANSI
//! codes for the caller to keep or strip.

mod accept;
mod checks;
mod conversion;
mod diagnostics;

pub mod drain;
mod drift;
pub mod events;
mod explain;
mod expression;
mod first_manifest;
mod folding;
mod graph;
mod history;
mod inventory;
mod json;
mod json_schema;
mod markdown;
mod masking;
mod members;
mod metrics;
mod outputs;
mod plan;
mod progress;
mod reason;
#[cfg(test)]
mod reference;
pub mod rehearsal;
mod snapshots;
mod status;
mod style;
mod test_results;
mod values;
pub mod watch;

pub use accept::acceptance_text;
pub use conversion::conversion_text;
pub use diagnostics::diagnostics;

pub use explain::{common_doc, contents, explain, field_markdown};
pub use expression::value_text;
pub use first_manifest::Preamble;
pub use graph::Picture;
pub use history::{history_json, history_text};
pub use inventory::Inventory;
pub use json::plan_json;
pub use json_schema::json_schema;
pub use markdown::plan_markdown;
pub use metrics::{WatchFigures, metrics};
pub use plan::{Heading, plan_text};
pub use progress::{Position, event_line, report_line};
pub use reason::{CommandLine, Phrases, explanation, note_text, reason_lines, remedy_text};
pub use snapshots::{snapshots_json, snapshots_text, way_back_warning};
pub use status::{status_json, status_text};
pub use style::{Tone, count, json_line, pretty_json, safe, shell_word, table};
pub use test_results::TestResults;
pub use values::output_lines;
