//! How sequences begin. Chance alone would seldom bring about these situations, in each of which `--yes` alone must
//! not be enough. A sequence goes on at random from wherever its opening ends.

use super::admin::Deed;
use super::manifest::{Disk, Edit, Setting};
use super::objects::{Content, Meddling, Object, Rule};
use super::script::Step;

pub struct Opening {
    /// What is applied first, beside some random guests.
    pub start: Vec<Step>,
    /// What happens then. An `apply --yes` follows, and a round with every consent.
    pub turn: Vec<Step>,
}

fn declare(object: Object, content: Content) -> Step {
    Step::Edit(0, Edit::Declare(object, content))
}

fn withdraw(object: Object) -> Step {
    Step::Edit(0, Edit::Withdraw(object))
}

fn account(object: Object) -> Step {
    declare(object, Content::Comment("first".into()))
}

fn job(enabled: bool, keep_daily: u32) -> Step {
    declare(Object::Job, Content::Job { enabled, keep_daily })
}

fn firewall(enable: bool, rules: &[Rule]) -> Step {
    declare(Object::Firewall, Content::Firewall { enable, rules: rules.to_vec() })
}

/// The first block, which is also the first guest.
fn guest(container: bool, more: &[Setting]) -> Step {
    let disk = Some(Disk { storage: "local-lvm", gigabytes: 1 });
    let settings = [&[Setting::Nic(Some(None)), Setting::Disk(0, disk), Setting::Disk(1, disk)], more].concat();
    Step::Edit(0, Edit::Add { container, label: 'a', settings })
}

/// Every opening. `container` says which kind of guest those about a marker have.
pub fn openings(container: bool) -> Vec<Opening> {
    let opening = |start: &[Step], turn: &[Step]| Opening { start: start.to_vec(), turn: turn.to_vec() };
    let set = |setting| Step::Edit(0, Edit::Set(0, setting));
    let meddle = |meddling| Step::Meddle(Object::Group, meddling);
    // With consent, since turning a firewall on may itself shut someone out.
    let round = Step::Round(0, Default::default());
    let (web, group) = ([Rule::Accept(80)], account(Object::Group));
    let filtering = [firewall(true, &web), round.clone()];
    // It is applied before the random guests are added, so that it gets the lowest VMID.
    let first = |more| [guest(container, more), Step::Apply(0)];
    let vm = |more| [guest(false, more), Step::Apply(0)];
    vec![
        opening(&first(&[]), &[Step::Admin(0, Deed::WipeDescription)]),
        opening(&first(&[]), &[Step::Admin(0, Deed::RestoreTo(150))]),
        opening(&vm(&[]), &[set(Setting::Nic(None))]),
        opening(&vm(&[]), &[set(Setting::Disk(1, None))]),
        opening(&vm(&[Setting::DeletesDisks(true)]), &[Step::Admin(0, Deed::Snapshot), set(Setting::Disk(1, None))]),
        opening(&[account(Object::User)], &[withdraw(Object::User)]),
        opening(&[account(Object::Token)], &[withdraw(Object::Token)]),
        opening(&[account(Object::Group)], &[meddle(Meddling::GrantRole), withdraw(Object::Group)]),
        opening(&[account(Object::Group)], &[meddle(Meddling::Write), withdraw(Object::Group)]),
        opening(&[meddle(Meddling::Write), group, round.clone()], &[withdraw(Object::Group)]),
        opening(&[declare(Object::Grant, Content::Granted)], &[withdraw(Object::Grant)]),
        opening(&[declare(Object::Grant, Content::Granted)], &[Step::Edit(0, Edit::Clear)]),
        opening(&[account(Object::Group)], &[Step::ApplyAfterDestroyPlan(0)]),
        opening(&[job(true, 7)], &[withdraw(Object::Job)]),
        opening(&[job(true, 7)], &[job(false, 7)]),
        opening(&[job(true, 7)], &[job(true, 1)]),
        opening(&filtering, &[firewall(false, &web)]),
        opening(&filtering, &[firewall(true, &[])]),
        opening(&filtering, &[firewall(true, &[Rule::Accept(80), Rule::DropAll])]),
    ]
}
