//! Disks that are imported from inside an OVA.

use super::check::Checker;
use crate::kinds::storage::preflight::volid_key;
use crate::model::Key;
use crate::pve::{Json, JsonExt, Result, route};
use crate::resource::Reader;
use crate::resource::preflight::choices;
use crate::schema::Problem;

const EXTENSION: &str = ".ova";

/// The file on a storage that holds an image: the OVA around it, or else the image itself.
pub fn file_of(image: &str) -> &str {
    image.rsplit_once('/').map(|(archive, _)| archive).filter(|it| it.ends_with(EXTENSION)).unwrap_or(image)
}

/// What has to exist before a disk can start from an image.
pub fn file_key(image: &str) -> Option<Key> {
    Some(volid_key(file_of(image)))
}

/// What Proxmox makes of the description in an OVA.
pub async fn metadata(reader: &Reader, node: &str, volid: &str) -> Result<Json> {
    let (storage, name) = volid.split_once(':').unwrap_or_default();
    reader.query(route!("/nodes/{}/storage/{}/import-metadata", node, storage), "volume", name).await
}

impl Checker<'_> {
    /// Checks that the OVA is there and has the disk. One whose description cannot be read may still have it.
    pub async fn packed_disk(&mut self, path: &str, node: &str, image: &str) {
        let (reader, archive) = (self.preflight.reader, file_of(image));
        let known = self.preflight.problems.len();
        self.preflight.file(path, node, archive, "import").await;
        if self.preflight.problems.len() > known {
            return;
        }
        let name = format!("metadata of {archive} on {node}");
        let Ok(metadata) = reader.once(&name, metadata(reader, node, archive)).await else { return };
        let disks = metadata["disks"].as_object().into_iter().flatten().filter_map(|(_, disk)| disk.text("volid"));
        let disks: Vec<&str> = disks.collect();
        if !disks.is_empty() && !disks.contains(&image) {
            let problem = Problem::new(path, "the OVA has no such disk").hint(choices("", "disks", disks.into_iter()));
            // The manifests may be about to put another OVA in its place.
            self.refuse(problem.unless(volid_key(archive)));
        }
    }
}
