//! Where the cluster is and how to log in: the `cluster` block, then pxctl's variables, then the Terraform providers'.

use std::collections::HashMap;

use url::Url;

use crate::pve::{Credentials, Error, Result, Settings, Trust, parse_fingerprint};
use crate::schema::Leaves;

const PORT: u16 = 8006;
/// The names of a token, a user and a password, for pxctl, bpg's provider and Telmate's.
const LOGINS: [[&str; 3]; 3] = [
    ["PXCTL_TOKEN", "PXCTL_USERNAME", "PXCTL_PASSWORD"],
    ["PROXMOX_VE_API_TOKEN", "PROXMOX_VE_USERNAME", "PROXMOX_VE_PASSWORD"],
    ["PM_API_TOKEN_ID", "PM_USER", "PM_PASS"],
];

struct Sources<'a> {
    block: &'a Leaves,
    environment: &'a HashMap<String, String>,
}

pub fn settings(block: &Leaves, environment: &HashMap<String, String>, connections: usize) -> Result<Settings> {
    let sources = Sources { block, environment };
    Ok(Settings {
        endpoints: sources.endpoints()?,
        credentials: sources.credentials()?,
        trust: sources.trust()?,
        connections,
    })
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

    fn list(&self, path: &str, names: &[&str]) -> Vec<&'a str> {
        let stated = self.block.texts(path);
        let given =
            names.iter().find_map(|name| self.variable(name)).into_iter().flat_map(|text| text.split([',', ' ']));
        if stated.is_empty() { given.filter(|word| !word.is_empty()).collect() } else { stated }
    }

    fn endpoints(&self) -> Result<Vec<Url>> {
        match self.list("endpoint", &["PXCTL_ENDPOINT", "PROXMOX_VE_ENDPOINT", "PM_API_URL"]) {
            none if none.is_empty() => {
                Err(Error::other("no cluster is named: state `cluster.endpoint`, set PXCTL_ENDPOINT, or try --sandbox"))
            }
            texts => texts.into_iter().map(endpoint).collect(),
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
        let (user, password) = (self.block.text("username"), self.block.text("password"));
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

    fn trust(&self) -> Result<Trust> {
        let stated = ["fingerprint", "ca_file"].iter().any(|path| self.block.has(path))
            || self.block.flag("insecure") == Some(true);
        let variable = |name: &str| self.variable(name).filter(|_| !stated);
        let pins = self.list("fingerprint", if stated { &[] } else { &["PXCTL_FINGERPRINT"] });
        if !pins.is_empty() {
            let pins: Option<_> = pins.into_iter().map(parse_fingerprint).collect();
            return pins
                .map(Trust::Pinned)
                .ok_or_else(|| Error::other("PXCTL_FINGERPRINT is not 32 pairs of hexadecimal digits"));
        }
        if let Some(path) = self.block.text("ca_file").or(variable("PXCTL_CA_FILE")) {
            return std::fs::read(path)
                .map(Trust::Authority)
                .map_err(|error| Error::other(format!("cannot read the CA file {path}: {error}")));
        }
        let allowed = ["PROXMOX_VE_INSECURE", "PM_TLS_INSECURE"]
            .into_iter()
            .filter_map(variable)
            .any(|text| matches!(text, "true" | "1"));
        Ok(if self.block.flag("insecure").unwrap_or(allowed) { Trust::Anything } else { Trust::System })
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
