//! A state in a SQLite file. Each write is one transaction that touches only its own rows, and survives a kill.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{Read, Write as _};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, params};

use super::backend::{Backend, Rows, Write};
use super::{Error, FORMAT, Result, Unfinished};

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

pub struct Sqlite {
    path: PathBuf,
    connection: Mutex<Connection>,
    _lock: Option<File>,
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let (state, cause) = (path.display().to_string(), error.to_string());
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
    let (tables, state) = (number("SELECT count(*) FROM sqlite_schema")?, path.display().to_string());
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (0, 0) if tables == 0 => Ok(false),
        (APPLICATION_ID, FORMAT) => Ok(true),
        (APPLICATION_ID, found) if found > FORMAT => Err(Error::Newer { state, found }),
        _ => Err(Error::Damaged { state, cause: "it is another program's database".to_owned() }),
    }
}

fn lock(path: &Path, holder: &str) -> Result<File> {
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
    /// For reading. Nothing if there is no state yet.
    pub fn existing(path: &Path) -> Result<Option<Self>> {
        if !path.try_exists().map_err(|error| io_failure(path, error))? {
            return Ok(None);
        }
        // Not read-only: such a connection could not remove the files of the write-ahead log when it closes.
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
        let connection = connection.map_err(|error| failure(path, error))?;
        let exists = is_initialised(path, &connection)?;
        Ok(exists.then(|| Self { path: path.to_owned(), connection: Mutex::new(connection), _lock: None }))
    }

    pub fn locked(path: &Path, holder: &str) -> Result<Self> {
        let lock = lock(path, holder)?;
        // Everything is read before anything is written, so that a damaged file stays as it is.
        Self::existing(path)?.map(|state| state.rows()).transpose()?;
        private_file(path).map_err(|error| io_failure(path, error))?;
        let connection = Connection::open(path).map_err(|error| failure(path, error))?;
        let mut setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;".to_owned();
        if !is_initialised(path, &connection)? {
            setup += &format!(
                "BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {TABLES} COMMIT;"
            );
        }
        let ready = connection.busy_timeout(Duration::from_secs(10)).and_then(|()| connection.execute_batch(&setup));
        ready.map_err(|error| failure(path, error))?;
        Ok(Self { path: path.to_owned(), connection: Mutex::new(connection), _lock: Some(lock) })
    }

    #[cfg(feature = "pulumi")]
    pub fn in_memory(path: &Path) -> Result<Self> {
        let connection = Connection::open_in_memory().and_then(|db| db.execute_batch(TABLES).map(|()| db));
        let connection = Mutex::new(connection.map_err(|error| failure(path, error))?);
        Ok(Self { path: path.to_owned(), connection, _lock: None })
    }

    fn transact<T>(&self, durable: bool, work: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        // The log is synced in order, so one full write makes the earlier ones durable too.
        let mode = |connection: &Connection, mode: &str| match durable {
            true => connection.pragma_update(None, "synchronous", mode),
            false => Ok(()),
        };
        let outcome = mode(&connection, "FULL").and_then(|()| {
            let transaction = connection.transaction()?;
            let result = work(&transaction)?;
            transaction.commit().map(|()| result)
        });
        mode(&connection, "NORMAL").and(outcome).map_err(|error| failure(&self.path, error))
    }
}

fn select<T>(
    db: &Transaction,
    sql: &str,
    read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare(sql)?.query_map([], read)?.collect()
}

impl Backend for Sqlite {
    fn rows(&self) -> Result<Rows> {
        let open = "SELECT id, time, actor, address, step, request, node, subject, task
                    FROM journal WHERE outcome IS NULL ORDER BY id";
        let step = |row: &rusqlite::Row| {
            Ok(Unfinished {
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
        self.transact(false, |db| {
            Ok(Rows {
                meta: select(db, "SELECT name, body FROM meta", |row| Ok((row.get(0)?, row.get(1)?)))?,
                objects: select(db, "SELECT body FROM objects", |row| row.get(0))?,
                unfinished: select(db, open, step)?,
            })
        })
    }

    fn history(&self) -> Result<Vec<String>> {
        self.transact(false, |db| select(db, "SELECT body FROM history ORDER BY id", |row| row.get(0)))
    }

    fn last_id(&self) -> Result<i64> {
        let sql = "SELECT max(coalesce((SELECT max(id) FROM journal), 0), coalesce((SELECT max(id) FROM history), 0))";
        self.transact(false, |db| db.query_row(sql, [], |row| row.get(0)))
    }

    fn erase_leftovers(&self) -> Result<()> {
        let sql = "DELETE FROM journal WHERE outcome IS NOT NULL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);";
        let connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        connection.execute_batch(sql).map_err(|error| failure(&self.path, error))
    }

    fn write(&self, write: &Write) -> Result<()> {
        self.transact(write.durable, |db| {
            let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(values).map(drop);
            if write.clears {
                db.execute_batch("DELETE FROM meta; DELETE FROM objects; DELETE FROM journal; DELETE FROM history")?;
            }
            for (name, body) in &write.meta {
                run("INSERT OR REPLACE INTO meta VALUES (?, ?)", params![name, body])?;
            }
            if let Some(key) = write.remove {
                run("DELETE FROM objects WHERE key = ?", params![key])?;
            }
            for (key, body) in &write.put {
                run("INSERT OR REPLACE INTO objects VALUES (?, ?)", params![key, body])?;
            }
            for Unfinished { id, time, actor, address, step, request, node, subject, task } in write.journal {
                let values = params![id, time, actor, address, step, request, node, subject, task];
                run("INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", values)?;
            }
            if let Some(amendment) = &write.amend {
                let sql = "UPDATE journal SET task = coalesce(?, task), outcome = coalesce(?, outcome) WHERE id = ?";
                run(sql, params![amendment.task, amendment.outcome, amendment.id])?;
            }
            let history_entry =
                |(id, body): &(i64, String)| run("INSERT OR REPLACE INTO history VALUES (?, ?)", params![id, body]);
            write.history.iter().try_for_each(history_entry)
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

    #[test]
    fn format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lab.db");
        Connection::open(&path).unwrap().execute_batch(FORMAT_1).unwrap();
        let store = Store::open(&Location::File(path), "ops").unwrap();
        let (snapshot, history) = (store.snapshot().unwrap(), store.history().unwrap());
        assert_eq!((history[0].person.as_str(), &history[0].attributes[0].after), ("ops@desk", &2.into()));
        let record = &snapshot.records[&Key::guest(104)];
        assert_eq!(snapshot.header.unwrap().origin.cluster, "AA:BB");
        assert_eq!(snapshot.outputs["id"].value, 104);
        assert_eq!(snapshot.unfinished[0].lookup(), Some(("pve1", "104")));
        assert_eq!(record.address.to_string(), r#"module.k8s.vm.node["a"]"#);
        assert_eq!((record.token.as_str(), record.protect, record.facts["node"].as_str()), ("c0ffee", true, "pve1"));
        let stored = |path: &str| record.attributes[path].value.clone();
        assert_eq!(stored("cores"), Some(Stored::Value(2.into())));
        assert_eq!(stored("cloud_init.password"), Some(Stored::Digest("0123".into())));
        assert_eq!(stored("tags"), None);
    }
}
