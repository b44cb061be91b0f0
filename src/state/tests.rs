//! What every backend has to do. PostgreSQL takes part under `tests/with-postgres`, and S3 under `tests/with-s3`.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::poll;
use tempfile::TempDir;

use super::{Error, Location, Remote, Snapshot, Store};
use crate::model::{Acquired, Key, Record, Secrets, random_id};

/// The URL in this variable. In CI it is a failure if there is none.
fn server(variable: &str) -> Option<String> {
    let server = std::env::var(variable).ok();
    assert!(server.is_some() || std::env::var_os("PXCTL_TEST_STRICT").is_none(), "{variable} is not set");
    server
}

fn share_of(url: &str, environment: &[(&str, &str)]) -> Location {
    let environment = environment.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    let remote = Remote::parse(url).unwrap().with_credentials(&[], &Arc::new(environment), &Secrets::default());
    Location::Remote { remote, stack: "lab".to_owned() }
}

fn database() -> Option<Location> {
    Some(share_of(&format!("{}&schema=test_{}", server("PXCTL_TEST_POSTGRES")?, &random_id()[..16]), &[]))
}

fn bucket() -> Option<Location> {
    let server = url::Url::parse(&server("PXCTL_TEST_S3")?).unwrap();
    let environment = [
        ("AWS_ENDPOINT_URL", &*server.origin().ascii_serialization()),
        ("AWS_ACCESS_KEY_ID", server.username()),
        ("AWS_SECRET_ACCESS_KEY", server.password().unwrap()),
    ];
    Some(share_of(&format!("s3:/{}/{}", server.path(), random_id()), &environment))
}

fn file(folder: &TempDir) -> Location {
    Location::File(folder.path().join("lab.db"))
}

fn locations(folder: &TempDir) -> impl Iterator<Item = Location> {
    [file(folder)].into_iter().chain(database()).chain(bucket())
}

fn record(vmid: u32) -> Record {
    let address = format!("vm.web{vmid}").parse().unwrap();
    Record { acquired: Some(Acquired::Created), ..Record::new(Key::guest(vmid), address) }
}

async fn keys(store: &Store) -> Vec<Key> {
    store.snapshot().await.unwrap().records.into_keys().collect()
}

#[tokio::test]
async fn a_transaction_that_is_dropped_ends_whole_and_before_the_next() {
    let folder = TempDir::new().unwrap();
    for location in locations(&folder) {
        let store = Store::open(&location, "ann").await.unwrap();
        store.put([&record(100)]).await.unwrap();
        let copy = Snapshot { records: [(Key::guest(101), record(101))].into(), ..Snapshot::default() };
        _ = poll!(Box::pin(store.replace(&copy, &[])));
        store.put([&record(102)]).await.unwrap();
        // Another connection sees only what was committed.
        let committed: Vec<Key> = Store::read(&location).await.unwrap().records.into_keys().collect();
        assert_eq!(committed, [Key::guest(101), Key::guest(102)], "{location}");
    }
}

#[tokio::test]
async fn a_large_read_that_is_not_polled_holds_up_no_write() {
    let folder = TempDir::new().unwrap();
    for location in locations(&folder) {
        let store = Store::open(&location, "ann").await.unwrap();
        store.put(&Vec::from_iter((1000..3000).map(record))).await.unwrap();
        let mut read = pin!(store.snapshot());
        _ = poll!(&mut read);
        try_join_all((100..120).map(async |vmid| store.put([&record(vmid)]).await)).await.unwrap();
        assert_eq!(keys(&store).await.len(), 2020, "{location}");
    }
}

#[tokio::test]
async fn the_lock_names_its_holder_and_ends_with_the_store() {
    let folder = TempDir::new().unwrap();
    for location in locations(&folder) {
        let first = Store::open(&location, "ann").await.unwrap();
        let refusal = Store::open(&location, "bob").await.err().unwrap();
        assert!(matches!(&refusal, Error::Locked { holder, .. } if holder.starts_with("ann, process ")), "{refusal}");
        drop(first);
        Store::open(&location, "bob").await.unwrap();
    }
}

#[tokio::test]
async fn the_lock_of_a_file_is_not_taken_from_a_live_process() {
    let folder = TempDir::new().unwrap();
    let store = Store::open(&file(&folder), "ann").await.unwrap();
    assert!(matches!(Store::force_unlock(&file(&folder)).await, Err(Error::Locked { .. })));
    drop(store);
    assert_eq!(Store::force_unlock(&file(&folder)).await.unwrap(), None);
}

#[tokio::test]
async fn a_holder_whose_lock_is_taken_away_notices_and_writes_no_more() {
    for location in database().into_iter().chain(bucket()) {
        let first = Store::open(&location, "ann").await.unwrap();
        assert!(Store::force_unlock(&location).await.unwrap().unwrap().starts_with("ann, process "));
        assert!(matches!(first.lock_lost().await, Error::LockLost { .. }));
        assert!(matches!(first.put([&record(100)]).await, Err(Error::LockLost { .. })));
        assert_eq!(keys(&Store::open(&location, "bob").await.unwrap()).await, []);
    }
}
