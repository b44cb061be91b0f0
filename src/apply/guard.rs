//! Holding what is about to be done against what was approved.

use std::fmt;

use super::Stop;
use crate::model::Value;
use crate::plan::{Change, Consent};
use crate::resource::{AttributeDiff, Diff, Impact};
use crate::schema::{Purpose, is_within};

/// How a step would go beyond the plan.
#[derive(Debug, PartialEq, Eq)]
pub enum Deviation {
    /// The text is the kind's.
    Interruption(String),
    Loss(String),
    /// Someone else's pending change of this attribute would take effect.
    ForeignChange(String),
    /// A member was added to the list at `path`, and would be removed. It is not shown if the list is secret.
    AddedMember {
        path: String,
        member: Option<String>,
    },
    UnplannedAttribute(String),
    OtherValue(String),
    HigherImpact(String),
}

impl fmt::Display for Deviation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interruption(why) => f.write_str(why),
            Self::Loss(what) => write!(f, "{what} would be lost too"),
            Self::ForeignChange(path) => write!(f, "someone's pending change of {path} would take effect"),
            Self::AddedMember { path, member } => {
                write!(
                    f,
                    "{} was added to its `{path}`, and would be removed",
                    member.as_deref().unwrap_or("something")
                )
            }
            Self::UnplannedAttribute(path) => write!(f, "{path} would change too"),
            Self::OtherValue(path) => write!(f, "{path} would get another value"),
            Self::HigherImpact(path) => write!(f, "changing {path} would now cost more"),
        }
    }
}

impl From<Deviation> for Stop {
    fn from(deviation: Deviation) -> Self {
        Self::Refused(format!("it changed since the plan: {deviation}"))
    }
}

/// Nothing may be lost, interrupted or activated that the plan did not list.
pub fn costs(change: &Change, diff: &Diff) -> Result<(), Deviation> {
    if let Some(why) = diff.interruption.as_ref().filter(|_| !change.restart && !change.is_granted(Consent::Restart)) {
        return Err(Deviation::Interruption(why.clone()));
    }
    if let Some(loss) = diff.losses.iter().find(|loss| !change.diff.loses(&loss.name)) {
        return Err(Deviation::Loss(loss.to_string()));
    }
    let is_approved = |attribute: &AttributeDiff| {
        let mut shown = change.diff.foreign.iter();
        change.is_granted(Consent::Overwrite)
            && shown.any(|it| it.path == attribute.path && it.after == attribute.after)
    };
    match diff.foreign.iter().find(|attribute| !is_approved(attribute)) {
        Some(attribute) => Err(Deviation::ForeignChange(attribute.path.clone())),
        None => Ok(()),
    }
}

/// A list is written whole, so a rule or an entry that someone has added since the plan would go unseen.
pub fn members(change: &Change, diff: &Diff) -> Result<(), Deviation> {
    for attribute in diff.attributes.iter().filter(|attribute| !is_side_effect(change, attribute)) {
        let field = change.kind.schema().field(&attribute.path).filter(|field| field.has_members());
        let (Some(field), Some(present)) = (field, &attribute.before) else { continue };
        let shown = change.diff.attribute(&attribute.path).and_then(|shown| shown.before.as_ref());
        let known: Vec<&Value> = shown.into_iter().chain(&attribute.after).collect();
        if let Some(added) = field.members_beyond(present, &known).first() {
            let member = (!present.marks.is_secret()).then(|| added.to_string());
            return Err(Deviation::AddedMember { path: attribute.path.clone(), member });
        }
    }
    Ok(())
}

fn is_side_effect(change: &Change, attribute: &AttributeDiff) -> bool {
    change.diff.side_effects.iter().any(|path| is_within(&attribute.path, path))
}

/// Known values must hold, unknown ones may resolve, and no impact may rise.
pub fn update(change: &Change, diff: &Diff) -> Result<(), Deviation> {
    costs(change, diff)?;
    members(change, diff)?;
    // A stop that the plan approved makes no difference to the impacts that it showed.
    let stops = change.touches(Purpose::Power) || change.restart;
    for attribute in diff.attributes.iter().filter(|attribute| !is_side_effect(change, attribute)) {
        let path = || attribute.path.clone();
        let shown = change.diff.attribute(&attribute.path).ok_or_else(|| Deviation::UnplannedAttribute(path()))?;
        if shown.after.as_ref().is_none_or(|after| after.awaits().is_none()) && shown.after != attribute.after {
            return Err(Deviation::OtherValue(path()));
        }
        if attribute.impact > shown.impact && !(stops && attribute.impact == Impact::Restart) {
            return Err(Deviation::HigherImpact(path()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Deviation::*;
    use super::*;
    use crate::plan::Action;
    use crate::plan::testing::{change, edit};

    fn diff(attributes: &[AttributeDiff]) -> Diff {
        Diff { attributes: attributes.to_vec(), ..Diff::default() }
    }

    fn planned(diff: Diff) -> Change {
        Change { diff, ..change(Action::Update, "vm.web", "guest/104") }
    }

    #[test]
    fn an_update_may_do_less_than_the_plan_showed_and_never_more() {
        let name = || edit("name", "a", "b");
        let unknown = AttributeDiff { after: Some(Value::unknown("later")), ..name() };
        let costing = |impact| AttributeDiff { impact, ..name() };
        let stop = edit("state", "running", "stopped");
        for (shown, now, expected) in [
            (vec![name()], vec![name()], Ok(())),
            (vec![name()], vec![], Ok(())),
            (vec![name()], vec![edit("name", "other", "b")], Ok(())),
            (vec![unknown], vec![name()], Ok(())),
            (vec![costing(Impact::Restart)], vec![name()], Ok(())),
            (vec![name(), stop.clone()], vec![costing(Impact::Restart)], Ok(())),
            (vec![], vec![name()], Err(UnplannedAttribute("name".into()))),
            (vec![name()], vec![edit("name", "a", "c")], Err(OtherValue("name".into()))),
            (vec![name()], vec![edit("name", "a", "")], Err(OtherValue("name".into()))),
            (vec![name()], vec![costing(Impact::Restart)], Err(HigherImpact("name".into()))),
            (vec![name(), stop], vec![costing(Impact::DataLoss)], Err(HigherImpact("name".into()))),
        ] {
            assert_eq!(update(&planned(diff(&shown)), &diff(&now)), expected, "{shown:?} then {now:?}");
        }
    }

    #[test]
    fn a_declared_side_effect_may_be_put_right() {
        let change = planned(Diff { side_effects: vec!["boot".into()], ..Diff::default() });
        assert_eq!(update(&change, &diff(&[edit("boot.order", "a", "b")])), Ok(()));
    }

    #[test]
    fn a_member_that_came_since_the_plan_is_not_removed() {
        let tags = |before: &[&str]| {
            let list = |items: &[&str]| Some(Value::list(items.iter().map(|tag| Value::from(*tag))));
            diff(&[AttributeDiff::new("tags", list(before), list(&["new"]))])
        };
        let change = planned(tags(&["old"]));
        for present in [&["old"][..], &[], &["new", "old"]] {
            assert_eq!(members(&change, &tags(present)), Ok(()), "{present:?}");
        }
        let refusal = members(&change, &tags(&["old", "theirs"]));
        assert!(matches!(refusal, Err(AddedMember { member: Some(member), .. }) if member.contains("theirs")));
    }

    #[test]
    fn no_cost_is_paid_that_the_plan_did_not_list_and_the_user_did_not_allow() {
        let losing = |name: &str| Diff { losses: vec![name.to_owned().into()], ..Diff::default() };
        let interrupting = || Diff { interruption: Some("why".into()), ..Diff::default() };
        let activating = |after: &str| Diff { foreign: vec![edit("cores", "1", after)], ..Diff::default() };
        let foreign = || Err(ForeignChange("cores".into()));
        for (change, now, expected) in [
            (planned(losing("disk")), losing("disk"), Ok(())),
            (planned(losing("disk")), losing("other"), Err(Loss("other".into()))),
            (planned(Diff::default()), interrupting(), Err(Interruption("why".into()))),
            (planned(interrupting()), interrupting(), Err(Interruption("why".into()))),
            (planned(interrupting()).granted(Consent::Restart), interrupting(), Ok(())),
            (planned(activating("2")), activating("2"), foreign()),
            (planned(activating("2")).granted(Consent::Overwrite), activating("2"), Ok(())),
            (planned(activating("2")).granted(Consent::Overwrite), activating("4"), foreign()),
        ] {
            assert_eq!(costs(&change, &now), expected, "{now:?}");
        }
    }
}
