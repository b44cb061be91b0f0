//! The privileges of each version, and the roles that Proxmox builds from them.

use std::collections::{BTreeMap, BTreeSet};

/// The names of the privileges that a role has.
pub type Privileges = BTreeSet<String>;

/// Per area: the privileges that only `Administrator` has, then those that admins, users and auditors add.
const AREAS: [(&str, [&str; 4]); 8] = [
    (
        "VM",
        [
            "",
            "VM.Allocate VM.Clone VM.Config.CPU VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network
             VM.Config.Options VM.Migrate VM.Snapshot VM.Snapshot.Rollback VM.Monitor@8 VM.Replicate@9
             VM.GuestAgent.Unrestricted@9",
            "VM.Backup VM.Config.CDROM VM.Config.Cloudinit VM.Console VM.PowerMgmt VM.GuestAgent.FileRead@9
             VM.GuestAgent.FileSystemMgmt@9 VM.GuestAgent.FileWrite@9",
            "VM.Audit VM.GuestAgent.Audit@9",
        ],
    ),
    (
        "Sys",
        [
            "Sys.AccessNetwork Sys.Incoming Sys.Modify Sys.PowerMgmt Permissions.Modify",
            "Sys.Console Sys.Syslog",
            "",
            "Sys.Audit",
        ],
    ),
    ("Datastore", ["", "Datastore.Allocate Datastore.AllocateTemplate", "Datastore.AllocateSpace", "Datastore.Audit"]),
    ("SDN", ["", "SDN.Allocate", "SDN.Use", "SDN.Audit"]),
    ("User", ["", "Group.Allocate Realm.AllocateUser User.Modify", "", ""]),
    ("Pool", ["", "Pool.Allocate", "Pool.Audit", "Pool.Audit"]),
    ("Mapping", ["Mapping.Modify", "", "Mapping.Use", "Mapping.Audit"]),
    ("Realm", ["Realm.Allocate", "", "", ""]),
];

pub fn built_in(major: u8) -> BTreeMap<String, Privileges> {
    let major = major.to_string();
    let read = |levels: &[&str]| -> Privileges {
        let words = levels.iter().flat_map(|level| level.split_whitespace());
        let versioned = words.map(|word| word.split_once('@').unwrap_or((word, &major)));
        versioned.filter(|(_, only)| *only == major).map(|(name, _)| name.to_owned()).collect()
    };
    let mut roles = BTreeMap::from([("NoAccess".to_owned(), Privileges::new())]);
    let mut add = |role: &str, levels: &[&str]| roles.entry(role.to_owned()).or_default().extend(read(levels));
    for (area, levels) in AREAS {
        add("Administrator", &levels);
        add("PVEAdmin", &levels[1..]);
        add("PVEAuditor", &levels[3..]);
        if !levels[1].is_empty() {
            add(&format!("PVE{area}Admin"), &levels[1..]);
        }
        if !levels[2].is_empty() {
            add(&format!("PVE{area}User"), &levels[2..]);
        }
    }
    add("PVEMappingAdmin", &["Mapping.Audit Mapping.Modify Mapping.Use"]);
    add("PVETemplateUser", &["VM.Audit VM.Clone"]);
    roles
}
