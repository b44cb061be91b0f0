//! Where the cluster is and how to log in: the `cluster` block, then pxctl's variables, then the Terraform providers'.
//!
//! Whoever edits a manifest may not be whoever owns the environment's credentials. So with those, the block can choose
//! among the environment's endpoints and add to its certificate check, and do no more.

use std::collections::HashMap;

use url::Url;

use crate::ephemeral::BORROWED;
use crate::model::Value;
use crate::pve::{Credentials, Error, Result, Settings, Trust, parse_fingerprint};
use crate::schema::Attributes;

const PORT: u16 = 8006;
/// The names of a token, a user and a password, for pxctl, bpg's provider and Telmate's.
const LOGINS: [[&str; 3]; 3] = [
    ["PXCTL_TOKEN", "PXCTL_USERNAME", "PXCTL_PASSWORD"],
    ["PROXMOX_VE_API_TOKEN", "PROXMOX_VE_USERNAME", "PROXMOX_VE_PASSWORD"],
    ["PM_API_TOKEN_ID", "PM_USER", "PM_PASS"],
];

/// The variables that hold a login's secret.
pub const SECRETS: [&str; 6] =
    ["PXCTL_TOKEN", "PXCTL_PASSWORD", "PROXMOX_VE_API_TOKEN", "PROXMOX_VE_PASSWORD", "PM_API_TOKEN_SECRET", "PM_PASS"];
const ENDPOINTS: [&str; 3] = ["PXCTL_ENDPOINT", "PROXMOX_VE_ENDPOINT", "PM_API_URL"];

struct Sources<'a> {
    block: &'a Attributes,
    environment: &'a HashMap<String, String>,
}

/// How to connect, given the attributes of the `cluster` block. `connections` is the most for each endpoint.
pub fn settings(block: &Attributes, environment: &HashMap<String, String>, connections: usize) -> Result<Settings> {
    let sources = Sources { block, environment };
    let endpoints = sources.endpoints()?;
    let credentials = sources.credentials()?;
    let declared = match credentials {
        Credentials::Token { .. } => "token",
        Credentials::Password { .. } => "password",
    };
    let trust = if block.text(declared).is_some() && !block.has(BORROWED) {
        sources.first_trust()?
    } else {
        sources.refuse_other_endpoints(&endpoints)?;
        sources.strictest_trust()?
    };
    Ok(Settings { endpoints, credentials, trust, connections })
}

/// The first of the endpoints that the environment names.
pub fn first_endpoint(environment: &HashMap<String, String>) -> Option<&str> {
    let mut texts = ENDPOINTS.iter().filter_map(|name| environment.get(*name));
    texts.find_map(|text| text.split([',', ' ']).find(|word| !word.is_empty()))
}

/// Whether the environment has any login's secret, be it well-formed or not.
pub fn has_credentials(environment: &HashMap<String, String>) -> bool {
    SECRETS.iter().any(|name| environment.get(*name).is_some_and(|text| !text.is_empty()))
}

/// The URL of an endpoint that no manifest names yet, and how to check its certificate. That is never switched off.
pub fn first_contact(
    text: &str,
    fingerprint: Option<&str>,
    environment: &HashMap<String, String>,
) -> Result<(Url, Trust)> {
    let mut block = Attributes::default();
    block.set("insecure", false);
    block.set("fingerprint", Value::list(fingerprint.map(Value::from)));
    let (sources, url) = (Sources { block: &block, environment }, endpoint(text)?);
    sources.refuse_other_endpoints(std::slice::from_ref(&url))?;
    Ok((url, sources.strictest_trust()?))
}

/// The variables whose secrets are for the environment's endpoint alone. None, if it names no endpoint.
pub fn reserved_variables(environment: &HashMap<String, String>) -> &'static [&'static str] {
    let names_endpoint = ENDPOINTS.iter().any(|name| environment.get(*name).is_some_and(|text| !text.is_empty()));
    if names_endpoint { &SECRETS } else { &[] }
}

fn pinned(fingerprints: &[&str]) -> Result<Trust> {
    let pins: Option<_> = fingerprints.iter().copied().map(parse_fingerprint).collect();
    pins.map(Trust::Pinned).ok_or_else(|| Error::other("PXCTL_FINGERPRINT is not 32 pairs of hexadecimal digits"))
}

fn authority(path: &str) -> Result<Trust> {
    let pem = std::fs::read(path).map_err(|error| Error::other(format!("cannot read the CA file {path}: {error}")))?;
    Ok(Trust::Authority(pem))
}

/// A bare host gets Proxmox's port, and a URL may be given as the web UI or another tool spells it.
fn endpoint(text: &str) -> Result<Url> {
    let bare = !text.contains("://");
    let mut url = Url::parse(&if bare { format!("https://{text}") } else { text.to_owned() }).map_err(|error| {
        Error::other(format!("an endpoint is not a URL such as https://pve1.example.net:8006: {error}"))
    })?;
    if url.scheme() != "https" || !url.username().is_empty() || url.password().is_some() {
        return Err(Error::other("an endpoint must start with https://, and hold no user or password"));
    }
    if bare && url.port().is_none() && !text.trim_end_matches('/').ends_with(":443") {
        _ = url.set_port(Some(PORT));
    }
    let path = url.path().trim_end_matches('/').trim_end_matches("/api2/json").to_owned();
    url.set_path(&path);
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

impl<'a> Sources<'a> {
    fn variable(&self, name: &str) -> Option<&'a str> {
        self.environment.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// The words of the first of these variables that is set.
    fn words(&self, names: &[&str]) -> Vec<&'a str> {
        let text = names.iter().find_map(|name| self.variable(name)).unwrap_or_default();
        text.split([',', ' ']).filter(|word| !word.is_empty()).collect()
    }

    fn endpoints(&self) -> Result<Vec<Url>> {
        let texts = [self.block.texts("endpoint"), self.words(&ENDPOINTS)].into_iter().find(|texts| !texts.is_empty());
        let texts = texts.ok_or_else(|| {
            Error::other("no cluster is named: set `cluster.endpoint`, set PXCTL_ENDPOINT, or try --sandbox")
        })?;
        texts.into_iter().map(endpoint).collect()
    }

    fn endpoint_variable(&self) -> Option<&'static str> {
        ENDPOINTS.into_iter().find(|name| self.variable(name).is_some())
    }

    fn refuse_other_endpoints(&self, endpoints: &[Url]) -> Result<()> {
        let Some(variable) = self.endpoint_variable() else { return Ok(()) };
        let allowed: Vec<Url> = self.words(&ENDPOINTS).into_iter().map(endpoint).collect::<Result<_>>()?;
        match endpoints.iter().find(|url| !allowed.contains(url)) {
            None => Ok(()),
            Some(other) => Err(Error::other(format!(
                "`cluster.endpoint` names {other}, and the environment's credentials go only where {variable} says; \
                 if they are meant for both, add it to {variable} or unset that"
            ))),
        }
    }

    fn credentials(&self) -> Result<Credentials> {
        let token = |text: &str, origin: &str| {
            Credentials::token(text)
                .ok_or_else(|| Error::other(format!("{origin} does not have the form user@realm!name=secret")))
        };
        if let Some(text) = self.block.text("token") {
            return token(text, "`cluster.token`");
        }
        let any = |column: usize| LOGINS.iter().find_map(|names| self.variable(names[column]));
        let user = self.block.text("username");
        let password = self.block.text("password");
        if let Some((user, password)) = user.or(any(1)).zip(password.or(any(2))).filter(|_| user.or(password).is_some())
        {
            return Ok(Credentials::password(user, password));
        }
        for [token_name, user, password] in LOGINS {
            match (self.variable(token_name), self.variable(user).zip(self.variable(password))) {
                (Some(id), _) if token_name == "PM_API_TOKEN_ID" => {
                    return token(
                        &format!("{id}={}", self.variable("PM_API_TOKEN_SECRET").unwrap_or_default()),
                        "PM_API_TOKEN_ID with its secret",
                    );
                }
                (Some(text), _) => return token(text, token_name),
                (None, Some((user, password))) => return Ok(Credentials::password(user, password)),
                (None, None) => {}
            }
        }
        Err(Error::other(
            "there are no credentials: set PXCTL_TOKEN to user@realm!name=secret, or PXCTL_USERNAME and PXCTL_PASSWORD",
        ))
    }

    fn declared_trust(&self) -> Result<Option<Trust>> {
        let fingerprints = self.block.texts("fingerprint");
        if !fingerprints.is_empty() {
            return pinned(&fingerprints).map(Some);
        }
        if let Some(path) = self.block.text("ca_file") {
            return authority(path).map(Some);
        }
        Ok((self.block.flag("insecure") == Some(true)).then_some(Trust::Anything))
    }

    fn environment_trust(&self) -> Result<Option<Trust>> {
        let fingerprints = self.words(&["PXCTL_FINGERPRINT"]);
        if !fingerprints.is_empty() {
            return pinned(&fingerprints).map(Some);
        }
        if let Some(path) = self.variable("PXCTL_CA_FILE") {
            return authority(path).map(Some);
        }
        let is_on = |name: &str| matches!(self.variable(name), Some("true" | "1"));
        let is_insecure = is_on("PROXMOX_VE_INSECURE") || is_on("PM_TLS_INSECURE");
        Ok((is_insecure && self.block.flag("insecure") != Some(false)).then_some(Trust::Anything))
    }

    /// For the block's own credentials.
    fn first_trust(&self) -> Result<Trust> {
        match self.declared_trust()? {
            Some(trust) => Ok(trust),
            None => Ok(self.environment_trust()?.unwrap_or(Trust::System)),
        }
    }

    /// For the environment's credentials.
    fn strictest_trust(&self) -> Result<Trust> {
        Ok(match (self.environment_trust()?, self.declared_trust()?) {
            (None, Some(Trust::Anything)) if let Some(variable) = self.endpoint_variable() => {
                return Err(Error::other(format!(
                    "`cluster.insecure` cannot switch off the certificate check of {variable}; \
                     take it out, and pxctl prints the fingerprint to pin"
                )));
            }
            (None, None) => Trust::System,
            (Some(trust), None | Some(Trust::Anything)) | (None | Some(Trust::Anything), Some(trust)) => trust,
            (Some(required), Some(declared)) => Trust::Both(required.into(), declared.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::endpoint;

    #[test]
    fn an_endpoint_may_be_spelt_as_other_tools_do() {
        for text in
            ["pve1.example.net", "https://pve1.example.net:8006/api2/json", "https://pve1.example.net:8006/#v1:0:18"]
        {
            assert_eq!(endpoint(text).unwrap().as_str(), "https://pve1.example.net:8006/", "{text}");
        }
        assert!(
            endpoint("http://pve1.example.net").is_err() && endpoint("https://root:secret@pve1.example.net").is_err()
        );
    }
}
