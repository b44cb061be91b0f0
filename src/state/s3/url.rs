//! An `s3://` URL.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::model::Secrets;

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const LONGEST_LEASE: Duration = Duration::from_secs(3600);

/// Where an S3 state is. Its server and its credentials are looked up when it is opened.
#[derive(Clone)]
pub struct Bucket {
    pub(super) name: String,
    /// Empty, or ending in `/`.
    pub(super) prefix: String,
    /// The profile in the AWS files, if the URL names one.
    pub(super) profile: Option<String>,
    /// How long a lock lasts without being renewed.
    pub(super) lease: Duration,
    pub(super) environment: Arc<HashMap<String, String>>,
    pub(super) secrets: Secrets,
    /// The URL as it was given.
    text: String,
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(lease) if (Duration::from_secs(1)..=LONGEST_LEASE).contains(&lease) => Ok(lease),
        _ => Err("the `lease` in an s3:// URL is a duration from 1s to 1h".to_owned()),
    }
}

impl Bucket {
    /// Reads `s3://bucket/prefix`. An error never quotes it, since someone may have put a key in it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let rest = text.strip_prefix("s3://").ok_or("a bucket's URL is written s3://bucket/prefix")?;
        let (path, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
        if !is_name {
            return Err("an s3:// URL starts with a bucket's name, and holds no server and no keys: \
                        set AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                .to_owned());
        }
        let folders: Vec<&str> = prefix.split('/').filter(|folder| !folder.is_empty()).collect();
        if folders.iter().any(|folder| matches!(*folder, "." | "..") || folder.contains(char::is_control)) {
            return Err("the prefix in an s3:// URL cannot have `.`, `..` or a control character".to_owned());
        }
        let mut bucket = Self {
            name: name.to_owned(),
            prefix: folders.iter().map(|folder| format!("{folder}/")).collect(),
            profile: None,
            lease: DEFAULT_LEASE,
            environment: Arc::default(),
            secrets: Secrets::default(),
            text: text.to_owned(),
        };
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("profile", name)) if !name.is_empty() => bucket.profile = Some(name.to_owned()),
                Some(("lease", time)) => bucket.lease = parse_lease(time)?,
                _ => {
                    return Err("an s3:// URL takes only the options profile=NAME and lease=TIME; \
                                the server is in AWS_ENDPOINT_URL, and the region in AWS_REGION"
                        .to_owned());
                }
            }
        }
        Ok(bucket)
    }

    /// The URL, which holds no secret.
    pub fn public(&self) -> &str {
        &self.text
    }

    /// Says where the AWS variables are. `secrets` gets the keys, once they are read.
    pub fn set_environment(&mut self, environment: &Arc<HashMap<String, String>>, secrets: &Secrets) {
        self.environment = environment.clone();
        self.secrets = secrets.clone();
    }
}

/// The URL with only what tells one place from another.
impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = format!("{}/{}", self.name, self.prefix);
        write!(f, "s3://{}", path.trim_end_matches('/'))?;
        match &self.profile {
            Some(profile) => write!(f, "?profile={profile}"),
            None => Ok(()),
        }
    }
}
