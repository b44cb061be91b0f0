//! Taking the secrets out of a recording. Proxmox returns several in clear.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use url::Url;

use super::Recording;
use super::rows::text;
use crate::sandbox::state::guest::GuestType;
use crate::sandbox::text::{MASK, join, percent_decode};

/// Cleans a text of the secrets that only the caller knows.
pub type Scrub<'a> = &'a dyn Fn(&str) -> String;

/// How Proxmox itself shows a cloud-init password.
const MASKED_PASSWORD: &str = "**********";
const MASK_IN_BASE64: &str = "Kioq";
/// Options that are secret as a whole, wherever they are.
const SECRETS: [&str; 9] = [
    "client-key",
    "encryption-key",
    "http_proxy",
    "keyring",
    "keys",
    "master-pubkey",
    "otel-headers",
    "password",
    "token",
];
/// Options in which people write whatever they like.
const FREE_TEXTS: [&str; 9] =
    ["args", "comment", "comments", "comments6", "description", "entrypoint", "notes", "options", "options6"];
/// Columns that say which object a row is. A secret can be part of one only by chance.
const NAMES: [&str; 14] = [
    "content",
    "fingerprint",
    "format",
    "iface",
    "node",
    "pem",
    "pid",
    "repoid",
    "status",
    "storage",
    "type",
    "version",
    "vmid",
    "volid",
];
/// The comment by which a stack marks its guests. Anyone who sees the guest sees it, and plans depend on it.
const MARKER: &str = "<!-- pxctl ";

/// A word such as `password`, and the value that follows it.
static LABELLED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let word = "(?:passw(?:or)?d|passphrase|secret|token|psk|api[_-]?key)";
    Regex::new(&format!(r#"(?i)({word}["']?[ \t]*[:=][ \t]*|-{word}[ \t]+)("[^"]*"|'[^']*'|\S+)"#)).ok()
});

fn without_labelled(text: &str) -> String {
    LABELLED.as_ref().map_or(MASK.to_owned(), |pattern| pattern.replace_all(text, format!("${{1}}{MASK}")).into_owned())
}

/// A list of `NAME=VALUE` with only its names.
fn names_only(list: &str, separator: &str) -> String {
    let masked = |item: &str| match item.split_once('=') {
        // What ends in `=` may be the last line of a value in Base64.
        Some((name, value)) if value.contains(|c: char| c != '=' && !c.is_whitespace() && c != '"') => {
            format!("{name}={MASK}")
        }
        _ if item.is_empty() => String::new(),
        _ => MASK.to_owned(),
    };
    join(list.split(separator).map(masked), separator)
}

/// A property string with another value for one of its keys.
fn with_property(text: &str, key: &str, value: &str) -> String {
    let replaced = |part: &str| match part.split_once('=') {
        Some((own, _)) if own == key => format!("{key}={value}"),
        _ => part.to_owned(),
    };
    join(text.split(',').map(replaced), ",")
}

/// Many services take their webhooks' secret as a part of the path.
fn host_only(url: &str) -> String {
    match Url::parse(url) {
        Ok(parsed) if parsed.path() == "/" && parsed.query().is_none() => url.to_owned(),
        Ok(parsed) => format!("{}/{MASK}", parsed.origin().ascii_serialization()),
        Err(_) => MASK.to_owned(),
    }
}

/// Cleans one reply.
struct Cleaner<'a> {
    key: &'a str,
    scrub: Scrub<'a>,
    /// The options that have lost something.
    touched: BTreeSet<String>,
}

impl Cleaner<'_> {
    fn is_below(&self, path: &str) -> bool {
        self.key.starts_with(path)
    }

    fn text(&self, option: &str, text: &str) -> String {
        let is_webhook = self.is_below("/cluster/notifications/endpoints/webhook");
        let is_drive = GuestType::Vm.names_volume(option) || GuestType::Container.names_volume(option);
        let scrub = self.scrub;
        match option {
            _ if text.is_empty() || NAMES.contains(&option) => text.to_owned(),
            _ if SECRETS.contains(&option) => MASK.to_owned(),
            "cipassword" => MASKED_PASSWORD.to_owned(),
            "env" => names_only(text, "\0"),
            _ if option.starts_with("lxc.environment") => names_only(text, "\0"),
            "key" if self.is_below("/cluster/sdn/") => MASK.to_owned(),
            "data" if self.is_below("/cluster/acme/plugins") => names_only(text, "\n"),
            "tfa" => with_property(text, "key", MASK),
            "header" if is_webhook => with_property(text, "value", MASK_IN_BASE64),
            "body" if is_webhook => MASK_IN_BASE64.to_owned(),
            "url" if is_webhook => scrub(&host_only(text)),
            "sshkeys" if scrub(&percent_decode(text)) != percent_decode(text) => MASK.to_owned(),
            _ if is_drive => text.split_once(',').map_or(text.to_owned(), |(id, rest)| format!("{id},{}", scrub(rest))),
            _ if FREE_TEXTS.contains(&option) || option.starts_with("lxc.") => self.free_text(text),
            _ => scrub(text),
        }
    }

    fn free_text(&self, text: &str) -> String {
        let clean = |text: &str| without_labelled(&(self.scrub)(text));
        let marked = text.split_once(MARKER).and_then(|(before, rest)| Some((before, rest.split_once("-->")?)));
        match marked {
            Some((before, (marker, after))) => format!("{}{MARKER}{marker}-->{}", clean(before), self.free_text(after)),
            None => clean(text),
        }
    }

    /// An archive's config, as its file has it.
    fn config_file(&mut self, file: &str) -> String {
        let mut lines = Vec::new();
        for line in file.lines() {
            let cleaned = match (line.strip_prefix('#'), line.split_once(": ")) {
                (Some(notes), _) => {
                    let notes = percent_decode(notes);
                    let cleaned = self.free_text(&notes);
                    if cleaned == notes { line.to_owned() } else { format!("#{}", cleaned.replace('%', "%25")) }
                }
                (None, Some((option, value))) => format!("{option}: {}", self.text(option, value)),
                (None, None) => line.to_owned(),
            };
            if cleaned != line {
                self.touched.insert("config".to_owned());
            }
            lines.push(cleaned + "\n");
        }
        lines.concat()
    }

    fn value(&mut self, option: &str, value: &mut Value) {
        match value {
            Value::String(file) if self.key.contains("/vzdump/extractconfig") => *file = self.config_file(file),
            Value::String(text) => {
                let cleaned = self.text(option, text);
                if cleaned != *text && option != "cipassword" {
                    self.touched.insert(option.to_owned());
                }
                *text = cleaned;
            }
            Value::Number(number) if self.text(option, &number.to_string()) == MASK => {
                self.touched.insert(option.to_owned());
                *value = MASK.into();
            }
            // A container's raw lines are pairs of a name and a value.
            Value::Array(lines) if option == "lxc" => {
                for line in lines {
                    let name = line[0].as_str().unwrap_or_default().to_owned();
                    line.get_mut(1).into_iter().for_each(|value| self.value(&name, value));
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(option, item)),
            // Each option of a guest is a row, with the value in force and the one that is pending.
            Value::Object(_) if self.key.ends_with("/pending") => {
                let name = text(value, "key");
                for column in ["value", "pending"] {
                    value.get_mut(column).into_iter().for_each(|value| self.value(&name, value));
                }
            }
            Value::Object(members) => members.iter_mut().for_each(|(name, member)| self.value(name, member)),
            _ => {}
        }
    }
}

impl Recording {
    /// Masks what Proxmox shows of secrets, and whatever `scrub` takes for one. Returns the places that have lost something.
    pub fn withhold_secrets(&mut self, scrub: Scrub) -> Vec<String> {
        let mut places = Vec::new();
        for (key, data) in &mut self.replies {
            let mut cleaner = Cleaner { key, scrub, touched: BTreeSet::new() };
            cleaner.value(if key.ends_with("#changes") { "options" } else { "" }, data);
            if !cleaner.touched.is_empty() {
                places.push(format!("{key}: {}", join(&cleaner.touched, ", ")));
            }
        }
        for refusal in self.refusals.values_mut() {
            refusal.message = scrub(&refusal.message);
        }
        places
    }
}
