//! ACME plugins. Their `data` arrives in Base64, and reads back in clear.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::sandbox::api::call::{Answer, Call, list, merged};
use crate::sandbox::api::router::{Route, get};
use crate::sandbox::api::sections::{BuiltIn, Edit, Endpoint, Section, Shape, Variant, View};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::{as_latin1, join, split_list};

/// Those of version 8.4.
const PROVIDERS: &str = include_str!("dns_providers.txt");
const ANY: Endpoint = Endpoint::needs("/", "Sys.Modify");

pub static PLUGINS: Section = Section {
    options: "api data disable:bool nodes:list(node) validation-delay:int(0..172800)",
    create_only: "!type:dns|standalone",
    variants: &[
        Variant { name: "dns", required: "api", optional: &["data disable nodes validation-delay"], fixed: "" },
        Variant { name: "standalone", required: "", optional: &["disable nodes"], fixed: "" },
    ],
    built_in: &[BuiltIn { id: "standalone", options: &[("type", "standalone")] }],
    list: ANY.takes("type:dns|standalone").replies(row),
    read: ANY.refuses(|id| failure!("ACME plugin '{id}' not defined")).replies(row),
    create: ANY.takes("!id:id").checks(check_provider).refuses(|id| failure!("ACME plugin ID '{id}' already exists")),
    update: ANY.takes("+edit").checks(check_provider).refuses(|id| failure!("ACME plugin ID '{id}' does not exist")),
    delete: ANY,
    save,
    ..Section::new("/cluster/acme/plugins", Shape::Collection { id: "id" }, Store::Named("acme_plugins"))
};

pub fn routes() -> Vec<Route> {
    vec![get("/cluster/acme/challenge-schema", providers)]
}

fn providers(_: &mut Cluster, _: &Call) -> Result<Answer> {
    list(split_list(PROVIDERS).map(|id| json!({ "id": id, "name": id, "type": "dns", "schema": {} })))
}

fn row(view: &View) -> Value {
    merged(view.options(), json!({ "plugin": view.id, "digest": view.digest }))
}

fn check_provider(cluster: &Cluster, call: &Call) -> Result<()> {
    let captured = cluster.captured_rows("/cluster/acme/challenge-schema").unwrap_or_default();
    let is_known = |api: &str| split_list(PROVIDERS).any(|it| it == api) || captured.iter().any(|row| row["id"] == api);
    match call.get("api").filter(|api| !is_known(api)) {
        Some(api) => {
            let known = join(split_list(PROVIDERS), ", ");
            Err(Error::parameter("api", format!("value '{api}' does not have a value in the enumeration '{known}'")))
        }
        None => Ok(()),
    }
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    refuse_if!(edit.delete.contains(&"api"), "unable to delete required option 'api'");
    if let Some(data) = edit.set.get_mut("data") {
        // Either alphabet will do, and any other character is skipped.
        let mut digits = data.replace('+', "-").replace('/', "_");
        digits.retain(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        *data = as_latin1(&BASE64_URL_SAFE_NO_PAD.decode(digits).unwrap_or_default());
    }
    edit.merge()?;
    edit.entry.options.retain(|key, value| key != "disable" || value == "1");
    edit.store(cluster);
    Ok(())
}
