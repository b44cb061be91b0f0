//! A connection to a cluster.

use std::sync::Arc;

use crate::eval::parse_range;
use crate::pve::{Client, Result};
use crate::resource::Reader;
use crate::schema::Attributes;

/// A client, and what has been read through it.
pub struct Connection {
    pub client: Arc<Client>,
    pub reader: Reader,
    /// The fingerprint of the cluster's root CA, which tells it from any other cluster.
    pub fingerprint: String,
    pub parallelism: usize,
}

impl Connection {
    /// Lists the cluster and finds out which one it is. `block` has the attributes of the `cluster` block.
    pub async fn open(client: Client, block: &Attributes, parallelism: usize) -> Result<Self> {
        let client = Arc::new(client);
        let (listing, fingerprint) = client.open().await?;
        let reader = Reader::new(client.clone(), Arc::new(listing), block.text("vmid_range").and_then(parse_range));
        Ok(Self { client, reader, fingerprint, parallelism })
    }

    /// The same connection, having read nothing but a fresh listing.
    pub async fn refreshed(&self) -> Result<Self> {
        self.reader.relist().await?;
        Ok(Self {
            client: self.client.clone(),
            reader: self.reader.renewed(),
            fingerprint: self.fingerprint.clone(),
            parallelism: self.parallelism,
        })
    }
}
