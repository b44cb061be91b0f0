//! Keeps a cluster on disk, as a log of changed rows that is compacted at start and stop.
//!
//! Each line after the header holds the rows that one request or task changed. A line counts only once its newline
//! is written, so a process killed mid-write loses just the change that it had not yet acknowledged.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::state::Cluster;
use super::state::table::RowSelection;

const HEADER: &str = r#"{"pxctl_sandbox":1}"#;
const LOG: &str = "cluster.jsonl";
const LOCK_WAIT: Duration = Duration::from_secs(3);

/// A table's name, a key and a row, as a line of the log spells them.
type Row = (String, Value, Value);

/// The folder that a cluster is kept in, locked for this process.
pub struct Folder {
    path: PathBuf,
    log: File,
    /// Held for as long as the folder is in use.
    _lock: File,
}

impl Folder {
    /// Takes the folder for this process, and loads what it holds into `cluster`.
    pub async fn open(path: &Path, cluster: &mut Cluster) -> io::Result<Self> {
        let explain = |error: io::Error| io::Error::new(error.kind(), format!("sandbox {}: {error}", path.display()));
        Self::load(path, cluster).await.map_err(explain)
    }

    async fn load(path: &Path, cluster: &mut Cluster) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let lock = private().create(true).append(true).open(path.join("lock"))?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(25)).await,
                Err(_) => return Err(io::Error::new(ErrorKind::ResourceBusy, "another process is using it")),
            }
        }
        let log = private().create(true).append(true).open(path.join(LOG))?;
        let bytes = fs::read(path.join(LOG))?;
        if !bytes.is_empty() {
            restore(&bytes, cluster).map_err(|problem| {
                let text = format!("{LOG} is damaged ({problem}); delete the folder to start with an empty cluster");
                io::Error::new(ErrorKind::InvalidData, text)
            })?;
        }
        Ok(Self { path: path.to_owned(), log, _lock: lock })
    }

    /// Appends what changed since the last call.
    pub fn save(&mut self, cluster: &mut Cluster) -> io::Result<()> {
        let rows = take_rows(cluster, RowSelection::Changed)?;
        if rows.is_empty() {
            return Ok(());
        }
        let mut line = serde_json::to_vec(&rows)?;
        line.push(b'\n');
        self.log.write_all(&line)
    }

    /// Replaces the log with one line per row.
    pub fn compact(&mut self, cluster: &mut Cluster) -> io::Result<()> {
        let draft = self.path.join(format!("{LOG}.new"));
        let mut writer = BufWriter::new(private().create(true).write(true).truncate(true).open(&draft)?);
        writeln!(writer, "{HEADER}")?;
        for row in take_rows(cluster, RowSelection::All)? {
            serde_json::to_writer(&mut writer, &[row])?;
            writeln!(writer)?;
        }
        let log = writer.into_inner()?;
        fs::rename(&draft, self.path.join(LOG))?;
        self.log = log;
        Ok(())
    }
}

/// Opens files that only their owner may read.
fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn take_rows(cluster: &mut Cluster, selection: RowSelection) -> io::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (name, table) in cluster.tables() {
        rows.extend(table.take_rows(selection)?.into_iter().map(|(key, row)| (name.to_owned(), key, row)));
    }
    Ok(rows)
}

fn restore(bytes: &[u8], cluster: &mut Cluster) -> Result<(), String> {
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"));
    if lines.next() != Some(HEADER.as_bytes()) {
        return Err("its first line is not a header that this version knows".into());
    }
    let mut tables = cluster.tables();
    for (line, number) in lines.zip(2..) {
        let unreadable = || format!("line {number} is unreadable");
        for (name, key, row) in serde_json::from_slice::<Vec<Row>>(line).map_err(|_| unreadable())? {
            let (_, table) = tables.iter_mut().find(|(known, _)| *known == name).ok_or_else(unreadable)?;
            table.restore(key, row).map_err(|_| unreadable())?;
        }
    }
    Ok(())
}
