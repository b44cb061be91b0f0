//! Multipart uploads, streamed with a known length because Proxmox refuses chunked bodies.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::{Error, Result};
use crate::model::random_id;

/// Told what is being done, how many bytes of it are done, and how many there are.
pub type ProgressReporter = Arc<dyn Fn(&'static str, u64, Option<u64>) + Send + Sync>;

pub enum Content {
    Memory(Bytes),
    File(PathBuf),
    /// A file without a name, so that it is gone however the process ends.
    Spool(std::fs::File),
}

pub struct Upload {
    /// Only letters, digits, `_`, `.` and `-`.
    pub name: String,
    pub content: Content,
    pub report_progress: ProgressReporter,
}

impl Upload {
    pub fn size(&self) -> Option<u64> {
        match &self.content {
            Content::Memory(bytes) => Some(bytes.len() as u64),
            Content::File(path) => path.metadata().ok().map(|file| file.len()),
            Content::Spool(file) => file.metadata().ok().map(|file| file.len()),
        }
    }

    /// The content type, length and body. Proxmox wants the file after all other parts.
    pub(super) async fn body(&self, params: &[(String, String)]) -> Result<(String, u64, reqwest::Body)> {
        let boundary = random_id();
        let part = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
        let mut head: String =
            params.iter().map(|(name, value)| format!("{part}\"{name}\"\r\n\r\n{value}\r\n")).collect();
        head += &format!("{part}\"filename\"; filename=\"{}\"\r\n", self.name);
        head += "Content-Type: application/octet-stream\r\n\r\n";
        let tail = format!("\r\n--{boundary}--\r\n");
        let unreadable =
            |error: std::io::Error| Error::other(format!("cannot read the data for {}: {error}", self.name));
        let (size, chunks) = self.chunks().await.map_err(unreadable)?;
        let (report_progress, mut sent) = (self.report_progress.clone(), 0);
        let chunks = chunks.inspect(move |chunk| {
            sent += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            report_progress("uploading", sent, Some(size));
        });
        let length = head.len() as u64 + size + tail.len() as u64;
        let body = stream::iter([Ok(head.into())]).chain(chunks).chain(stream::iter([Ok(tail.into())]));
        Ok((format!("multipart/form-data; boundary={boundary}"), length, reqwest::Body::wrap_stream(body)))
    }

    async fn chunks(&self) -> std::io::Result<(u64, stream::BoxStream<'static, std::io::Result<Bytes>>)> {
        let mut file = match &self.content {
            Content::Memory(bytes) => return Ok((bytes.len() as u64, stream::iter([Ok(bytes.clone())]).boxed())),
            Content::File(path) => std::fs::File::open(path)?,
            Content::Spool(file) => file.try_clone()?,
        };
        std::io::Seek::rewind(&mut file)?;
        let size = file.metadata()?.len();
        Ok((size, ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(size), 256 << 10).boxed()))
    }
}
