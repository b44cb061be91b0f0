//! Field tables. A field is declared once; decoding, comparing, writing and exporting derive from it.

mod attributes;
mod cost;
mod decode;
mod field;
mod format;
mod members;
mod properties;
mod reference;
mod rows;
mod scalar;
mod shape;
mod size;

pub use attributes::{Attributes, is_within};
pub use cost::{Cost, When};
pub use decode::{Problem, decode};
pub use field::{Access, Effect, Field, FieldMode, Purpose, Schema, Type};
pub use format::Format;
pub use properties::Properties;
pub use reference::{Named, Reference, Strength, Target};
pub use scalar::is_blank;
pub use shape::{Shape, Variant};
pub use size::{GIB, MIB, format_size, parse_size};
