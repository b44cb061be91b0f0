//! A database's URL, and connecting to it.

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::pve::Trust;

const DEFAULT_SCHEMA: &str = "pxctl";
/// A connection that says nothing for three times this long is given up, at both ends.
pub const PROBE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    pub(super) schema: String,
    /// Whether the server's certificate is checked, and against which file if not the system's authorities.
    verifies: bool,
    root: Option<String>,
    /// The URL as it was given, without its password.
    public: String,
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

/// `postgres://user:password@host/db?a=b` as the part before `?`, and that part without the password.
fn split_password(text: &str) -> Option<(&str, String)> {
    let (scheme, rest) = text.split_once("://")?;
    let base = rest.split('?').next().unwrap_or(rest);
    let authority = base.split('/').next().unwrap_or(base);
    // An `@` further on means a password with `/` or `?` in it, part of which would pass for the host.
    let is_ambiguous = base[authority.len()..].contains('@')
        || authority.matches('@').count() > 1
        || !authority.contains('@') && authority.contains(':') && rest.contains('@');
    let public = match base.split_once('@') {
        Some((login, place)) => format!("{scheme}://{}@{place}", login.split(':').next().unwrap_or(login)),
        None => format!("{scheme}://{base}"),
    };
    (!is_ambiguous).then(|| (&text[..scheme.len() + 3 + base.len()], public))
}

impl Database {
    /// The message never quotes the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
            return Err("a state is a file, or a URL that starts with postgres://".to_owned());
        }
        let (base, public) = split_password(text)
            .ok_or("in the database's URL, write `@`, `/` and `?` in a user or password as %40, %2F and %3F")?;
        let (mut schema, mut mode, mut root) = (DEFAULT_SCHEMA.to_owned(), None, None);
        let (mut passed_on, mut shown) = (Vec::new(), Vec::new());
        for pair in text[base.len()..].trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            match decoded(name).as_str() {
                "schema" => schema = decoded(value),
                "sslmode" => mode = Some(decoded(value)),
                "sslrootcert" => root = Some(decoded(value)),
                _ => passed_on.push(pair),
            }
            shown.extend((decoded(name) != "password").then_some(pair));
        }
        if schema.is_empty() || schema.len() > 63 || !schema.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err("the `schema` in the database's URL takes up to 63 letters, digits and `_`".to_owned());
        }
        let join = |base: &str, pairs: &[&str]| match pairs {
            [] => base.to_owned(),
            _ => format!("{base}?{}", pairs.join("&")),
        };
        let mut config: Config =
            join(base, &passed_on).parse().map_err(|error| format!("the database's URL: {}", super::cause(&error)))?;
        if config.get_hosts().is_empty() {
            return Err("the database's URL names no host".to_owned());
        }
        let is_near =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(|ip| ip.is_loopback());
        let (ssl_mode, verifies) = match mode.as_deref() {
            None if is_near && root.is_none() => (SslMode::Prefer, false),
            None | Some("verify-full" | "verify-ca") => (SslMode::Require, true),
            Some("require") => (SslMode::Require, root.is_some()),
            Some("prefer" | "allow") => (SslMode::Prefer, false),
            Some("disable") => (SslMode::Disable, false),
            Some(_) => return Err("the `sslmode` is one of verify-full, require, prefer and disable".to_owned()),
        };
        let patience = config.get_connect_timeout().copied().unwrap_or(PROBE);
        config.ssl_mode(ssl_mode).connect_timeout(patience).keepalives_idle(PROBE).keepalives_interval(PROBE);
        config.keepalives_retries(2);
        let (root, public) = (root.filter(|root| root != "system"), join(&public, &shown));
        Ok(Self { config, schema, verifies, root, public })
    }

    /// The URL without its password.
    pub fn public(&self) -> &str {
        &self.public
    }

    pub fn password(&self) -> Option<String> {
        self.config.get_password().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn set_password(&mut self, password: &str) {
        self.config.password(password);
    }

    pub(super) fn tls(&self) -> Result<ClientConfig, String> {
        let trust = match &self.root {
            _ if !self.verifies => Trust::Anything,
            None => Trust::System,
            Some(path) => {
                Trust::Authority(std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?)
            }
        };
        trust.client_config().map_err(|error| error.to_string())
    }
}

/// Without its user and options.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = self.public.split('?').next().unwrap_or_default();
        let place = base.rsplit_once('@').or(base.split_once("://")).map_or(base, |(_, place)| place);
        write!(f, "postgres://{place}")?;
        if self.schema == DEFAULT_SCHEMA { Ok(()) } else { write!(f, "?schema={}", self.schema) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_in_neither_the_public_url_nor_an_error() {
        for (text, public) in [
            ("postgres://ops:hunter2@db.example/px?sslmode=require", "postgres://ops@db.example/px?sslmode=require"),
            ("postgresql://db.example:5433/px?password=hunter2&user=ops", "postgresql://db.example:5433/px?user=ops"),
        ] {
            let database = Database::parse(text).unwrap();
            assert_eq!((database.public(), database.password().as_deref()), (public, Some("hunter2")));
        }
        for text in ["ops:a/hunter2@db/px", "ops:a@hunter2@db/px", "ops:1?hunter2@db/px", "ops:hunter2@db:x/px"] {
            let error = Database::parse(&format!("postgres://{text}")).err().unwrap();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn only_a_database_on_this_machine_goes_unverified_by_default() {
        for (text, mode, verifies) in [
            ("db.example/px", SslMode::Require, true),
            ("localhost,db.example/px", SslMode::Require, true),
            ("localhost/px?hostaddr=192.0.2.1", SslMode::Require, true),
            ("127.0.0.1/px", SslMode::Prefer, false),
            ("127.0.0.1/px?sslrootcert=ca.pem", SslMode::Require, true),
            ("db.example/px?sslmode=require", SslMode::Require, false),
        ] {
            let database = Database::parse(&format!("postgres://{text}")).unwrap();
            assert_eq!((database.config.get_ssl_mode(), database.verifies), (mode, verifies), "{text}");
        }
    }
}
