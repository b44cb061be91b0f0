//! What a data source shows of a kind: all that can be read back, and never a secret.

use crate::model::{Data, Key, Marks, Value};
use crate::pve::Result;
use crate::resource::{AnyKind, Goal, Observation, Query, Reader};
use crate::schema::{Attributes, Field, FieldMode, Format, Purpose, Schema, Shape, Type};

/// The kinds whose objects are in the cluster and have a name to find them by.
pub fn kinds() -> impl Iterator<Item = &'static dyn AnyKind> {
    let has_name = |schema: &Schema| schema.identity().next().is_some() || schema.shape() == Shape::Singleton;
    crate::kinds::remote().filter(move |kind| has_name(kind.schema()))
}

/// The fields of a kind, of which only its identity can be declared.
pub fn fields(schema: &Schema) -> Vec<Field> {
    let mut fields = without_secrets(schema.fields());
    let is_node = |field: &Field| field.purpose == Some(Purpose::Node);
    let only_steers = |field: &Field| field.mode == FieldMode::Setting || field.name == "lifecycle";
    fields.retain(|field| field.is_identity || is_node(field) || !only_steers(field));
    for field in fields.iter_mut().filter(|field| !field.is_identity) {
        field.mode = FieldMode::Computed;
        field.required = false;
        // Of the nodes that a guest may go to, it is on one.
        if field.name == "node" {
            field.ty = Type::Text(Format::Id);
        }
    }
    fields
}

fn without_secrets(fields: &[Field]) -> Vec<Field> {
    let is_readable = |field: &&Field| !field.write_only && field.mode != FieldMode::Origin;
    let mut fields: Vec<Field> = fields.iter().filter(is_readable).cloned().collect();
    for field in &mut fields {
        (field.access, field.costs) = (None, Vec::new());
        if let Type::Props(inner)
        | Type::Object(inner)
        | Type::Slots(inner)
        | Type::Rows(inner)
        | Type::Keyed(_, inner) = &mut field.ty
        {
            *inner = without_secrets(inner);
        }
    }
    fields
}

/// Reads an object whoever owns it, even one that comes with Proxmox.
pub async fn observe(reader: &Reader, kind: &dyn AnyKind, key: &Key) -> Result<Observation> {
    let observation = kind.observe(reader, &Query { key, goal: Goal::Mark, record: None }).await?;
    if matches!(observation, Observation::Absent(_) | Observation::Blocked(_))
        && let Some(live) = kind.built_in(reader, key).await?
    {
        return Ok(Observation::Present(live.into()));
    }
    Ok(observation)
}

/// An object as references see it. `shown` has the [`fields`] of `kind`.
pub fn value(reader: &Reader, kind: &dyn AnyKind, shown: &Schema, live: &Attributes) -> Value {
    let mut attributes = Attributes::default();
    for (path, value) in live.iter() {
        let Some(field) = shown.field(path) else { continue };
        let value = with_columns(&field.ty, value);
        // Another block may have written a sensitive value there.
        let is_secret = has_secret(reader, &value);
        attributes.set(path, if is_secret { value.marked(Marks::SENSITIVE) } else { value });
    }
    let variant = kind.schema().variant_of(live);
    let foreign: Vec<&str> = variant.iter().flat_map(|it| kind.schema().foreign_to(it)).map(|it| it.name).collect();
    let default = |path: &str| {
        let field = shown.field(path).filter(|_| !foreign.contains(&path))?;
        match (field.default, &field.ty) {
            (Some(text), ty) => Some(ty.read(text)),
            (None, Type::Set(..) | Type::List(..) | Type::Rows(_)) => Some(Value::list([])),
            (None, _) => None,
        }
    };
    attributes.to_value(shown, &|path| default(path).unwrap_or(Value::NULL))
}

fn has_secret(reader: &Reader, value: &Value) -> bool {
    match &value.data {
        Data::List(items) | Data::Set(items) => items.iter().any(|item| has_secret(reader, item)),
        Data::Map(entries) => entries.values().any(|item| has_secret(reader, item)),
        _ => value.as_str().is_some_and(|text| reader.reveals(text)),
    }
}

/// Gives each row just the columns of its type, so that a reference to one that is unset holds too.
fn with_columns(ty: &Type, value: &Value) -> Value {
    let row = |row: &Value| {
        let cell = |column: &Field| {
            let given = row.as_map().and_then(|cells| cells.get(column.name)).cloned();
            given.or_else(|| Some(column.ty.read(column.default?))).unwrap_or(Value::NULL)
        };
        Value::map(ty.columns().iter().map(|column| (column.name, cell(column))))
    };
    match (ty, &value.data) {
        (Type::Rows(_), Data::List(rows)) => Value::list(rows.iter().map(row)).marked(value.marks),
        (Type::Keyed(..), Data::Map(rows)) => {
            Value::map(rows.iter().map(|(key, it)| (key, row(it)))).marked(value.marks)
        }
        _ => value.clone(),
    }
}
