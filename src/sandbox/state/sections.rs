//! Where the entries of each config section are kept.

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::roles::Privileges;
use super::storage::Storage;
use super::table::Table;
use crate::sandbox::text::{Map, join, map_of, split_list, value_of};

/// One named set of options, such as a storage's definition or a backup job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub options: Map,
    /// Salted hashes of the options that are never read back.
    pub secrets: Map,
}

impl From<Map> for Entry {
    fn from(options: Map) -> Self {
        Self { options, secrets: Map::new() }
    }
}

/// The home of one section's entries. Those that other parts of the simulation read have a table of their own.
#[derive(Clone, Copy)]
pub enum Store {
    /// The table that all other sections share. The name is also the section's key in the dump.
    Named(&'static str),
    BackupJobs,
    /// One entry, with an empty ID.
    Datacenter,
    Groups,
    HaGroups,
    HaRules,
    /// The mappings of one type: `pci`, `usb` or `dir`.
    Mappings(&'static str),
    /// The built-in roles, followed by the others.
    Roles,
    Storages,
}

impl Store {
    /// Every entry with its ID, in the order of the listing.
    pub fn entries(self, cluster: &Cluster) -> Vec<(String, Entry)> {
        let plain = |options: &Map| Entry::from(options.clone());
        match self {
            Self::Named(name) => with_prefix(&cluster.sections, &format!("{name}/"), Entry::clone),
            Self::BackupJobs => converted(cluster.backup_jobs.iter(), plain),
            Self::Datacenter => vec![(String::new(), plain(&cluster.datacenter))],
            Self::Groups => converted(cluster.access.groups.iter(), |comment| map_of([("comment", comment)]).into()),
            Self::HaGroups => converted(cluster.ha.groups.iter(), plain),
            Self::HaRules => converted(cluster.ha.rules.iter(), plain),
            Self::Mappings(kind) => with_prefix(&cluster.mappings, &format!("{kind}/"), plain),
            Self::Roles => {
                let roles = cluster.access.built_in_roles.iter().chain(cluster.access.roles.iter());
                converted(roles, |privileges| map_of([("privs", &join(privileges, ","))]).into())
            }
            Self::Storages => converted(cluster.storages.iter(), |storage| Entry {
                options: storage.options.clone(),
                secrets: storage.secrets.clone(),
            }),
        }
    }

    pub fn get(self, cluster: &Cluster, id: &str) -> Option<Entry> {
        self.entries(cluster).into_iter().find(|(own, _)| own == id).map(|(_, entry)| entry)
    }

    pub fn insert(self, cluster: &mut Cluster, id: &str, entry: Entry) {
        self.write(cluster, id, Some(entry));
    }

    pub fn remove(self, cluster: &mut Cluster, id: &str) {
        self.write(cluster, id, None);
    }

    fn write(self, cluster: &mut Cluster, id: &str, entry: Option<Entry>) {
        let id = id.to_owned();
        let options = |entry: Entry| entry.options;
        let comment = |entry: Entry| value_of(&entry.options, "comment").to_owned();
        let privileges =
            |entry: Entry| -> Privileges { split_list(value_of(&entry.options, "privs")).map(Into::into).collect() };
        let storage = |Entry { options, secrets }| Storage { options, secrets };
        match self {
            Self::Named(name) => cluster.sections.set(format!("{name}/{id}"), entry),
            Self::BackupJobs => cluster.backup_jobs.set(id, entry.map(options)),
            Self::Datacenter => cluster.datacenter.replace_rows(entry.map(options).unwrap_or_default()),
            Self::Groups => cluster.access.groups.set(id, entry.map(comment)),
            Self::HaGroups => cluster.ha.groups.set(id, entry.map(options)),
            Self::HaRules => cluster.ha.rules.set(id, entry.map(options)),
            Self::Mappings(kind) => cluster.mappings.set(format!("{kind}/{id}"), entry.map(options)),
            Self::Roles => cluster.access.roles.set(id, entry.map(privileges)),
            Self::Storages => cluster.storages.set(id, entry.map(storage)),
        }
    }
}

fn converted<'a, Row: 'a>(
    rows: impl Iterator<Item = (&'a String, &'a Row)>,
    convert: impl Fn(&Row) -> Entry,
) -> Vec<(String, Entry)> {
    rows.map(|(id, row)| (id.clone(), convert(row))).collect()
}

fn with_prefix<Row>(table: &Table<String, Row>, prefix: &str, convert: impl Fn(&Row) -> Entry) -> Vec<(String, Entry)> {
    table.iter().filter_map(|(key, row)| Some((key.strip_prefix(prefix)?.to_owned(), convert(row)))).collect()
}
