//! What the user has allowed, and for which objects.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::{Address, Key, Selector};

/// One thing that the user can allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    Adopt,
    Overwrite,
    TakeOver,
    Replace,
    AllowDestroy,
    Restart,
}

impl Consent {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Adopt => "--adopt",
            Self::Overwrite => "--overwrite",
            Self::TakeOver => "--take-over",
            Self::Replace => "--replace",
            Self::AllowDestroy => "--allow-destroy",
            Self::Restart => "--restart",
        }
    }

    /// Whether it settles whose an object is, rather than what may happen to one of ours.
    pub fn is_for_collision(self) -> bool {
        !matches!(self, Self::AllowDestroy | Self::Restart)
    }

    /// Whether it has to name one object, never a group.
    fn is_personal(self) -> bool {
        matches!(self, Self::Adopt | Self::Overwrite | Self::TakeOver)
    }
}

/// How a command line names objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Id {
    /// The number of an object that has one.
    Number(u32),
    Selector(Selector),
    /// The name of a stack.
    Word(String),
}

impl FromStr for Id {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.parse(), text.parse()) {
            (Ok(number), _) => Ok(Self::Number(number)),
            (_, Ok(selector)) => Ok(Self::Selector(selector)),
            (_, Err(why)) if text.is_empty() || text.contains(['[', '*', '/']) => Err(why),
            _ => Ok(Self::Word(text.to_owned())),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Selector(selector) => selector.fmt(f),
            Self::Word(word) => word.fmt(f),
        }
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// All that an [`Id`] can know an object by.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub stack: &'a str,
    pub address: &'a Address,
    /// Its key, and the one that it is leaving.
    pub keys: [Option<&'a Key>; 2],
}

impl Id {
    /// The shortest way to name one object.
    pub fn of(address: &Address, key: Option<&Key>) -> Self {
        key.and_then(Key::number).map_or_else(|| Self::Selector(address.clone().into()), Self::Number)
    }

    /// Whether it names the subject, alone or among others.
    pub fn covers(&self, subject: Subject) -> bool {
        match self {
            Self::Number(number) if subject.keys.iter().flatten().any(|key| key.number() == Some(*number)) => true,
            Self::Selector(selector) if selector.matches(subject.address) => true,
            // A stack may be called `prod.eu`, which reads as an address.
            Self::Selector(_) | Self::Word(_) => self.to_string() == subject.stack,
            Self::Number(_) => false,
        }
    }

    pub fn grants(&self, consent: Consent, subject: Subject) -> bool {
        match self {
            Self::Selector(selector) if consent.is_personal() => {
                selector.to_address().as_ref() == Some(subject.address)
            }
            Self::Word(_) if consent.is_personal() || consent == Consent::Replace => false,
            _ => self.covers(subject),
        }
    }
}

/// All that the user has allowed, each with the objects that it is for.
#[derive(Clone, Debug, Default)]
pub struct Consents(pub Vec<(Consent, Id)>);

impl Consents {
    pub fn grant(&self, wanted: Consent, subject: Subject) -> bool {
        // Whoever may overwrite an object may also take it as it is.
        let suffices = |given: Consent| given == wanted || (given, wanted) == (Consent::Overwrite, Consent::Adopt);
        self.0.iter().any(|(given, id)| suffices(*given) && id.grants(*given, subject))
    }
}

/// A consent that a change depends on.
#[derive(Clone, Debug)]
pub struct RequiredConsent {
    pub consent: Consent,
    pub id: Id,
    pub granted: bool,
}

/// The flag that gives it.
impl fmt::Display for RequiredConsent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.consent.flag(), self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::Consent::*;
    use crate::plan::Action;
    use crate::plan::testing::{STACK, change, consents, key};

    #[test]
    fn a_consent_reaches_as_far_as_its_sort_allows() {
        let member = change(Action::Update, "module.k8s.vm.node[0]", "guest/104");
        for (given, id, wanted, is_granted) in [
            (Overwrite, "104", Overwrite, true),
            (Overwrite, "105", Overwrite, false),
            (Overwrite, "module.k8s.vm.node[0]", Overwrite, true),
            (Overwrite, "module.k8s.vm.node", Overwrite, false),
            (Adopt, "module.k8s", Adopt, false),
            (TakeOver, STACK, TakeOver, false),
            (Overwrite, "104", Adopt, true),
            (Adopt, "104", Overwrite, false),
            (Overwrite, "104", TakeOver, false),
            (Replace, "module.k8s.vm.node", Replace, true),
            (Replace, STACK, Replace, false),
            (Replace, "104", AllowDestroy, false),
            (AllowDestroy, "module.k8s", AllowDestroy, true),
            (AllowDestroy, STACK, AllowDestroy, true),
            (AllowDestroy, "other", AllowDestroy, false),
            (AllowDestroy, "vm.node", AllowDestroy, false),
            (Restart, STACK, Restart, true),
            (AllowDestroy, STACK, Restart, false),
        ] {
            let granted = consents(&[(given, id)]).grant(wanted, member.subject(STACK));
            assert_eq!(granted, is_granted, "{} {id} for {wanted:?}", given.flag());
        }
    }

    #[test]
    fn only_the_old_number_consents_to_losing_a_replaced_object() {
        for (id, is_granted) in [("104", true), ("105", false), ("vm.web", true)] {
            let mut replacement = change(Action::Replace, "vm.web", "guest/104");
            replacement.key = Some(key("guest/105"));
            replacement.need(AllowDestroy, STACK, &consents(&[(AllowDestroy, id)]));
            assert_eq!(replacement.is_granted(AllowDestroy), is_granted, "{id}");
            assert_eq!(replacement.needs[0].to_string(), "--allow-destroy 104");
        }
    }

    #[test]
    fn a_number_names_no_object_that_merely_is_called_so() {
        let pool = change(Action::Destroy, "pool.odd", "pool/104");
        assert!(!consents(&[(AllowDestroy, "104")]).grant(AllowDestroy, pool.subject(STACK)));
    }
}
