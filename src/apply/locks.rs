//! Counted locks, which keep pxctl's own steps from timing each other out in Proxmox.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::resource::Lock;

/// For each name, its semaphore and how many permits that has in all.
#[derive(Default)]
pub struct Locks(Mutex<HashMap<String, (Arc<Semaphore>, usize)>>);

#[derive(Default)]
pub struct Held(Vec<(Lock, OwnedSemaphorePermit)>);

impl Held {
    pub fn release(&mut self, lock: &Lock) {
        self.0.retain(|(held, _)| held != lock);
    }

    pub fn is_exactly(&self, locks: &[Lock]) -> bool {
        self.0.iter().map(|(lock, _)| lock).eq(locks)
    }
}

impl Locks {
    /// Takes `locks` in their order, which has to be the same for every caller. Says whether it had to wait.
    pub async fn acquire(&self, locks: &[Lock]) -> (Held, bool) {
        let (mut held, mut waited) = (Held::default(), false);
        for lock in locks {
            let semaphore = {
                let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                all.entry(lock.name.clone())
                    .or_insert_with(|| (Arc::new(Semaphore::new(lock.capacity)), lock.capacity))
                    .0
                    .clone()
            };
            waited |= semaphore.available_permits() == 0;
            held.0.extend(semaphore.acquire_owned().await.ok().map(|permit| (lock.clone(), permit)));
        }
        (held, waited)
    }

    /// After a lock timeout, each of `crowded` admits one step fewer from now on, but never none.
    pub fn narrow(&self, held: Held, crowded: &[Lock]) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (lock, permit) in held.0.into_iter().filter(|(lock, _)| crowded.contains(lock)) {
            if let Some((_, permits)) = all.get_mut(&lock.name).filter(|(_, permits)| *permits > 1) {
                *permits -= 1;
                permit.forget();
            }
        }
    }
}
