//! The data sources `vm` and `container`.

use async_trait::async_trait;

use super::{Found, Source, Surroundings, marks_of};
use crate::kinds::guest::{GuestType, Guests};
use crate::model::{Address, Key, Value};
use crate::pve::{Json, JsonExt, Result};
use crate::resource::{Desired, Goal, Observation, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, is_blank};

/// Whether a guest's row in its node's list has all the `tags` that are wanted.
pub fn has_tags(row: &Json, wanted: &Attributes) -> bool {
    let tags: Vec<&str> = row.text("tags").unwrap_or_default().split([';', ',', ' ']).collect();
    wanted.texts("tags").iter().all(|tag| tags.iter().any(|present| present.eq_ignore_ascii_case(tag)))
}

/// Finds the one guest of a type that has the given attributes.
pub struct Lookup {
    kind: Guests,
    schema: Schema,
}

impl Lookup {
    /// It has the resource's attributes. A few of them can be declared, and all that are must match.
    pub fn new(kind: Guests) -> Self {
        let criteria = ["vmid", "name", "hostname", "tags", "template"];
        let readable =
            kind.schema.fields().iter().filter(|field| field.mode != FieldMode::Origin && field.name != "lifecycle");
        let computed = |field: &Field| {
            if criteria.contains(&field.name) { field.clone() } else { field.clone().mode(FieldMode::Computed) }
        };
        let mut fields: Vec<Field> = readable.map(computed).collect();
        if kind.guest_type == GuestType::Container {
            fields.push(Field::new("name", crate::kinds::guest::fields::ID, "The same as `hostname`."));
        }
        Self { schema: Schema::new(kind.schema.name(), "The one guest with this VMID, name or tags.", fields), kind }
    }

    async fn matches(&self, reader: &Reader, wanted: &Attributes) -> Result<Vec<u32>> {
        let name = wanted.text("name").or(wanted.text("hostname"));
        let fits = |vmid: u32, row: &Json| {
            wanted.number("vmid").is_none_or(|wanted: u32| wanted == vmid)
                && name.is_none_or(|name| row.text("name") == Some(name))
                && wanted.flag("template").is_none_or(|wanted| wanted == (row.integer("template") == Some(1)))
                && has_tags(row, wanted)
        };
        let mut found = Vec::new();
        for node in reader.cluster().online_nodes() {
            let rows = self.kind.node_list(reader, node).await?;
            found.extend(rows.iter().filter_map(|(vmid, row)| vmid.parse().ok().filter(|vmid| fits(*vmid, row))));
        }
        found.sort_unstable();
        Ok(found)
    }
}

#[async_trait]
impl Source for Lookup {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    async fn needs(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/vms", &["VM.Audit"]);
    }

    fn complete(&self, _: &Address, wanted: &mut Attributes) -> Vec<Problem> {
        let message = format!("set the `vmid`, `name` or `tags` of the {} to read", self.kind.guest_type.noun());
        Vec::from_iter(wanted.values().all(is_blank).then(|| Problem::new("", message)))
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let wanted = &instance.attributes;
        let noun = self.kind.guest_type.noun();
        let criteria = wanted.iter().map(|(path, value)| format!("{path} {value}")).collect::<Vec<_>>().join(" and ");
        let key = match self.matches(reader, wanted).await?[..] {
            [vmid] => Key::guest(vmid),
            [] => {
                return Ok(Err(Problem::new(
                    "",
                    format!("{} sees no {noun} with {criteria} on any online node", reader.user()),
                )));
            }
            ref several => {
                let problem = Problem::new("", format!("several guests have {criteria}: {several:?}"));
                return Ok(Err(problem.hint("set more; `template: true` leaves out clones, which inherit tags")));
            }
        };
        Ok(match self.kind.look_up(reader, &key, Goal::Match(instance)).await?.observation {
            Observation::Present(live) => {
                let mut attributes = live.attributes.clone();
                attributes.extend(live.attributes.get("hostname").map(|name| ("name".to_owned(), name.clone())));
                let default =
                    |path: &str| self.schema.field(path).and_then(|field| Some(field.ty.read(field.default?)));
                let marks = marks_of(wanted);
                Ok(attributes.to_value(&self.schema, &|path| default(path).unwrap_or(Value::NULL)).marked(marks))
            }
            Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => Err(Problem::new("", reason)),
            Observation::Absent(_) => Err(Problem::new("", format!("{key} has just been deleted"))),
        })
    }
}
