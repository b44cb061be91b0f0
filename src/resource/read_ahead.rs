//! Reads that begin before anything asks for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::task::JoinSet;

use crate::pve::{Client, Json, Request, Result};

/// The reads that are under way, or have ended and were not asked for yet. Dropping this ends them.
#[derive(Default)]
pub struct ReadAhead(Mutex<HashMap<String, JoinSet<Result<Json>>>>);

/// Tells one read from any other.
pub fn name_of(request: &Request) -> String {
    format!("{request}?{}", request.form())
}

impl ReadAhead {
    /// Sends `request`, unless it has been sent already.
    pub fn start(&self, client: &Arc<Client>, request: Request) {
        let mut reads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reads.entry(name_of(&request)).or_insert_with(|| {
            let client = client.clone();
            JoinSet::from_iter([async move { client.send(&request).await }])
        });
    }

    /// The outcome of `request` if it was started, which only the first caller gets.
    pub async fn take(&self, request: &Request) -> Option<Result<Json>> {
        let mut read = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&name_of(request))?;
        read.join_next().await?.ok()
    }
}
