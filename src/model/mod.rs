//! Values, addresses and diagnostics: the vocabulary that every other folder shares.

mod address;
mod diagnostic;
mod digests;
mod key;
mod memory;
mod number;
mod operation;
mod record;
mod remedy;
mod secrets;
mod source;
mod text;
mod url_credentials;
mod value;

pub use address::{Address, InstanceKey, ModulePath, ModuleStep, Selector, is_identifier};
pub use diagnostic::{Diagnostic, Diagnostics, Severity, nearest};
pub use digests::{BatchDigests, Digests};
pub use key::{Key, KindName};
pub use memory::{KindMemory, Memory, Parts, RecordedValues, StagedEdit, Staging, TypedMemory, stored_as};
pub use number::Number;
pub use operation::{Operation, utc};
pub use record::{Acquired, Predecessor, Record, RecordedAttribute, Stored, random_id};
pub use remedy::Remedy;
pub use secrets::{Redaction, Secrets};
pub use source::{FileId, SourceFile, Sources, Span};
pub use text::decode_text;
pub use url_credentials::url_credentials;
pub use value::{Data, Marks, Value};

/// Whether `c` could move a terminal's cursor, break a line, or turn the text around it.
pub fn is_hazardous(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line in which no control character can move the cursor or turn the text around.
pub fn safe(text: impl std::fmt::Display) -> String {
    let shown = |c: char| if is_hazardous(c) { c.escape_default().to_string() } else { c.to_string() };
    text.to_string().chars().map(shown).collect()
}

/// A number with its noun: `1 guest`, `2 guests`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
