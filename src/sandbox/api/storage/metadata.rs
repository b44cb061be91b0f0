//! What a node can tell about a file before it is fetched or imported.

use futures_util::FutureExt;
use reqwest::{Method, Response, StatusCode, header};
use serde_json::{Value, json};

use super::check_volume_access;
use super::transfer::{SIMULATED_SIZE, requested_download};
use crate::sandbox::api::call::{Answer, Call, data, sparse};
use crate::sandbox::api::router::{Route, get};
use crate::sandbox::download::Reach;
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::oci::{REPOSITORY, Repository};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::volumes::ParsedVolume;

pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes/{node}/query-url-metadata", of_url).takes("!url:re(https?://.*) verify-certificates:bool"),
        get("/nodes/{node}/query-oci-repo-tags", tags)
            .takes(&format!("!reference:re({REPOSITORY})"))
            .needs("/nodes/{node}", "Sys.AccessNetwork")
            .since(9),
        get("/nodes/{node}/storage/{storage}/import-metadata", of_appliance).takes("!volume"),
    ]
}

fn of_url(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let download = requested_download(cluster, call)?;
    let reply = async move {
        let response = download.follow(Method::HEAD).await;
        let response = response.map_err(|_| failure!("invalid server response: '500 Can't connect'"))?;
        let in_url = download.url.split('?').next().and_then(|path| path.rsplit('/').next());
        let Some(response) = response else {
            let row = json!({ "filename": in_url, "size": SIMULATED_SIZE, "mimetype": "application/octet-stream" });
            return Ok(sparse(row));
        };
        refuse_if!(response.status() != StatusCode::OK, "invalid server response: '{}'", response.status());
        let size = text_of(&response, header::CONTENT_LENGTH).and_then(|size| size.parse::<u64>().ok());
        Ok(sparse(json!({
            "filename": text_of(&response, header::CONTENT_DISPOSITION).and_then(offered_name).or(in_url),
            "size": size.filter(|size| *size > 0),
            "mimetype": text_of(&response, header::CONTENT_TYPE).and_then(|text| text.split(';').next()),
        })))
    };
    Ok(Answer::Fetched(reply.boxed()))
}

fn text_of(response: &Response, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// The file name in a `Content-Disposition`.
fn offered_name(disposition: &str) -> Option<&str> {
    let (_, rest) = disposition.split_once("filename=")?;
    match rest.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
        Some((name, _)) => Some(name),
        None => rest.split(';').next(),
    }
}

fn tags(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let repository = Repository::new(call.text("reference"), Reach::of(cluster));
    Ok(Answer::Fetched(async move { repository.tags().await }.boxed()))
}

fn of_appliance(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let name = call.text("volume");
    let volid = format!("{}:{name}", call.text("storage"));
    check_volume_access(cluster, &call.caller, &volid)?;
    let ParsedVolume { storage, name: parsed, .. } = cluster.parse_volume(&volid)?;
    refuse_if!(parsed.content != "import", "invalid content type '{}'", parsed.content);
    refuse_if!(!name.ends_with(".ova"), "invalid format");
    let appliance = cluster.volume(call.node(), &volid).ok().and_then(|volume| volume.appliance.as_ref());
    let command = format!("tar -xO --wildcards '--occurrence=1' -f {} '*.ovf'", storage.path_of(&parsed));
    let appliance = appliance.ok_or_else(|| failure!("command '{command}' failed: exit code 2"))?;

    let mut disks = serde_json::Map::new();
    for disk in &appliance.disks {
        disks.insert(disk.slot.clone(), json!({ "volid": format!("{volid}/{}", disk.file), "size": disk.size }));
    }
    disks.values_mut().for_each(|disk| *disk = sparse(disk.take()));
    let mut warnings = vec![json!({ "type": "ova-needs-extracting" })];
    if appliance.options.contains_key("bios") {
        disks.insert("efidisk0".into(), 1.into());
        warnings.push(json!({ "type": "efi-state-lost", "key": "bios", "value": "ovmf" }));
    }
    let nics = appliance.nic_models.iter().enumerate().map(|(n, model)| (format!("net{n}"), json!({ "model": model })));
    data(json!({
        "type": "vm", "source": name, "create-args": appliance.options, "disks": disks, "warnings": warnings,
        "net": Value::from_iter(nics),
    }))
}
