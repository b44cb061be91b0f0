//! A database's URL, and connecting to it.

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use url::{Position, Url};

use super::tls::{Check, Tls};

const DEFAULT_SCHEMA: &str = "pxctl";
/// A connection that says nothing for three times this long is given up, at both ends.
pub const PROBE: Duration = Duration::from_secs(10);

/// Where a PostgreSQL state is, and how to connect to it.
#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    pub(super) schema: String,
    pub(super) tls: Tls,
    /// The URL without its password.
    public: Url,
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

/// Refuses a URL in which part of a password could pass for the host, the database or an option.
fn parse_url(text: &str) -> Result<Url, String> {
    const ESCAPES: &str = "write `@`, `/`, `?` and `#` in a user, password or option as %40, %2F, %3F and %23";
    if !["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
        return Err("a state is a file, or a URL that starts with postgres:// or s3://".to_owned());
    }
    let url = Url::parse(text).map_err(|error| format!("the database's URL is not valid ({error}); {ESCAPES}"))?;
    if url[Position::BeforePath..].contains(['@', '#']) {
        return Err(format!("in the database's URL, {ESCAPES}"));
    }
    Ok(url)
}

/// The `NAME=VALUE` options as they are written. `Url::query_pairs` would turn a `+` in a password into a space.
fn options(url: &Url) -> impl Iterator<Item = &str> {
    url.query().unwrap_or_default().split('&').filter(|option| !option.is_empty())
}

/// The decoded value of `option`, if it has this name.
fn value_of(option: &str, name: &str) -> Option<String> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let (key, value) = option.split_once('=').unwrap_or((option, ""));
    (decoded(key) == name).then(|| decoded(value).into_owned())
}

fn without_options(url: &Url, names: &[&str]) -> Url {
    let is_kept = |option: &&str| names.iter().all(|name| value_of(option, name).is_none());
    let query = options(url).filter(is_kept).collect::<Vec<_>>().join("&");
    let mut url = url.clone();
    url.set_query(if query.is_empty() { None } else { Some(&query) });
    url
}

impl Database {
    /// Reads a `postgres://` URL. An error never quotes it, since it may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = parse_url(text)?;
        let option = |name| options(&url).filter_map(|option| value_of(option, name)).last();
        let schema = option("schema").unwrap_or_else(|| DEFAULT_SCHEMA.to_owned());
        let mode = option("sslmode");
        let root = option("sslrootcert");
        if schema.is_empty() || schema.len() > 63 || !schema.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err("the `schema` in the database's URL takes up to 63 letters, digits and `_`".to_owned());
        }
        if option("gssencmode").is_some_and(|mode| !matches!(mode.as_str(), "disable" | "prefer")) {
            return Err("pxctl has no GSSAPI, so the `gssencmode` is disable or prefer".to_owned());
        }
        let identity = match (option("sslcert"), option("sslkey")) {
            (Some(certificate), key) => Some((certificate.clone(), key.unwrap_or(certificate))),
            (None, Some(_)) => return Err("an `sslkey` needs its `sslcert`".to_owned()),
            (None, None) => None,
        };

        let own = ["schema", "sslmode", "sslrootcert", "sslcert", "sslkey", "gssencmode"];
        let for_driver = without_options(&url, &own);
        let mut config: Config =
            for_driver.as_str().parse().map_err(|error| format!("the database's URL: {}", super::cause(&error)))?;
        if config.get_hosts().is_empty() {
            return Err("the database's URL names no host".to_owned());
        }
        let is_on_this_machine =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(|ip| ip.is_loopback());
        // Anyone can get a certificate from the system's authorities, so with those the name always counts.
        let has_own_authority = root.as_ref().is_some_and(|root| root != "system");
        let (ssl_mode, check) = match mode.as_deref() {
            None if is_on_this_machine && root.is_none() => (SslMode::Prefer, Check::Nothing),
            Some("require") if root.is_none() => (SslMode::Require, Check::Nothing),
            Some("require" | "verify-ca") if has_own_authority => (SslMode::Require, Check::Authority),
            None | Some("verify-full" | "verify-ca" | "require") => (SslMode::Require, Check::AuthorityAndName),
            Some("prefer" | "allow") => (SslMode::Prefer, Check::Nothing),
            Some("disable") => (SslMode::Disable, Check::Nothing),
            Some(_) => {
                return Err("the `sslmode` is one of verify-full, verify-ca, require, prefer and disable".to_owned());
            }
        };
        let timeout = config.get_connect_timeout().copied().unwrap_or(PROBE);
        config.ssl_mode(ssl_mode).connect_timeout(timeout).keepalives_idle(PROBE).keepalives_interval(PROBE);
        config.keepalives_retries(2);
        let mut public = without_options(&url, &["password"]);
        // This fails only for a URL without a host, which has no place for a password either.
        _ = public.set_password(None);
        let tls = Tls { check, root: root.filter(|_| has_own_authority), identity };
        Ok(Self { config, schema, tls, public })
    }

    /// The URL without its password.
    pub fn public(&self) -> &str {
        self.public.as_str()
    }

    pub fn password(&self) -> Option<String> {
        self.config.get_password().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn set_password(&mut self, password: &str) {
        self.config.password(password);
    }
}

/// The URL without its user and options.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres://{}", &self.public[Position::BeforeHost..Position::AfterPath])?;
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
            (
                "postgres://ops:hunter%32@[::1]/px?sslrootcert=/a/ca.pem",
                "postgres://ops@[::1]/px?sslrootcert=/a/ca.pem",
            ),
            ("postgres:///px?host=/run/pg&pass%77ord=hunter2", "postgres:///px?host=/run/pg"),
        ] {
            let database = Database::parse(text).unwrap();
            assert_eq!((database.public(), database.password().as_deref()), (public, Some("hunter2")));
        }
        for text in [
            "ops:a/hunter2@db/px",
            "ops:1/hunter2@db/px",
            "ops:1?hunter2=@db/px",
            "ops:1#hunter2@db/px",
            "ops:a@b?hunter2=@db/px",
            "ops:hunter2@db:x/px",
        ] {
            let error = Database::parse(&format!("postgres://{text}")).err().unwrap();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_password_reaches_the_driver_as_it_was_meant() {
        for (text, password) in [("ops:a@b@db/px", "a@b"), ("ops:a%2F%23@db/px", "a/#"), ("db/px?password=a+b", "a+b")]
        {
            let database = Database::parse(&format!("postgres://{text}")).unwrap();
            assert_eq!(database.password().as_deref(), Some(password));
            assert_eq!(database.to_string(), "postgres://db/px");
        }
    }

    #[test]
    fn each_of_several_hosts_can_have_a_port() {
        let database = Database::parse("postgres:///px?host=a&port=1&host=b&port=2").unwrap();
        assert_eq!((database.config.get_hosts().len(), database.config.get_ports()), (2, &[1, 2][..]));
    }

    #[test]
    fn only_a_database_on_this_machine_goes_unverified_by_default() {
        for (text, mode, check) in [
            ("db.example/px", SslMode::Require, Check::AuthorityAndName),
            ("localhost,db.example/px", SslMode::Require, Check::AuthorityAndName),
            ("localhost/px?hostaddr=192.0.2.1", SslMode::Require, Check::AuthorityAndName),
            ("127.0.0.1/px", SslMode::Prefer, Check::Nothing),
            ("127.0.0.1/px?sslrootcert=ca.pem", SslMode::Require, Check::AuthorityAndName),
            ("db.example/px?sslmode=require", SslMode::Require, Check::Nothing),
            ("db.example/px?sslmode=require&sslrootcert=ca.pem", SslMode::Require, Check::Authority),
            ("db.example/px?sslmode=verify-ca&sslrootcert=system", SslMode::Require, Check::AuthorityAndName),
        ] {
            let database = Database::parse(&format!("postgres://{text}")).unwrap();
            assert_eq!((database.config.get_ssl_mode(), database.tls.check), (mode, check), "{text}");
        }
    }
}
