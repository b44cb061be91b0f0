//! What each parameter may hold, and Proxmox's words for a value that does not fit.

mod cpus;
mod formats;
mod notation;
mod ports;
mod properties;
mod rules;
mod sections;
mod tables;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use regex::Regex;
use serde_json::Value;

pub use self::cpus::{ABSTRACT_CPU_MODELS, cpu_models};
use self::formats::Format;
pub use self::formats::check_format;
pub use self::notation::Notation;
pub use self::ports::is_icmp_type;
use self::rules::Rule;
pub use self::rules::keeps_some;
pub use self::sections::OPTION_GROUPS;
use super::text::{Map, is_digits, split_list, split_slot};

/// What is wrong, by parameter name.
pub type Problems = BTreeMap<String, String>;

/// A set of parameters, or the keys of a property string.
#[derive(Clone, Default)]
pub struct Fields {
    named: HashMap<String, Arc<Field>>,
    /// Families such as `net0` to `net31`, with how many members each has.
    numbered: HashMap<String, (u32, Arc<Field>)>,
    /// Sorted, since printing follows this order.
    required: Vec<String>,
    default_key: Option<String>,
    rule: Option<Rule>,
}

/// One parameter, or one key of a property string.
struct Field {
    shape: Shape,
    /// Another field that must be present along with this one.
    requires: Option<String>,
}

/// What a field may hold.
enum Shape {
    Boolean,
    Integer(Bounds),
    Number(Bounds),
    /// Bounded by its length.
    Text(Bounds),
    OneOf(Vec<String>),
    /// Compiled on first use, which keeps start-up short.
    Pattern(String, OnceLock<Option<Regex>>),
    Format(Format),
    List(Format),
    Properties(Arc<Fields>),
    /// A parameter that may be repeated, each time with a property string.
    Repeated(Arc<Fields>),
    /// Another name for `key`. With `name_into`, the name itself is the value of that field, as in `virtio=MAC`.
    Alias {
        key: String,
        name_into: Option<String>,
    },
}

/// Inclusive limits on a number, or on a text's length.
#[derive(Clone, Copy, Default)]
struct Bounds {
    min: Option<f64>,
    max: Option<f64>,
}

impl Fields {
    fn field(&self, name: &str) -> Option<&Field> {
        if let Some(field) = self.named.get(name) {
            return Some(field);
        }
        let (family, number) = split_slot(name);
        let number = number?;
        let (count, field) = self.numbered.get(family)?;
        (number < *count && name[family.len()..] == number.to_string()).then_some(field)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    /// The keys of the property string that the field `name` holds.
    pub fn properties_of(&self, name: &str) -> Option<&Fields> {
        match &self.field(name)?.shape {
            Shape::Properties(fields) => Some(fields),
            _ => None,
        }
    }

    /// Everything that is wrong with `values`.
    pub fn check(&self, values: &Map) -> Problems {
        let mut problems = Problems::new();
        for name in self.required.iter().filter(|name| !values.contains_key(*name)) {
            problems.insert(name.clone(), "property is missing and it is not optional".into());
        }
        for (name, value) in values {
            let Some(field) = self.field(name) else {
                let problem = "property is not defined in schema and the schema does not allow additional properties";
                problems.insert(name.clone(), problem.into());
                continue;
            };
            if let Err(problem) = field.shape.check(name, value) {
                problems.insert(name.clone(), problem);
            } else if let Some(other) = field.requires.as_ref().filter(|other| !values.contains_key(*other)) {
                problems.insert(other.clone(), format!("missing property - '{name}' requires this property"));
            }
        }
        problems
    }

    /// A stored value as it reads back: integers and booleans as numbers, all else as text.
    pub fn to_json(&self, name: &str, value: &str) -> Value {
        match (self.field(name).map(|field| &field.shape), value.parse::<i64>()) {
            (Some(Shape::Boolean | Shape::Integer(_)), Ok(number)) => number.into(),
            (Some(Shape::Repeated(_)), _) => value.split('\0').collect(),
            _ => value.into(),
        }
    }

    /// The property string that the field `name` holds, as an object. Only its booleans become numbers.
    pub fn to_object(&self, name: &str, text: &str) -> Option<Value> {
        let keys = self.properties_of(name)?;
        let typed = |(key, value): (String, String)| match keys.field(&key).map(|field| &field.shape) {
            Some(Shape::Boolean) => (key, Value::from(u8::from(value == "1"))),
            _ => (key, value.into()),
        };
        Some(keys.parse(text).ok()?.into_iter().map(typed).collect())
    }

    /// Stored options as they read back.
    pub fn row(&self, options: &Map) -> Value {
        options.iter().map(|(key, value)| (key, self.to_json(key, value))).collect()
    }
}

impl Shape {
    fn check(&self, name: &str, value: &str) -> Result<(), String> {
        let mistyped = |kind: &str| Err(format!("type check ('{kind}') failed - got '{value}'"));
        let invalid = |problem: String| format!("invalid format - {problem}\n");
        match self {
            Self::Boolean if matches!(value, "0" | "1") => Ok(()),
            Self::Boolean => mistyped("boolean"),
            Self::Integer(_) if !is_digits(value.strip_prefix(['+', '-']).unwrap_or(value)) => mistyped("integer"),
            Self::Integer(bounds) | Self::Number(bounds) => match value.parse::<f64>() {
                Ok(number) if number.is_finite() => bounds.check_value(number),
                _ => mistyped("number"),
            },
            Self::Text(bounds) => bounds.check_length(value.chars().count() as f64),
            Self::OneOf(words) if words.iter().any(|word| word == value) => Ok(()),
            Self::OneOf(words) => {
                Err(format!("value '{value}' does not have a value in the enumeration '{}'", words.join(", ")))
            }
            Self::Pattern(source, compiled) => {
                // `\w` means ASCII here. Unicode's would admit too much, and is too large to repeat often.
                let compile = || Regex::new(&format!("^(?:{})$", source.replace(r"\w", "[[:word:]]"))).ok();
                match compiled.get_or_init(compile) {
                    Some(pattern) if pattern.is_match(value) => Ok(()),
                    _ => Err("value does not match the regex pattern".into()),
                }
            }
            Self::Format(format) => format(value).map_err(invalid),
            Self::List(format) => split_list(value).try_for_each(format).map_err(invalid),
            Self::Properties(fields) => {
                let values = fields.parse(value).map_err(invalid)?;
                let problems = fields.check(&values);
                let lines: String =
                    problems.iter().map(|(key, problem)| format!("\n{name}.{key}: {problem}")).collect();
                if !lines.is_empty() {
                    return Err(invalid(format!("format error{lines}")));
                }
                fields.rule.map_or(Ok(()), |rule| rule(&values).map_err(invalid))
            }
            Self::Repeated(fields) => {
                value.split('\0').try_for_each(|item| Self::Properties(fields.clone()).check(name, item))
            }
            Self::Alias { .. } => Ok(()),
        }
    }
}

impl Bounds {
    fn check_value(self, value: f64) -> Result<(), String> {
        match (self.min, self.max) {
            (Some(min), _) if value < min => Err(format!("value must have a minimum value of {min}")),
            (_, Some(max)) if value > max => Err(format!("value must have a maximum value of {max}")),
            _ => Ok(()),
        }
    }

    fn check_length(self, length: f64) -> Result<(), String> {
        match (self.min, self.max) {
            (Some(min), _) if length < min => Err(format!("value must be at least {min} characters long")),
            (_, Some(max)) if length > max => Err(format!("value may only be {max} characters long")),
            _ => Ok(()),
        }
    }
}
