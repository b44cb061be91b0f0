//! A state in a SQLite file. Each write is one transaction that touches only its own rows, and survives a kill.
//!
//! Every call is done within its first poll, so none can interleave with another or be cancelled halfway. The lock is
//! the operating system's, on a file beside the state.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{Read, Write as _};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, params};

use super::backend::{Backend, Durability, LockHolder, Rows, Write};
use super::{Error, FORMAT, JournalEntry, Result, now};

/// "pxct", so that another program's database is never taken for a state.
const APPLICATION_ID: i64 = 0x7078_6374;

const TABLES: &str = "
    CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
    CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
    CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;";

/// The backend for a state in a file.
pub struct Sqlite {
    path: PathBuf,
    /// Absent until the state is opened.
    connection: Option<Mutex<Connection>>,
    lock: Option<File>,
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let state = path.display().to_string();
    let cause = error.to_string();
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
            Error::Damaged { state, cause }
        }
        Some(_) => Error::Io { state, cause },
    }
}

fn io_failure(path: &Path, error: std::io::Error) -> Error {
    Error::Io { state: path.display().to_string(), cause: error.to_string() }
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
    let state = path.display().to_string();
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (0, 0) if tables == 0 => Ok(false),
        (APPLICATION_ID, FORMAT) => Ok(true),
        (APPLICATION_ID, found) if found > FORMAT => Err(Error::Newer { state, found }),
        _ => Err(Error::Damaged { state, cause: "it is another program's database".to_owned() }),
    }
}

fn take_lock(path: &Path, holder: &str) -> Result<File> {
    let io = |error| io_failure(path, error);
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).map_err(io)?;
    }
    let mut lock = private_file(&path.with_added_extension("lock")).map_err(io)?;
    match lock.try_lock() {
        Ok(()) => lock.set_len(0).and_then(|()| write!(lock, "{holder}")).map(|()| lock).map_err(io),
        Err(TryLockError::Error(error)) => Err(io(error)),
        Err(TryLockError::WouldBlock) => {
            let mut holder = String::new();
            if lock.read_to_string(&mut holder).unwrap_or(0) == 0 {
                holder = "another run of pxctl".to_owned();
            }
            Err(Error::Locked { state: path.display().to_string(), holder })
        }
    }
}

impl Sqlite {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), connection: None, lock: None }
    }

    /// An empty state that is open for writing. `name` stands for it in errors.
    pub fn in_memory(name: &str) -> Result<Self> {
        let path = PathBuf::from(name);
        let connection = Connection::open_in_memory().map_err(|error| failure(&path, error))?;
        connection.execute_batch(TABLES).map_err(|error| failure(&path, error))?;
        Ok(Self { path, connection: Some(Mutex::new(connection)), lock: None })
    }

    fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let Some(connection) = &self.connection else {
            return Err(Error::Io { state: self.path.display().to_string(), cause: "it is not open".to_owned() });
        };
        work(&mut connection.lock().unwrap_or_else(PoisonError::into_inner)).map_err(|error| failure(&self.path, error))
    }

    fn read<T>(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        self.with_connection(|connection| work(&connection.transaction()?))
    }
}

fn commit(connection: &mut Connection, write: &Write) -> rusqlite::Result<()> {
    let db = connection.transaction()?;
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(values).map(drop);
    if write.replaces_all {
        db.execute_batch("DELETE FROM meta; DELETE FROM objects; DELETE FROM journal; DELETE FROM history")?;
    }
    for (name, body) in &write.meta {
        run("INSERT OR REPLACE INTO meta VALUES (?, ?)", params![name, body])?;
    }
    if let Some(key) = &write.remove {
        run("DELETE FROM objects WHERE key = ?", params![key])?;
    }
    for (key, body) in &write.put {
        run("INSERT OR REPLACE INTO objects VALUES (?, ?)", params![key, body])?;
    }
    for JournalEntry { id, time, actor, address, step, request, node, subject, task } in &write.journal {
        let values = params![id, time, actor, address, step, request, node, subject, task];
        run("INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", values)?;
    }
    if let Some(update) = &write.journal_update {
        let sql = "UPDATE journal SET task = coalesce(?, task), outcome = coalesce(?, outcome) WHERE id = ?";
        run(sql, params![update.task, update.outcome, update.id])?;
    }
    for (id, body) in &write.history {
        run("INSERT OR REPLACE INTO history VALUES (?, ?)", params![id, body])?;
    }
    db.commit()
}

fn select<T, C: FromIterator<T>>(
    db: &Transaction,
    sql: &str,
    read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<C> {
    db.prepare(sql)?.query_map([], read)?.collect()
}

#[async_trait]
impl Backend for Sqlite {
    async fn open_for_reading(&mut self) -> Result<bool> {
        let path = &self.path;
        if !path.try_exists().map_err(|error| io_failure(path, error))? {
            return Ok(false);
        }
        // Not read-only: such a connection could not remove the files of the write-ahead log when it closes.
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
        let connection = connection.map_err(|error| failure(path, error))?;
        let exists = is_initialised(path, &connection)?;
        self.connection = Some(Mutex::new(connection));
        Ok(exists)
    }

    async fn lock(&mut self, holder: &LockHolder<'_>) -> Result<()> {
        let holder = format!("{}, process {}, since {}", holder.person, holder.process, now());
        self.lock = Some(take_lock(&self.path, &holder)?);
        // Everything is read before anything is written, so that a damaged file stays as it is.
        if self.open_for_reading().await? {
            self.rows().await?;
        }
        // Closing any other handle of the file would drop the locks that SQLite has on it.
        self.connection = None;
        let path = &self.path;
        private_file(path).map_err(|error| io_failure(path, error))?;
        let connection = Connection::open(path).map_err(|error| failure(path, error))?;
        let mut setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;".to_owned();
        if !is_initialised(path, &connection)? {
            setup += &format!(
                "BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {TABLES} COMMIT;"
            );
        }
        connection.busy_timeout(Duration::from_secs(10)).map_err(|error| failure(path, error))?;
        connection.execute_batch(&setup).map_err(|error| failure(path, error))?;
        self.connection = Some(Mutex::new(connection));
        Ok(())
    }

    /// The operating system never takes the lock from a process that lives.
    async fn lock_lost(&self) -> Error {
        std::future::pending().await
    }

    /// A lock that is held has a live process behind it, which nothing here could keep from writing.
    async fn force_unlock(&mut self) -> Result<Option<String>> {
        take_lock(&self.path, "").map(|_| None)
    }

    async fn rows(&self) -> Result<Rows> {
        let open = "SELECT id, time, actor, address, step, request, node, subject, task
                    FROM journal WHERE outcome IS NULL ORDER BY id";
        let step = |row: &rusqlite::Row| {
            Ok(JournalEntry {
                id: row.get(0)?,
                time: row.get(1)?,
                actor: row.get(2)?,
                address: row.get(3)?,
                step: row.get(4)?,
                request: row.get(5)?,
                node: row.get(6)?,
                subject: row.get(7)?,
                task: row.get(8)?,
            })
        };
        self.read(|db| {
            Ok(Rows {
                meta: select(db, "SELECT name, body FROM meta", |row| Ok((row.get(0)?, row.get(1)?)))?,
                objects: select(db, "SELECT body FROM objects", |row| row.get(0))?,
                unfinished: select(db, open, step)?,
            })
        })
    }

    async fn history(&self) -> Result<Vec<String>> {
        self.read(|db| select(db, "SELECT body FROM history ORDER BY id", |row| row.get(0)))
    }

    async fn last_id(&self) -> Result<i64> {
        let sql = "SELECT max(coalesce((SELECT max(id) FROM journal), 0), coalesce((SELECT max(id) FROM history), 0))";
        self.read(|db| db.query_row(sql, [], |row| row.get(0)))
    }

    async fn erase_leftovers(&self) -> Result<()> {
        let sql = "DELETE FROM journal WHERE outcome IS NOT NULL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);";
        self.with_connection(|connection| connection.execute_batch(sql))
    }

    async fn write(&self, write: Write) -> Result<()> {
        self.with_connection(|connection| {
            if write.durability == Durability::Kill {
                return commit(connection, &write);
            }
            // The log is synced in order, so one full write makes the earlier ones durable too.
            connection.pragma_update(None, "synchronous", "FULL")?;
            let outcome = commit(connection, &write);
            connection.pragma_update(None, "synchronous", "NORMAL").and(outcome)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Key, Stored};
    use crate::state::{Location, Store};

    /// A state as format 1 stores it. It has to open in every later version.
    const FORMAT_1: &str = r#"
        PRAGMA application_id = 1886937972; PRAGMA user_version = 1;
        CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
        CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
        CREATE TABLE journal (
            id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
            step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
        ) STRICT;
        CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
        INSERT INTO history VALUES (2, '{
            "id":2,"time":"2026-01-01T00:00:00Z","person":"ops@desk","actor":"root@pam","action":"update","address":"vm.web",
            "from":null,"key":"guest/104","attributes":[{"path":"cores","before":1,"after":2}],"outcome":"ok"}');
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

    #[tokio::test]
    async fn format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lab.db");
        Connection::open(&path).unwrap().execute_batch(FORMAT_1).unwrap();
        let store = Store::open(&Location::File(path), "ops").await.unwrap();
        let snapshot = store.snapshot().await.unwrap();
        let history = store.history().await.unwrap();
        assert_eq!((history[0].person.as_str(), &history[0].attributes[0].after), ("ops@desk", &2.into()));
        let record = &snapshot.records[&Key::guest(104)];
        assert_eq!(snapshot.header.unwrap().origin.cluster, "AA:BB");
        assert_eq!(snapshot.outputs["id"].value, 104);
        assert_eq!(snapshot.unfinished[0].lookup(), Some(("pve1", "104")));
        assert_eq!(record.address.to_string(), r#"module.k8s.vm.node["a"]"#);
        assert_eq!(
            (record.token.as_str(), record.protect, serde_json::json!(record.memory)),
            ("c0ffee", true, serde_json::json!({ "node": "pve1" }))
        );
        let stored = |path: &str| record.attributes[path].value.clone();
        assert_eq!(stored("cores"), Some(Stored::Value(2.into())));
        assert_eq!(stored("cloud_init.password"), Some(Stored::Digest("0123".into())));
        assert_eq!(stored("tags"), None);
    }
}
