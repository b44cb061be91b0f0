//! What every backend has to do. PostgreSQL takes part under `tests/with-postgres`.

use std::pin::pin;

use futures_util::future::try_join_all;
use futures_util::poll;
use tempfile::TempDir;

use super::{Database, Error, Location, Snapshot, Store};
use crate::model::{Acquired, Key, Record, random_id};

fn database() -> Option<Location> {
    let server = std::env::var("PXCTL_TEST_POSTGRES").ok();
    assert!(server.is_some() || std::env::var_os("PXCTL_TEST_STRICT").is_none(), "PXCTL_TEST_POSTGRES is not set");
    let database = Database::parse(&format!("{}&schema=test_{}", server?, &random_id()[..16])).unwrap();
    Some(Location::Postgres { database: Box::new(database), stack: "lab".to_owned() })
}

fn file(folder: &TempDir) -> Location {
    Location::File(folder.path().join("lab.db"))
}

fn locations(folder: &TempDir) -> impl Iterator<Item = Location> {
    [file(folder)].into_iter().chain(database())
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
    let Some(location) = database() else { return };
    let first = Store::open(&location, "ann").await.unwrap();
    assert!(Store::force_unlock(&location).await.unwrap().unwrap().starts_with("ann, process "));
    assert!(matches!(first.lock_lost().await, Error::LockLost { .. }));
    assert!(matches!(first.put([&record(100)]).await, Err(Error::LockLost { .. })));
    assert_eq!(keys(&Store::open(&location, "bob").await.unwrap()).await, []);
}
