//! Data sources, images from a registry, OVAs, and the storages that are rarely at hand.

use crate::suite::{Outcome, Written, named};
use crate::trial::Trial;

pub const ALL: &[Written] = named![data_sources, oci_image, ova, storage_types];

fn data_sources(trial: &Trial) -> Outcome {
    trial.provide(&[
        "POST /pools poolid=%P-team comment=by-hand".into(),
        "POST /nodes/%NODE/qemu vmid=%A name=%P-a pool=%P-team tags=web".into(),
    ]);
    trial.manifest(
        "data: { pool: { a: { name: %P-team } }, list: { a: { kind: vm, pool: %P-team, tags: [web] } } }\n\
         group: { a: { name: %P-copy, comment: '${data.pool.a.comment} ${data.list.a.items[0].name}' } }",
    );
    trial.converge("");
    trial.shows("/access/groups/%P-copy", "by-hand %P-a");
    Ok(())
}

fn oci_image(trial: &Trial) -> Outcome {
    trial.needs("OCI").and(trial.needs("FILES"))?;
    trial.manifest("file: { a: { node: %NODE, storage: %FILES, content: vztmpl, name: %P-a.tar, oci: '%OCI' } }");
    trial.converge("");
    trial.shows("/nodes/%NODE/storage/%FILES/content content=vztmpl", "%FILES:vztmpl/%P-a.tar");
    Ok(())
}

fn ova(trial: &Trial) -> Outcome {
    trial.needs("FILES")?;
    crate::common::ova::pack(trial.folder());
    trial.manifest(
        "file: { a: { node: %NODE, storage: %FILES, content: import, name: %P-a.ova, source: app.ova } }
data: { ova: { a: { node: %NODE, volid: '${file.a.volid}' } } }
group: { a: { name: %P-copy, comment: '${data.ova.a.name} ${data.ova.a.cores} ${data.ova.a.bios} ${data.ova.a.boot[0]}' } }",
    );
    trial.converge("");
    trial.shows("/access/groups/%P-copy", "My-App 4 ovmf sata1");
    Ok(())
}

/// They stay disabled, so that no node contacts a server or mounts anything.
fn storage_types(trial: &Trial) -> Outcome {
    trial.manifest(
        "storage:
  %P-btrfs: { type: btrfs, disable: true, path: /srv/%P, content: [images] }
  %P-iscsi: { type: iscsi, disable: true, portal: 192.0.2.9, target: 'iqn.2003-01.example:a' }
  %P-direct: { type: iscsidirect, disable: true, portal: 192.0.2.9, target: 'iqn.2003-01.example:a' }
  %P-zfs:
    { type: zfs, disable: true, portal: 192.0.2.9, target: 'iqn.2003-01.example:a', pool: tank, blocksize: 8k, iscsiprovider: istgt }
  %P-esxi: { type: esxi, disable: true, server: 192.0.2.9, username: root, password: not-a-real-one }",
    );
    trial.converge("");
    trial.edit("content: [images]", "content: [images, iso], nodes: [%NODE]");
    trial.edit("username: root", "username: reader");
    trial.converge("");
    trial.shows("/storage/%P-esxi", "reader");
    Ok(())
}
