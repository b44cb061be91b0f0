//! A whole manifest as one field table: the kinds' own tables, within the sections and keys that all stacks have.

use std::sync::LazyLock;

use crate::eval::catalogue;
use crate::render::common_doc;
use crate::schema::{Field, FieldMode, Format, Schema, Type};

const TYPES: &[&str] = &["string", "number", "bool", "any", "list(string)", "set(string)", "map(string)", "object({})"];

static MANIFEST: LazyLock<Field> = LazyLock::new(|| {
    let mut sections = vec![
        common("stack", Type::TEXT),
        common("variables", labelled(variable())),
        common("locals", labelled(Vec::new())),
        common("modules", labelled(repeatable(&module()))),
        common("outputs", labelled(output())),
        common("checks", labelled(check())),
    ];
    let (mut data, mut ephemeral) = (Vec::new(), Vec::new());
    for (name, schema) in catalogue() {
        let blocks = || Field::new(schema.name(), labelled(repeatable(schema.fields())), schema.root().doc);
        match name.split_once('.') {
            Some(("data", _)) => data.push(blocks()),
            Some(_) => ephemeral.push(blocks()),
            None if name == "cluster" => sections.push(schema.root().clone()),
            None => sections.push(blocks()),
        }
    }
    sections.push(Field::new("data", Type::Object(data), "What is read and not managed, as `data.KIND.NAME`."));
    let doc = "Secrets that are fetched for each run and never stored, as `ephemeral.KIND.NAME`.";
    sections.push(Field::new("ephemeral", Type::Object(ephemeral), doc));
    Field::new("", Type::Object(sections), "")
});

fn common(name: &'static str, ty: Type) -> Field {
    Field::new(name, ty, common_doc(name))
}

/// Maps with these fields, under names that the user picks.
fn labelled(fields: Vec<Field>) -> Type {
    Type::Keyed(Format::Line, fields)
}

fn repeatable(fields: &[Field]) -> Vec<Field> {
    [fields, &["count", "for_each", "depends_on"].map(|name| common(name, Type::Any))].concat()
}

fn description() -> Field {
    Field::new("description", Type::TEXT, "For the reader.")
}

fn condition() -> Vec<Field> {
    vec![
        Field::new("condition", Type::Any, "An expression that has to be true.").required(),
        Field::new("error_message", Type::TEXT, "What to say if it is not.").required(),
    ]
}

fn variable() -> Vec<Field> {
    vec![
        Field::new("type", Type::Any, "The type that a value is converted to, such as `string` or `list(number)`."),
        Field::new("default", Type::Any, "The value if none is given. Without one, `plan` and `apply` need a value."),
        description(),
        Field::new("sensitive", Type::Bool, "Its value is never shown or stored."),
        Field::new("nullable", Type::Bool, "If `false`, a `null` stands for the default."),
        Field::new("validation", Type::Rows(condition()), "Conditions that its value has to meet."),
    ]
}

fn module() -> [Field; 2] {
    [
        Field::new("source", Type::TEXT, "A local folder of manifests, relative to this file.").required(),
        Field::new("inputs", Type::Any, "Values for the module's variables."),
    ]
}

fn output() -> Vec<Field> {
    vec![
        Field::new("value", Type::Any, "What the output gives.").required(),
        Field::new("sensitive", Type::Bool, "Its value is never stored, and is shown only on request."),
        description(),
    ]
}

fn check() -> Vec<Field> {
    let level = Field::new("level", Type::Enum(&["error", "warning"]), "A warning does not stop the run.");
    [condition(), vec![level.default("error"), common("count", Type::Any), common("for_each", Type::Any)]].concat()
}

/// What a path leads to.
#[derive(Clone, Copy)]
pub struct Position {
    pub field: &'static Field,
    /// The path ends with a name that the user has picked for a member of `field`.
    pub is_label: bool,
}

impl Position {
    /// The position of the key with this path, from the top of a manifest.
    pub fn of(path: &[&str]) -> Option<Self> {
        Self::at(&MANIFEST).descend(path)
    }

    pub fn at(field: &'static Field) -> Self {
        Self { field, is_label: false }
    }

    pub fn descend(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |position, name| {
            if position.takes_labels() {
                return Some(Self { is_label: true, ..position });
            }
            position.members().iter().find(|field| field.answers_to(name)).map(Self::at)
        })
    }

    fn takes_labels(self) -> bool {
        matches!(self.field.ty, Type::Keyed(..)) && !self.is_label
    }

    /// The fields that may stand within it.
    pub fn members(self) -> &'static [Field] {
        match self.field.children() {
            _ if self.takes_labels() => &[],
            [] => self.field.ty.columns(),
            children => children,
        }
    }
}

/// The field table of the blocks at `path`, such as `vm` or `data`, `http`.
pub fn schema(path: &[&str]) -> Option<&'static Schema> {
    let wanted = path.join(".");
    catalogue().find(|(name, _)| *name == wanted).map(|(_, schema)| schema)
}

/// The part of a path that names a block or a module, and the rest.
pub fn split_at_block<'p>(path: &'p [&'p str]) -> Option<(&'p [&'p str], &'p [&'p str])> {
    path.split_at_checked(if matches!(path.first(), Some(&"data" | &"ephemeral")) { 3 } else { 2 })
}

/// Whether the value at `path` has addresses without `${}` around them.
pub fn takes_addresses(path: &[&str]) -> bool {
    matches!(split_at_block(path), Some((_, ["depends_on"] | ["lifecycle", "replace_with" | "moved_from", ..])))
}

/// The words that the value at `path` can have without quotes, if it takes no expression.
pub fn bare_words(path: &[&str]) -> Option<Vec<&'static str>> {
    match path {
        ["variables", _, "type"] => Some(TYPES.to_vec()),
        [kind, _, "lifecycle", "ignore_changes" | "replace_on"] => {
            let fields =
                schema(&[kind])?.fields().iter().filter(|field| field.is_declarable() && field.name != "lifecycle");
            Some(fields.map(|field| field.name).collect())
        }
        _ => None,
    }
}

impl Field {
    /// Whether a manifest may set it, and not only refer to it.
    pub(super) fn is_declarable(&self) -> bool {
        self.mode != FieldMode::Computed
    }
}
