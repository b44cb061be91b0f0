//! How far away the cluster is, which decides how many connections it gets.

use std::time::{Duration, Instant};

use super::{Client, Json, Request, Result};

/// From here on, a round trip outweighs the noise in timing a connection's first request.
const FAR: Duration = Duration::from_millis(20);

impl Client {
    /// Asks for the version, which is the cheapest request that there is, and times it.
    pub(super) async fn ask_version(&self) -> Result<Json> {
        let (request, began) = (Request::get("/version"), Instant::now());
        let version = self.send(&request).await?;
        let leader = self.endpoints.leader();
        let mut ping = leader.last_handshake().map_or(began, |handshake| handshake.max(began)).elapsed();
        if ping < FAR {
            // A second one costs little, and is over before the listing.
            let began = Instant::now();
            _ = tokio::time::timeout(2 * FAR, self.send_to(leader, &request)).await;
            ping = began.elapsed().min(FAR);
        }
        self.endpoints.all().iter().for_each(|endpoint| _ = endpoint.connections.ping.set(ping));
        Ok(version)
    }
}
