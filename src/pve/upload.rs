//! Multipart uploads, streamed with a known length because Proxmox refuses chunked bodies.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use reqwest::Body;
use reqwest::multipart::{Form, Part};
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tokio_util::io::ReaderStream;

use super::{Error, Result};

/// A callback that is told what is being done, how many bytes of it are done, and how many there are.
pub type ProgressReporter = Arc<dyn Fn(&'static str, u64, Option<u64>) + Send + Sync>;

/// Where the bytes of an upload are.
pub enum Content {
    Memory(Bytes),
    File(PathBuf),
    /// A file without a name, so that it is gone however the process ends.
    Spool(File),
}

/// A file to put on a storage.
pub struct Upload {
    /// Only letters, digits, `_`, `.` and `-`.
    pub name: String,
    pub content: Content,
    pub report_progress: ProgressReporter,
}

/// Tells whether an upload is getting anywhere. It may take any time as long as it does.
#[derive(Clone, Default)]
pub(super) struct Activity(Arc<Notify>);

impl Activity {
    /// Ends once no bytes have been sent for `limit`. The wait for the reply counts.
    pub async fn stalled_for(&self, limit: Duration) {
        while tokio::time::timeout(limit, self.0.notified()).await.is_ok() {}
    }
}

impl Upload {
    pub fn size(&self) -> Option<u64> {
        match &self.content {
            Content::Memory(bytes) => Some(bytes.len() as u64),
            Content::File(path) => path.metadata().ok().map(|file| file.len()),
            Content::Spool(file) => file.metadata().ok().map(|file| file.len()),
        }
    }

    /// The request's body. Proxmox reads the fields in the order of `params`, and wants the file after them.
    pub(super) fn form(&self, params: &[(String, String)]) -> Result<(Form, Activity)> {
        let unreadable = |error: io::Error| Error::UnreadableUpload { name: self.name.clone(), source: error.into() };
        let (size, chunks) = self.open().map_err(unreadable)?;
        let report_progress = self.report_progress.clone();
        let mut sent = 0;
        let activity = Activity::default();
        let moved = activity.clone();
        let chunks = chunks.inspect(move |chunk| {
            sent += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            moved.0.notify_one();
            report_progress("uploading", sent, Some(size));
        });
        let file = Part::stream_with_length(Body::wrap_stream(chunks), size).file_name(self.name.clone());
        let file = file.mime_str("application/octet-stream").map_err(|error| Error::HttpSetup(error.into()))?;
        let fields = params.iter().cloned().fold(Form::new(), |form, (name, value)| form.text(name, value));
        Ok((fields.part("filename", file), activity))
    }

    /// The content's size, and a stream of no more bytes than that.
    fn open(&self) -> io::Result<(u64, BoxStream<'static, io::Result<Bytes>>)> {
        let mut file = match &self.content {
            Content::Memory(bytes) => return Ok((bytes.len() as u64, stream::iter([Ok(bytes.clone())]).boxed())),
            Content::File(path) => File::open(path)?,
            Content::Spool(file) => file.try_clone()?,
        };
        file.rewind()?;
        let size = file.metadata()?.len();
        Ok((size, ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(size), 256 << 10).boxed()))
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    /// Proxmox matches these bytes with regular expressions: the case, the order and the quotes all count.
    #[tokio::test]
    async fn the_body_has_a_known_length_and_the_one_layout_that_proxmox_reads() {
        let content = Content::Memory("data".into());
        let upload = Upload { name: "a-1.iso".into(), content, report_progress: Arc::new(|_, _, _| {}) };
        let params = [("content", "iso"), ("checksum-algorithm", "md5"), ("checksum", "8d77")];
        let (form, _) = upload.form(&params.map(|(name, value)| (name.to_owned(), value.to_owned()))).unwrap();
        let boundary = form.boundary().to_owned();
        let client = reqwest::Client::builder().tls_danger_accept_invalid_certs(true).build().unwrap();
        let mut request = client.post("https://pve.invalid").multipart(form).build().unwrap();
        let body = request.body_mut().take().unwrap().collect().await.unwrap().to_bytes();

        assert_eq!(request.headers()["content-type"], format!("multipart/form-data; boundary={boundary}"));
        assert_eq!(request.headers()["content-length"], body.len().to_string());
        assert_eq!(
            str::from_utf8(&body).unwrap().replace(&boundary, "B"),
            "--B\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n\
             --B\r\nContent-Disposition: form-data; name=\"checksum-algorithm\"\r\n\r\nmd5\r\n\
             --B\r\nContent-Disposition: form-data; name=\"checksum\"\r\n\r\n8d77\r\n\
             --B\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"a-1.iso\"\r\n\
             Content-Type: application/octet-stream\r\n\r\ndata\r\n--B--\r\n"
        );
    }
}
