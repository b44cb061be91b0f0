//! The actions that a step has, held against those that it expects.

use std::collections::BTreeMap;

use crate::expr::quote;
use crate::manifest::Text;
use crate::model::{Address, Diagnostic, Diagnostics, Selector, Span};
use crate::plan::{Action, Plan};

/// Those that a plan of the manifests can have.
const ACTIONS: [Action; 11] = [
    Action::Create,
    Action::Update,
    Action::Replace,
    Action::Destroy,
    Action::Move,
    Action::Forget,
    Action::Adopt,
    Action::Overwrite,
    Action::Conflict,
    Action::Deferred,
    Action::Keep,
];

/// By address, what the plans of one step do.
#[derive(Default)]
pub(super) struct Actions(BTreeMap<String, Action>);

impl Actions {
    /// A later round settles what the one before it had deferred.
    pub fn add(&mut self, plan: &Plan) {
        self.0.retain(|_, action| *action != Action::Deferred);
        for change in plan.changes.iter().filter(|change| change.selected) {
            let action = self.0.entry(change.address.to_string()).or_insert(Action::Keep);
            if *action == Action::Keep {
                *action = change.shown_action();
            }
        }
        self.0.extend(plan.shown_waiting().map(|waiting| (waiting.name.clone(), Action::Deferred)));
    }

    /// Each change, such as `create vm.web`.
    pub fn changes(&self) -> impl Iterator<Item = String> {
        let changed = self.0.iter().filter(|(_, action)| **action != Action::Keep);
        changed.map(|(address, action)| format!("{} {address}", action.name()))
    }
}

struct ExpectedAction {
    /// An instance, a group or a module.
    address: Text,
    action: Action,
}

impl ExpectedAction {
    fn covers(&self, address: &str) -> bool {
        match (self.address.text.parse::<Selector>(), address.parse::<Address>()) {
            (Ok(selector), Ok(address)) => selector.matches(&address),
            // A data source that waits has a name, and no address.
            _ => self.address.text == address,
        }
    }
}

/// All that a step is to do.
pub(super) struct ExpectedActions {
    entries: Vec<ExpectedAction>,
    span: Span,
}

impl ExpectedActions {
    pub fn new(written: &[(Text, Text)], span: Span, diagnostics: &mut Diagnostics) -> Self {
        let mut entries = Vec::new();
        for (address, Text { text, span }) in written {
            match ACTIONS.into_iter().find(|action| action.name() == text) {
                Some(action) => entries.push(ExpectedAction { address: address.clone(), action }),
                None => {
                    let error = Diagnostic::error(format!("there is no action {}", quote(text))).at(*span);
                    diagnostics.push(error.hint(format!("the actions are {}", ACTIONS.map(Action::name).join(", "))));
                }
            }
        }
        Self { entries, span }
    }

    /// Every change has to be expected, and every entry has to name something. The narrowest entry counts.
    pub fn mismatches(&self, Actions(actual): &Actions) -> Diagnostics {
        let mut failures = Vec::new();
        let breadth = |entry: &ExpectedAction| actual.keys().filter(|address| entry.covers(address)).count();
        let mut entries: Vec<(usize, &ExpectedAction)> = self.entries.iter().map(|it| (breadth(it), it)).collect();
        entries.sort_by_key(|(breadth, _)| *breadth);
        let mut is_used = vec![false; entries.len()];
        for (address, action) in actual {
            let (found, name) = (entries.iter().position(|(_, entry)| entry.covers(address)), action.name());
            let Some(index) = found else {
                if *action != Action::Keep {
                    failures.push(Diagnostic::error(format!("unexpected action: {name} {address}")).at(self.span));
                }
                continue;
            };
            is_used[index] = true;
            let ExpectedAction { address: written, action: expected } = entries[index].1;
            if expected != action {
                let message = format!("the action of {address} is {name}, and not {}", expected.name());
                failures.push(Diagnostic::error(message).at(written.span));
            }
        }
        for ((breadth, entry), _) in entries.iter().zip(is_used).filter(|(_, is_used)| !is_used) {
            let Text { text, span } = &entry.address;
            failures.push(match breadth {
                0 => Diagnostic::error(format!("the plan has no {}", quote(text)))
                    .at(*span)
                    .suggest(text, actual.keys().map(String::as_str)),
                _ => Diagnostic::error(format!("other entries cover all of {}", quote(text))).at(*span),
            });
        }
        failures
    }
}
