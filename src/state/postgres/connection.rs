//! One connection to PostgreSQL, which runs transactions in the order in which they were handed in.
//!
//! A task of its own runs them, so a caller that is dropped or no longer polled neither leaves one half done nor holds
//! up the next. Single statements are sent without waiting for the replies to earlier ones, so that many steps share
//! each round trip. The connection is never made anew.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::error::Elapsed;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::CancellationToken;

use super::{Database, cause};
use crate::state::{Error, Result};

/// How long connecting or a transaction may take before the connection counts as lost.
const TIMEOUT: Duration = Duration::from_secs(60);

/// How a transaction goes out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sending {
    /// It takes several exchanges, between which nothing else may be sent.
    Alone,
    /// It is one prepared statement, which is sent whole when it is first polled.
    Pipelined,
}

pub struct Connection {
    /// The state, as errors name it.
    name: String,
    client: Arc<Client>,
    queue: mpsc::UnboundedSender<(Sending, BoxFuture<'static, ()>)>,
    /// Cancelled when the connection ends, and ends it when cancelled.
    closed: CancellationToken,
    /// The state's lock is this connection's, and ends with it.
    pub holds_lock: bool,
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
    Error::Server { state: state.to_owned(), cause, hint }
}

/// Runs what is handed in, until there is no more or one takes too long.
async fn run_in_order(
    mut transactions: mpsc::UnboundedReceiver<(Sending, BoxFuture<'static, ()>)>,
) -> std::result::Result<(), Elapsed> {
    let mut unanswered = FuturesOrdered::new();
    loop {
        let (sending, mut transaction) = tokio::select! {
            Some(answered) = unanswered.next() => {
                answered?;
                continue;
            }
            Some(next) = transactions.recv() => next,
            else => return Ok(()),
        };
        if sending == Sending::Alone {
            while unanswered.next().await.transpose()?.is_some() {}
            tokio::time::timeout(TIMEOUT, transaction).await?;
        } else if (&mut transaction).now_or_never().is_none() {
            unanswered.push_back(tokio::time::timeout(TIMEOUT, transaction));
        }
    }
}

impl Connection {
    /// `application` is the name under which the server lists the connection.
    pub async fn open(database: &Database, name: &str, application: &str) -> Result<Self> {
        let unusable = |cause: String| Error::Server { state: name.to_owned(), cause, hint: None };
        let tls = MakeRustlsConnect::new(database.tls.config().map_err(unusable)?);
        let mut config = database.config.clone();
        let connected = tokio::time::timeout(TIMEOUT, config.application_name(application).connect(tls)).await;
        let connected = connected.map_err(|_| unusable("it does not answer".into()))?;
        let (client, socket) = connected.map_err(|error| failure(name, &error))?;

        let closed = CancellationToken::new();
        let (queue, transactions) = mpsc::unbounded_channel();
        let socket_closed = closed.clone();
        tokio::spawn(async move {
            socket_closed.run_until_cancelled(socket).await;
            socket_closed.cancel();
        });
        let timed_out = closed.clone();
        tokio::spawn(async move {
            // A write that may still arrive must not be followed by others.
            if run_in_order(transactions).await.is_err() {
                timed_out.cancel();
            }
        });
        Ok(Self { name: name.to_owned(), client: Arc::new(client), queue, closed, holds_lock: false })
    }

    /// Runs `transaction` after those before it.
    pub async fn run<T, F>(&self, sending: Sending, transaction: impl FnOnce(Arc<Client>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = std::result::Result<T, tokio_postgres::Error>> + Send + 'static,
    {
        let (reply, outcome) = oneshot::channel();
        _ = self.queue.send((sending, transaction(self.client.clone()).map(|outcome| _ = reply.send(outcome)).boxed()));
        let cause = match outcome.await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) if error.is_closed() || self.client.is_closed() => cause(&error),
            Ok(Err(error)) => return Err(failure(&self.name, &error)),
            Err(_) => "the database does not answer".to_owned(),
        };
        let state = self.name.clone();
        Err(if self.holds_lock { Error::LockLost { state, cause } } else { Error::Server { state, cause, hint: None } })
    }

    /// Runs statements that have neither parameters nor results, as one transaction.
    pub async fn execute(&self, sql: String) -> Result<()> {
        self.run(Sending::Alone, |client| async move { client.batch_execute(&sql).await }).await
    }

    /// The rows of a query with one parameter, whose columns are all text.
    pub async fn select(&self, sql: &str, parameter: &str) -> Result<Vec<Vec<String>>> {
        let sql = sql.to_owned();
        let parameter = parameter.to_owned();
        self.run(Sending::Alone, |client| async move {
            let rows = client.query_typed(&sql, &[(&parameter, tokio_postgres::types::Type::TEXT)]).await?;
            rows.iter().map(|row| (0..row.len()).map(|column| row.try_get(column)).collect()).collect()
        })
        .await
    }

    /// The first cell of such a query.
    pub async fn scalar(&self, sql: &str, parameter: &str) -> Result<Option<String>> {
        Ok(self.select(sql, parameter).await?.into_iter().flatten().next())
    }

    /// Returns once the connection has ended.
    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}
