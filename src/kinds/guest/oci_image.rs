//! What a container gets from its OCI image.
//!
//! Proxmox writes the image's `env` and `entrypoint` over those of the request that makes the container. So pxctl sends
//! neither, and remembers what the new container has. From then on that lies beneath what the manifest declares: it is
//! left out of what is compared, and added to what is written.

use serde::{Deserialize, Serialize};

use super::config::{Config, Options};
use super::{GuestMemory, GuestQuery};
use crate::schema::Attributes;

const ENV: &str = "env";
const ENTRYPOINT: &str = "entrypoint";
const SEPARATOR: &str = "\0";

/// The options that an image has given a container.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageDefaults {
    env: Vec<String>,
    entrypoint: Option<String>,
}

/// Whether a container with these attributes may be made from an OCI image, which is always a plain tar archive.
pub fn is_possible(declared: &Attributes) -> bool {
    declared.text("ostemplate").is_some_and(|template| template.ends_with(".tar"))
}

/// Whether the image decides this attribute at creation.
pub fn sets(path: &str) -> bool {
    [ENV, ENTRYPOINT].contains(&path)
}

fn variables(text: Option<&str>) -> impl Iterator<Item = &str> {
    text.unwrap_or_default().split(SEPARATOR).filter(|variable| !variable.is_empty())
}

fn name_of(variable: &str) -> &str {
    variable.split_once('=').map_or(variable, |(name, _)| name)
}

impl ImageDefaults {
    /// Those of a container, which are taken out of its `config` unless they are declared too.
    pub fn take(query: &GuestQuery, config: &mut Config) -> Option<Self> {
        let defaults = if query.memory.image_unread {
            let env = variables(config.get(ENV)).map(str::to_owned).collect();
            Self { env, entrypoint: config.get(ENTRYPOINT).map(str::to_owned) }
        } else {
            query.memory.image.clone()?
        };
        let declared = query.goal.declared().map(|desired| desired.attributes.clone()).unwrap_or_default();
        for options in std::iter::once(&mut config.options).chain(&mut config.in_force) {
            defaults.remove_from(options, &declared);
        }
        Some(defaults)
    }

    fn remove_from(&self, options: &mut Options, declared: &Attributes) {
        if options.get(ENTRYPOINT) == self.entrypoint.as_ref() && !declared.has(ENTRYPOINT) {
            options.remove(ENTRYPOINT);
        }
        let (env, declared) = (options.remove(ENV), declared.texts(ENV));
        let is_own = |variable: &&str| declared.contains(variable) || !self.env.iter().any(|it| it == variable);
        let own: Vec<&str> = variables(env.as_deref()).filter(is_own).collect();
        if !own.is_empty() {
            options.insert(ENV.to_owned(), own.join(SEPARATOR));
        }
    }

    /// The text to write for an option, given what the manifest makes of it. `None` deletes the option.
    pub fn complete(&self, option: &str, declared: Option<String>) -> Option<String> {
        match option {
            ENTRYPOINT => declared.or_else(|| self.entrypoint.clone()),
            ENV => {
                let own = || variables(declared.as_deref());
                let kept =
                    self.env.iter().map(String::as_str).filter(|it| own().all(|own| name_of(own) != name_of(it)));
                let all: Vec<&str> = kept.chain(own()).collect();
                (!all.is_empty()).then(|| all.join(SEPARATOR))
            }
            _ => declared,
        }
    }

    /// Has to be stored before anything is written over them.
    pub fn remember(&self, memory: &mut GuestMemory) {
        memory.image = Some(self.clone());
        memory.image_unread = false;
    }
}
