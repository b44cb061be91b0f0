//! The entries that Proxmox would refuse to grant or revoke, or would not keep.

use super::entry::Entry;
use super::role::{Roles, privileges};
use crate::pve::Result;
use crate::resource::preflight::Preflight;
use crate::resource::rest::Table;
use crate::schema::Problem;

/// Whether Proxmox takes new entries there. Older ones may be elsewhere, and can still be declared and revoked.
fn is_known_path(path: &str) -> bool {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric());
    match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        _ if !path.is_ascii() => false,
        ["pool", _, _, _, _] | ["mapping", _, _, _, ..] => false,
        ["sdn", "zones", _, _, tag] => !tag.starts_with('0') && tag.len() <= 4 && tag.parse::<u16>().is_ok(),
        ["sdn"] | ["sdn", "zones", ..] => true,
        ["sdn", "controllers" | "dns" | "fabrics" | "ipams" | "prefix-lists" | "route-maps"] => true,
        ["sdn", "controllers", name] => !name.contains('.'),
        ["sdn", "dns" | "fabrics" | "ipams" | "prefix-lists" | "route-maps", name] => is_plain(name),
        ["sdn", ..] => false,
        _ => true,
    }
}

pub fn check_new(preflight: &mut Preflight<'_>, entry: &Entry) {
    let problem = if entry.is_for("user", "root@pam") {
        Problem::new("users", "Proxmox keeps no entry for root@pam, who may do everything")
    } else if !is_known_path(&entry.path) {
        Problem::new("path", format!("Proxmox grants nothing at {}", entry.path))
    } else {
        return;
    };
    if preflight.problems.iter().all(|known| known.message != problem.message) {
        preflight.problems.push(problem);
    }
}

/// Without Permissions.Modify, a caller may pass on or take away only the privileges that it has there itself.
pub async fn check_delegation(preflight: &mut Preflight<'_>, entry: &Entry, propagates: bool) -> Result<()> {
    let permissions = preflight.permissions.clone();
    if permissions.allows(&entry.path, "Permissions.Modify") {
        return Ok(());
    }
    let below = format!("{}/any", entry.path);
    let is_held = |privilege| {
        permissions.allows(&entry.path, privilege) && (!propagates || permissions.allows(&below, privilege))
    };
    let roles = Roles::rows(preflight.reader).await?;
    if entry.role == "NoAccess" || !roles.get(&entry.role).into_iter().flat_map(privileges).all(is_held) {
        preflight.lacks("roles", &entry.path, "Permissions.Modify");
    }
    Ok(())
}
