//! A state in PostgreSQL.
//!
//! The lock is an advisory lock of the one connection that makes every write, and that is never made anew. So a run
//! that has lost the lock cannot journal a step, and therefore sends none.

mod url;

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::CancellationToken;
pub use url::Database;
use url::PROBE;

use super::backend::{Backend, Rows, Write};
use super::{Error, FORMAT, Result};

/// The schema is on the search path.
const TABLES: &str = "
    CREATE TABLE meta (stack text, name text, body text NOT NULL, PRIMARY KEY (stack, name));
    CREATE TABLE objects (stack text, key text, body text NOT NULL, PRIMARY KEY (stack, key));
    CREATE TABLE journal (
        stack text, id bigint, time text NOT NULL, actor text NOT NULL, address text NOT NULL, step text NOT NULL,
        request text NOT NULL, node text, subject text, task text, outcome text, PRIMARY KEY (stack, id)
    );
    CREATE INDEX unfinished ON journal (stack, id) WHERE outcome IS NULL;
    CREATE TABLE history (stack text, id bigint, body text NOT NULL, PRIMARY KEY (stack, id));
    CREATE TABLE pxctl_format (version bigint NOT NULL);";

/// One statement, so that it is one round trip and one transaction.
const WRITE: &str = "
    WITH meta AS (
        INSERT INTO meta SELECT $1::text, * FROM unnest($2::text[], $3::text[])
        ON CONFLICT (stack, name) DO UPDATE SET body = excluded.body
    ), removed AS (
        DELETE FROM objects WHERE stack = $1 AND key = $4::text
    ), put AS (
        INSERT INTO objects SELECT $1, * FROM unnest($5::text[], $6::text[])
        ON CONFLICT (stack, key) DO UPDATE SET body = excluded.body
    ), begun AS (
        INSERT INTO journal SELECT $1, id, time, actor, address, step, request, node, subject, task, NULL
        FROM json_populate_recordset(NULL::journal, $7::text::json)
    ), amended AS (
        UPDATE journal SET task = coalesce($9::text, task), outcome = coalesce($10::text, outcome)
        WHERE stack = $1 AND id = $8::bigint
    )
    INSERT INTO history SELECT $1, * FROM unnest($11::bigint[], $12::text[])
    ON CONFLICT (stack, id) DO UPDATE SET body = excluded.body";

const READ: &str = "
    SELECT 'meta', name, body FROM meta WHERE stack = $1
    UNION ALL SELECT 'objects', key, body FROM objects WHERE stack = $1
    UNION ALL SELECT 'journal', '', row_to_json(journal)::text FROM journal WHERE stack = $1 AND outcome IS NULL";

const HOLDER: &str = "
    SELECT application_name || coalesce(to_char(backend_start AT TIME ZONE 'UTC', '\", since \"YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"'), '')
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
        AND (classid::bigint << 32) | objid::bigint = $1::text::bigint AND objsubid = 1";

/// How long a statement may take before the connection counts as lost.
const PATIENCE: Duration = Duration::from_secs(60);
/// The server needs a moment to notice that the lock's holder was killed.
const LOCK_TRIES: u32 = 10;
const APPLICATION: &str = "pxctl: ";

pub struct Postgres {
    name: String,
    stack: String,
    client: Client,
    /// Cancelled when the connection ends, and ends it when cancelled.
    closed: CancellationToken,
    /// Only a locked state has it.
    write: Option<Statement>,
}

fn cause(error: &tokio_postgres::Error) -> String {
    let innermost = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    error.as_db_error().map_or_else(|| innermost.map(ToString::to_string).unwrap_or_default(), |it| it.message().into())
}

fn failure(state: &str, error: &tokio_postgres::Error) -> Error {
    let cause = cause(error);
    let hint = match error.code() {
        _ if cause.contains("password") => {
            Some("give the password in the URL or in PGPASSWORD; it is never remembered")
        }
        _ if cause.contains("certificate") => {
            Some("add sslrootcert=FILE to the URL, with the authority that signed it")
        }
        _ if cause.contains("does not support TLS") => Some("turn `ssl` on there, or add sslmode=disable to the URL"),
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Some("its user has to own the schema, or be allowed to create it"),
        Some(&SqlState::DUPLICATE_TABLE) => Some("add schema=NAME to the URL, with a schema that only pxctl uses"),
        _ => None,
    };
    Error::Database { state: state.to_owned(), cause, hint }
}

/// A store is called from synchronous code within a future. Blocking on that future's own thread would swallow the
/// wake-ups that are meant for it, so another thread does the waiting.
fn wait<T: Send>(work: impl Future<Output = T> + Send) -> Option<T> {
    let runtime = Handle::current();
    let limited = async { tokio::time::timeout(PATIENCE, work).await.ok() };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || runtime.block_on(limited)).ok()?.join().ok()?
    })
}

fn lock_number(parts: [&str; 2]) -> i64 {
    let digest = Sha256::digest(format!("pxctl {}", parts.join(" ")));
    digest.iter().take(7).fold(0, |number, byte| number << 8 | i64::from(*byte))
}

impl Postgres {
    fn connect(database: &Database, stack: &str, name: String, who: &str, closed: CancellationToken) -> Result<Self> {
        let plain = |cause: String| Error::Database { state: name.clone(), cause, hint: None };
        let (tls, mut config) = (MakeRustlsConnect::new(database.tls().map_err(plain)?), database.config.clone());
        let connected = wait(config.application_name(format!("{APPLICATION}{who}")).connect(tls));
        let (client, connection) =
            connected.ok_or_else(|| plain("it does not answer".into()))?.map_err(|error| failure(&name, &error))?;
        let ending = closed.clone();
        tokio::spawn(async move {
            ending.run_until_cancelled(connection).await;
            ending.cancel();
        });
        let state = Self { name, stack: stack.to_owned(), client, closed, write: None };
        let seconds = PROBE.as_secs();
        let settings = format!(
            "SET search_path = \"{}\"; SET tcp_keepalives_idle = {seconds}; SET tcp_keepalives_interval = {seconds};
             SET tcp_keepalives_count = 2",
            database.schema
        );
        state.run(state.client.batch_execute(&settings)).map(|()| state)
    }

    fn run<T: Send>(
        &self,
        work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>> + Send,
    ) -> Result<T> {
        let cause = match wait(work) {
            Some(Ok(result)) => return Ok(result),
            Some(Err(error)) if self.write.is_some() && (error.is_closed() || self.client.is_closed()) => cause(&error),
            Some(Err(error)) => return Err(failure(&self.name, &error)),
            None => "the database does not answer".to_owned(),
        };
        // A write that may still arrive must not be followed by others.
        self.closed.cancel();
        let state = self.name.clone();
        Err(if self.write.is_some() {
            Error::LockLost { state, cause }
        } else {
            Error::Database { state, cause, hint: None }
        })
    }

    /// The rows of a query whose columns are all text.
    fn select(&self, sql: &str, parameter: &str) -> Result<Vec<Vec<String>>> {
        let read = async {
            let rows = self.client.query_typed(sql, &[(&parameter, Type::TEXT)]).await?;
            rows.iter().map(|row| (0..row.len()).map(|column| row.try_get(column)).collect()).collect()
        };
        self.run(read)
    }

    fn scalar(&self, sql: &str, parameter: &str) -> Result<Option<String>> {
        Ok(self.select(sql, parameter)?.into_iter().flatten().next())
    }

    fn is_initialised(&self, schema: &str) -> Result<bool> {
        // The catalogue lists a table even to a user who may not read it, who must not take the state for empty.
        let listed = "SELECT tablename::text FROM pg_tables WHERE schemaname = $1 AND tablename = 'pxctl_format'";
        if self.scalar(listed, schema)?.is_none() {
            return Ok(false);
        }
        let version = format!("SELECT version::text FROM \"{schema}\".pxctl_format WHERE $1 = ''");
        match self.scalar(&version, "")?.and_then(|text| text.parse().ok()) {
            Some(FORMAT) => Ok(true),
            Some(found) if found > FORMAT => Err(Error::Newer { state: self.name.clone(), found }),
            _ => Err(Error::Damaged { state: self.name.clone(), cause: "it does not say its format".to_owned() }),
        }
    }

    /// For reading. Nothing if the database has no tables for states yet.
    pub fn existing(database: &Database, stack: &str, name: String) -> Result<Option<Self>> {
        let state = Self::connect(database, stack, name, "reading", CancellationToken::new())?;
        Ok(state.is_initialised(&database.schema)?.then_some(state))
    }

    pub fn locked(database: &Database, stack: &str, name: String, who: &str, lost: CancellationToken) -> Result<Self> {
        let (mut state, schema) = (Self::connect(database, stack, name, who, lost)?, &database.schema);
        state.lock(&lock_number([schema, stack]).to_string())?;
        if !state.is_initialised(schema)? {
            state.initialise(schema)?;
        }
        state.write = Some(state.run(state.client.prepare(WRITE))?);
        Ok(state)
    }

    fn lock(&self, number: &str) -> Result<()> {
        for _ in 0..LOCK_TRIES {
            if self.scalar("SELECT pg_try_advisory_lock($1::bigint)::text", number)?.as_deref() == Some("true") {
                return Ok(());
            }
            wait(tokio::time::sleep(Duration::from_millis(100)));
        }
        let holder = self.scalar(HOLDER, number)?;
        let holder = holder.as_deref().map_or("another run of pxctl", |name| name.trim_start_matches(APPLICATION));
        Err(Error::Locked { state: self.name.clone(), holder: holder.to_owned() })
    }

    /// Other stacks may be doing the same.
    fn initialise(&self, schema: &str) -> Result<()> {
        let number = lock_number([schema, ""]);
        self.run(self.client.batch_execute(&format!("SELECT pg_advisory_lock({number})")))?;
        if !self.is_initialised(schema)? {
            // `IF NOT EXISTS` would need the right to create a schema even where there is one.
            let exists = self.scalar("SELECT nspname::text FROM pg_namespace WHERE nspname = $1", schema)?.is_some();
            let create = if exists { String::new() } else { format!("CREATE SCHEMA \"{schema}\";") };
            self.run(
                self.client.batch_execute(&format!("{create} {TABLES} INSERT INTO pxctl_format VALUES ({FORMAT})")),
            )?;
        }
        self.run(self.client.batch_execute(&format!("SELECT pg_advisory_unlock({number})")))
    }

    fn execute(&self, statement: &Statement, write: &Write) -> Result<()> {
        let (names, metas): (Vec<&str>, Vec<&str>) = write.meta.iter().map(|(name, body)| (*name, &**body)).unzip();
        let (keys, objects): (Vec<&str>, Vec<&str>) = write.put.iter().map(|(key, body)| (*key, &**body)).unzip();
        let (ids, history_entries): (Vec<i64>, Vec<&str>) =
            write.history.iter().map(|(id, body)| (*id, &**body)).unzip();
        let journal = serde_json::json!(write.journal).to_string();
        let (id, task, outcome) =
            write.amend.as_ref().map_or((None, None, None), |it| (Some(it.id), it.task, it.outcome));
        let values: [&(dyn ToSql + Sync); 12] = [
            &self.stack,
            &names,
            &metas,
            &write.remove,
            &keys,
            &objects,
            &journal,
            &id,
            &task,
            &outcome,
            &ids,
            &history_entries,
        ];
        self.run(self.client.execute(statement, &values)).map(drop)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

impl Backend for Postgres {
    fn rows(&self) -> Result<Rows> {
        let mut rows = Rows::default();
        for [table, name, body] in self.select(READ, &self.stack)?.into_iter().flat_map(<[String; 3]>::try_from) {
            match table.as_str() {
                "meta" => rows.meta.push((name, body)),
                "objects" => rows.objects.push(body),
                _ => rows.unfinished.push(
                    serde_json::from_str(&body)
                        .map_err(|error| Error::Damaged { state: self.name.clone(), cause: error.to_string() })?,
                ),
            }
        }
        rows.unfinished.sort_by_key(|step| step.id);
        Ok(rows)
    }

    fn history(&self) -> Result<Vec<String>> {
        Ok(self.select("SELECT body FROM history WHERE stack = $1 ORDER BY id", &self.stack)?.concat())
    }

    fn last_id(&self) -> Result<i64> {
        let sql = "SELECT greatest(0, (SELECT max(id) FROM journal WHERE stack = $1),
                                      (SELECT max(id) FROM history WHERE stack = $1))::text";
        Ok(self.scalar(sql, &self.stack)?.and_then(|text| text.parse().ok()).unwrap_or_default())
    }

    /// Dead rows are left to the server's own vacuum.
    fn erase_leftovers(&self) -> Result<()> {
        self.select("DELETE FROM journal WHERE stack = $1 AND outcome IS NOT NULL", &self.stack).map(drop)
    }

    fn write(&self, write: &Write) -> Result<()> {
        let Some(statement) = &self.write else {
            return Err(Error::LockLost { state: self.name.clone(), cause: "it was opened for reading".to_owned() });
        };
        if !write.clears {
            return self.execute(statement, write);
        }
        self.run(self.client.batch_execute("BEGIN"))?;
        let clear = |table| self.select(&format!("DELETE FROM {table} WHERE stack = $1"), &self.stack).map(drop);
        let cleared = ["meta", "objects", "journal", "history"].into_iter().try_for_each(clear);
        let outcome = cleared.and_then(|()| self.execute(statement, write));
        let ended = self.run(self.client.batch_execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }));
        outcome.and(ended)
    }
}
