//! Reading a file of a VM through its guest agent.

use super::{ApiErrorKind, Client, Error, JsonExt, Request, route};

/// What came of asking for a file.
pub enum FileRead {
    Content(Vec<u8>),
    /// The file is longer than Proxmox reads, which is 16 MiB.
    Truncated,
    Missing,
    /// The agent was not reached. It may be later.
    Unanswered(Error),
    /// Proxmox or the agent does not allow the read.
    Refused(Error),
}

/// The privileges of which one allows reading a guest's files, the least first.
pub fn file_read_privileges(major: u32) -> &'static [&'static str] {
    if major < 9 { &["VM.Monitor"] } else { &["VM.GuestAgent.FileRead", "VM.GuestAgent.Unrestricted"] }
}

impl Client {
    /// `path` has to be ASCII. Proxmox gives each byte of the content as one character.
    pub async fn read_guest_file(&self, node: &str, vmid: u32, path: &str) -> FileRead {
        let request = Request::get(route!("/nodes/{}/qemu/{}/agent/file-read", node, vmid)).with("file", path);
        match self.send(&request).await {
            Ok(reply) if reply.flag("truncated") => FileRead::Truncated,
            Ok(reply) => {
                let bytes = |text: &str| text.chars().map(|byte| u8::try_from(byte).ok()).collect();
                let malformed = || FileRead::Refused(Error::other(format!("{request}: the reply holds no file")));
                reply.text("content").and_then(bytes).map_or_else(malformed, FileRead::Content)
            }
            Err(error) => match error.kind() {
                Some(ApiErrorKind::NotFound) => FileRead::Missing,
                Some(ApiErrorKind::AgentRefused | ApiErrorKind::Forbidden | ApiErrorKind::Invalid) => {
                    FileRead::Refused(error)
                }
                _ => FileRead::Unanswered(error),
            },
        }
    }
}
