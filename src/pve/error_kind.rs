//! Why Proxmox refused a request or failed a task. No other file reads a reply's status or text to find out.

/// The cause of a refusal, as far as a caller can act on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiErrorKind {
    /// The object, or one that the request names, does not exist.
    NotFound,
    /// The storage of this name is not defined. An unreachable storage may report `NotFound` for its folder instead.
    StorageNotDefined(String),
    /// The ID or the file name is taken.
    Conflict,
    /// The configuration has changed since the request's digest was read.
    StaleDigest,
    /// Something else held a lock, and the request did nothing.
    Locked,
    /// Proxmox failed to start the task, which is a race of its own. Only what precedes the task has happened.
    TaskNotStarted,
    /// The running guest got in the way of a change, which stays pending. Writing it again is likely to work.
    LeftPending,
    /// SDN is locked under another token than the request's.
    SdnLocked,
    /// The cluster has HA rules, and so no longer has HA groups.
    HaGroupsMigrated,
    /// The node cannot write, because it does not reach most of the cluster.
    NoQuorum,
    /// The VM has no guest agent, or that has refused the call.
    AgentRefused,
    /// The caller lacks a privilege. This says nothing about whether the object exists.
    Forbidden,
    /// The contacted node could not reach the node that the request was for.
    Unavailable,
    /// The contacted node does not know the certificate of the node that the request was for, and passed nothing on.
    PeerCertificateRefused,
    /// The request itself was rejected, usually for a parameter.
    Invalid,
    /// Proxmox gave up waiting for a guest, which may have got the request.
    TimedOut,
    /// Any other failure on the server.
    Failed,
}

/// Proxmox answers 500 for nearly everything, so only the text tells those failures apart. The first match wins.
const PHRASES: &[(&str, ApiErrorKind)] = &[
    ("start worker failed", ApiErrorKind::TaskNotStarted),
    ("Tray of the device is not open", ApiErrorKind::LeftPending),
    ("already exists", ApiErrorKind::Conflict),
    ("already defined", ApiErrorKind::Conflict),
    ("File exists", ApiErrorKind::Conflict),
    ("refusing to override", ApiErrorKind::Conflict),
    ("checksum mismatch (file change", ApiErrorKind::StaleDigest),
    ("detected modified configuration", ApiErrorKind::StaleDigest),
    ("can't lock file", ApiErrorKind::Locked),
    ("got lock request timeout", ApiErrorKind::Locked),
    (" is locked (", ApiErrorKind::Locked),
    ("invalid lock token", ApiErrorKind::SdnLocked),
    ("migrated to rules", ApiErrorKind::HaGroupsMigrated),
    ("no quorum", ApiErrorKind::NoQuorum),
    ("'guest-exec' failed - got timeout", ApiErrorKind::TimedOut),
    ("does not exist", ApiErrorKind::NotFound),
    ("no such ", ApiErrorKind::NotFound),
    ("No such ", ApiErrorKind::NotFound),
    ("Agent error: ", ApiErrorKind::AgentRefused),
    ("No QEMU guest agent configured", ApiErrorKind::AgentRefused),
];

impl ApiErrorKind {
    /// Classifies a reply. Only the text of a 400 or 500 comes from the handler, and so is about the object.
    pub(super) fn of_reply(status: u16, message: &str) -> Self {
        match status {
            400 => Self::of_text(message).unwrap_or(Self::Invalid),
            403 => Self::Forbidden,
            // Only the handlers of notifications answer so. Any other 404 is about the path, or from a proxy.
            404 if is_missing_notification_entry(message) => Self::NotFound,
            500 => Self::of_text(message).unwrap_or(Self::Failed),
            595 => Self::Unavailable,
            ..500 => Self::Invalid,
            _ => Self::Failed,
        }
    }

    /// Classifies the exit status of a task that failed.
    pub(super) fn of_task(status: &str) -> Self {
        Self::of_text(status).unwrap_or(Self::Failed)
    }

    fn of_text(text: &str) -> Option<Self> {
        // The cluster's file system turns read-only without quorum.
        if text.contains("'/etc/pve/") && text.contains("Permission denied") {
            return Some(Self::NoQuorum);
        }
        let (_, kind) = PHRASES.iter().find(|(phrase, _)| text.contains(phrase))?;
        match undefined_storage(text) {
            Some(storage) if *kind == Self::NotFound => Some(Self::StorageNotDefined(storage.to_owned())),
            _ => Some(kind.clone()),
        }
    }
}

fn is_missing_notification_entry(text: &str) -> bool {
    (text.starts_with("endpoint '") || text.starts_with("matcher '")) && text.contains("' not found")
}

/// The `NAME` of `storage 'NAME' does not exist`.
fn undefined_storage(text: &str) -> Option<&str> {
    let (before, _) = text.split_once("' does not exist")?;
    let (subject, name) = before.rsplit_once('\'')?;
    subject.ends_with("storage ").then_some(name)
}

#[cfg(test)]
mod tests {
    use super::ApiErrorKind::{self, *};

    #[test]
    fn a_reply_is_classified_by_its_status_and_then_its_text() {
        for (status, message, kind) in [
            (500, "Configuration file 'nodes/pve1/qemu-server/299.conf' does not exist", NotFound),
            (500, "no such user ('missing@pve')", NotFound),
            (500, "no such resource 'vm:299'", NotFound),
            (500, "storage 'nowhere' does not exist", StorageNotDefined("nowhere".into())),
            (500, "unable to activate storage 'nas' - directory '/mnt/nas' does not exist or is unreachable", NotFound),
            (500, "unable to create VM 200 - VM 200 already exists on node 'pve1'", Conflict),
            (500, "create storage failed: storage ID 'data' already defined", Conflict),
            (400, "Parameter verification failed. vmid: VM 200 already exists.", Conflict),
            (500, "checksum mismatch (file change by other user?)", StaleDigest),
            (500, "detected modified configuration - file changed by other user? Try again.", StaleDigest),
            (500, "VM is locked (backup)", Locked),
            (500, "can't lock file '/var/lock/qemu-server/lock-200.conf' - got timeout", Locked),
            (500, "cfs-lock 'file-user_cfg' error: got lock request timeout", Locked),
            (500, "update sdn vnet object failed: invalid lock token provided!", SdnLocked),
            (500, "cannot index groups: ha groups have been migrated to rules", HaGroupsMigrated),
            (500, "cluster not ready - no quorum?", NoQuorum),
            (500, "unable to open file '/etc/pve/user.cfg.tmp.912' - Permission denied", NoQuorum),
            (500, "got no worker upid - start worker failed", TaskNotStarted),
            (400, "ide2: hotplug problem - VM 200 qmp command failed - Tray of the device is not open", LeftPending),
            (403, "Permission check failed (/vms/200, VM.Audit)", Forbidden),
            (595, "No route to host", Unavailable),
            (400, "Parameter verification failed. cores: type check ('integer') failed.", Invalid),
            (500, "VM 200 is running - destroy failed", Failed),
            (501, "Method 'GET /nodes/pve1/nonsense' not implemented", Failed),
        ] {
            assert_eq!(ApiErrorKind::of_reply(status, message), kind, "{status} {message}");
        }
    }

    #[test]
    fn only_the_handler_can_say_that_an_object_is_gone() {
        for (status, message, kind) in [
            (403, "Permission check failed (pool 'nowhere' does not exist)", Forbidden),
            (595, "No such device or address", Unavailable),
            (501, "no such file '/api2/json/version'", Failed),
            (404, "The page does not exist", Invalid),
            (500, "can't lock file '/run/lock/a' - can't open file - No such file or directory", Locked),
        ] {
            assert_eq!(ApiErrorKind::of_reply(status, message), kind, "{status} {message}");
        }
    }

    #[test]
    fn a_failed_task_is_classified_by_its_exit_status() {
        for (status, kind) in [
            ("refusing to override existing file '/var/lib/vz/import/disk.raw'", Conflict),
            ("unable to create CT 200 - volume 'local:vztmpl/missing.tar.gz' does not exist", NotFound),
            ("CT is locked (disk)", Locked),
            ("checksum mismatch: got 'b5cf' != expect '0000'", Failed),
            ("VM quit/powerdown failed - got timeout", Failed),
        ] {
            assert_eq!(ApiErrorKind::of_task(status), kind, "{status}");
        }
    }
}
