//! Fetching, verifying and unpacking a file on this machine, in constant memory.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use sha2::digest::DynDigest;
use sha2::{Digest, Sha256};
use tokio_util::io::{StreamReader, SyncIoBridge};
use url::Url;

use super::naming::Compression;
use crate::pve::{Content, Error, ExternalServers, ProgressReporter, Result, Upload};
use crate::resource::{Desired, Payload};

const QCOW2_MAGIC: &[u8] = b"QFI\xfb";
const BLOCK: usize = 256 << 10;

#[derive(Clone)]
pub(super) enum Origin {
    Url(Url),
    Path(PathBuf),
}

pub(super) fn url_file_name(url: &str) -> String {
    let path = Url::parse(url).map(|url| url.path().to_owned()).unwrap_or_default();
    percent_encoding::percent_decode_str(path.rsplit('/').next().unwrap_or_default()).decode_utf8_lossy().into_owned()
}

impl Origin {
    pub fn of(desired: &Desired) -> Option<Self> {
        match desired.attributes.text("url") {
            Some(url) => Url::parse(url).ok().map(Self::Url),
            None => Some(Self::Path(desired.folder.join(desired.attributes.text("source")?))),
        }
    }

    pub fn file_name(&self) -> String {
        match self {
            Self::Url(url) => url_file_name(url.as_str()),
            Self::Path(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }
}

pub(super) fn readable(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

#[derive(Clone)]
pub(super) struct Checksum {
    pub algorithm: String,
    pub hex: String,
}

impl Checksum {
    pub const PATTERN: &str = "(?i-u)md5:[0-9a-f]{32}|sha1:[0-9a-f]{40}|sha224:[0-9a-f]{56}|sha256:[0-9a-f]{64}\
                               |sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}";

    pub fn parse(text: &str) -> Option<Self> {
        let (algorithm, hex) = text.split_once(':')?;
        Some(Self { algorithm: algorithm.to_ascii_lowercase(), hex: hex.to_ascii_lowercase() })
    }

    fn hasher(&self) -> Box<dyn DynDigest + Send> {
        match self.algorithm.as_str() {
            "md5" => Box::new(md5::Md5::new()),
            "sha1" => Box::new(sha1::Sha1::new()),
            "sha224" => Box::new(sha2::Sha224::new()),
            "sha384" => Box::new(sha2::Sha384::new()),
            "sha512" => Box::new(sha2::Sha512::new()),
            _ => Box::new(Sha256::new()),
        }
    }
}

/// A local file's hash, with the size and time that say whether it has to be read again.
#[derive(Clone)]
pub(super) struct Stamp {
    pub sha256: String,
    size_and_time: String,
}

impl Stamp {
    /// Returns `None` if the file cannot be read, which is no reason to touch the uploaded copy.
    pub async fn of(path: PathBuf, earlier: Option<Self>) -> Option<Self> {
        let compute = move || {
            let file = readable(&path).ok()?;
            let metadata = file.metadata().ok()?;
            let time = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
            let size_and_time = format!("{} {}", metadata.len(), time.as_nanos());
            earlier.filter(|earlier| earlier.size_and_time == size_and_time).or_else(|| {
                let mut tap = Tap::new(file, Some(Box::new(Sha256::new())), Box::new(|_| {}));
                Some(Self { sha256: tap.finish().ok()?, size_and_time })
            })
        };
        tokio::task::spawn_blocking(compute).await.ok()?
    }
}

impl std::str::FromStr for Stamp {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        let (sha256, size_and_time) = text.split_once(' ').ok_or(())?;
        Ok(Self { sha256: sha256.to_owned(), size_and_time: size_and_time.to_owned() })
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.sha256, self.size_and_time)
    }
}

/// Hashes and counts what is read through it.
struct Tap<R> {
    inner: R,
    hasher: Option<Box<dyn DynDigest + Send>>,
    count: u64,
    report: Box<dyn Fn(u64) + Send>,
}

impl<R: Read> Tap<R> {
    fn new(inner: R, hasher: Option<Box<dyn DynDigest + Send>>, report: Box<dyn Fn(u64) + Send>) -> Self {
        Self { inner, hasher, count: 0, report }
    }

    /// Reads what is left, and gives the hash.
    fn finish(&mut self) -> io::Result<String> {
        if self.hasher.is_some() {
            io::copy(&mut BufReader::with_capacity(BLOCK, &mut *self), &mut io::sink())?;
        }
        Ok(self.hasher.take().map(|hasher| hex::encode(hasher.finalize())).unwrap_or_default())
    }
}

impl<R: Read> Read for Tap<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..length]);
        }
        self.count += length as u64;
        (self.report)(self.count);
        Ok(length)
    }
}

#[derive(Clone)]
pub(super) struct Fetch {
    pub origin: Origin,
    pub checksum: Option<Checksum>,
    pub compression: Option<Compression>,
    pub name: String,
}

#[async_trait]
impl Payload for Fetch {
    async fn prepare(&self, outside: &ExternalServers, report_progress: ProgressReporter) -> Result<Upload> {
        let failed = |cause: String| Error::other(format!("cannot fetch {}: {cause}", self.name));
        let upload = |content| Upload { name: self.name.clone(), content, report_progress: report_progress.clone() };
        let (source, total): (Box<dyn Read + Send>, _) = match &self.origin {
            Origin::Url(url) if outside.simulates(url) => {
                return Ok(upload(Content::Memory(self.placeholder().into())));
            }
            Origin::Url(url) => {
                let reply =
                    outside.client(url)?.get(url.clone()).send().await.and_then(|reply| reply.error_for_status());
                let reply = reply.map_err(|error| failed(ExternalServers::describe(error)))?;
                let total = reply.content_length();
                let chunks = reply.bytes_stream().map_err(|error| io::Error::other(ExternalServers::describe(error)));
                (Box::new(SyncIoBridge::new(StreamReader::new(Box::pin(chunks)))), total)
            }
            Origin::Path(path) => {
                let file = readable(path).map_err(|error| failed(error.to_string()))?;
                let total = file.metadata().ok().map(|metadata| metadata.len());
                (Box::new(file), total)
            }
        };
        let phase = if matches!(self.origin, Origin::Url(_)) { "downloading" } else { "reading" };
        let (fetch, progress) = (self.clone(), report_progress.clone());
        let hasher = self.checksum.as_ref().map(Checksum::hasher);
        let tap = Tap::new(source, hasher, Box::new(move |done| progress(phase, done, total)));
        let content = tokio::task::spawn_blocking(move || fetch.stage(tap)).await.unwrap_or_else(|e| Err(e.into()));
        content.map(upload).map_err(|error| failed(error.to_string()))
    }
}

impl Fetch {
    /// An upload needs its length first, so anything that is not yet a plain local file goes through one.
    fn stage(&self, mut source: Tap<impl Read>) -> io::Result<Content> {
        let (content, mut file) = match (&self.origin, self.compression) {
            (Origin::Path(path), None) => (Content::File(path.clone()), File::open(path)?),
            _ => {
                let mut spool = tempfile::tempfile()?;
                write_sparse(&mut unpacked(&mut source, self.compression)?, &mut spool)?;
                (Content::Spool(spool.try_clone()?), spool)
            }
        };
        let found = source.finish()?;
        if let Some(Checksum { algorithm, hex }) = self.checksum.as_ref().filter(|checksum| checksum.hex != found) {
            return Err(io::Error::other(format!(
                "checksum mismatch: it is {algorithm}:{found}, not {algorithm}:{hex}"
            )));
        }
        let mut head = Vec::new();
        file.rewind()?;
        file.take(QCOW2_MAGIC.len() as u64).read_to_end(&mut head)?;
        match (self.name.rsplit_once('.'), head == QCOW2_MAGIC) {
            (Some((stem, "raw")), true) => Err(io::Error::other(format!("it is qcow2; set `name: {stem}.qcow2`"))),
            (Some((stem, "qcow2")), false) => Err(io::Error::other(format!("it is not qcow2; set `name: {stem}.raw`"))),
            _ => Ok(content),
        }
    }

    /// What stands in for a download in a sandbox: an empty 64 MiB image, or zeros.
    fn placeholder(&self) -> Vec<u8> {
        let mut bytes = vec![0; 1 << 20];
        if self.name.ends_with(".qcow2") {
            bytes[..8].copy_from_slice(b"QFI\xfb\0\0\0\x03");
            bytes[24..32].copy_from_slice(&(64u64 << 20).to_be_bytes());
        }
        bytes
    }
}

/// Parallel compressors write several streams one after another, so every decoder must go on past the first.
fn unpacked<'a>(source: impl Read + 'a, compression: Option<Compression>) -> io::Result<Box<dyn Read + 'a>> {
    let source = BufReader::with_capacity(BLOCK, source);
    Ok(match compression {
        None => Box::new(source),
        Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        Some(Compression::Xz) => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(source)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(source)?),
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
    })
}

/// Disk images are mostly zeros, which need take no room here.
fn write_sparse(source: &mut dyn Read, file: &mut File) -> io::Result<()> {
    let (mut block, zeros, mut length) = (Vec::with_capacity(BLOCK), vec![0; BLOCK], 0);
    while source.take(BLOCK as u64).read_to_end(&mut block)? > 0 {
        length += block.len() as u64;
        if block == zeros {
            file.seek(io::SeekFrom::Start(length))?;
        } else {
            file.write_all(&block)?;
        }
        block.clear();
    }
    file.set_len(length)
}
