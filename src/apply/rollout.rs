//! Keeping a group available: `max_unavailable`, counting the members that are down already.

use std::collections::{BTreeSet, HashMap};

use tokio::sync::watch;

use super::Stop;
use crate::model::{Address, InstanceKey};
use crate::plan::{Action, Change};

#[derive(Default)]
struct Members {
    down: BTreeSet<Address>,
    /// Being worked on, so they may yet come up.
    busy: BTreeSet<Address>,
    /// Those of the busy that take turns, in the order in which they began.
    queue: Vec<Address>,
    failed: Option<Address>,
}

fn halted(failed: &Address) -> Stop {
    Stop::Skipped(format!("the rollout halted at {failed}"))
}

/// How the work on a member ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Up,
    /// It succeeded, and the member does not serve.
    Down,
    Failed,
}

/// The rollout of each group in a plan.
pub struct Rollouts(HashMap<Address, Rollout>);

fn group_of(change: &Change) -> Address {
    change.address.with_key(InstanceKey::None)
}

impl Rollouts {
    pub fn new(changes: &[Change]) -> Self {
        let mut groups: HashMap<Address, Members> = HashMap::new();
        for change in changes.iter().filter(|change| !change.is_removal()) {
            let members = groups.entry(group_of(change)).or_default();
            if change.down {
                members.down.insert(change.address.clone());
            }
        }
        Self(groups.into_iter().map(|(group, members)| (group, Rollout(watch::Sender::new(members)))).collect())
    }

    /// A removal is in none.
    pub fn of(&self, change: &Change) -> Option<&Rollout> {
        self.0.get(&group_of(change)).filter(|_| !change.is_removal())
    }
}

/// The members of one group, as an apply takes them down and brings them back.
pub struct Rollout(watch::Sender<Members>);

impl Rollout {
    pub fn begin(&self, member: &Address) {
        self.0.send_modify(|members| _ = members.busy.insert(member.clone()));
    }

    /// Gives the next place in the queue to a change that replaces or drains a member. One that is down does not queue,
    /// since those before it may be waiting for it to come up.
    pub fn enqueue(&self, change: &Change) {
        let runs = change.kind.capabilities().restarts.is_some();
        if runs && !change.down && (change.action == Action::Replace || change.only_moves()) {
            self.0.send_modify(|members| members.queue.push(change.address.clone()));
        }
    }

    /// If `member` is in the queue, waits until it is among the first `most`.
    pub async fn await_turn(&self, member: &Address, most: usize) -> Result<(), Stop> {
        let place = |members: &Members| members.queue.iter().position(|queued| queued == member);
        let mut changes = self.0.subscribe();
        // The sender is `self`, so it outlives this wait.
        let Ok(members) = changes.wait_for(|members| place(members).is_none_or(|place| place < most)).await else {
            return Ok(());
        };
        match &members.failed {
            Some(failed) if place(&members).is_some() => Err(halted(failed)),
            _ => Ok(()),
        }
    }

    /// Lets no further member begin, although `member` has failed without going down.
    pub fn halt(&self, member: &Address) {
        self.0.send_modify(|members| _ = members.failed.get_or_insert_with(|| member.clone()));
    }

    /// Waits until `member` may go down.
    pub async fn admit(&self, member: &Address, most: usize) -> Result<(), Stop> {
        let mut changes = self.0.subscribe();
        loop {
            let mut verdict = None;
            self.0.send_if_modified(|members| {
                verdict = match &members.failed {
                    Some(failed) => Some(Err(halted(failed))),
                    None if members.down.contains(member) || members.down.len() < most => Some(Ok(())),
                    None if members.down.intersection(&members.busy).next().is_some() => None,
                    None => {
                        let down: Vec<String> = members.down.iter().take(5).map(ToString::to_string).collect();
                        let why = format!(
                            "taking it down would exceed max_unavailable ({most}), with {} down already",
                            down.join(", ")
                        );
                        Some(Err(Stop::Refused(why)))
                    }
                };
                matches!(verdict, Some(Ok(()))) && members.down.insert(member.clone())
            });
            match verdict {
                Some(verdict) => return verdict,
                // The sender is `self`, so it outlives this wait.
                None => _ = changes.changed().await,
            }
        }
    }

    pub fn end(&self, member: &Address, ending: Ending) {
        self.0.send_modify(|members| {
            members.busy.remove(member);
            members.queue.retain(|queued| queued != member);
            match ending {
                Ending::Up => _ = members.down.remove(member),
                Ending::Failed if members.down.contains(member) => {
                    _ = members.failed.get_or_insert_with(|| member.clone())
                }
                _ => {}
            }
        });
    }
}
