//! The store that `PXCTL_TEST_STORE` has the whole suite keep its states in.

use super::{Bucket, Database};

#[derive(Clone)]
pub(super) enum SuiteStore {
    Postgres(Database),
    S3(Bucket),
}

impl SuiteStore {
    /// An empty one. Nothing if the suite runs on files.
    pub fn new() -> Option<Self> {
        Some(match std::env::var("PXCTL_TEST_STORE").ok()?.as_str() {
            "postgres" => Self::Postgres(Database::new().expect("PXCTL_TEST_STORE needs tests/with-postgres")),
            "s3" => Self::S3(Bucket::new().expect("PXCTL_TEST_STORE needs tests/with-s3")),
            other => panic!("PXCTL_TEST_STORE is postgres or s3, not {other}"),
        })
    }

    /// The variables that have pxctl use it.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        match self {
            Self::Postgres(database) => vec![("PXCTL_STATE", database.url())],
            Self::S3(bucket) => [("PXCTL_STATE", bucket.url())].into_iter().chain(bucket.variables()).collect(),
        }
    }

    pub fn content(&self) -> String {
        match self {
            Self::Postgres(database) => database.content(),
            Self::S3(bucket) => bucket.content(),
        }
    }
}
