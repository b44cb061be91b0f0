//! Backup archives: finding them, and reading the config and the marker that they hold.

use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::config::{Config, Drive, Options, family, storage_of};
use super::index::GuestIndex;
use super::{GuestType, duplicate};
use crate::pve::{Cluster, Json, JsonExt, Request, Result, route};
use crate::resource::{Marker, Reader};
use crate::schema::Properties;

/// One backup, as its storage lists it.
#[derive(Clone)]
pub struct Archive {
    pub volid: String,
    /// The VMID that the guest had, unless the archive was renamed.
    pub vmid: Option<u32>,
    pub guest_type: Option<GuestType>,
    /// When the backup began, in seconds since 1970.
    pub created: u64,
    pub notes: String,
    pub is_protected: bool,
}

impl Archive {
    fn of(volid: &str, row: &Json) -> Self {
        let guest_type = match row.text("subtype") {
            Some("qemu") => Some(GuestType::Vm),
            Some("lxc") => Some(GuestType::Container),
            _ => None,
        };
        Self {
            volid: volid.to_owned(),
            vmid: row.integer("vmid").and_then(|vmid| u32::try_from(vmid).ok()),
            guest_type,
            created: row.integer("ctime").unwrap_or_default(),
            notes: row.text("notes").unwrap_or_default().to_owned(),
            is_protected: row.flag("protected"),
        }
    }
}

/// The storages that take backups on a node, as far as the caller can see them.
pub fn storages<'a>(cluster: &'a Cluster, node: &'a str) -> impl Iterator<Item = &'a str> {
    let takes_backups = move |name: &&str| cluster.storage(node, name).is_some_and(|storage| storage.takes("backup"));
    cluster.storages.keys().map(String::as_str).filter(takes_backups)
}

/// The archives on a storage, or those of one VMID, newest first. Those that the caller may not read are left out.
pub async fn list(reader: &Reader, node: &str, storage: &str, vmid: Option<u32>) -> Result<Vec<Archive>> {
    let request = Request::get(route!("/nodes/{}/storage/{}/content", node, storage));
    let rows = reader.index(request.with("content", "backup").with_some("vmid", vmid), "volid").await?;
    let mut archives: Vec<Archive> = rows.iter().map(|(volid, row)| Archive::of(volid, row)).collect();
    sort_newest_first(&mut archives);
    Ok(archives)
}

pub fn sort_newest_first(archives: &mut [Archive]) {
    archives.sort_by(|a, b| (b.created, &b.volid).cmp(&(a.created, &a.volid)));
}

/// The archive with this volume ID, if its storage lists it on `node`.
pub async fn find(reader: &Reader, node: &str, volid: &str) -> Result<Option<Archive>> {
    let Some(storage) = storage_of(volid) else { return Ok(None) };
    Ok(list(reader, node, storage, None).await?.into_iter().find(|archive| archive.volid == volid))
}

/// Whether a backup holds the data of the disk in `slot`, given all the guest's options.
pub fn includes(options: &Options, slot: &str) -> bool {
    let Some(text) = options.get(slot) else { return false };
    let Some(drive) = Drive::parse(slot, text).filter(|drive| !drive.is_cdrom && !drive.is_unused()) else {
        return false;
    };
    let setting = Properties::parse(text, "file").get("backup").map(|flag| ["1", "on", "yes", "true"].contains(&flag));
    match family(slot) {
        "rootfs" => true,
        "mp" => setting == Some(true) && !drive.is_host_path(),
        "efidisk" => options.get("bios").is_some_and(|bios| bios == "ovmf"),
        _ => setting != Some(false),
    }
}

/// The config that an archive holds. Its options may be secret, and must not be shown.
pub struct Contents {
    /// The `marker` is the last one in its description, whichever VMID that was issued for.
    pub config: Config,
}

impl Contents {
    /// Reads it once for as long as `reader` lives, since an archive never changes.
    pub async fn read(reader: &Reader, node: &str, volid: &str) -> Result<Arc<Self>> {
        let read = async {
            let reply = reader.query(route!("/nodes/{}/vzdump/extractconfig", node), "volume", volid).await?;
            Ok(Self::parse(reply.as_str().unwrap_or_default()))
        };
        reader.once(&format!("config in {volid} on {node}"), read).await
    }

    /// Comments are the description, but for those that vzdump adds. Any section is no part of a backup.
    fn parse(text: &str) -> Self {
        let (mut options, mut description) = (Options::new(), String::new());
        for line in text.lines().take_while(|line| !line.starts_with('[')) {
            match line.strip_prefix('#') {
                Some(comment) if comment.starts_with("qmdump#") || comment.starts_with("vzdump#") => {}
                Some(comment) => description += &format!("{}\n", percent_decode_str(comment).decode_utf8_lossy()),
                None => options.extend(line.split_once(':').map(|(key, value)| (key.into(), value.trim().into()))),
            }
        }
        let (notes, _) = Marker::split(&description, 0);
        Self { config: Config { options, in_force: None, notes, marker: Marker::find(&description) } }
    }

    /// The disks whose data it holds.
    pub fn disks(&self) -> impl Iterator<Item = Drive<'_>> {
        self.config.volumes().filter(|drive| includes(&self.config.options, drive.slot))
    }
}

/// A guest that a restored one would, or might, be a second copy of.
pub enum Twin {
    Exists(u32),
    /// It has the VMID that the archive was made of, and is on a node that does not answer.
    Unread(u32),
}

/// The guest, other than `except`, that has the marker, the UUID or a MAC of the one in an archive.
pub async fn twin(
    reader: &Reader,
    archive: &Archive,
    contents: &Contents,
    except: Option<u32>,
) -> Result<Option<Twin>> {
    let index = GuestIndex::take(reader).await?;
    let hardware = duplicate::hardware(&contents.config);
    let token = contents.config.marker.as_ref().map(|marker| &marker.token).filter(|token| !token.is_empty());
    let marked = index.markers.iter().filter(|(_, marker)| Some(&marker.token) == token).map(|(vmid, _)| *vmid);
    let nics = index.devices.iter().filter(|device| family(&device.option) == "net");
    let same_mac =
        nics.filter(|nic| hardware.iter().any(|mac| nic.text.to_lowercase().contains(mac))).map(|it| it.vmid);
    let unmarked = index.unmarked.iter().filter(|guest| !guest.hardware.is_disjoint(&hardware)).map(|guest| guest.vmid);
    if let Some(vmid) = marked.chain(same_mac).chain(unmarked).find(|vmid| Some(*vmid) != except) {
        return Ok(Some(Twin::Exists(vmid)));
    }
    Ok(archive.vmid.filter(|vmid| Some(*vmid) != except && index.unread.contains(vmid)).map(Twin::Unread))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_gives_its_notes_its_marker_and_the_disks_that_it_holds() {
        let text = "#Owner%3A ops\n#\n#<!-- pxctl v=1 stack=prod vmid=104 token=abc -->\n\
                    efidisk0: local:104/vm-104-disk-2.raw\nide2: none,media=cdrom\n\
                    scsi0: local:104/vm-104-disk-0.raw,size=1G\nscsi1: local:104/vm-104-disk-1.raw,backup=0\n\
                    #qmdump#map:scsi0:drive-scsi0:local:raw:\n[old]\nscsi2: local:104/vm-104-disk-3.raw\n";
        let contents = Contents::parse(text);
        assert_eq!(contents.config.notes, "Owner: ops");
        assert_eq!(contents.config.marker.as_ref().map(|marker| &*marker.token), Some("abc"));
        assert_eq!(contents.disks().map(|drive| drive.slot).collect::<Vec<_>>(), ["scsi0"]);
    }

    #[test]
    fn a_mount_point_is_left_out_unless_it_asks_to_be_included() {
        let text =
            "rootfs: a:1/x.raw\nmp0: a:1/y.raw,mp=/y\nmp1: a:1/z.raw,mp=/z,backup=1\nmp2: /srv,mp=/srv,backup=1\n";
        assert_eq!(Contents::parse(text).disks().map(|drive| drive.slot).collect::<Vec<_>>(), ["mp1", "rootfs"]);
    }
}
