//! A state in PostgreSQL.
//!
//! The lock is an advisory lock of the one connection that makes every write, and that is never made anew. So a run
//! that has lost the lock cannot journal a step, and therefore sends none.

mod connection;
mod pooler;
mod tls;
mod url;

use std::time::Duration;

use async_trait::async_trait;
use connection::{Connection, Sending};
use sha2::{Digest, Sha256};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Statement};
pub use url::Database;
use url::PROBE;

use super::backend::{Backend, LockHolder, Rows, Write};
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

/// The session that holds the lock with this number.
const HOLDING_SESSION: &str = "
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
        AND (classid::bigint << 32) | objid::bigint = $1::text::bigint AND objsubid = 1";
const SESSION_NAME: &str = "
    application_name || coalesce(to_char(backend_start AT TIME ZONE 'UTC', '\", since \"YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"'), '')";

/// The server needs a moment to notice that the lock's holder was killed.
const LOCK_TRIES: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(100);
const APPLICATION: &str = "pxctl: ";

/// The backend for one stack's state in a database.
pub struct Postgres {
    database: Database,
    stack: String,
    /// The state, as errors name it.
    name: String,
    /// Absent until the state is opened.
    connection: Option<Connection>,
    /// [`WRITE`], which only a locked state has.
    write: Option<Statement>,
}

fn cause(error: &tokio_postgres::Error) -> String {
    let innermost = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    error.as_db_error().map_or_else(|| innermost.map(ToString::to_string).unwrap_or_default(), |it| it.message().into())
}

fn lock_number(schema: &str, stack: &str) -> i64 {
    let digest = Sha256::digest(format!("pxctl {schema} {stack}"));
    digest.iter().take(7).fold(0, |number, byte| number << 8 | i64::from(*byte))
}

async fn execute(
    client: &Client,
    statement: &Statement,
    stack: &str,
    write: &Write,
) -> std::result::Result<(), tokio_postgres::Error> {
    let update = write.journal_update.as_ref();
    let values: [&(dyn ToSql + Sync); 12] = [
        &stack,
        &Vec::from_iter(write.meta.keys()),
        &Vec::from_iter(write.meta.values()),
        &write.remove,
        &Vec::from_iter(write.put.keys()),
        &Vec::from_iter(write.put.values()),
        &serde_json::json!(write.journal).to_string(),
        &update.map(|update| update.id),
        &update.and_then(|update| update.task.as_ref()),
        &update.and_then(|update| update.outcome.as_ref()),
        &Vec::from_iter(write.history.keys()),
        &Vec::from_iter(write.history.values()),
    ];
    client.execute(statement, &values).await.map(drop)
}

impl Postgres {
    pub fn new(database: &Database, stack: &str, name: &str) -> Self {
        Self {
            database: database.clone(),
            stack: stack.to_owned(),
            name: name.to_owned(),
            connection: None,
            write: None,
        }
    }

    async fn connect(&mut self, purpose: &str) -> Result<()> {
        let connection = Connection::open(&self.database, &self.name, &format!("{APPLICATION}{purpose}")).await?;
        pooler::require_own_session(&connection, &self.database, &self.name).await?;
        let seconds = PROBE.as_secs();
        let settings = format!(
            "SET search_path = \"{}\"; SET tcp_keepalives_idle = {seconds}; SET tcp_keepalives_interval = {seconds};
             SET tcp_keepalives_count = 2",
            self.database.schema
        );
        self.connection.insert(connection).execute(settings).await
    }

    fn connection(&self) -> Result<&Connection> {
        let not_open = || Error::Server { state: self.name.clone(), cause: "it is not open".to_owned(), hint: None };
        self.connection.as_ref().ok_or_else(not_open)
    }

    async fn is_initialised(&self) -> Result<bool> {
        let connection = self.connection()?;
        let schema = &self.database.schema;
        // The catalogue lists a table even to a user who may not read it, who must not take the state for empty.
        let listed = "SELECT tablename::text FROM pg_tables WHERE schemaname = $1 AND tablename = 'pxctl_format'";
        if connection.scalar(listed, schema).await?.is_none() {
            return Ok(false);
        }
        let version = format!("SELECT version::text FROM \"{schema}\".pxctl_format WHERE $1 = ''");
        match connection.scalar(&version, "").await?.and_then(|text| text.parse().ok()) {
            Some(FORMAT) => Ok(true),
            Some(found) if found > FORMAT => Err(Error::Newer { state: self.name.clone(), found }),
            _ => Err(Error::Damaged { state: self.name.clone(), cause: "it does not say its format".to_owned() }),
        }
    }

    /// Creates the tables. Other stacks may be doing the same.
    async fn initialise(&self) -> Result<()> {
        let connection = self.connection()?;
        let schema = &self.database.schema;
        let number = lock_number(schema, "");
        connection.execute(format!("SELECT pg_advisory_lock({number})")).await?;
        if !self.is_initialised().await? {
            // `IF NOT EXISTS` would need the right to create a schema even where there is one.
            let found = connection.scalar("SELECT nspname::text FROM pg_namespace WHERE nspname = $1", schema).await?;
            let create = if found.is_some() { String::new() } else { format!("CREATE SCHEMA \"{schema}\";") };
            connection.execute(format!("{create} {TABLES} INSERT INTO pxctl_format VALUES ({FORMAT})")).await?;
        }
        connection.execute(format!("SELECT pg_advisory_unlock({number})")).await
    }

    /// Runs a query whose parameter is the number of this state's lock.
    async fn ask_about_lock(&self, sql: &str) -> Result<Option<String>> {
        self.connection()?.scalar(sql, &lock_number(&self.database.schema, &self.stack).to_string()).await
    }

    async fn lock_holder(&self) -> Result<Option<String>> {
        let session = self.ask_about_lock(&format!("SELECT {SESSION_NAME} {HOLDING_SESSION}")).await?;
        Ok(session.map(|name| name.trim_start_matches(APPLICATION).to_owned()))
    }

    async fn take_lock(&self) -> Result<()> {
        for _ in 0..LOCK_TRIES {
            if self.ask_about_lock("SELECT pg_try_advisory_lock($1::bigint)::text").await?.as_deref() == Some("true") {
                return Ok(());
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
        let holder = self.lock_holder().await?.unwrap_or_else(|| "another run of pxctl".to_owned());
        Err(Error::Locked { state: self.name.clone(), holder })
    }
}

#[async_trait]
impl Backend for Postgres {
    async fn open_for_reading(&mut self) -> Result<bool> {
        self.connect("reading").await?;
        self.is_initialised().await
    }

    async fn lock(&mut self, holder: &LockHolder<'_>) -> Result<()> {
        self.connect(&format!("{}, process {}", holder.person, holder.process)).await?;
        self.take_lock().await?;
        if !self.is_initialised().await? {
            self.initialise().await?;
        }
        self.write =
            Some(self.connection()?.run(Sending::Alone, |client| async move { client.prepare(WRITE).await }).await?);
        if let Some(connection) = &mut self.connection {
            connection.holds_lock = true;
        }
        Ok(())
    }

    async fn lock_lost(&self) -> Error {
        if let Some(connection) = &self.connection {
            connection.closed().await;
        }
        Error::LockLost { state: self.name.clone(), cause: "the connection to the database ended".to_owned() }
    }

    /// Ends the holder's session, through which all of its writes go.
    async fn force_unlock(&mut self) -> Result<Option<String>> {
        self.connect("unlocking").await?;
        let holder = self.lock_holder().await?;
        self.ask_about_lock(&format!("SELECT pg_terminate_backend(pid)::text {HOLDING_SESSION}")).await?;
        // The session ends a moment later, and only then is its lock free.
        self.take_lock().await?;
        Ok(holder)
    }

    async fn rows(&self) -> Result<Rows> {
        let mut rows = Rows::default();
        let selected = self.connection()?.select(READ, &self.stack).await?;
        for [table, name, body] in selected.into_iter().flat_map(<[String; 3]>::try_from) {
            match table.as_str() {
                "meta" => _ = rows.meta.insert(name, body),
                "objects" => rows.objects.push(body),
                _ => rows.unfinished.push(
                    serde_json::from_str(&body)
                        .map_err(|error| Error::Damaged { state: self.name.clone(), cause: error.to_string() })?,
                ),
            }
        }
        rows.unfinished.sort_by_key(|entry| entry.id);
        Ok(rows)
    }

    async fn history(&self) -> Result<Vec<String>> {
        let sql = "SELECT body FROM history WHERE stack = $1 ORDER BY id";
        Ok(self.connection()?.select(sql, &self.stack).await?.concat())
    }

    async fn last_id(&self) -> Result<i64> {
        let sql = "SELECT greatest(0, (SELECT max(id) FROM journal WHERE stack = $1),
                                      (SELECT max(id) FROM history WHERE stack = $1))::text";
        Ok(self.connection()?.scalar(sql, &self.stack).await?.and_then(|text| text.parse().ok()).unwrap_or_default())
    }

    /// Dead rows are left to the server's own vacuum.
    async fn erase_leftovers(&self) -> Result<()> {
        let sql = "DELETE FROM journal WHERE stack = $1 AND outcome IS NOT NULL";
        self.connection()?.select(sql, &self.stack).await.map(drop)
    }

    async fn write(&self, write: Write) -> Result<()> {
        let Some(statement) = self.write.clone() else {
            return Err(Error::LockLost { state: self.name.clone(), cause: "it was opened for reading".to_owned() });
        };
        let stack = self.stack.clone();
        let sending = if write.replaces_all { Sending::Alone } else { Sending::Pipelined };
        let transaction = async move |client: std::sync::Arc<Client>| {
            if !write.replaces_all {
                return execute(&client, &statement, &stack, &write).await;
            }
            client.batch_execute("BEGIN").await?;
            let replace = async {
                for table in ["meta", "objects", "journal", "history"] {
                    client.execute(&format!("DELETE FROM {table} WHERE stack = $1"), &[&stack]).await?;
                }
                execute(&client, &statement, &stack, &write).await
            };
            let outcome = replace.await;
            let ended = client.batch_execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
            outcome.and(ended)
        };
        self.connection()?.run(sending, transaction).await
    }
}
