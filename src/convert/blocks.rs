//! A module's top-level blocks other than its resources: variables, locals, outputs, calls and the provider.

use super::attributes::Walk;
use super::checks::is_condition;
use super::configuration::Repetition;
use super::pass::{Attempt, Pass, StandIn};
use super::references::Scope;
use super::source::Item;
use super::tree::{Entry, Map, Node};
use super::{Concern, code, finish, table};

/// A value that Terraform named with one of these is taken to be a secret.
const SECRET_WORDS: &[&str] = &["secret", "password", "passwd", "token", "private", "sops", "vault", "random_"];
const LONGEST_STACK_NAME: usize = 64;

fn is_proxmox_provider(block: &Item) -> bool {
    let has = |name| block.get(name).is_some();
    block.name == "provider"
        && (block.label(0).contains("proxmox")
            || has("pm_api_url")
            || ["bpg", "telmate", "pve"].contains(&block.label(0)))
}

fn block_like(item: &Item, body: Map) -> Entry {
    let header = std::iter::once(item.name.clone()).chain(item.labels.iter().map(|label| code::quoted(label)));
    Entry::new(header.collect::<Vec<_>>().join(" "), Node::Body(body)).of(item)
}

impl<'a> Pass<'a> {
    pub fn convert_module(&mut self) {
        self.used_snippets.clear();
        self.check_names.clear();
        let first = self.outcome.manifests.len();
        for index in &self.module().files {
            let file = &self.configuration.files[*index].blocks;
            let mut manifest = Map::default();
            for block in &file.items {
                self.subject = block.address();
                manifest.entries.extend(self.top_level(block));
            }
            manifest.close_with(&file.closing);
            self.outcome.manifests.push((*index, manifest));
        }
        for (address, snippet) in self.module().resources.iter().filter(|(_, resource)| resource.is_snippet()) {
            if self.is_available(address) && !self.used_snippets.contains(address) {
                let reason = format!(
                    "its file stays on the node, and pxctl does not upload it. Give `{}.data` to a VM as `cloud_init.user_data`",
                    snippet.target()
                );
                self.note_at(Concern::Differs, snippet.block.place, address.clone(), &reason);
            }
        }
        let mut additions = self.new_variables();
        let files = &self.configuration.files;
        let manifests = &mut self.outcome.manifests[first..];
        let named = |stem: &str| {
            manifests.iter().position(|(file, _)| files[*file].path.file_stem().is_some_and(|it| it == stem))
        };
        let (main, variables) =
            (named("main").unwrap_or_default(), named("variables").or(named("main")).unwrap_or_default());
        manifests[variables].1.entries.append(&mut additions);
        if self.index == self.configuration.root() {
            let name = self
                .configuration
                .out
                .file_name()
                .map(|name| code::name_from(&name.to_string_lossy()).replace('_', "-"));
            let name: String =
                name.filter(|it| !it.is_empty()).unwrap_or("main".into()).chars().take(LONGEST_STACK_NAME).collect();
            manifests[main].1.entries.insert(0, Entry::new("stack", code::quoted(&name)));
        }
    }

    fn new_variables(&mut self) -> Vec<Entry> {
        let interface = self.interfaces[self.index].clone();
        let variable = |name: &str, body| Entry::new(format!("variable \"{name}\""), Node::Body(Map { entries: body }));
        let mut variables = Vec::new();
        for StandIn { name, original, place } in interface.stand_ins {
            let mut body = vec![Entry::new("description", code::quoted(&format!("What {original} was in Terraform.")))];
            if SECRET_WORDS.iter().any(|word| original.contains(word)) {
                body.push(Entry::new("sensitive", "true"));
            }
            variables.push(variable(&name, body));
            if self.is_root() {
                self.note_at(Concern::NeedsValue, place, format!("var.{name}"), &format!("it stands for {original}"));
            }
        }
        if interface.has_secrets && !self.is_root() {
            let description = code::quoted("What the paths of this module's secrets start with.");
            variables.push(variable(
                "secret_prefix",
                vec![Entry::new("description", description), Entry::new("type", "string")],
            ));
        }
        variables
    }

    fn top_level(&mut self, block: &'a Item) -> Vec<Entry> {
        let not_needed = |pass: &mut Self, reason: &str| Ok(pass.leave_out(Concern::NotNeeded, block, reason));
        let converted = match block.name.as_str() {
            "resource" | "data" => return self.resource_block(block),
            "variable" => self.attempt(|pass| pass.variable(block)),
            "locals" => Ok(self.locals(block)),
            "output" => match self.attempt(|pass| pass.output(block)) {
                Ok(output) => return [vec![output], self.output_checks(block)].concat(),
                failed => failed,
            },
            "check" => match self.check_block(block) {
                Ok(checks) => return checks,
                Err(reason) => Err(reason),
            },
            "module" => self.attempt(|pass| pass.call(block)),
            "terraform" if block.get("backend").or(block.get("cloud")).is_some() => {
                Err("say where pxctl keeps its state with --state, which takes s3:// and postgres:// too".to_owned())
            }
            "terraform" => not_needed(self, "pxctl has no providers to declare"),
            "provider" if self.own_provider().is_some_and(|own| own.place == block.place) => self.cluster(block),
            "provider" if is_proxmox_provider(block) => Err("a stack has one `cluster`, in its root module".to_owned()),
            "provider" => Err("it is another provider's, and can stay with Terraform".to_owned()),
            "moved" => {
                self.unless_rejected(block).and_then(|()| self.destination(self.index, block)).map(|(.., former)| {
                    Entry::comment(
                        [block.comments.above.clone(), vec![format!("# The move from {former} is a `moved_from`.")]]
                            .concat(),
                    )
                })
            }
            "import" => not_needed(self, "`pxctl import --from-tfstate` takes all that Terraform has imported"),
            _ => Err("pxctl has no such block".to_owned()),
        };
        vec![converted.unwrap_or_else(|reason| {
            self.drop(self.index, &block.address());
            self.leave_out(Concern::NotConverted, block, &reason)
        })]
    }

    /// The provider block of the cluster that the stack is for.
    fn own_provider(&self) -> Option<&'a Item> {
        let providers =
            || self.configuration.blocks(self.configuration.root()).filter(|block| is_proxmox_provider(block));
        providers().find(|provider| provider.get("alias").is_none()).or_else(|| providers().next())
    }

    /// Fails if `provider`, such as `proxmox.other`, may be another cluster.
    pub fn require_own_cluster(&self, provider: Option<&str>) -> Attempt<()> {
        let Some((_, alias)) = provider.and_then(|provider| provider.split_once('.')) else { return Ok(()) };
        let endpoint = |provider: &'a Item| provider.code_of("endpoint").or(provider.code_of("pm_api_url"));
        let mut providers =
            self.configuration.blocks(self.configuration.root()).filter(|block| is_proxmox_provider(block));
        let named = providers.find(|block| block.code_of("alias") == Some(&code::quoted(alias)));
        match named.zip(self.own_provider()) {
            Some((named, own)) if named.get("for_each").is_none() && endpoint(named) == endpoint(own) => Ok(()),
            _ => Err(format!("its provider `{alias}` may be another cluster, which needs a stack of its own")),
        }
    }

    fn cluster(&mut self, block: &Item) -> Attempt<Entry> {
        self.unless_rejected(block)?;
        let section = table::section("provider", "proxmox").ok_or("pxctl has no such provider")?;
        let mut body = Walk::new(self, section, block, &Scope::default()).attributes()?;
        finish::cluster(&mut body);
        Ok(Entry::new("cluster", Node::Body(body)).of(block))
    }

    fn variable(&mut self, block: &Item) -> Attempt<Entry> {
        self.unless_rejected(block)?;
        if self.is_dropped(self.index, &block.address()) {
            return Err("the value that it is given is not converted".to_owned());
        }
        let mut body = Map::default();
        for item in &block.items {
            let entry = self.unless_rejected(item).and_then(|()| match (item.name.as_str(), item.code.as_deref()) {
                ("type", Some(bare @ ("list" | "map" | "set"))) => {
                    Ok(Entry::new("type", format!("{bare}(any)")).of(item))
                }
                ("type" | "description" | "sensitive" | "nullable", Some(code)) => {
                    Ok(Entry::new(&item.name, code).of(item))
                }
                ("default", Some(code)) => Ok(Entry::new("default", self.relocated(code)).of(item)),
                ("ephemeral", Some(code)) if block.get("sensitive").is_none() => {
                    Ok(Entry::new("sensitive", code).of(item))
                }
                ("validation", None) => self.validation(item),
                _ => Err("a variable of pxctl has no such setting".to_owned()),
            });
            body.push(entry.unwrap_or_else(|reason| self.leave_out(Concern::NotConverted, item, &reason)));
        }
        body.close_with(&block.closing);
        Ok(block_like(block, body))
    }

    fn validation(&mut self, block: &Item) -> Attempt<Entry> {
        let mut body = Map::default();
        for item in &block.items {
            body.push(Entry::new(&item.name, self.value_of(item, &Scope::default())?).of(item));
        }
        body.close_with(&block.closing);
        Ok(block_like(block, body))
    }

    /// The value of a local, an output or a module's input, which `module` knows as `address`. If a Proxmox resource
    /// needs one that cannot be converted, a variable takes its place.
    fn add_value(
        &mut self,
        item: &Item,
        (module, address): (usize, &str),
        scope: &Scope,
        into: &mut Map,
    ) -> Attempt<()> {
        let scope = Scope { is_needed: self.is_needed(module, address), ..scope.clone() };
        match self.attempt(|pass| pass.value_of(item, &scope)) {
            Ok(value) => into.push(Entry::new(&item.name, value).of(item)),
            Err(reason) if scope.is_needed => {
                into.push(self.leave_out(Concern::NotConverted, item, &reason));
                let original =
                    if module == self.index { address.to_owned() } else { format!("{}.{}", self.subject, item.name) };
                let name = original.split_once('.').map_or("", |(_, name)| name);
                into.push(Entry::new(&item.name, self.stand_in(name, &original, item.place)));
            }
            Err(reason) => {
                self.drop(module, address);
                return Err(reason);
            }
        }
        Ok(())
    }

    fn locals(&mut self, block: &Item) -> Entry {
        let mut body = Map::default();
        for item in &block.items {
            if let Err(reason) =
                self.add_value(item, (self.index, &format!("local.{}", item.name)), &Scope::default(), &mut body)
            {
                body.push(self.leave_out(Concern::NotConverted, item, &reason));
            }
        }
        body.close_with(&block.closing);
        block_like(block, body)
    }

    fn output(&mut self, block: &Item) -> Attempt<Entry> {
        self.unless_rejected(block)?;
        let mut body = Map::default();
        for item in block.items.iter().filter(|item| !is_condition(item)) {
            match (item.name.as_str(), item.code.as_deref()) {
                ("value", _) => self.add_value(item, (self.index, &block.address()), &Scope::default(), &mut body)?,
                ("description" | "sensitive", Some(code)) => body.push(Entry::new(&item.name, code).of(item)),
                _ => body.push(self.leave_out(Concern::NotConverted, item, "an output of pxctl has no such setting")),
            }
        }
        body.close_with(&block.closing);
        Ok(block_like(block, body))
    }

    fn call(&mut self, block: &Item) -> Attempt<Entry> {
        self.unless_rejected(block)?;
        let name = block.label(0);
        let call = self.module().calls.get(name).ok_or("its source is not a local folder: copy the module into one")?;
        let called = &self.configuration.modules[call.module];
        let providers = block.code_of("providers").and_then(code::entries).unwrap_or_default();
        for (_, provider) in providers.iter().filter(|(_, provider)| provider.starts_with("proxmox")) {
            self.require_own_cluster(Some(provider))?;
        }
        let way = pathdiff::diff_paths(
            self.configuration.out.join(&called.output),
            self.configuration.out.join(&self.module().output),
        );
        let way = way.unwrap_or_default().to_string_lossy().into_owned();
        let source = Entry::new("source", code::quoted(&if way.starts_with("..") { way } else { format!("./{way}") }));
        let mut body = Map { entries: vec![block.get("source").map_or(source.clone(), |item| source.of(item))] };
        let is_needed = called.has_proxmox_resources || self.is_needed(self.index, &block.address());
        let scope = self.add_repetition(block, &Scope { is_needed, ..Scope::default() }, &mut body)?;
        self.add_dependencies(&[block], &block.address(), &mut body);

        let mut inputs = Map::default();
        for item in &block.items {
            let variable = format!("var.{}", item.name);
            let result = match item.name.as_str() {
                "source" | "count" | "for_each" | "depends_on" => Ok(()),
                "providers" | "version" => {
                    body.push(self.leave_out(Concern::NotNeeded, item, "a stack has one cluster, and no versions"));
                    Ok(())
                }
                _ => self.add_value(item, (call.module, &variable), &scope, &mut inputs).and_then(|()| {
                    if !self.is_dropped(call.module, &variable) {
                        return Ok(());
                    }
                    inputs.entries.pop();
                    Err("the variable is not converted".to_owned())
                }),
            };
            if let Err(reason) = result {
                inputs.push(self.leave_out(Concern::NotConverted, item, &reason));
            }
        }
        self.add_new_inputs(block, call.module, &mut inputs);
        inputs.close_with(&block.closing);
        if !inputs.entries.is_empty() {
            let mut inputs = Entry::new("inputs", Node::Map(inputs));
            inputs.comments.follows_blank_line = true;
            body.push(inputs);
        }
        Ok(block_like(block, body))
    }

    /// Passes a module the variables that its conversion has added.
    fn add_new_inputs(&mut self, call: &Item, module: usize, inputs: &mut Map) {
        let (interface, key) = (self.interfaces[module].clone(), Repetition::of(call).key());
        for StandIn { name, original, place } in interface.stand_ins {
            let each = if key.is_some() { "[KEY]" } else { "" };
            let variable = self.stand_in(
                &format!("{} {name}", call.label(0)),
                &format!("{}{each}.{original}", call.address()),
                place,
            );
            inputs.push(Entry::new(name, key.map_or(variable.clone(), |key| format!("{variable}[{key}]"))));
        }
        if interface.has_secrets {
            let key = key.map(|key| format!("${{{key}}}.")).unwrap_or_default();
            inputs.push(Entry::new("secret_prefix", format!("\"{}{}.{key}\"", self.secret_prefix(), call.label(0))));
        }
    }
}
