//! The `lifecycle` block that every resource takes.

use std::time::Duration;

use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type, is_within};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// The settings of an instance's `lifecycle` block.
#[derive(Clone, Debug, PartialEq)]
pub struct Lifecycle {
    /// If not set, it stays as recorded.
    pub protect: Option<bool>,
    pub retain: bool,
    pub ignore_changes: Vec<String>,
    pub replace_on: Vec<String>,
    pub create_before_destroy: bool,
    pub max_unavailable: usize,
    /// What makes the object ready after a start, in the words of its kind.
    pub wait_for: Option<String>,
    pub timeout: Duration,
    pub delete_removed_disks: bool,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self::read(&Attributes::default())
    }
}

impl Lifecycle {
    /// The field that every kind's table ends with.
    pub fn field() -> Field {
        Self::field_with(Vec::new())
    }

    /// The same, with the settings of a kind whose objects run, and are restarted in rollouts.
    pub fn field_with(more: Vec<Field>) -> Field {
        let paths = || Type::list(Type::TEXT, ',');
        let mut fields = vec![
            Field::new("protect", Type::Bool, "Refuse to destroy or replace it, until `protect: false` is declared."),
            Field::new("retain", Type::Bool, "When it leaves the manifest, release it instead of destroying it."),
            Field::new("ignore_changes", paths(), "Attribute paths that are set at creation and then left alone."),
            Field::new("replace_on", paths(), "Attribute paths whose change replaces it."),
            Field::new("replace_with", Type::Any, "Addresses whose replacement replaces it, written without `${}`."),
            Field::new("moved_from", Type::Any, "The address that it had before, written without `${}`."),
        ];
        fields.extend(more);
        Field::new("lifecycle", Type::Object(fields), "How pxctl treats this resource.").mode(FieldMode::Setting)
    }

    fn read(attributes: &Attributes) -> Self {
        // `disks["scsi0"].size` is the same path as `disks.scsi0.size`.
        let dotted = |path: &str| path.replace('[', ".").replace([']', '"'], "");
        let paths = |name: &str| attributes.texts(name).into_iter().map(dotted).collect();
        Self {
            protect: attributes.flag("lifecycle.protect"),
            retain: attributes.flag("lifecycle.retain") == Some(true),
            ignore_changes: paths("lifecycle.ignore_changes"),
            replace_on: paths("lifecycle.replace_on"),
            create_before_destroy: attributes.flag("lifecycle.create_before_destroy") == Some(true),
            max_unavailable: attributes.number("lifecycle.max_unavailable").unwrap_or(1),
            wait_for: attributes.text("lifecycle.wait_for").map(str::to_owned),
            timeout: attributes.text("lifecycle.timeout").and_then(parse_duration).unwrap_or(DEFAULT_TIMEOUT),
            delete_removed_disks: attributes.text("lifecycle.removed_disks") == Some("delete"),
        }
    }

    /// Takes the `lifecycle` leaves out of `leaves`.
    pub fn extract(schema: &Schema, attributes: &mut Attributes, problems: &mut Vec<Problem>) -> Self {
        let lifecycle = Self::read(attributes);
        if attributes.text("lifecycle.timeout").is_some_and(|text| parse_duration(text).is_none()) {
            problems.push(Problem::new("lifecycle.timeout", "expected a duration of up to a year, such as 90s or 10m"));
        }
        if lifecycle.wait_for.as_ref().is_some_and(|text| text.starts_with("tcp:"))
            && lifecycle.awaited_port().is_none()
        {
            problems.push(Problem::new("lifecycle.wait_for", "expected a port from 1 to 65535"));
        }
        // One that is written out has been taken from the block before it is evaluated.
        if attributes.get("lifecycle.replace_with").is_some_and(|value| !value.is_unknown()) {
            let message = "`replace_with` has to be written in the block itself, without `${}`";
            problems.push(Problem::new("lifecycle.replace_with", message));
        }
        for (name, paths) in [("ignore_changes", &lifecycle.ignore_changes), ("replace_on", &lifecycle.replace_on)] {
            for (index, path) in paths.iter().enumerate().filter(|(_, path)| schema.field(path).is_none()) {
                let mut problem =
                    Problem::new(format!("lifecycle.{name}.{index}"), format!("a {} has no `{path}`", schema.name()));
                let nearest = crate::model::nearest(path, schema.fields().iter().map(|field| field.name));
                problem.hint = nearest.map(|name| format!("did you mean `{name}`?"));
                problems.push(problem);
            }
        }
        // What is unknown stays, so that the caller sees that it has to wait for it.
        attributes.retain(|path, value| !is_within(path, "lifecycle") || value.is_unknown());
        lifecycle
    }

    /// The port of `wait_for: tcp:PORT`.
    pub fn awaited_port(&self) -> Option<u16> {
        self.wait_for.as_ref()?.strip_prefix("tcp:")?.parse().ok().filter(|port| *port != 0)
    }

    pub fn ignores(&self, path: &str) -> bool {
        self.ignore_changes.iter().any(|ignored| is_within(path, ignored))
    }

    pub fn replaces_on(&self, path: &str) -> bool {
        self.replace_on.iter().any(|trigger| is_within(path, trigger))
    }
}

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    const LONGEST: Duration = Duration::from_secs(365 * 86_400);
    let duration = text.parse().map(Duration::from_secs).ok().or_else(|| humantime::parse_duration(text).ok());
    duration.filter(|duration| *duration <= LONGEST)
}
