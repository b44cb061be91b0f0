//! Field tables. A field is declared once; decoding, comparing, writing and exporting derive from it.

mod decode;
mod field;
mod format;
mod leaves;
mod members;
mod properties;
mod rows;
mod scalar;
mod size;

pub use decode::{Problem, decode};
pub use field::{Access, Effect, Field, Role, Schema, Type};
pub use format::Format;
pub use leaves::{Leaves, is_within};
pub use properties::Properties;
pub use scalar::is_blank;
pub use size::{GIB, MIB, format_size, parse_size};
