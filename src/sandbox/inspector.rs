//! Learns what the sandbox needs to know of a file while it streams past, in constant memory.

use std::io::{self, Write};

use bytes::Bytes;
use sha2::digest::DynDigest;

use super::text::{MIB, Map};

/// Up to this size a file is kept, and hashed with every algorithm.
const LARGEST_KEPT: u64 = 4 * MIB;
const QCOW2_MAGIC: &[u8] = b"QFI\xfb";

/// A file that has arrived.
#[derive(Clone, Default)]
pub struct ReceivedFile {
    pub size: u64,
    /// By algorithm.
    pub checksums: Map,
    /// The image format that its first bytes show.
    pub format: &'static str,
    pub virtual_size: Option<u64>,
    /// Its first bytes.
    pub start: Bytes,
}

impl ReceivedFile {
    /// Its content, if it is small.
    pub fn bytes(&self) -> Option<Bytes> {
        (self.size <= LARGEST_KEPT).then(|| self.start.clone())
    }
}

/// Takes a file's bytes chunk by chunk, and finds its size, checksums and image format.
pub struct FileInspector {
    size: u64,
    start: Vec<u8>,
    hashers: Vec<(&'static str, Box<dyn DynDigest + Send>)>,
    wanted: String,
}

impl FileInspector {
    /// A large file is hashed only with SHA-256 and the algorithm that the request names.
    pub fn new(algorithm: Option<&str>) -> Self {
        let hashers: Vec<(_, Box<dyn DynDigest + Send>)> = vec![
            ("md5", Box::<md5::Md5>::default()),
            ("sha1", Box::<sha1::Sha1>::default()),
            ("sha224", Box::<sha2::Sha224>::default()),
            ("sha256", Box::<sha2::Sha256>::default()),
            ("sha384", Box::<sha2::Sha384>::default()),
            ("sha512", Box::<sha2::Sha512>::default()),
        ];
        Self { size: 0, start: Vec::new(), hashers, wanted: algorithm.unwrap_or_default().to_owned() }
    }

    pub fn update(&mut self, chunk: &[u8]) {
        let room = (LARGEST_KEPT as usize).saturating_sub(self.start.len());
        self.start.extend_from_slice(&chunk[..chunk.len().min(room)]);
        self.size += chunk.len() as u64;
        if self.size > LARGEST_KEPT {
            self.hashers.retain(|(name, _)| *name == "sha256" || *name == self.wanted);
        }
        self.hashers.iter_mut().for_each(|(_, hasher)| hasher.update(chunk));
    }

    pub fn finish(self) -> ReceivedFile {
        let field = |at: usize| self.start.get(at..at + 8).and_then(|bytes| <[u8; 8]>::try_from(bytes).ok());
        let (format, virtual_size) = if self.start.starts_with(QCOW2_MAGIC) {
            ("qcow2", field(24).map(u64::from_be_bytes))
        } else if self.start.starts_with(b"KDMV") {
            ("vmdk", field(12).map(|sectors| u64::from_le_bytes(sectors).saturating_mul(512)))
        } else {
            ("raw", None)
        };
        let checksum = |(name, mut hasher): (&str, Box<dyn DynDigest + Send>)| {
            let mut sum = vec![0; hasher.output_size()];
            hasher.finalize_into_reset(&mut sum).ok().map(|()| (name.to_owned(), hex::encode(sum)))
        };
        let checksums = self.hashers.into_iter().filter_map(checksum).collect();
        ReceivedFile { size: self.size, checksums, format, virtual_size, start: self.start.into() }
    }
}

impl Write for FileInspector {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.update(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The start of a qcow2 image: enough for `FileInspector` to recognise one of this size.
pub fn qcow2_header(virtual_size: u64) -> Vec<u8> {
    [QCOW2_MAGIC, &3u32.to_be_bytes(), &[0; 12], &16u32.to_be_bytes(), &virtual_size.to_be_bytes()].concat()
}
