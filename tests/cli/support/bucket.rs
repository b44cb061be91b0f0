//! A prefix of its own in the S3 server that `tests/with-s3` starts.

use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use rusty_s3::{Credentials, S3Action, UrlStyle};
use url::Url;

const SERVER: &str = "PXCTL_TEST_S3";
const VALID_FOR: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Bucket {
    /// With the keys.
    server: Url,
    name: String,
    prefix: String,
}

fn client() -> Client {
    Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

#[track_caller]
fn send(request: RequestBuilder) -> String {
    let reply = request.send().unwrap();
    assert!(reply.status().is_success(), "{}", reply.text().unwrap());
    reply.text().unwrap()
}

impl Bucket {
    /// Nothing if there is no server. In CI that is a failure.
    pub fn new() -> Option<Self> {
        let Ok(server) = std::env::var(SERVER) else {
            assert!(std::env::var_os("PXCTL_TEST_STRICT").is_none(), "{SERVER} is not set");
            eprintln!("skipped: {SERVER} is not set");
            return None;
        };
        let server = Url::parse(&server).unwrap();
        Some(Self { name: server.path()[1..].to_owned(), prefix: format!("tests/{:x}", rand::random::<u64>()), server })
    }

    /// The same in a new bucket that keeps every version of an object.
    pub fn with_versions() -> Option<Self> {
        let new = Self { name: format!("versions-{:x}", rand::random::<u64>()), ..Self::new()? };
        let (bucket, keys) = new.login();
        let mut action = bucket.create_bucket(&keys);
        send(client().put(action.sign(VALID_FOR)));
        action.query_mut().insert("versioning", "");
        let enable = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
        send(client().put(action.sign(VALID_FOR)).body(enable));
        Some(new)
    }

    fn login(&self) -> (rusty_s3::Bucket, Credentials) {
        let endpoint = self.endpoint().parse().unwrap();
        let bucket = rusty_s3::Bucket::new(endpoint, UrlStyle::Path, self.name.clone(), "us-east-1").unwrap();
        (bucket, Credentials::new(self.server.username(), self.secret()))
    }

    pub fn url(&self) -> String {
        format!("s3://{}/{}", self.name, self.prefix)
    }

    pub fn endpoint(&self) -> String {
        self.server.origin().ascii_serialization()
    }

    pub fn secret(&self) -> &str {
        self.server.password().unwrap()
    }

    /// The AWS variables that lead to it.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_ACCESS_KEY_ID", self.server.username().to_owned()),
            ("AWS_SECRET_ACCESS_KEY", self.secret().to_owned()),
        ]
    }

    pub fn put(&self, name: &str, body: impl ToString) {
        let ((bucket, keys), key) = (self.login(), format!("{}/{name}", self.prefix));
        send(client().put(bucket.put_object(Some(&keys), &key).sign(VALID_FOR)).body(body.to_string()));
    }

    /// The name and the text of every version of every object.
    pub fn objects(&self) -> Vec<(String, String)> {
        let ((bucket, keys), client) = (self.login(), client());
        let prefix = format!("{}/", self.prefix);
        let mut list = bucket.get_object(Some(&keys), "");
        list.query_mut().insert("versions", "");
        list.query_mut().insert("prefix", &prefix);
        let listing = send(client.get(list.sign(VALID_FOR)));
        assert!(listing.contains("<IsTruncated>false"));
        let listing = roxmltree::Document::parse(&listing).unwrap();
        let read = |version: roxmltree::Node| {
            let field = |name| version.children().find(|it| it.has_tag_name(name)).unwrap().text().unwrap();
            let mut get = bucket.get_object(Some(&keys), field("Key"));
            get.query_mut().insert("versionId", field("VersionId"));
            (field("Key")[prefix.len()..].to_owned(), send(client.get(get.sign(VALID_FOR))))
        };
        listing.descendants().filter(|node| node.has_tag_name("Version")).map(read).collect()
    }

    pub fn content(&self) -> String {
        self.objects().into_iter().map(|(name, text)| format!("{name}: {text}\n")).collect()
    }
}
