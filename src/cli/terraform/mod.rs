//! A state of Terraform or OpenTofu. Values come from the cluster, but for the secrets that it never gives back.

mod providers;
mod work;

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde_json::Value as Json;

use super::failure::{Failure, Result};
use crate::engine::Error;
use crate::engine::import::{ImportOutcome, Meaning, TerraformInstance};
use crate::model::{InstanceKey, Key, decode_text};
use crate::render::shell_word;

/// The managed resources of one state file.
pub struct TerraformState {
    pub instances: Vec<TerraformInstance>,
    resources: Vec<Resource>,
    /// The program that wrote it.
    program: &'static str,
}

struct Resource {
    address: String,
    /// Where its instances are among all.
    instances: Range<usize>,
}

fn instance(resource: &Json, address: &str, json: &Json) -> TerraformInstance {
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
    TerraformInstance {
        address: format!("{address}{suffix}"),
        module: text("module").into(),
        name: text("name").into(),
        key,
        meaning,
        work: work::of(text("type"), json),
        pieces: providers::pieces(text("type"), &json["attributes"]),
        secrets: providers::secrets(text("type"), &json["attributes"]),
    }
}

impl TerraformState {
    /// Reads a file, or stdin for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = if path == Path::new("-") {
            std::io::stdin().read_to_end(&mut bytes)
        } else {
            std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
        };
        read.map_err(|error| Error::io("read", path, error))?;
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
        let is_tofu = |resource: &Json| resource["provider"].as_str().is_some_and(|it| it.contains("opentofu.org"));
        let program = if resources.iter().any(is_tofu) { "tofu" } else { "terraform" };
        let mut state = Self { instances: Vec::new(), resources: Vec::new(), program };
        for resource in resources.iter().filter(|resource| resource["mode"] == "managed") {
            let parts: Vec<&str> =
                ["module", "type", "name"].iter().filter_map(|part| resource[part].as_str()).collect();
            let address = parts.join(".");
            let first = state.instances.len();
            let instances = resource["instances"].as_array().into_iter().flatten();
            state.instances.extend(instances.map(|json| instance(resource, &address, json)));
            state.resources.push(Resource { address, instances: first..state.instances.len() });
        }
        Ok(state)
    }

    /// The commands that make Terraform forget what is now the stack's.
    pub fn next_steps(&self, outcome: &ImportOutcome) -> String {
        let taken: BTreeSet<&Key> = outcome.imported.iter().map(|it| &it.key).chain(&outcome.owned).collect();
        let is_taken = |instance: &&TerraformInstance| match &instance.meaning {
            _ if let Some((_, key)) = outcome.covered.iter().find(|(address, _)| *address == instance.address) => {
                taken.contains(key)
            }
            Meaning::Object { key, .. } | Meaning::Part(key) => taken.contains(key),
            Meaning::Nothing(_) => outcome.handed_over.iter().any(|(address, _)| *address == instance.address),
        };
        let mut commands = String::new();
        for Resource { address, instances } in &self.resources {
            let instances = &self.instances[instances.clone()];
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
