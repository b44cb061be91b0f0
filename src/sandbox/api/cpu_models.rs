//! Custom CPU models. Deleting one checks no VM.

use serde_json::Value;

use super::sections::{Edit, Endpoint, Section, Shape, View};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::schema::{ABSTRACT_CPU_MODELS, cpu_models};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;

const READING: &str = "Mapping.Audit|Mapping.Use|Mapping.Modify";
const WRITE: Endpoint = Endpoint::needs("/mapping/cpu/{cputype}", "Mapping.Modify").refuses(missing);

pub static MODELS: Section = Section {
    since: 9,
    options: r"flags:re([+-][\w.-]+(;[+-][\w.-]+)*) guest-phys-bits:int(32..64) hidden:bool
               hv-vendor-id:re([a-zA-Z0-9]{1,12}) level:int(0..4294967295) phys-bits:address-bits reported-model",
    id_prefix: "custom-",
    list: Endpoint::OPEN.replies(row),
    is_listed: |view| view.caller_may("/mapping/cpu", READING),
    read: Endpoint::needs("/mapping/cpu/{cputype}", READING)
        .refuses(|id| failure!("Custom cputype '{id}' not found"))
        .replies(row),
    create: Endpoint::needs("/mapping/cpu", "Mapping.Modify")
        .takes("!cputype:id !reported-model")
        .refuses(|id| failure!("custom CPU model '{id}' already exists")),
    update: WRITE.takes("+edit"),
    delete: WRITE,
    save,
    ..Section::new("/cluster/qemu/custom-cpu-models", Shape::Collection { id: "cputype" }, Store::Named("cpu_models"))
};

fn missing(id: &str) -> Error {
    failure!("custom CPU model '{id}' does not exist")
}

fn row(view: &View) -> Value {
    let mut row = view.row();
    row["cputype"] = format!("custom-{}", view.id).into();
    row
}

/// The names of the models without their `custom-`, with those that a test has put into the file.
pub fn names(cluster: &Cluster) -> Vec<String> {
    let stored = MODELS.store.entries(cluster).into_iter().map(|(name, _)| name);
    stored.chain(cluster.conditions.cpu_models.iter().cloned()).collect()
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    refuse_if!(edit.delete.contains(&"reported-model"), "cannot delete 'reported-model'");
    edit.merge()?;
    let model = edit.option("reported-model");
    if ABSTRACT_CPU_MODELS.contains(&model) || cpu_models().all(|(name, _)| name != model) {
        return Err(Error::parameter(
            "reported-model",
            format!("value '{model}' does not have a value in the enumeration"),
        ));
    }
    edit.store(cluster);
    Ok(())
}
