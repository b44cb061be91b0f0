//! Counted locks, which keep pxctl's own steps from timing each other out in Proxmox.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::resource::{Lock, Width};

/// A step that takes this much longer than the quickest of its sort has had to queue in Proxmox.
const QUEUEING: Duration = Duration::from_secs(1);

/// All that is known of the lock with one name.
struct Gate {
    semaphore: Arc<Semaphore>,
    /// How many permits the semaphore has in all.
    permits: usize,
    users: Arc<Users>,
    /// By label, how long the quickest step under it took.
    quickest: HashMap<String, Duration>,
    has_timed_out: bool,
}

/// The objects that hold a lock, wait for it, or are being read to see whether they need it again.
#[derive(Default)]
struct Users {
    count: AtomicUsize,
    gone: Notify,
}

/// One of the [`Users`] of a lock, for as long as it lives.
pub struct LockUser(Arc<Users>);

impl LockUser {
    fn join(users: Arc<Users>) -> Self {
        users.count.fetch_add(1, Ordering::SeqCst);
        Self(users)
    }
}

impl Drop for LockUser {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.gone.notify_waiters();
        }
    }
}

#[derive(Default)]
pub struct Locks(Mutex<HashMap<String, Gate>>);

struct Permit {
    lock: Lock,
    permit: OwnedSemaphorePermit,
    _user: LockUser,
}

#[derive(Default)]
pub struct Held(Vec<Permit>);

impl Held {
    pub fn release(&mut self, lock: &Lock) {
        self.0.retain(|held| held.lock != *lock);
    }

    pub fn is_exactly(&self, locks: &[Lock]) -> bool {
        self.0.iter().map(|held| &held.lock).eq(locks)
    }
}

impl Locks {
    fn gates(&self) -> MutexGuard<'_, HashMap<String, Gate>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn join(&self, lock: &Lock) -> (Arc<Semaphore>, LockUser) {
        let mut gates = self.gates();
        let gate = gates.entry(lock.name.clone()).or_insert_with(|| Gate {
            semaphore: Arc::new(Semaphore::new(lock.capacity)),
            permits: lock.capacity,
            users: Arc::default(),
            quickest: HashMap::new(),
            has_timed_out: false,
        });
        (gate.semaphore.clone(), LockUser::join(gate.users.clone()))
    }

    /// Takes `locks` in their order, which has to be the same for every caller. Says whether it had to wait.
    pub async fn acquire(&self, locks: &[Lock]) -> (Held, bool) {
        let (mut held, mut waited) = (Held::default(), false);
        for lock in locks {
            let (semaphore, user) = self.join(lock);
            waited |= semaphore.available_permits() == 0;
            let permit = semaphore.acquire_owned().await.ok();
            held.0.extend(permit.map(|permit| Permit { lock: lock.clone(), permit, _user: user }));
        }
        (held, waited)
    }

    /// Waits for a moment at which the lock has no user, and then is one. All who wait go on together.
    pub async fn idle(&self, lock: &Lock) -> LockUser {
        let users = self.join(lock).1.0.clone();
        let gone = users.gone.notified();
        if users.count.load(Ordering::SeqCst) > 0 {
            gone.await;
        }
        LockUser::join(users.clone())
    }

    /// After a step that has succeeded and still holds `locks`: each that was full admits one more from now on, up to
    /// `most`, unless Proxmox shows signs of a queue.
    pub fn widen(&self, locks: &[Lock], label: &str, took: Duration, most: usize) {
        let mut gates = self.gates();
        for lock in locks.iter().filter(|lock| lock.width == Width::Adaptive) {
            let Some(gate) = gates.get_mut(&lock.name) else { continue };
            let quickest = gate.quickest.get(label).copied();
            gate.quickest.insert(label.to_owned(), quickest.map_or(took, |quickest| quickest.min(took)));
            let is_prompt = quickest.is_some_and(|quickest| took < quickest + QUEUEING);
            if is_prompt && !gate.has_timed_out && gate.semaphore.available_permits() == 0 && gate.permits < most {
                gate.permits += 1;
                gate.semaphore.add_permits(1);
            }
        }
    }

    /// After a lock timeout, each of `crowded` admits one step fewer from now on, but never none, and never more again.
    pub fn narrow(&self, held: Held, crowded: &[Lock]) {
        let mut gates = self.gates();
        for Permit { lock, permit, .. } in held.0.into_iter().filter(|held| crowded.contains(&held.lock)) {
            let Some(gate) = gates.get_mut(&lock.name) else { continue };
            gate.has_timed_out = true;
            if gate.permits > 1 {
                gate.permits -= 1;
                permit.forget();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Takes the lock as often as it admits a step at once.
    fn fill(locks: &Locks, lock: &[Lock]) -> Vec<Held> {
        std::iter::from_fn(|| Some(tokio::task::unconstrained(locks.acquire(lock)).now_or_never()?.0)).collect()
    }

    /// How many steps it admits after full rounds of steps that take so many seconds.
    fn width_after(locks: &Locks, lock: &[Lock], seconds: &[u64]) -> usize {
        for seconds in seconds {
            let _held = fill(locks, lock);
            locks.widen(lock, "cloning", Duration::from_secs(*seconds), 6);
        }
        fill(locks, lock).len()
    }

    #[test]
    fn a_lock_widens_while_steps_stay_quick_and_never_after_a_timeout() {
        let lock = [Lock { width: Width::Adaptive, ..Lock::new("storage", 2) }];
        assert_eq!(width_after(&Locks::default(), &lock, &[30, 30, 30]), 4);
        assert_eq!(width_after(&Locks::default(), &lock, &[2; 10]), 6);
        assert_eq!(width_after(&Locks::default(), &lock, &[2, 4, 6, 4]), 2);
        assert_eq!(width_after(&Locks::default(), &[Lock::new("file", 1)], &[2; 10]), 1);

        let locks = Locks::default();
        locks.narrow(fill(&locks, &lock).remove(0), &lock);
        assert_eq!(width_after(&locks, &lock, &[2; 10]), 1);
    }

    #[test]
    fn a_lock_is_idle_once_nobody_holds_it() {
        let (locks, lock) = (Locks::default(), [Lock::new("file", 1)]);
        let held = fill(&locks, &lock);
        assert!(locks.idle(&lock[0]).now_or_never().is_none());
        drop(held);
        assert!(locks.idle(&lock[0]).now_or_never().is_some());
    }
}
