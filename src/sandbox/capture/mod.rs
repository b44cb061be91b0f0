//! Copies of real clusters: recording what a cluster answers, and building a simulated one from that.
//!
//! A recording is Proxmox's own replies, so it does not depend on how the sandbox keeps a cluster.

mod load;
mod on_demand;
mod record;
mod recording;
mod replay;
mod rows;
mod secrets;
mod unseen;

use async_trait::async_trait;

pub use self::load::{load, recall};
pub use self::on_demand::{lacking, learn};
pub use self::recording::{Read, Recording, Reply};
pub use self::replay::answer;
pub use self::rows::text;

/// Why a read got no answer from Proxmox at all.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// The way to read the real cluster.
#[async_trait]
pub trait Source: Send + Sync {
    /// Sends one GET.
    async fn get(&self, read: &Read) -> Result<Reply, SourceError>;
}
