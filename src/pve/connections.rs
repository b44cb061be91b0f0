//! How many requests are under way at once to one endpoint.
//!
//! Each connection hides a share of the round trips, and costs one of the node's three workers a handshake. So a few
//! serve a cluster that is near best, and one that is far needs many.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Semaphore;

const FEWEST_READS: usize = 4;
/// A first request takes a round trip each for TCP, for TLS and for itself.
const ROUND_TRIPS_OF_FIRST: u32 = 3;
/// About what a node takes for the cheapest request, and the least that it takes for a handshake.
const LEAST_WORK: Duration = Duration::from_millis(2);
/// A read that takes longer, as of a node that hangs, no longer keeps the others waiting.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the way to a cluster costs.
#[derive(Clone, Copy)]
pub(super) struct Distance {
    round_trip: Duration,
    /// The server's own time for a new connection.
    handshake: Duration,
}

impl Distance {
    /// From how long a request took over a new connection, and over one that was open.
    pub fn new(first: Duration, later: Duration) -> Self {
        let round_trip = later.saturating_sub(LEAST_WORK);
        Self { round_trip, handshake: first.saturating_sub(round_trip * ROUND_TRIPS_OF_FIRST).max(LEAST_WORK) }
    }

    /// The number of connections that makes `width * handshake + reads * round_trip / width` least.
    fn width_for(self, reads: usize) -> usize {
        (reads as f64 * self.round_trip.div_duration_f64(self.handshake)).sqrt() as usize
    }
}

pub(super) struct Connections {
    most: usize,
    requests: Semaphore,
    reads: Semaphore,
    /// How many permits `reads` has in all.
    width: AtomicUsize,
    /// Each read that is waiting or under way has a clone.
    readers: Arc<()>,
    /// How long the first request took.
    pub first: OnceLock<Duration>,
    pub distance: OnceLock<Distance>,
}

impl Connections {
    pub fn new(most: usize) -> Self {
        Self {
            most,
            requests: Semaphore::new(most),
            reads: Semaphore::new(FEWEST_READS),
            width: AtomicUsize::new(FEWEST_READS),
            readers: Arc::default(),
            first: OnceLock::new(),
            distance: OnceLock::new(),
        }
    }

    /// For a write, and for a read that mostly waits for something behind the server.
    pub async fn any<T>(&self, exchange: impl Future<Output = T>) -> T {
        let _permit = self.requests.acquire().await;
        exchange.await
    }

    /// For any other read.
    pub async fn read<T>(&self, exchange: impl Future<Output = T>) -> T {
        let reader = self.readers.clone();
        if let Some(distance) = self.distance.get() {
            let width = distance.width_for(Arc::strong_count(&reader)).min(self.most);
            self.reads.add_permits(width.saturating_sub(self.width.fetch_max(width, Ordering::Relaxed)));
        }
        let place = self.reads.acquire().await;
        let mut exchange = std::pin::pin!(self.any(exchange));
        if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut exchange).await {
            return outcome;
        }
        drop(place);
        exchange.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distance_and_many_reads_widen_and_costly_handshakes_narrow() {
        for (first, round_trip, reads, expected) in
            [(6, 2, 100, 0), (102, 32, 100, 15), (102, 32, 4, 3), (91, 32, 200, 54), (5, 5, 200, 17)]
        {
            let distance = Distance::new(Duration::from_millis(first), Duration::from_millis(round_trip));
            assert_eq!(distance.width_for(reads), expected, "{first} ms, then {round_trip} ms");
        }
    }
}
