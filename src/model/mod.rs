//! Values, addresses and diagnostics: the vocabulary that every other folder shares.

mod address;
mod diagnostic;
mod number;
mod record;
mod secrets;
mod source;
mod value;

pub use address::{Address, InstanceKey, ModulePath, ModuleStep, Selector, is_identifier};
pub use diagnostic::{Diagnostic, Diagnostics, nearest};
pub use number::Number;
pub use record::{Digests, Facts, Kept, Key, Record, Stored, random_id};
pub use secrets::{Secrets, Stroke, url_credentials};
pub use source::{FileId, SourceFile, Sources, Span};
pub use value::{Data, Marks, Value};
