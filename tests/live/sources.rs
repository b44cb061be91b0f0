//! Data sources, and images from a registry.

use crate::suite::{Outcome, Written, named};
use crate::trial::Trial;

pub const ALL: &[Written] = named![data_sources, oci_image];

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
