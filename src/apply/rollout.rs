//! Keeping a group available: `max_unavailable`, counting the members that are down already.

use std::collections::BTreeSet;

use tokio::sync::watch;

use super::Stop;
use crate::model::Address;

#[derive(Default)]
struct Members {
    down: BTreeSet<Address>,
    /// Being worked on, so they may yet come up.
    busy: BTreeSet<Address>,
    failed: Option<Address>,
}

/// How the work on a member ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Up,
    /// It succeeded, and the member does not serve.
    Down,
    Failed,
}

/// The members of one group, as an apply takes them down and brings them back.
pub struct Rollout(watch::Sender<Members>);

impl Rollout {
    pub fn new(down: BTreeSet<Address>) -> Self {
        Self(watch::Sender::new(Members { down, ..Members::default() }))
    }

    pub fn begin(&self, member: &Address) {
        self.0.send_modify(|members| _ = members.busy.insert(member.clone()));
    }

    /// Waits until `member` may go down.
    pub async fn admit(&self, member: &Address, most: usize) -> Result<(), Stop> {
        let mut changes = self.0.subscribe();
        loop {
            let mut verdict = None;
            self.0.send_if_modified(|members| {
                verdict = match &members.failed {
                    Some(failed) => Some(Err(Stop::Skipped(format!("the rollout halted at {failed}")))),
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
