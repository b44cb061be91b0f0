//! Provisioners, each of which becomes a `run`.

use super::Concern;
use super::attributes::Walk;
use super::code::{self, argument, interpolated};
use super::configuration::{Resource, is_for_destroy};
use super::lifecycle::list;
use super::pass::{Attempt, Pass};
use super::references::{Binding, Scope};
use super::source::Item;
use super::tree::{Entry, Map, Node};

/// Runs its input as Terraform does: from a file, so that a first line of `#!` counts and no command reads the rest.
const RUN_INPUT: &str = r#"f=$(mktemp) && cat >$f && chmod +x $f && $f </dev/null; s=$?; rm -f $f; exit $s"#;
const IN_FOLDER: [&str; 3] = ["\"/bin/sh\"", "\"-c\"", r#""cd \"$0\" && exec \"$@\"""#];
const SSH: [&str; 5] = ["\"ssh\"", "\"-o\"", "\"BatchMode=yes\"", "\"-o\"", "\"StrictHostKeyChecking=accept-new\""];

fn has_agent(resource: &Resource) -> bool {
    let setting = resource.block.get("agent").and_then(|agent| agent.code.as_deref().or(agent.code_of("enabled")));
    resource.kind() == "vm" && setting.is_some_and(|setting| !matches!(setting, "0" | "false"))
}

/// Whether one of a VM's own provisioners runs inside it, and needs the user that cloud-init makes.
pub fn awaits_cloud_init(resource: &Resource, body: &Map) -> bool {
    let is_remote = |provisioner: &Item| provisioner.label(0) != "local-exec";
    has_agent(resource) && body.get("cloud_init").is_some() && resource.provisioners().any(is_remote)
}

struct Provisioner<'p, 'a> {
    pass: &'p mut Pass<'a>,
    resource: &'p Resource,
    block: &'p Item,
    scope: &'p Scope,
    body: &'p mut Map,
}

impl Provisioner<'_, '_> {
    fn value(&mut self, block: &Item, name: &str) -> Attempt<Option<String>> {
        block.get(name).map(|item| self.pass.value_of(item, self.scope)).transpose()
    }

    fn rewrite(&mut self, code: &str) -> Attempt<String> {
        self.pass.rewrite(code, self.block.place, self.scope)
    }

    fn local(&mut self) -> Attempt<()> {
        let command = self.value(self.block, "command")?.ok_or("it has no `command`")?;
        let folder = match self.value(self.block, "working_dir")? {
            Some(folder) => Some(self.pass.rooted(&folder)),
            None => (!self.pass.is_root()).then(|| "path.root".to_owned()),
        };
        let mut arguments = Map::default();
        let mut add = |code: &str| arguments.push(Entry::new("", argument(code)));
        folder.iter().flat_map(|folder| IN_FOLDER.into_iter().chain([folder.as_str()])).for_each(&mut add);
        let interpreter = self.value(self.block, "interpreter")?.unwrap_or_else(|| r#"["/bin/sh", "-c"]"#.to_owned());
        match code::members(&interpreter) {
            Some(members) => members.iter().for_each(|member| add(member)),
            None => arguments.push(Entry { is_spread: true, ..Entry::new("", interpreter) }),
        }
        arguments.push(Entry::new("", argument(&command)));
        self.body.push(Entry::new("args", Node::List(arguments)));
        if let Some(environment) = self.value(self.block, "environment")? {
            self.body.push(Entry::new("env", environment));
        }
        Ok(())
    }

    /// The command for the remote shell, and its input.
    fn remote_command(&mut self) -> Attempt<(String, String)> {
        let block = self.block;
        if block.label(0) == "file" {
            let destination = self.value(block, "destination")?.ok_or("it has no `destination`")?;
            let content = match (block.code_of("content"), block.code_of("source")) {
                (Some(content), _) => content.to_owned(),
                (_, Some(source)) if source.starts_with("local_") && source.ends_with(".filename") => {
                    source.replace(".filename", ".content")
                }
                (_, Some(source)) => format!("file({source})"),
                _ => return Err("it has neither `content` nor `source`".to_owned()),
            };
            let path = match destination.strip_prefix("\"~/") {
                Some(rest) => format!("\"{rest}"),
                None => destination,
            };
            let path = match code::string(&path) {
                Some(text) if !text.contains('\'') => interpolated(&path),
                _ => format!(r#"${{replace({path}, "'", "'\\''")}}"#),
            };
            return Ok((format!("\"cat >'{path}'\""), self.rewrite(&content)?));
        }
        let script = match ["inline", "script", "scripts"].map(|name| block.code_of(name)) {
            [Some(lines), ..] => match code::members(lines).as_deref() {
                Some([only]) => only.clone(),
                _ => format!("join(\"\\n\", {lines})"),
            },
            [_, Some(path), _] => format!("file({path})"),
            _ => return Err("write one `run` for each of its `scripts`".to_owned()),
        };
        Ok((code::quoted(RUN_INPUT), self.rewrite(&script)?))
    }

    /// The VMID of the VM that `host` names, if that has a guest agent.
    fn guest_at(&mut self, host: Option<&str>) -> Attempt<Option<String>> {
        let resources = &self.pass.module().resources;
        let host = host.unwrap_or("self");
        let is_named = |(address, it): &(&String, &Resource)| code::mentions(host, address) && has_agent(it);
        let own = self.resource;
        let follows = own.block.code_of("for_each").and_then(|address| resources.get(address)).is_some_and(has_agent);
        let instance = match resources.iter().find(is_named) {
            Some((address, _)) => {
                let rest = &host[host.find(address.as_str()).unwrap_or_default() + address.len()..];
                let key = rest.find(']').filter(|_| rest.starts_with('[')).map_or("", |end| &rest[..=end]);
                let is_plain = key.matches('[').count() <= 1 && !key.contains('*') && !rest.starts_with(".*");
                is_plain.then(|| format!("{address}{key}"))
            }
            None if follows && code::mentions(host, "each.value") => Some("each.value".to_owned()),
            // A provisioner of a VM names it by its address, and one for the node by a variable.
            None if has_agent(own) && (code::mentions(host, "self") || self.is_own_address(host)) => {
                Some("self".to_owned())
            }
            None => None,
        };
        let Some(instance) = instance else { return Ok(None) };
        let vmid = self.rewrite(&format!("{instance}.vm_id")).or_else(|_| self.rewrite(&format!("{instance}.vmid")))?;
        Ok(Some(vmid))
    }

    /// Whether the VM's block gives it the address that `host` computes.
    fn is_own_address(&self, host: &str) -> bool {
        let host = host.trim_matches('"').trim_start_matches("${").trim_end_matches('}');
        let mut settings =
            self.resource.block.items.iter().filter(|it| ["ipconfig", "initialization"].contains(&&*it.name));
        settings.any(|setting| code::mentions(&setting.text, host))
    }

    fn remote(&mut self) -> Attempt<()> {
        let connection = self.block.get("connection").or(self.resource.block.get("connection"));
        let connection = connection.ok_or("it has no `connection`")?;
        if connection.code_of("type").is_some_and(|protocol| protocol != "\"ssh\"") {
            return Err("pxctl has no WinRM; write it as a `run` in the guest".to_owned());
        }
        let (command, input) = self.remote_command()?;
        let user = match connection.code_of("user") {
            Some("self.ssh_user") => self.resource.block.code_of("ssh_user"),
            user => user,
        };
        let user = self.rewrite(user.unwrap_or("\"root\""))?;
        let arguments = match self.guest_at(connection.code_of("host"))? {
            Some(guest) => {
                self.body.push(Entry::new("guest", guest));
                self.pass.note(Concern::Differs, self.block, "it runs through the guest agent, and not through SSH");
                ["\"su\"", "\"-\"", &user, "\"-c\"", &command].map(str::to_owned).to_vec()
            }
            None => [self.ssh(connection, user)?, vec![command]].concat(),
        };
        self.body.push(Entry::new("args", list(arguments)));
        self.body.push(Entry::new("stdin", input));
        Ok(())
    }

    fn ssh(&mut self, connection: &Item, user: String) -> Attempt<Vec<String>> {
        let mut arguments = SSH.map(str::to_owned).to_vec();
        let mut option = |name: &str, value: String| arguments.extend([code::quoted(name), value]);
        option("-o", "\"ConnectionAttempts=60\"".to_owned());
        option("-l", user);
        if let Some(port) = self.value(connection, "port")? {
            option("-p", port);
        }
        if let Some(bastion) = self.value(connection, "bastion_host")? {
            let user = self.value(connection, "bastion_user")?.map(|user| interpolated(&user) + "@");
            let port = self.value(connection, "bastion_port")?.map(|port| format!(":{}", interpolated(&port)));
            option(
                "-J",
                format!("\"{}{}{}\"", user.unwrap_or_default(), interpolated(&bastion), port.unwrap_or_default()),
            );
        }
        let mut reason = "it runs this machine's `ssh`".to_owned();
        match connection.code_of("private_key").and_then(|key| code::first_argument(key, "file")) {
            Some(path) => {
                let path = self.rewrite(&path)?;
                option("-i", self.pass.rooted(&path));
            }
            None if connection.get("private_key").or(connection.get("password")).is_some() => {
                reason.push_str(", which gets no password or key from the block: give it one in ~/.ssh or its agent");
            }
            None => {}
        }
        self.pass.note(Concern::Differs, self.block, &reason);
        arguments
            .extend(["\"--\"".to_owned(), self.value(connection, "host")?.ok_or("its `connection` has no `host`")?]);
        Ok(arguments)
    }

    fn convert(&mut self) -> Attempt<()> {
        self.pass.unless_rejected(self.block)?;
        match self.block.label(0) {
            "local-exec" => self.local()?,
            "remote-exec" | "file" => self.remote()?,
            other => return Err(format!("pxctl has no `{other}` provisioner")),
        }
        for item in &self.block.items {
            match item.name.as_str() {
                "on_failure" if item.code.as_deref() == Some("continue") => {
                    self.body.push(self.pass.leave_out(
                        Concern::NotConverted,
                        item,
                        "a `run` that fails stops its dependents",
                    ));
                }
                "quiet" => self.body.push(self.pass.leave_out(Concern::NotNeeded, item, "a `run` prints nothing")),
                _ => self
                    .body
                    .close_with(&[item.comments.above.clone(), Vec::from_iter(item.comments.beside.clone())].concat()),
            }
        }
        self.body.close_with(&self.block.closing);
        Ok(())
    }
}

impl Pass<'_> {
    /// One `run` for each provisioner that runs at creation, each after the one before.
    pub fn runs(&mut self, resource: &Resource) -> Attempt<Vec<Entry>> {
        let (block, address) = (&resource.block, resource.block.address());
        let mut runs = Vec::new();
        let mut previous = (resource.kind() != "run").then(|| resource.target());
        for (provisioner, label) in resource.provisioners().zip(&resource.runs) {
            let mut body = Map::default();
            let scope =
                self.add_repetition(block, &Scope::default(), &mut body)?.with("self", Binding::Own(address.clone()));
            Provisioner { pass: self, resource, block: provisioner, scope: &scope, body: &mut body }.convert()?;
            if let Some(section) = resource.section.filter(|section| section.kind == "run") {
                body.absorb(Walk::new(self, section, block, &scope).attributes()?);
            }
            match &previous {
                Some(previous) => body.push(Entry::new("depends_on", list([previous.clone()]))),
                None => self.add_dependencies(&[block], &format!("run.{label}"), &mut body),
            }
            let mut settings = Map::default();
            if resource.kind() == "run" {
                settings = self.lifecycle(resource, &[("triggers".to_owned(), "triggers".to_owned())], &body);
            } else if body.get("guest").is_none() {
                settings.push(Entry::new("replace_with", list([resource.instance(&resource.target())])));
            }
            if !settings.entries.is_empty() {
                body.push(Entry::new("lifecycle", Node::Body(settings)));
            }
            runs.push(Entry::new(format!("run {}", code::quoted(label)), Node::Body(body)).of(provisioner));
            previous = Some(format!("run.{label}"));
        }
        for provisioner in block.all("provisioner").filter(|provisioner| is_for_destroy(provisioner)) {
            runs.push(self.leave_out(Concern::NotConverted, provisioner, "pxctl runs nothing when it destroys"));
        }
        Ok(runs)
    }
}
