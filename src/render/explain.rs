//! The field tables for a terminal.

use super::style::{BOLD, paint, table};
use super::values::inline;
use crate::eval::catalogue;
use crate::kinds;
use crate::model::Diagnostic;
use crate::schema::Variant;
use crate::schema::{Access, Field, FieldMode, Type};

/// The keys that are in no field table.
const COMMON: [(&str, &str); 9] = [
    ("count", "How many instances to make. Each has `count.index`."),
    ("for_each", "A map or list with an instance for each key. Each has `each.key` and `each.value`."),
    ("depends_on", "The addresses that it waits for, written without `${}`."),
    ("stack", "The stack's name. It may use variables."),
    (
        "variables",
        "Inputs, read as `var.NAME`. Each takes type, default, description, sensitive, nullable and validation.",
    ),
    ("locals", "Named values, read as `local.NAME`."),
    ("modules", "Uses of other folders of manifests. Each takes source, inputs, count, for_each and depends_on."),
    ("outputs", "Values for `pxctl output`. Each is a value, or { value, sensitive, description }."),
    ("checks", "Conditions that a plan has to meet. Each takes condition, error_message, level, count and for_each."),
];

/// `schema` with the description of one of those keys.
pub(super) fn described(name: &str, mut schema: serde_json::Value) -> serde_json::Value {
    schema["description"] = common_doc(name).into();
    schema
}

/// The description of a key that is in no field table.
pub fn common_doc(name: &str) -> &'static str {
    COMMON.iter().find(|(key, _)| *key == name).map_or("", |(_, doc)| doc)
}

pub(super) fn type_name(ty: &Type) -> String {
    match ty {
        Type::Bool => "boolean".into(),
        Type::Int(..) | Type::Number(..) => "number".into(),
        Type::Text(_) => "text".into(),
        Type::Enum(words) => words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", "),
        Type::Size(_) => "size".into(),
        Type::Set(item, _) | Type::List(item, _) => format!("list of {}", type_name(item)),
        Type::Props(_) | Type::Object(_) | Type::Slots(_) | Type::Open => "map".into(),
        Type::Rows(_) => "list of maps".into(),
        Type::Keyed(..) => "map of maps".into(),
        Type::Any => "any".into(),
    }
}

pub(super) fn traits(field: &Field) -> Vec<String> {
    let since = field.since.filter(|since| *since > (8, 0)).map(|(major, minor)| format!("since {major}.{minor}"));
    let traits = [
        (field.required, "required"),
        (field.write_only, "write-only"),
        (field.mode == FieldMode::Origin, "origin"),
        (field.mode == FieldMode::Fixed, "fixed"),
        (field.mode == FieldMode::Computed, "computed"),
        (field.access == Some(Access::Root), "root"),
    ];
    traits.iter().filter(|(applies, _)| *applies).map(|(_, word)| (*word).to_owned()).chain(since).collect()
}

pub(super) fn default(field: &Field) -> Option<String> {
    field.default.map(|text| inline(&field.ty.read(text)))
}

fn members(field: &Field) -> impl Iterator<Item = &Field> + Clone {
    field.children().iter().chain(field.ty.columns())
}

/// Everything that has a field table.
pub fn contents() -> String {
    let first_sentence = |doc: &str| doc.split_inclusive(". ").next().unwrap_or(doc).trim_end().to_owned();
    let rows = catalogue().map(|(name, schema)| [name, first_sentence(schema.root().doc)]);
    format!("{}\nGive one of these, or a path within one such as `pxctl explain vm.disks`.\n", table(rows))
}

fn find(path: &str) -> Result<&'static Field, Diagnostic> {
    let within = |(name, schema): (String, &'static crate::schema::Schema)| {
        let rest = path.strip_prefix(&name).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
        Some((name, schema.root(), rest))
    };
    let Some((mut reached, mut field, rest)) = catalogue().find_map(within) else {
        let names: Vec<String> = catalogue().map(|(name, _)| name).collect();
        let error =
            Diagnostic::error(format!("there is no kind `{path}`")).suggest(path, names.iter().map(String::as_str));
        return Err(error.hint("`pxctl explain` lists them"));
    };
    for name in rest.split('.').skip(1).map(|name| name.trim_end_matches("[]")) {
        let is_it = |it: &&Field| it.answers_to(name) || it.label() == name || it.name == name.trim_end_matches('N');
        field = members(field).find(is_it).ok_or_else(|| {
            let error = Diagnostic::error(format!("`{reached}` has no attribute `{name}`"));
            error.suggest(name, members(field).map(|it| it.name)).hint(format!("`pxctl explain {reached}` lists them"))
        })?;
        reached = format!("{reached}.{name}");
    }
    Ok(field)
}

fn facts(field: &Field) -> Vec<[String; 2]> {
    let range = match field.ty {
        Type::Int(least, i64::MAX) => format!(", at least {least}"),
        Type::Int(least, most) => format!(", {least} to {most}"),
        Type::Props(_) => ", or text as Proxmox spells it".to_owned(),
        _ => String::new(),
    };
    let privileges = if let Some(Access::Any(any_of)) = field.access { Some(any_of.join(" or ")) } else { None };
    let facts = [
        ("Type", Some(type_name(&field.ty).replace('`', "") + &range)),
        ("Default", default(field)),
        ("When created", field.initial.map(|text| inline(&field.ty.read(text)))),
        ("It is", Some(traits(field).join(", ")).filter(|words| !words.is_empty())),
        ("Needs", privileges),
        ("In Proxmox", (field.wire != field.name).then(|| field.wire.to_owned())),
    ];
    facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])).collect()
}

/// A field's description and facts, for an editor.
pub fn field_markdown(field: &Field) -> String {
    if matches!(field.ty, Type::Object(_) | Type::Slots(_) | Type::Keyed(..) | Type::Any) {
        return field.doc.to_owned();
    }
    let facts: String = facts(field).iter().map(|[name, value]| format!("\n- {name}: {value}")).collect();
    format!("{}\n{facts}", field.doc)
}

fn variant_row(variant: &Variant) -> [String; 2] {
    let required = variant.required.iter().map(|name| format!("{name} (required)"));
    let names: Vec<String> = required.chain(variant.optional.iter().map(ToString::to_string)).collect();
    [variant.name.to_owned(), names.join(", ")]
}

pub fn explain(path: &str) -> Result<String, Diagnostic> {
    let last = path.rsplit('.').next().unwrap_or(path);
    if let Some((_, doc)) = COMMON.iter().find(|(name, _)| *name == last).filter(|_| find(path).is_err()) {
        return Ok(format!("{}\n  {doc}\n", paint(BOLD, super::safe(path))));
    } else if ["data", "ephemeral"].contains(&path) {
        return Ok(contents()
            .lines()
            .filter(|line| line.starts_with(&format!("  {path}.")))
            .map(|line| format!("{line}\n"))
            .collect());
    }
    let field = find(path)?;
    let mut text = format!("{}\n  {}\n", paint(BOLD, super::safe(path)), field.doc);
    if !matches!(field.ty, Type::Object(_) | Type::Slots(_)) {
        text += &format!("\n{}", table(facts(field)));
    }
    let row = |member: &Field| {
        let ty = match &member.ty {
            Type::Enum(_) => "choice".to_owned(),
            Type::Set(..) | Type::List(..) => "list".to_owned(),
            ty => type_name(ty),
        };
        let remarks: Vec<String> =
            traits(member).into_iter().chain(default(member).map(|it| format!("default {it}"))).collect();
        let remarks = if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join(", ")) };
        [member.label(), ty, format!("{}{remarks}", member.doc)]
    };
    if members(field).next().is_some() {
        text += &format!("\n{}", table(members(field).map(row)));
    }
    if let Some(schema) = kinds::by_name(path).map(|kind| kind.schema()).filter(|it| !it.variants.is_empty()) {
        text +=
            &format!("\nBy `type`, besides what all types have:\n{}", table(schema.variants.iter().map(variant_row)));
    }
    if let Some(first) = members(field).find(|member| members(member).next().is_some()) {
        let name = first.slots.map_or(first.name.to_owned(), |_| format!("{}0", first.name));
        text += &format!("\nFor more, go deeper: `pxctl explain {}.{name}`.\n", super::safe(path));
    }
    Ok(text)
}
