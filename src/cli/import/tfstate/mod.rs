//! A state of Terraform or OpenTofu. Only names and IDs are taken from it: values come from the cluster.

mod providers;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use providers::Meaning;
use serde_json::Value as Json;

use super::naming::{at, label};
use super::select::{AT_ONCE, Found, Skipped, look};
use crate::cli::failure::{Failure, Result};
use crate::model::{Address, InstanceKey, Key, decode_text, is_identifier};
use crate::plan::Records;
use crate::render::shell_word;
use crate::resource::Reader;

struct Instance {
    /// As Terraform spells it.
    address: String,
    module: String,
    name: String,
    key: InstanceKey,
    meaning: Meaning,
}

pub struct State {
    /// Each resource's address, and its instances.
    resources: Vec<(String, Vec<Instance>)>,
    /// The program that wrote it.
    program: &'static str,
}

fn instance(resource: &Json, address: &str, json: &Json) -> Instance {
    let text = |name: &str| resource[name].as_str().unwrap_or_default();
    let (key, suffix) = match &json["index_key"] {
        Json::String(name) => {
            let quoted = Json::from(name.replace("${", "$${").replace("%{", "%%{"));
            (InstanceKey::Name(name.clone()), format!("[{quoted}]"))
        }
        index => match index.as_u64().and_then(|index| u32::try_from(index).ok()) {
            Some(index) => (InstanceKey::Index(index), format!("[{index}]")),
            None => (InstanceKey::None, String::new()),
        },
    };
    let meaning = match json.get("deposed") {
        Some(_) => Meaning::Nothing("it is deposed: Terraform has yet to destroy it"),
        None => providers::meaning(text("type"), &json["attributes"]),
    };
    Instance {
        address: format!("{address}{suffix}"),
        module: text("module").into(),
        name: text("name").into(),
        key,
        meaning,
    }
}

impl Instance {
    /// The same address if the manifests have that module, and else one with the module's name in its label.
    fn wishes(&self, kind: &str) -> Vec<Address> {
        let own = if is_identifier(&self.name) { self.name.clone() } else { label(&format!("{kind} {}", self.name)) };
        let nested = format!("{}.{kind}.{own}", self.module).parse::<Address>().ok();
        let flat = match self.module.as_str() {
            "" => own,
            module => format!("{}_{own}", label(&module.replace("module.", ""))),
        };
        let addresses = nested.into_iter().chain(is_identifier(&flat).then(|| at(kind, &flat)));
        addresses.map(|address| address.with_key(self.key.clone())).collect()
    }

    /// Why a guest that has its VMID is not the one that the state means.
    fn mismatch(&self, found: &Found) -> Option<String> {
        let Meaning::Object { name: Some(name), .. } = &self.meaning else { return None };
        let present = found.live.attributes.text("name").or(found.live.attributes.text("hostname")).unwrap_or_default();
        (present != name).then(|| {
            format!("{} is named \"{present}\", not \"{name}\"; refresh the state if it is the same guest", found.key)
        })
    }
}

impl State {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = match path == Path::new("-") {
            true => std::io::stdin().read_to_end(&mut bytes),
            false => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
        };
        read.map_err(|error| Failure::io("read", path, error))?;
        let unfit = |why: &str| {
            Failure::new(format!("{} is not a state that pxctl can read: {why}", path.display()))
                .hint("`tofu state pull | pxctl import --from-tfstate -` works with any backend, and with encryption")
        };
        let text = decode_text(&bytes).map_err(|error| unfit(&error.to_string()))?;
        // The parser's message gives a place and never a value, which might be a secret.
        let json: Json = serde_json::from_str(&text).map_err(|error| unfit(&error.to_string()))?;
        let resources = match (json["version"].as_u64(), json["resources"].as_array()) {
            _ if json.get("encrypted_data").is_some() => return Err(unfit("it is encrypted")),
            (Some(4), Some(resources)) => resources,
            (Some(4) | None, _) => return Err(unfit("it lists no resources")),
            (Some(other), _) => return Err(unfit(&format!("it has version {other}, and not 4"))),
        };
        let read = |resource: &Json| {
            let parts: Vec<&str> =
                ["module", "type", "name"].iter().filter_map(|part| resource[part].as_str()).collect();
            let (address, instances) = (parts.join("."), resource["instances"].as_array().into_iter().flatten());
            let instances = instances.map(|json| instance(resource, &address, json)).collect();
            (address, instances)
        };
        let is_tofu = |resource: &Json| resource["provider"].as_str().is_some_and(|it| it.contains("opentofu.org"));
        Ok(Self {
            program: if resources.iter().any(is_tofu) { "tofu" } else { "terraform" },
            resources: resources.iter().filter(|resource| resource["mode"] == "managed").map(read).collect(),
        })
    }

    fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.resources.iter().flat_map(|(_, instances)| instances)
    }

    pub async fn find(&self, reader: &Reader, records: &Records) -> Result<(Vec<Found>, Vec<Skipped>)> {
        let examine = async |instance: &Instance| match &instance.meaning {
            Meaning::Object { kind, key, .. } => look(reader, records, *kind, key).await,
            _ => Ok(None),
        };
        let seen: Vec<_> = stream::iter(self.instances()).map(examine).buffered(AT_ONCE).try_collect().await?;
        let (mut found, mut skipped, mut keys) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (instance, seen) in self.instances().zip(seen) {
            let why = match (&instance.meaning, seen) {
                (Meaning::Nothing(why), _) => (*why).to_owned(),
                (Meaning::Part(_), _) => continue,
                (Meaning::Object { key, .. }, None) => format!("{key} no longer exists"),
                (_, Some(Err(why))) => why,
                (_, Some(Ok(object))) if let Some(why) = instance.mismatch(&object) => why,
                (_, Some(Ok(object))) => {
                    if keys.insert(object.key.clone()) {
                        found.push(Found { wishes: instance.wishes(object.kind.name()), ..object });
                    }
                    continue;
                }
            };
            skipped.push(Skipped { what: instance.address.clone(), why });
        }
        for instance in self.instances() {
            if let Meaning::Part(key) = &instance.meaning
                && !keys.contains(key)
            {
                let why = format!("it is part of {key}, which is not imported from this state");
                skipped.push(Skipped { what: instance.address.clone(), why });
            }
        }
        Ok((found, skipped))
    }

    /// The commands that make Terraform forget what is now the stack's.
    pub fn next_steps(&self, taken: &BTreeSet<&Key>) -> String {
        let is_taken = |instance: &&Instance| match &instance.meaning {
            Meaning::Object { key, .. } | Meaning::Part(key) => taken.contains(key),
            Meaning::Nothing(_) => false,
        };
        let mut commands = String::new();
        for (address, instances) in &self.resources {
            let gone: Vec<&String> = instances.iter().filter(is_taken).map(|instance| &instance.address).collect();
            let named = if gone.len() == instances.len() && !gone.is_empty() { vec![address] } else { gone };
            commands.extend(named.into_iter().map(|it| format!("  {} state rm {}\n", self.program, shell_word(it))));
        }
        if commands.is_empty() {
            return commands;
        }
        format!(
            "\nRun these next, and only then delete the old blocks. While its state has them, {} destroys\n\
             the objects whose blocks are gone.\n\n{commands}",
            if self.program == "tofu" { "OpenTofu" } else { "Terraform" }
        )
    }
}
