//! The user, password and keys of a VM that has raw cloud-init data. They become one more part of its user data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use sha_crypt::{PasswordHasher, ShaCrypt};

use super::GuestContext;
use super::cloud_init::RAW;
use crate::model::{Digests, Value};
use crate::pve::{Error, Result};
use crate::resource::Desired;
use crate::schema::{Attributes, Problem, is_blank};

pub const USER: &str = "cloud_init.user";
pub const PASSWORD: &str = "cloud_init.password";
const KEYS: &str = "cloud_init.ssh_keys";
const UPGRADE: &str = "cloud_init.upgrade";
pub const PATHS: [&str; 4] = [USER, PASSWORD, KEYS, UPGRADE];

/// Lists are joined, and a text replaces that of the user data. By default a later part would replace whole keys.
const MERGE_RULE: &str = "dict(no_replace,recurse_list,recurse_str)+list(append)+str()";
/// How each format of user data that cloud-init takes begins, apart from MIME.
const FIRST_LINES: [&str; 6] = ["#cloud-config", "#!", "## template:", "#include", "#cloud-boothook", "#part-handler"];
const HASH_PREFIXES: [&str; 5] = ["$1$", "$2a$", "$2y$", "$5$", "$6$"];

/// The attributes among [`PATHS`] that a manifest declares. What a clone inherits does not count.
pub struct Account(Attributes);

impl Account {
    pub fn of(declared: &Attributes) -> Self {
        let mut attributes = Attributes::default();
        for path in PATHS {
            if let Some(value) = declared.get(path).filter(|value| !is_blank(value)) {
                attributes.set(path, value.clone());
            }
        }
        Self(attributes)
    }

    /// Its share of the instance ID, which is empty if nothing is declared. Returns `None` while a value is unknown.
    pub fn identity(&self, digests: &Digests) -> Option<String> {
        let line = |(path, value): (&String, &Value)| match path.as_str() {
            _ if value.awaits().is_some() => None,
            PASSWORD => Some(format!("{path} {}\n", digests.of_value(value))),
            _ => Some(format!("{path} {}\n", value.unmarked().to_redacted_json())),
        };
        self.0.iter().map(line).collect()
    }

    /// The ISO's `user-data`, given the `raw` one. `id` is the instance ID, which `raw` cannot contain.
    pub fn user_data(&self, raw: Option<&str>, id: &str) -> Result<String> {
        if self.0.is_empty() {
            return Ok(raw.unwrap_or("#cloud-config\n").to_owned());
        }
        let mut config = self.cloud_config()?;
        let Some(raw) = raw.filter(|raw| !raw.trim().is_empty()) else {
            return Ok(format!("#cloud-config\n{config:#}\n"));
        };
        config["merge_how"] = json!(MERGE_RULE);
        // cloud-init tells the format of plain text from its first line.
        let first = if is_mime(raw) { raw.trim_start().to_owned() } else { mime_part("text/plain", raw) };
        let second = mime_part("text/cloud-config", &format!("#cloud-config\n{config:#}\n"));
        let header = format!("Content-Type: multipart/mixed; boundary=\"{id}\"\nMIME-Version: 1.0\n");
        Ok(format!("{header}\n--{id}\n{first}\n--{id}\n{second}\n--{id}--\n"))
    }

    /// As with Proxmox's own drive, the image's default user gets the name, the password and the keys.
    fn cloud_config(&self) -> Result<serde_json::Value> {
        let mut config = json!({});
        if [USER, PASSWORD, KEYS].iter().any(|path| self.0.has(path)) {
            config["users"] = json!(["default"]);
        }
        if let Some(name) = self.0.text(USER) {
            config["user"] = json!({ "name": name });
            if name == "root" {
                config["disable_root"] = json!(false);
            }
        }
        if let Some(password) = self.0.text(PASSWORD) {
            config["password"] = json!(hashed(password)?);
            config["chpasswd"] = json!({ "expire": false });
        }
        if self.0.has(KEYS) {
            config["ssh_authorized_keys"] = json!(self.0.texts(KEYS));
        }
        if let Some(upgrade) = self.0.flag(UPGRADE) {
            config["package_upgrade"] = json!(upgrade);
        }
        Ok(config)
    }
}

/// Why the account cannot be added to the raw data, if it cannot.
pub fn problem(resource: &GuestContext, desired: &Desired) -> Option<Problem> {
    let declared = &desired.attributes;
    let path = Account::of(declared).0.keys().next()?.clone();
    let ostype = declared.text("ostype").or_else(|| resource.live()?.attributes.text("ostype"));
    let raw = declared.text(RAW[0]).filter(|_| !desired.lifecycle.ignores(RAW[0])).unwrap_or_default();
    let cause = if ostype.is_some_and(|ostype| ostype.starts_with('w')) {
        "Windows does not take it from raw cloud-init data"
    } else if !raw.trim().is_empty() && !is_mime(raw) && !FIRST_LINES.iter().any(|line| begins(raw, line)) {
        "`user_data` is not for cloud-init: it begins with neither `#cloud-config` nor `#!`"
    } else {
        return None;
    };
    Some(Problem::new(&path, format!("`{path}` cannot be combined, because {cause}")).hint("set it in `user_data`"))
}

fn begins(text: &str, prefix: &str) -> bool {
    text.trim_start().get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

fn is_mime(text: &str) -> bool {
    begins(text, "content-type:") || begins(text, "mime-version:")
}

/// Python's mail parser garbles text beyond ASCII unless it is encoded.
fn mime_part(content_type: &str, text: &str) -> String {
    let lines: Vec<String> = text.as_bytes().chunks(57).map(|line| BASE64_STANDARD.encode(line)).collect();
    let body = lines.join("\n");
    format!("Content-Type: {content_type}; charset=\"utf-8\"\nContent-Transfer-Encoding: base64\n\n{body}")
}

/// Others can read the ISO, so it gets only a hash. Like Proxmox, this leaves a hash as it is.
fn hashed(password: &str) -> Result<String> {
    if HASH_PREFIXES.iter().any(|prefix| password.starts_with(prefix)) && password.matches('$').count() >= 3 {
        return Ok(password.to_owned());
    }
    let hash = ShaCrypt::SHA512.hash_password_with_salt(password.as_bytes(), &rand::random::<[u8; 12]>());
    hash.map(|hash| hash.to_string()).map_err(|error| Error::other(format!("cannot hash the password: {error}")))
}
