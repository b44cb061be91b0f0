//! Finding a pooler that passes one session of the server among its clients. The lock and the search path belong to the
//! session, so behind such a pooler two runs could hold one lock.

use std::time::Duration;

use super::connection::Connection;
use super::{APPLICATION, Database};
use crate::state::{Error, Result};

/// A pooler in session mode that has no session to spare keeps a further client waiting.
const PATIENCE: Duration = Duration::from_secs(3);

async fn session(connection: &Connection) -> Result<Option<String>> {
    connection.scalar("SELECT pg_backend_pid()::text WHERE $1 = ''", "").await
}

/// Has a second client occupy a session. Such a pooler gives it that of `connection`, or moves that to another.
pub async fn require_own_session(connection: &Connection, database: &Database, name: &str) -> Result<()> {
    let own = session(connection).await?;
    let occupy = async {
        let rival = Connection::open(database, name, &format!("{APPLICATION}checking")).await?;
        rival.execute("BEGIN".to_owned()).await?;
        Ok::<_, Error>((session(&rival).await?, rival))
    };
    // A second connection that is refused shows nothing about the first.
    let Ok(Ok((other, rival))) = tokio::time::timeout(PATIENCE, occupy).await else { return Ok(()) };
    let is_shared = other == own || session(connection).await? != own;
    rival.execute("ROLLBACK".to_owned()).await?;
    if !is_shared {
        return Ok(());
    }
    Err(Error::Server {
        state: name.to_owned(),
        cause: "a pooler shares its sessions between clients, so the lock would not hold".to_owned(),
        hint: Some("connect to the database itself, or to a pool in session mode"),
    })
}
