//! What a commit will make of one object, compared with what is in force.

use std::collections::BTreeSet;

use crate::model::{Key, StagedEdit, Value};
use crate::resource::Member;
use crate::schema::{Attributes, FieldMode, Schema};

pub struct Transition {
    pub key: Key,
    schema: &'static Schema,
    /// Absent if the object is new.
    pub before: Option<Attributes>,
    /// Absent if the object is removed.
    pub after: Option<Attributes>,
    is_replaced: bool,
    /// Its removal is still only planned, and will wait until its users have left.
    pub awaits_users: bool,
}

impl Transition {
    /// `edit` is what pxctl has staged for it so far, and `member` what the plan adds to that.
    pub fn new(
        (key, schema): (&Key, &'static Schema),
        in_force: Option<Attributes>,
        staged: Option<Attributes>,
        edit: Option<&StagedEdit>,
        member: Option<&Member>,
    ) -> Self {
        let awaits_users = member.is_some_and(|member| member.goes && !member.returns);
        let after = match member {
            Some(_) if awaits_users => None,
            Some(member) if !member.diff.attributes.is_empty() => {
                Some(member.diff.outcome(&staged.unwrap_or_default()))
            }
            _ => staged,
        };
        let is_replaced = member.is_some_and(|member| member.returns) || edit.is_some_and(|edit| edit.deleted);
        Self { key: key.clone(), schema, before: in_force, after, is_replaced, awaits_users }
    }

    pub fn old(&self, path: &str) -> Option<&Value> {
        self.before.as_ref()?.get(path)
    }

    pub fn new_value(&self, path: &str) -> Option<&Value> {
        self.after.as_ref()?.get(path)
    }

    /// The attributes of an existing object that get another value. One that is not known yet counts.
    pub fn changed(&self) -> Vec<&'static str> {
        let fields =
            self.schema.fields().iter().filter(|field| field.mode != FieldMode::Setting && self.before.is_some());
        let changed = fields.filter(|field| match (self.old(field.name), self.new_value(field.name)) {
            (Some(old), new) => !field.satisfied_by(old, new),
            (None, Some(new)) => !field.satisfied_by(new, None),
            (None, None) => false,
        });
        changed.map(|field| field.name).collect()
    }

    /// Whether the list at `path` loses a member.
    pub fn shrinks(&self, path: &str) -> bool {
        let kept = self.after.as_ref().map(|after| after.texts(path)).unwrap_or_default();
        self.before.iter().flat_map(|before| before.texts(path)).any(|member| !kept.contains(&member))
    }

    /// Whether the switch at `path` ends up on.
    pub fn turns_on(&self, path: &str) -> bool {
        self.new_value(path).is_some_and(|value| value.as_bool() != Some(false))
    }

    /// The VLANs that a bridge stops carrying.
    pub fn lost_vlans(&self) -> BTreeSet<u32> {
        let carried = |attributes: &Option<Attributes>| match attributes
            .as_ref()
            .filter(|attributes| attributes.has("bridge_vids"))
        {
            Some(attributes) => vlans(attributes.texts("bridge_vids")),
            None => vlans(["2-4094"]),
        };
        &carried(&self.before) - &carried(&self.after)
    }

    /// How a message begins, if the object goes or any of the attributes in `harmful` changes.
    pub fn cause(&self, name: &str, harmful: &[&str]) -> Option<String> {
        self.before.as_ref()?;
        match &self.after {
            None => Some(format!("removing {name}")),
            Some(_) if self.is_replaced => Some(format!("replacing {name}")),
            Some(_) if harmful.is_empty() => None,
            Some(_) => Some(format!("changing `{}` of {name}", harmful.join("`, `"))),
        }
    }

    /// Whether the object stays, and `path` is all that is `harmful`.
    pub fn changes_only(&self, path: &str, harmful: &[&str]) -> bool {
        self.after.is_some() && !self.is_replaced && harmful == [path]
    }
}

/// The IDs in words such as `10` and `20-29`.
pub fn vlans<'a>(words: impl IntoIterator<Item = &'a str>) -> BTreeSet<u32> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        Some(first.parse().ok()?..=last.parse::<u32>().ok()?.min(4095))
    };
    words.into_iter().filter_map(range).flatten().collect()
}

impl StagedEdit {
    /// What an object that is now `staged` was before this edit.
    pub(super) fn undone(&self, staged: Option<&Attributes>) -> Option<Attributes> {
        let before = self.before.as_ref()?;
        let mut attributes = staged.filter(|_| !self.deleted).cloned().unwrap_or_default();
        attributes.retain(|path, _| !self.after.contains_key(path));
        for (path, json) in before.iter().filter(|(path, _)| self.deleted || self.after.contains_key(*path)) {
            attributes.set(path, Value::from_json(json));
        }
        Some(attributes)
    }
}
