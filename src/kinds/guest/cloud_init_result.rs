//! Whether cloud-init has finished in a VM.
//!
//! Its files tell. Running `cloud-init status` would take the privilege to run anything as root.

use super::config::Guest;
use super::readiness::Unready;
use crate::pve::{FileRead, Json};
use crate::resource::Reader;

/// Written at the end of each boot's last stage.
const RESULT: &str = "/run/cloud-init/result.json";
/// Written at the start of a boot in which cloud-init is switched off, or finds no data.
const DISABLED: &str = "/run/cloud-init/disabled";

/// Returns `None` once cloud-init has succeeded. It has to run in a guest that `is_new`, and may be switched off later.
pub async fn read(reader: &Reader, guest: &Guest, is_new: bool) -> Option<Unready> {
    let file = |path| reader.guest_file(&guest.node, guest.vmid, path);
    let failure = match file(RESULT).await {
        FileRead::Content(result) => failure(&result)?,
        FileRead::Missing if matches!(file(DISABLED).await, FileRead::Content(_)) => {
            is_new.then(|| "cloud-init did not run: it is switched off in the guest, or found no data".to_owned())?
        }
        // The agent may be what cloud-init is installing.
        FileRead::Missing | FileRead::Unanswered(_) => return Some(Unready::waiting("cloud-init and its guest agent")),
        FileRead::Truncated => not_understood(),
        FileRead::Refused(error) => format!("cannot tell whether cloud-init has finished: {error}"),
    };
    Some(Unready::Failed(failure))
}

fn not_understood() -> String {
    format!("cannot tell whether cloud-init has finished: {RESULT} is not as cloud-init writes it")
}

/// Names only the modules that failed, since their messages may quote the user data.
fn failure(result: &[u8]) -> Option<String> {
    let result: Json = serde_json::from_slice(result).unwrap_or_default();
    let Some(errors) = result["v1"]["errors"].as_array() else { return Some(not_understood()) };
    if errors.is_empty() {
        return None;
    }
    let modules: Vec<&str> = errors.iter().filter_map(|error| module_of(error.as_str()?)).collect();
    let place = if modules.is_empty() { String::new() } else { format!(" in {}", modules.join(", ")) };
    Some(format!("cloud-init failed{place}; `cloud-init status --long` in the guest has the cause"))
}

/// The `NAME` of `('NAME', Error(…))`.
fn module_of(error: &str) -> Option<&str> {
    let (name, _) = error.strip_prefix("('")?.split_once("', ")?;
    name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)).then_some(name)
}
