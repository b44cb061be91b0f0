//! A plan as `--format json` prints it.

use std::ops::Deref;

use serde_json::{Value, json};

use super::Run;

pub struct Plan {
    run: Run,
    json: Value,
}

impl Deref for Plan {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Plan {
    #[track_caller]
    pub(super) fn of(run: Run) -> Self {
        run.writes_nothing();
        Self { json: run.json(), run }
    }

    /// Its changes are exactly these, each as `ACTION ADDRESS`, in any order.
    #[track_caller]
    pub fn is(&self, expected: &[&str]) -> &Self {
        let line = |change: &Value| ["action", "address"].map(|key| change[key].as_str().unwrap()).join(" ");
        let mut actual: Vec<_> = rows(&self.json["changes"]).map(line).collect();
        let mut expected = expected.to_vec();
        actual.sort();
        expected.sort_unstable();
        self.check(actual == expected, format!("expected {expected:?}, but the plan is {actual:?}"));
        self
    }

    #[track_caller]
    pub fn change(&self, address: &str) -> &Value {
        let change = rows(&self.json["changes"]).find(|change| change["address"] == address);
        change.unwrap_or_else(|| panic!("{address} does not change\n{}", self.run))
    }

    #[track_caller]
    pub fn attribute(&self, address: &str, path: &str) -> &Value {
        let attribute = rows(&self.change(address)["attributes"]).find(|attribute| attribute["path"] == path);
        attribute.unwrap_or_else(|| panic!("{path} of {address} does not change\n{}", self.run))
    }

    #[track_caller]
    pub fn changes(&self, address: &str, path: &str, before: impl Into<Value>, after: impl Into<Value>) -> &Self {
        let (attribute, expected) = (self.attribute(address, path), json!([before.into(), after.into()]));
        self.check(json!([attribute["before"], attribute["after"]]) == expected, format!("{path}: not {expected}"));
        self
    }

    #[track_caller]
    pub fn impact(&self, address: &str, path: &str, impact: &str) -> &Self {
        self.check(self.attribute(address, path)["impact"] == impact, format!("{path}: expected {impact}"));
        self
    }

    /// Exactly these consents are missing.
    #[track_caller]
    pub fn needs(&self, address: &str, consents: &[&str]) -> &Self {
        let actual: Vec<_> = rows(&self.change(address)["needs"]).filter_map(Value::as_str).collect();
        self.check(actual == consents, format!("expected {address} to need {consents:?}"));
        self
    }

    pub fn has_note(&self, address: &str, phrase: &str) -> bool {
        let says = |note: &Value| note["text"].as_str().unwrap().to_lowercase().contains(&phrase.to_lowercase());
        rows(&self.json["notes"]).any(|note| note["address"] == address && says(note))
    }

    #[track_caller]
    pub fn notes(&self, address: &str, phrase: &str) -> &Self {
        self.check(self.has_note(address, phrase), format!("expected a note on {address} with {phrase:?}"));
        self
    }
}
