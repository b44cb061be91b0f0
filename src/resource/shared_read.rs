//! One read that serves many callers.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::pve::{Error, Result};

/// A recent reading serves for this many times as long as it took, counted from its start.
const LIFE_OF_READING: u32 = 10;

/// A read that takes this long to fail has hung. Trying it again would only make each caller wait as long.
const HUNG: Duration = Duration::from_secs(5);
/// After this long, a read that hung is tried again.
const PAUSE_AFTER_HANGING: Duration = Duration::from_secs(60);

/// How old a reading may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// It begins after the call.
    Now,
    /// It is a few times as old as it took to make, at most.
    Recent,
    Any,
}

type Outcome = Result<Arc<dyn Any + Send + Sync>>;

struct Reading {
    began: Instant,
    ended: Instant,
    outcome: Outcome,
    /// Its caller had already waited for a read that failed.
    is_second_try: bool,
}

impl Reading {
    /// A failure is no reading. It goes only to those who waited for it, and only if trying again is of no use.
    fn serves(&self, asked: Instant, freshness: Freshness) -> bool {
        let took = self.ended - self.began;
        match (&self.outcome, freshness) {
            (Ok(_), Freshness::Now) => asked < self.began,
            (Ok(_), Freshness::Recent) => asked < self.began + took * LIFE_OF_READING,
            (Ok(_), Freshness::Any) => true,
            (Err(_), Freshness::Any) if took >= HUNG => asked < self.ended + PAUSE_AFTER_HANGING,
            (Err(_), _) => asked < self.ended && (self.is_second_try || took >= HUNG),
        }
    }
}

#[derive(Default)]
struct State {
    latest: Option<Reading>,
    is_under_way: bool,
}

/// The readings of one thing. One is under way at a time, and callers that wait together share the next.
#[derive(Default)]
pub struct SharedRead {
    state: Mutex<State>,
    ended: Notify,
}

/// The right to read. It passes on even if its holder is dropped halfway.
struct Turn<'a> {
    shared: &'a SharedRead,
    is_second_try: bool,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.shared.state().is_under_way = false;
        self.shared.ended.notify_waiters();
    }
}

enum Entry<'a> {
    Served(Outcome),
    Read(Turn<'a>),
}

impl SharedRead {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn enter(&self, freshness: Freshness) -> Entry<'_> {
        let asked = Instant::now();
        loop {
            let ended = self.ended.notified();
            {
                let mut state = self.state();
                if let Some(reading) = state.latest.as_ref().filter(|reading| reading.serves(asked, freshness)) {
                    return Entry::Served(reading.outcome.clone());
                }
                if !std::mem::replace(&mut state.is_under_way, true) {
                    let failed = |reading: &Reading| reading.outcome.is_err() && asked < reading.ended;
                    return Entry::Read(Turn {
                        shared: self,
                        is_second_try: state.latest.as_ref().is_some_and(failed),
                    });
                }
            }
            ended.await;
        }
    }

    /// The latest reading if it is fresh enough, or else what `read` gives.
    pub async fn get<T: Any + Send + Sync>(
        &self,
        freshness: Freshness,
        read: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let outcome = match self.enter(freshness).await {
            Entry::Served(outcome) => outcome,
            Entry::Read(turn) => {
                if freshness == Freshness::Now {
                    // The callers that were woken along with this one get to ask before the read begins.
                    tokio::task::yield_now().await;
                }
                let began = Instant::now();
                let outcome: Outcome = read.await.map(|value| Arc::new(value) as _);
                let (ended, is_second_try) = (Instant::now(), turn.is_second_try);
                self.state().latest = Some(Reading { began, ended, outcome: outcome.clone(), is_second_try });
                outcome
            }
        };
        outcome?.downcast().map_err(|_| Error::other("one thing was read as two types"))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;

    use super::*;

    /// What each of five callers that ask together gets, if the first `failures` reads fail. A reading is its number.
    async fn together(shared: &SharedRead, freshness: Freshness, reads: &Cell<u32>, failures: u32) -> Vec<Option<u32>> {
        let read = async || {
            tokio::task::yield_now().await;
            reads.set(reads.get() + 1);
            if reads.get() > failures { Ok(reads.get()) } else { Err(Error::other("hiccup")) }
        };
        let outcomes = join_all((0..5).map(|_| shared.get(freshness, read()))).await;
        outcomes.into_iter().map(|outcome| outcome.ok().map(|number| *number)).collect()
    }

    #[tokio::test]
    async fn callers_that_ask_together_share_a_reading_and_later_ones_only_if_any_will_do() {
        let (shared, reads) = (SharedRead::default(), Cell::new(0));
        assert_eq!(together(&shared, Freshness::Now, &reads, 0).await, [Some(1); 5]);
        assert_eq!(together(&shared, Freshness::Now, &reads, 0).await, [Some(2); 5]);
        assert_eq!(together(&shared, Freshness::Any, &reads, 0).await, [Some(2); 5]);
    }

    #[tokio::test]
    async fn one_failure_is_that_of_one_caller() {
        let outcomes = together(&SharedRead::default(), Freshness::Any, &Cell::new(0), 1).await;
        assert_eq!(outcomes, [None, Some(2), Some(2), Some(2), Some(2)]);
    }

    #[tokio::test]
    async fn a_second_failure_goes_to_all_who_waited_and_to_no_later_caller() {
        let (shared, reads) = (SharedRead::default(), Cell::new(0));
        assert_eq!(together(&shared, Freshness::Any, &reads, 2).await, [None; 5]);
        assert_eq!(together(&shared, Freshness::Any, &reads, 2).await, [Some(3); 5]);
    }
}
