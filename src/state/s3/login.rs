//! Finding a bucket's server and credentials, in the AWS variables and files. No other source is asked.

use std::path::{Path, PathBuf};

use rusty_s3::{Credentials, UrlStyle};
use url::Url;

use super::Bucket;
use super::profile::{self, Settings};
use crate::pve::Trust;

/// All that it takes to send a request to a bucket.
pub struct Login {
    pub bucket: rusty_s3::Bucket,
    pub credentials: Credentials,
    pub trust: Trust,
}

/// The variables and the profile of one bucket.
struct Sources<'a> {
    bucket: &'a Bucket,
    profile_name: &'a str,
    profile: Settings,
}

fn variable<'a>(bucket: &'a Bucket, name: &str) -> Option<&'a str> {
    bucket.environment.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
}

/// The AWS file that this variable names, or else the one called `usual` in the home folder.
fn file(bucket: &Bucket, name: &str, usual: &str) -> Option<PathBuf> {
    let home = variable(bucket, "HOME").or(variable(bucket, "USERPROFILE")).map(Path::new);
    match variable(bucket, name) {
        Some(path) if let Some(rest) = path.strip_prefix("~/") => Some(home?.join(rest)),
        Some(path) => Some(path.into()),
        None => Some(home?.join(".aws").join(usual)),
    }
}

impl<'a> Sources<'a> {
    fn read(bucket: &'a Bucket) -> Result<Self, String> {
        let named = bucket.profile.as_deref().or(variable(bucket, "AWS_PROFILE"));
        let profile_name = named.unwrap_or("default");
        let config = file(bucket, "AWS_CONFIG_FILE", "config");
        let credentials = file(bucket, "AWS_SHARED_CREDENTIALS_FILE", "credentials");
        let profile = profile::load(profile_name, config.as_deref(), credentials.as_deref())?;
        if profile.is_none() && named.is_some() {
            return Err(format!("the AWS files have no profile `{profile_name}`"));
        }
        Ok(Self { bucket, profile_name, profile: profile.unwrap_or_default() })
    }

    /// A profile that the URL names is for another server than the variables are, so they do not count then.
    fn variable(&self, name: &str) -> Option<&str> {
        variable(self.bucket, name).filter(|_| self.bucket.profile.is_none())
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.profile.get(name).map(String::as_str)
    }

    /// The first of `variables` that is set, or else the first of `settings`.
    fn first(&self, variables: &[&str], settings: &[&str]) -> Option<&str> {
        let set = variables.iter().find_map(|name| self.variable(name));
        set.or_else(|| settings.iter().find_map(|name| self.setting(name)))
    }

    fn credentials(&self) -> Result<Credentials, String> {
        const NAMES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];
        let profile = self.profile_name;
        let indirect = INDIRECT.iter().find(|name| self.setting(name).is_some());
        let keys = match (NAMES.map(|name| self.variable(name)), indirect) {
            ([Some(_), None, _] | [None, Some(_), _], _) => {
                return Err("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set".to_owned());
            }
            ([None, None, _], Some(setting)) => {
                return Err(format!(
                    "the AWS profile `{profile}` gets its keys by `{setting}`, which pxctl does not follow; \
                     `aws configure export-credentials --format env` prints them as variables"
                ));
            }
            ([None, None, _], None) => NAMES.map(|name| self.setting(&name.to_lowercase())),
            (keys, _) => keys,
        };
        let [Some(id), Some(secret), token] = keys else {
            return Err(format!(
                "there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 or give the AWS profile `{profile}` its keys"
            ));
        };
        self.bucket.secrets.add(secret);
        let Some(token) = token else { return Ok(Credentials::new(id, secret)) };
        self.bucket.secrets.add(token);
        Ok(Credentials::new_with_token(id, secret, token))
    }

    fn address(&self) -> Result<rusty_s3::Bucket, String> {
        let name = &self.bucket.name;
        let region = self.first(&["AWS_REGION", "AWS_DEFAULT_REGION"], &["region"]).unwrap_or("us-east-1");
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
            return Err(format!("`{region}` is not the name of a region"));
        }
        let variables = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_S3_ENDPOINT"];
        let own_server = self.first(&variables, &["s3.endpoint_url", "endpoint_url"]);
        let fits_host_name = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        let style = match self.setting("s3.addressing_style") {
            Some("virtual") => UrlStyle::VirtualHost,
            Some("path") => UrlStyle::Path,
            _ if own_server.is_none() && fits_host_name => UrlStyle::VirtualHost,
            _ => UrlStyle::Path,
        };
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint = own_server.map_or_else(|| format!("https://s3.{region}.{domain}"), str::to_owned);
        let bucket =
            Url::parse(&endpoint).ok().map(|url| rusty_s3::Bucket::new(url, style, name.clone(), region.to_owned()));
        let invalid = "the server in AWS_ENDPOINT_URL or `endpoint_url` is not a URL such as https://s3.example.net";
        bucket.and_then(Result::ok).ok_or_else(|| invalid.to_owned())
    }

    fn trust(&self) -> Result<Trust, String> {
        let Some(path) = self.first(&["AWS_CA_BUNDLE"], &["ca_bundle"]) else { return Ok(Trust::System) };
        std::fs::read(path).map(Trust::Authority).map_err(|error| format!("cannot read the CA bundle {path}: {error}"))
    }
}

impl Login {
    pub fn find(bucket: &Bucket) -> Result<Self, String> {
        let sources = Sources::read(bucket)?;
        Ok(Self { bucket: sources.address()?, credentials: sources.credentials()?, trust: sources.trust()? })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Secrets;

    const CONFIG: &str = "\u{feff}[default]\r\nregion = eu-west-1\r\n\r\n\
        [profile lab]\n  services = own\n  region=garage\n\
        [services own]\nsts =\n  endpoint_url = https://sts.example.net\ns3 =\n  endpoint_url = https://s3.example.net\n\
        [profile sso]\nsso_session = work\n";
    const CREDENTIALS: &str = "# Keys\n[default]\naws_access_key_id = usual\naws_secret_access_key = a#b;c=\n\
        [lab]\nAWS_ACCESS_KEY_ID=lab\naws_secret_access_key=x\naws_session_token=t\n";

    /// The bucket's address, its region and the keys, or the error.
    fn found(url: &str, variables: &str) -> String {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        std::fs::write(home.path().join(".aws/config"), CONFIG).unwrap();
        std::fs::write(home.path().join(".aws/credentials"), CREDENTIALS).unwrap();
        let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        let all = [("HOME", home.path().to_str().unwrap())].into_iter().chain(pairs);
        let mut bucket = Bucket::parse(url).unwrap();
        bucket.set_environment(
            &Arc::new(all.map(|(name, value)| (name.into(), value.into())).collect()),
            &Secrets::default(),
        );
        match Login::find(&bucket) {
            Ok(Login { bucket, credentials: keys, .. }) => {
                format!("{} {} {} {} {:?}", bucket.base_url(), bucket.region(), keys.key(), keys.secret(), keys.token())
            }
            Err(error) => error,
        }
    }

    #[test]
    fn the_variables_win_over_the_files_unless_the_url_names_a_profile() {
        const OWN: &str = "AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=key AWS_ENDPOINT_URL=http://nas.example:9000";
        const LAB: &str = "https://s3.example.net/infra/ garage lab x Some(\"t\")";
        for (url, variables, expected) in [
            ("s3://infra", "", "https://infra.s3.eu-west-1.amazonaws.com/ eu-west-1 usual a#b;c= None"),
            ("s3://in.fra", "AWS_REGION=us-west-2", "https://s3.us-west-2.amazonaws.com/in.fra/ us-west-2 usual"),
            ("s3://infra", OWN, "http://nas.example:9000/infra/ eu-west-1 id key None"),
            ("s3://infra", "AWS_PROFILE=lab", LAB),
            ("s3://infra?profile=lab", OWN, LAB),
            ("s3://infra?profile=nobody", OWN, "no profile `nobody`"),
            ("s3://infra", "AWS_PROFILE=sso", "export-credentials"),
            ("s3://infra", "AWS_ACCESS_KEY_ID=id", "only one of"),
            ("s3://infra", "AWS_SHARED_CREDENTIALS_FILE=~/absent", "there are no credentials"),
            ("s3://infra", "AWS_ENDPOINT_URL=nas.example:9000", "is not a URL"),
            ("s3://infra", "AWS_REGION=example.net/", "not the name of a region"),
        ] {
            let found = found(url, variables);
            assert!(found.contains(expected), "{url} with {variables}: {found}");
        }
    }
}
