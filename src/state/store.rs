//! The SQLite file. Each write is one transaction that touches only its own rows, and survives a kill.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Header, Output, Result, Snapshot};
use crate::model::{Address, Key, Record};

/// The `user_version` that this build writes.
pub(super) const FORMAT: i64 = 1;
/// "pxct", so that another program's database is never taken for a state.
const APPLICATION_ID: i64 = 0x7078_6374;

const TABLES: &str = "
    CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
    CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;";

/// A step about to be sent. Its parameters are never journalled.
pub struct Entry<'a> {
    pub actor: &'a str,
    pub step: &'a str,
    /// The method and path.
    pub request: &'a str,
    /// The node and ID by which its task can be found if the reply is lost.
    pub task: Option<(&'a str, &'a str)>,
}

/// A step whose outcome was never recorded.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub id: i64,
    pub address: String,
    pub step: String,
    pub lookup: Option<(String, String)>,
    pub upid: Option<String>,
}

/// A state opened for writing, and locked for as long as it lives.
pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
    _lock: File,
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let (path, cause) = (path.to_owned(), error.to_string());
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
            Error::Damaged { path, cause }
        }
        Some(_) => Error::Io { path, cause },
    }
}

fn encode(body: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(body).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn decode<T: DeserializeOwned>(body: &str) -> rusqlite::Result<T> {
    let unreadable = |error: serde_json::Error| {
        rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, error.into())
    };
    serde_json::from_str(body).map_err(unreadable)
}

/// Opens or creates a file that only its owner may read.
fn private_file(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true).truncate(false).open(path)
}

/// Whether the database has pxctl's tables. False for one that is still empty.
fn is_initialised(path: &Path, connection: &Connection) -> Result<bool> {
    let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, i64>(0)).map_err(|e| failure(path, e));
    let tables = number("SELECT count(*) FROM sqlite_schema")?;
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (0, 0) if tables == 0 => Ok(false),
        (APPLICATION_ID, FORMAT) => Ok(true),
        (APPLICATION_ID, found) if found > FORMAT => Err(Error::Newer { path: path.to_owned(), found }),
        _ => Err(Error::Damaged { path: path.to_owned(), cause: "it is another program's database".to_owned() }),
    }
}

fn load(connection: &Connection) -> rusqlite::Result<Snapshot> {
    let connection = connection.unchecked_transaction()?;
    let mut snapshot = Snapshot::default();
    let mut meta = connection.prepare("SELECT name, body FROM meta")?;
    for row in meta.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))? {
        match row? {
            (name, body) if name == "header" => snapshot.header = Some(decode(&body)?),
            (name, body) if name == "outputs" => snapshot.outputs = decode(&body)?,
            _ => {}
        }
    }
    for body in connection.prepare("SELECT body FROM objects")?.query_map([], |row| row.get::<_, String>(0))? {
        let record: Record = decode(&body?)?;
        snapshot.records.insert(record.key.clone(), record);
    }
    let mut open =
        connection.prepare("SELECT id, address, step, node, subject, task FROM journal WHERE outcome IS NULL")?;
    let unfinished = open.query_map([], |row| {
        let lookup = row.get::<_, Option<String>>(3)?.zip(row.get(4)?);
        Ok(Unfinished { id: row.get(0)?, address: row.get(1)?, step: row.get(2)?, lookup, upid: row.get(5)? })
    })?;
    snapshot.unfinished = unfinished.collect::<rusqlite::Result<_>>()?;
    Ok(snapshot)
}

fn put(transaction: &Transaction, record: &Record) -> rusqlite::Result<()> {
    let mut statement = transaction.prepare_cached("INSERT OR REPLACE INTO objects VALUES (?, ?)")?;
    statement.execute([record.key.as_str(), &encode(record)?]).map(drop)
}

impl Store {
    /// Reads a state without locking or creating it. One that does not exist is empty.
    pub fn read(path: &Path) -> Result<Snapshot> {
        if !path.try_exists().map_err(|error| Error::Io { path: path.to_owned(), cause: error.to_string() })? {
            return Ok(Snapshot::default());
        }
        // Not read-only: such a connection could not remove the files of the write-ahead log when it closes.
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
        let connection = connection.map_err(|error| failure(path, error))?;
        match is_initialised(path, &connection)? {
            true => load(&connection).map_err(|error| failure(path, error)),
            false => Ok(Snapshot::default()),
        }
    }

    /// Locks a state, creating it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let io = |error: std::io::Error| Error::Io { path: path.to_owned(), cause: error.to_string() };
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(io)?;
        }
        let mut lock = private_file(&path.with_added_extension("lock")).map_err(io)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(io(error)),
            Err(TryLockError::WouldBlock) => {
                let mut holder = String::new();
                if lock.read_to_string(&mut holder).unwrap_or(0) == 0 {
                    holder = "another run of pxctl".to_owned();
                }
                return Err(Error::Locked { path: path.to_owned(), holder });
            }
        }
        lock.set_len(0).and_then(|()| write!(lock, "process {}, since {}", std::process::id(), now())).map_err(io)?;
        // Everything is read before anything is written, so that a damaged file stays as it is.
        Self::read(path)?;
        private_file(path).map_err(io)?;
        let connection = Connection::open(path).map_err(|error| failure(path, error))?;
        let mut setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;".to_owned();
        if !is_initialised(path, &connection)? {
            setup += &format!(
                "BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {TABLES} COMMIT;"
            );
        }
        let ready = connection.busy_timeout(Duration::from_secs(10)).and_then(|()| connection.execute_batch(&setup));
        ready.map_err(|error| failure(path, error))?;
        Ok(Self { path: path.to_owned(), connection: Mutex::new(connection), _lock: lock })
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        load(&self.connection.lock().unwrap_or_else(PoisonError::into_inner)).map_err(|e| failure(&self.path, e))
    }

    fn write<T>(&self, change: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = connection.transaction().and_then(|transaction| {
            let result = change(&transaction)?;
            transaction.commit().map(|()| result)
        });
        outcome.map_err(|error| failure(&self.path, error))
    }

    /// A write that survives a power cut too, and with it every earlier one: the log is synced in order.
    fn write_through<T>(&self, change: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        let mode = |mode: &str| {
            let connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
            connection.pragma_update(None, "synchronous", mode).map_err(|error| failure(&self.path, error))
        };
        mode("FULL")?;
        let outcome = self.write(change);
        mode("NORMAL").and(outcome)
    }

    fn set_meta(&self, name: &str, body: &impl Serialize) -> Result<()> {
        self.write(|db| db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", [name, &encode(body)?]).map(drop))
    }

    pub fn set_header(&self, header: &Header) -> Result<()> {
        self.set_meta("header", header)
    }

    pub fn set_outputs(&self, outputs: &BTreeMap<String, Output>) -> Result<()> {
        self.set_meta("outputs", outputs)
    }

    pub fn put<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<()> {
        self.write(|db| records.into_iter().try_for_each(|record| put(db, record)))
    }

    pub fn remove(&self, key: &Key) -> Result<()> {
        self.write(|db| db.execute("DELETE FROM objects WHERE key = ?", [key.as_str()]).map(drop))
    }

    /// Replaces the record at `old` in one step, so that an address is never without one.
    pub fn swap(&self, old: &Key, record: &Record) -> Result<()> {
        self.write(|db| db.execute("DELETE FROM objects WHERE key = ?", [old.as_str()]).and_then(|_| put(db, record)))
    }

    /// Journals a step together with the record that holds what it will leave owed.
    pub fn begin(&self, address: &Address, entry: &Entry, record: &Record) -> Result<i64> {
        self.write_through(|db| {
            put(db, record)?;
            let (node, subject) = entry.task.unzip();
            db.prepare_cached("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)")?.insert(params![
                now(),
                entry.actor,
                address.to_string(),
                entry.step,
                entry.request,
                node,
                subject
            ])
        })
    }

    pub fn note_task(&self, id: i64, upid: &str) -> Result<()> {
        self.write(|db| db.execute("UPDATE journal SET task = ? WHERE id = ?", params![upid, id]).map(drop))
    }

    pub fn end(&self, id: i64, outcome: &str, record: Option<&Record>) -> Result<()> {
        self.write(|db| {
            db.execute("UPDATE journal SET outcome = ? WHERE id = ?", params![outcome, id])?;
            record.map_or(Ok(()), |record| put(db, record))
        })
    }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Stored;

    /// A state as format 1 stores it. It has to open in every later version.
    const FORMAT_1: &str = r#"
        PRAGMA application_id = 1886937972; PRAGMA user_version = 1;
        CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
        CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
        CREATE TABLE journal (
            id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
            step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
        ) STRICT;
        INSERT INTO meta VALUES
            ('header', '{"stack":"lab","lineage":"00ff","salt":"a1",
                         "origin":{"path":"/lab/.pxctl/lab.db","files":["../lab.yaml"],"cluster":"AA:BB"}}'),
            ('outputs', '{"id":{"value":104,"sensitive":false}}');
        INSERT INTO objects VALUES ('guest/104', '{
            "key":"guest/104","address":"module.k8s.vm.node[\"a\"]","token":"c0ffee","confirmed":true,"protect":true,
            "retain":false,"facts":{"node":"pve1"},"uses":["pool/team"],"after":["file.image"],
            "leaves":{"cores":{"value":2,"written":true},"tags":{"written":true},
                      "cloud_init.password":{"digest":"0123","written":false}}}');
        INSERT INTO journal VALUES
            (1, '2026-01-01T00:00:00Z', 'root@pam', 'vm.web', 'starting', 'POST /start', 'pve1', '104', NULL, NULL);"#;

    #[test]
    fn format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lab.db");
        Connection::open(&path).unwrap().execute_batch(FORMAT_1).unwrap();
        let snapshot = Store::open(&path).unwrap().snapshot().unwrap();
        let record = &snapshot.records[&Key::guest(104)];
        assert_eq!(snapshot.header.unwrap().origin.cluster, "AA:BB");
        assert_eq!(snapshot.outputs["id"].value, 104);
        assert_eq!(snapshot.unfinished[0].lookup, Some(("pve1".into(), "104".into())));
        assert_eq!(record.address.to_string(), r#"module.k8s.vm.node["a"]"#);
        assert_eq!((record.token.as_str(), record.protect, record.facts["node"].as_str()), ("c0ffee", true, "pve1"));
        let stored = |path: &str| record.leaves[path].value.clone();
        assert_eq!(stored("cores"), Some(Stored::Value(2.into())));
        assert_eq!(stored("cloud_init.password"), Some(Stored::Digest("0123".into())));
        assert_eq!(stored("tags"), None);
    }
}
