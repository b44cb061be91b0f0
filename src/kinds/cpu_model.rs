//! `cpu_model`: a CPU model of one's own, which a VM names as `custom-NAME`.

use async_trait::async_trait;

use super::guest::cpu;
use super::names::CPU_MODEL;
use crate::model::Key;
use crate::pve::{JsonExt, Request, Result, Version, route};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::{Preflight, choices};
use crate::resource::rest::{Endpoint, Privileges, RestContext, Rows, Table};
use crate::resource::{Diff, Lifecycle, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

const SINCE: Version = Version(9, 2);
const PREFIX: &str = "custom-";
const ALL_MODELS: &str = "/mapping/cpu";

pub struct CpuModels;

/// The model that a VM's `cputype` names, if that is a custom one.
pub fn key_of(cputype: &str) -> Option<Key> {
    Some(Key::new(CPU_MODEL, cputype.strip_prefix(PREFIX)?))
}

/// What a VM calls the model of this name.
pub fn cputype(name: &str) -> String {
    format!("{PREFIX}{name}")
}

/// Checks that QEMU itself has the model. Proxmox's own, such as `x86-64-v3`, cannot be built on.
async fn check_reported_model(preflight: &mut Preflight<'_>, model: &str) -> Result<()> {
    let Some(node) = preflight.cluster.online_nodes().next() else { return Ok(()) };
    let mut known = Vec::new();
    for arch in ["x86_64", "aarch64"] {
        let request = Request::get(route!("/nodes/{}/capabilities/qemu/cpu", node)).with("arch", arch);
        let models = preflight.reader.index(request, "name").await?;
        let of_qemu = models.iter().filter(|(_, row)| !row.flag("custom") && !row.flag("abstract"));
        known.extend(of_qemu.map(|(name, _)| name.clone()));
        if known.iter().any(|name| name == model) {
            return Ok(());
        }
    }
    let problem = Problem::new("reported_model", format!("QEMU has no CPU model `{model}` to build on"));
    preflight.problems.push(problem.hint(choices(model, "models", known.iter().map(String::as_str))));
    Ok(())
}

#[async_trait]
impl Table for CpuModels {
    const ENDPOINT: Endpoint = Endpoint {
        privileges: Privileges { see: "Mapping.Audit", change: "Mapping.Modify" },
        acl: "/mapping/cpu/{id}",
        ..Endpoint::new("/cluster/qemu/custom-cpu-models", "cputype")
    };

    fn schema() -> Schema {
        let name =
            Type::pattern("[A-Za-z][A-Za-z0-9_-]{1,39}", "a letter and then 1 to 39 letters, digits, `_` or `-`");
        let flag = Type::pattern("[+-][A-Za-z0-9_.-]+", "a flag of QEMU's with `+` or `-` before it, such as +avx2");
        let mut fields = vec![
            Field::new("name", name, "Its name, without `custom-`.").identity(),
            Field::new(
                "reported_model",
                Type::Text(Format::Id),
                "QEMU's model that it builds on, and that guests see.",
            )
            .wire("reported-model")
            .required()
            .kept(),
        ];
        fields.extend(cpu::options(flag));
        fields.extend([
            Field::new("cputype", Type::TEXT, "`custom-NAME`, as a VM's `cpu` names it.").mode(FieldMode::Computed),
            Lifecycle::field(),
        ]);
        Schema::new(
            "cpu_model",
            "A custom CPU model, from Proxmox VE 9.2. It is not deleted while a VM has it.",
            fields,
        )
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        if reader.cluster().version < SINCE {
            return Ok(Rows::default());
        }
        let by_name = async {
            let rows = Self::ENDPOINT.rows(reader).await?;
            Ok(rows.iter().filter_map(|(id, row)| Some((id.strip_prefix(PREFIX)?.to_owned(), row.clone()))).collect())
        };
        reader.per_plan("CPU models by name", by_name).await
    }

    fn is_visible(permissions: &Permissions, id: &str) -> bool {
        let path = Self::ENDPOINT.acl_path(id);
        ["Mapping.Audit", "Mapping.Use", "Mapping.Modify"].iter().any(|privilege| permissions.allows(&path, privilege))
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        if attributes.text("name").is_some_and(|name| name.starts_with(PREFIX)) {
            return vec![Problem::new("name", "a model's own name has no `custom-`").hint("only a VM's `cpu` has")];
        }
        Vec::new()
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        if let Some(key) = resource.key {
            diff.planned.set("cputype", cputype(key.id()));
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        if preflight.cluster.version < SINCE {
            preflight.version("", "a cpu_model", SINCE);
            return Ok(());
        }
        if resource.live().is_none() {
            preflight.privilege("", &[ALL_MODELS], &[Self::ENDPOINT.privileges.change]);
        }
        match diff.attribute("reported_model").and_then(|change| change.after.as_ref()?.as_str()) {
            Some(model) => check_reported_model(preflight, model).await,
            None => Ok(()),
        }
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        needs.on(ALL_MODELS, &[Self::ENDPOINT.privileges.change]);
    }
}
