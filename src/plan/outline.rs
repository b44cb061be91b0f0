//! What a plan showed, without its secrets, kept so that a later apply can be held to it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Action, Change, Plan};
use crate::kinds::{Impact, LeafChange};
use crate::model::{Address, Key, Selector, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    changes: Vec<Shown>,
    /// Groups and instances that wait for a value. What they turn out to need was not shown, but was announced.
    waiting: Vec<Selector>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Shown {
    address: Address,
    action: Action,
    removal: bool,
    key: Option<Key>,
    node: Option<String>,
    occupant: Option<String>,
    attributes: Vec<Attribute>,
    chores: Vec<String>,
    losses: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Attribute {
    path: String,
    after: serde_json::Value,
    impact: Impact,
}

fn after(leaf: &LeafChange) -> serde_json::Value {
    leaf.after.as_ref().map(Value::to_redacted_json).unwrap_or_default()
}

impl Shown {
    /// How `change` goes beyond this.
    fn exceeded_by(&self, change: &Change) -> Option<String> {
        let lesser = matches!(
            (self.action, change.action),
            (Action::Destroy, Action::Forget) | (Action::Overwrite, Action::Adopt)
        );
        if self.action != change.action && !lesser {
            return Some(format!("it would {}, and the plan said {}", change.action.name(), self.action.name()));
        }
        if change.action == Action::Forget {
            return None;
        }
        if self.key.is_some() && self.key != change.key || self.occupant != change.occupant {
            return Some("it is not the object that the plan saw".to_owned());
        }
        if change.action == Action::Create && self.node.is_some() && self.node != change.node {
            return Some("it would be made on another node".to_owned());
        }
        let shown = |leaf: &LeafChange| {
            let holds = |shown: &Attribute| shown.after == Value::UNKNOWN_TEXT || shown.after == after(leaf);
            self.attributes.iter().any(|shown| shown.path == leaf.path && holds(shown) && leaf.impact <= shown.impact)
        };
        let leaf = change
            .diff
            .leaves
            .iter()
            .find(|leaf| !shown(leaf))
            .map(|leaf| format!("the plan did not show this change of {}", leaf.path));
        let chore = change
            .diff
            .chores
            .iter()
            .find(|chore| !self.chores.contains(chore))
            .map(|chore| format!("it would also {chore}"));
        let loss = change
            .diff
            .losses
            .iter()
            .find(|loss| !self.losses.contains(&loss.name))
            .map(|loss| format!("it would also lose {loss}"));
        loss.or(leaf).or(chore)
    }
}

impl Outline {
    pub fn of(plan: &Plan) -> Self {
        let attribute =
            |leaf: &LeafChange| Attribute { path: leaf.path.clone(), after: after(leaf), impact: leaf.impact };
        let shown = |change: &Change| Shown {
            address: change.address.clone(),
            action: change.action,
            removal: change.is_removal(),
            key: change.key.clone(),
            node: change.node.clone(),
            occupant: change.occupant.clone(),
            attributes: change.diff.leaves.iter().map(attribute).collect(),
            chores: change.diff.chores.clone(),
            losses: change.diff.losses.iter().map(|loss| loss.name.clone()).collect(),
        };
        let groups = plan.shown_waiting().filter_map(|waiting| waiting.name.parse().ok());
        let instances = plan.shown().filter(|change| change.awaits_value).map(|change| change.address.clone().into());
        Self { changes: plan.shown().map(shown).collect(), waiting: groups.chain(instances).collect() }
    }

    /// Each way in which `plan` would do more than this showed.
    pub fn exceeded_by(&self, plan: &Plan) -> Vec<String> {
        let mut shown: HashMap<(&Address, bool), Vec<&Shown>> = HashMap::new();
        self.changes.iter().for_each(|change| shown.entry((&change.address, change.removal)).or_default().push(change));
        let announced = |change: &Change| self.waiting.iter().any(|selector| selector.matches(&change.address));
        let excess = |change: &Change| {
            let candidates = shown.get(&(&change.address, change.is_removal()));
            let same = candidates.and_then(|all| all.iter().find(|shown| shown.key == change.key).or(all.first()));
            let why = match same {
                Some(shown) => shown.exceeded_by(change)?,
                None => format!("it would {}, which the plan did not show", change.action.name()),
            };
            Some(format!("{}: {why}", change.address)).filter(|_| !announced(change))
        };
        plan.shown().filter(|change| change.action.is_work()).filter_map(excess).collect()
    }
}
