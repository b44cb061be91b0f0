//! How far away the cluster is, which decides how many connections it gets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Client, Json, Request, Result};

/// From here on, a round trip outweighs the noise in timing a connection's first request.
const FAR: Duration = Duration::from_millis(20);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

impl Client {
    /// The version, and a low estimate of the round trip.
    pub(super) async fn timed_version(&self) -> Result<(Json, Duration)> {
        let began = Instant::now();
        let version = self.get("/version").await?;
        let connected = self.endpoints.leader().last_handshake().map_or(began, |handshake| handshake.max(began));
        // Connecting takes two round trips. A busy node slows either that or the request, and distance slows both.
        Ok((version, connected.elapsed().min((connected - began) / 2)))
    }

    /// Times the cheapest request that there is. A `first` timing that is long is good enough, so that nothing waits for
    /// this one. It is sent all the same, which keeps the requests of a run from depending on the clock.
    pub(super) async fn settle_distance(self: &Arc<Self>, first: Duration) {
        let client = self.clone();
        let timing = tokio::spawn(async move {
            let (request, began) = (Request::get("/version"), Instant::now());
            let reply = tokio::time::timeout(PING_TIMEOUT, client.send_to(client.endpoints.leader(), &request)).await;
            matches!(reply, Ok(Ok(_))).then(|| began.elapsed())
        });
        let ping = if first < FAR { timing.await.ok().flatten().unwrap_or(first) } else { first };
        self.endpoints.all().iter().for_each(|endpoint| _ = endpoint.connections.ping.set(ping));
    }
}
