//! Attributes that hold maps of fields: firewall rules, DHCP ranges, the entries of an IP set.
//!
//! A row has one spelling: a map from field names to values, without blanks and defaults.

use super::{Field, Properties, Type, is_blank};
use crate::model::Value;

impl Type {
    /// The fields of each row. Empty unless it holds rows.
    pub fn columns(&self) -> &[Field] {
        match self {
            Self::Rows(fields) | Self::Keyed(_, fields) => fields,
            _ => &[],
        }
    }

    pub(super) fn row(&self, value_of: impl Fn(&Field) -> Option<Value>) -> Value {
        Value::map(self.columns().iter().filter_map(|field| {
            let value = value_of(field).filter(|value| !is_blank(value) && !field.is_default(value))?;
            Some((field.name, value))
        }))
    }

    /// A row from Proxmox's spelling. `text_of` is asked for each field by its wire name.
    pub fn read_row(&self, text_of: impl Fn(&str) -> Option<String>) -> Value {
        self.row(|field| text_of(field.wire).filter(|text| !text.trim().is_empty()).map(|text| field.ty.read(&text)))
    }

    /// A row from a property string.
    pub fn parse_row(&self, text: &str) -> Value {
        let properties = Properties::parse(text, "");
        self.read_row(|wire| properties.get(wire).map(str::to_owned))
    }

    /// A row's wire names and values. Defaults are left out.
    pub fn write_row(&self, row: &Value) -> Vec<(String, String)> {
        let pair = |field: &Field| Some((field.wire.to_owned(), field.ty.write(row.as_map()?.get(field.name)?)));
        self.columns().iter().filter_map(pair).collect()
    }

    /// Whether two rows say the same, however they are spelt.
    pub fn same_row(&self, desired: &Value, live: &Value) -> bool {
        let (Some(desired), Some(live)) = (desired.as_map(), live.as_map()) else { return false };
        self.columns().iter().all(|field| match (desired.get(field.name), live.get(field.name)) {
            (Some(desired), Some(live)) => field.ty.satisfied_by(desired, live),
            (desired, live) => desired.is_none() && live.is_none(),
        })
    }
}

impl Field {
    pub fn is_default(&self, value: &Value) -> bool {
        self.default.is_some_and(|text| self.ty.satisfied_by(&self.ty.read(text), value))
    }
}
