//! How far away the cluster is, which decides how many connections it gets.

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

    /// Takes the `first` timing as the distance if it is long. Otherwise times the cheapest request that there is.
    pub(super) async fn settle_distance(&self, first: Duration) {
        let mut ping = first;
        if first < FAR {
            let (request, began) = (Request::get("/version"), Instant::now());
            let reply = tokio::time::timeout(PING_TIMEOUT, self.send_to(self.endpoints.leader(), &request)).await;
            if matches!(reply, Ok(Ok(_))) {
                ping = began.elapsed();
            }
        }
        self.endpoints.all().iter().for_each(|endpoint| _ = endpoint.connections.ping.set(ping));
    }
}
