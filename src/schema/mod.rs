//! Field tables. A field is declared once; decoding, comparing, writing and exporting derive from it.

mod attributes;
mod decode;
mod field;
mod format;
mod members;
mod properties;
mod rows;
mod scalar;
mod size;

pub use attributes::{Attributes, is_within};
pub use decode::{Problem, decode};
pub use field::{Access, Effect, Field, FieldMode, Schema, Type};
pub use format::Format;
pub use properties::Properties;
pub use scalar::is_blank;
pub use size::{GIB, MIB, format_size, parse_size};
