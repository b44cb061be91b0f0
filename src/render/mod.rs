//! Plans, progress and diagnostics as text and JSON. Nothing here prints; colours are ANSI codes for the caller to
//! keep or strip.

mod diagnostics;
mod draft;
mod json;
mod masking;
mod plan;
mod progress;
#[cfg(test)]
mod reference;
mod style;
mod values;

pub use diagnostics::diagnostics;
pub use draft::draft;
pub use json::plan_json;
pub use plan::{Heading, plan_text};
pub use progress::{event_line, report_line};
pub use style::{count, safe, shell_word};
pub use values::output_lines;
