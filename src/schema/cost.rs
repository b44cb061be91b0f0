//! What a change of an attribute loses, weakens or interrupts.

use super::Field;
use crate::model::Value;

/// Which changes of a value have a [`Cost`]. A value that is absent counts as the field's default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Changed,
    /// It had a value, and gets another or none.
    Overwritten,
    SwitchedOn,
    SwitchedOff,
    Lowered,
    /// It gets this word as its value.
    Becomes(&'static str),
}

/// What a change costs. In a text, `{slot}` stands for the slot that the attribute is in, such as `scsi0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Data or protection. The text completes "loses …". Needs `--allow-destroy`.
    Loses(&'static str),
    /// The text says how this interrupts the object, which it does unless that is stopped. Needs `--restart`.
    Interrupts(&'static str),
    /// The object stops serving all that refer to it.
    Disables,
    /// The object goes on serving, but not with what it held before.
    Repoints,
}

impl Field {
    /// Declares that a change of this sort has this cost.
    pub fn on(mut self, when: When, cost: Cost) -> Self {
        self.costs.push((when, cost));
        self
    }

    /// The costs of changing it from `before` to `after`. An unknown value is judged again once it is known.
    pub fn costs_of(&self, before: Option<&Value>, after: Option<&Value>) -> impl Iterator<Item = Cost> {
        let had_value = before.is_some();
        let default = self.default.filter(|_| !self.costs.is_empty()).map(|text| self.ty.read(text));
        let [before, after] = [before, after].map(|value| value.or(default.as_ref()));
        let [was_on, is_on] = [before, after].map(|value| value.map_or(Some(false), Value::as_bool));
        let numbers = before.and_then(Value::as_i64).zip(after.and_then(Value::as_i64));
        let new_word = after.and_then(Value::to_text);
        let applies = move |when: When| match when {
            When::Changed => true,
            When::Overwritten => had_value,
            When::SwitchedOn => (was_on, is_on) == (Some(false), Some(true)),
            When::SwitchedOff => (was_on, is_on) == (Some(true), Some(false)),
            When::Becomes(word) => new_word.as_deref() == Some(word),
            When::Lowered => numbers.is_some_and(|(was, is)| is < was),
        };
        self.costs.iter().filter(move |(when, _)| applies(*when)).map(|(_, cost)| *cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Type;

    #[test]
    fn a_cost_applies_to_its_sort_of_change_alone() {
        let (on, off, unknown) = (Value::from(true), Value::from(false), Value::unknown("later"));
        let [two, three] = [2_i64, 3].map(Value::from);
        let switch = Field::new("enabled", Type::Bool, "").default("1");
        let count = Field::new("size", Type::COUNT, "").default("3");
        for (field, when, before, after, applies) in [
            (&switch, When::SwitchedOff, Some(&on), Some(&off), true),
            (&switch, When::SwitchedOff, None, Some(&off), true),
            (&switch, When::SwitchedOff, Some(&on), None, false),
            (&switch, When::SwitchedOff, Some(&on), Some(&unknown), false),
            (&switch, When::SwitchedOn, Some(&off), None, true),
            (&count, When::Lowered, None, Some(&two), true),
            (&count, When::Lowered, Some(&two), Some(&three), false),
            (&count, When::Becomes("3"), Some(&two), None, true),
            (&count, When::Becomes("3"), None, Some(&two), false),
            (&count, When::Overwritten, None, Some(&two), false),
            (&count, When::Overwritten, Some(&two), Some(&unknown), true),
            (&count, When::Changed, None, Some(&two), true),
        ] {
            let field = field.clone().on(when, Cost::Disables);
            assert_eq!(field.costs_of(before, after).count() == 1, applies, "{when:?} {before:?} {after:?}");
        }
    }
}
