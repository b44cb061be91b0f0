//! How many requests are under way at once to one endpoint.
//!
//! A node has three workers, and each new connection costs them a handshake, so a few connections serve a cluster that
//! is near best. One that is far needs many, to hide the way there and back.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;

const FEWEST_READS: usize = 4;
/// Each such part of the round trip makes room for one read.
const TIME_FOR_A_READ: Duration = Duration::from_micros(500);
/// A read that takes longer, as of a silent agent or a slow storage, no longer keeps the others waiting.
const PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Connections {
    most: usize,
    requests: Semaphore,
    reads: Semaphore,
    /// How many permits `reads` has in all.
    width: AtomicUsize,
}

fn width_for(round_trip: Duration) -> usize {
    (round_trip.div_duration_f64(TIME_FOR_A_READ) as usize).max(FEWEST_READS)
}

impl Connections {
    pub fn new(most: usize) -> Self {
        let (reads, width) = (Semaphore::new(FEWEST_READS), AtomicUsize::new(FEWEST_READS));
        Self { most, requests: Semaphore::new(most), reads, width }
    }

    /// Admits as many reads at once as suit an endpoint that is this far away.
    pub fn fit(&self, round_trip: Duration) {
        let width = width_for(round_trip).min(self.most);
        self.reads.add_permits(width.saturating_sub(self.width.fetch_max(width, Ordering::Relaxed)));
    }

    pub async fn write<T>(&self, exchange: impl Future<Output = T>) -> T {
        let _permit = self.requests.acquire().await;
        exchange.await
    }

    pub async fn read<T>(&self, exchange: impl Future<Output = T>) -> T {
        let place = self.reads.acquire().await;
        let mut exchange = std::pin::pin!(self.write(exchange));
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
    fn distance_widens_up_to_the_limit() {
        for (milliseconds, most, expected) in [(0, 64, 4), (2, 64, 4), (10, 64, 20), (200, 64, 64), (200, 8, 8)] {
            let connections = Connections::new(most);
            connections.fit(Duration::from_millis(milliseconds));
            assert_eq!(connections.reads.available_permits(), expected, "{milliseconds} ms");
        }
    }
}
