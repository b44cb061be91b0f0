//! What an S3 server answers.

use std::time::Duration;

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use roxmltree::{Document, Node};

/// A reply that has been read to its end.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// An object in a listing, or one version of it.
pub struct Listed {
    pub key: String,
    pub version: Option<String>,
}

/// One page of a listing.
pub struct Page {
    pub objects: Vec<Listed>,
    /// The parameters that ask for the next page. There are none after the last.
    pub next: Vec<(&'static str, String)>,
}

fn child(parent: Node, name: &str) -> Option<String> {
    parent.children().find(|node| node.has_tag_name(name))?.text().map(str::to_owned)
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn document(&self) -> Option<Document<'_>> {
        Document::parse(std::str::from_utf8(&self.body).ok()?).ok()
    }

    /// S3's name for the error, such as `NoSuchKey`.
    pub fn code(&self) -> Option<String> {
        child(self.document()?.root_element(), "Code")
    }

    /// Whether the same request may succeed a moment later. 409 is the answer to two conditional writes at once.
    pub fn is_passing_failure(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 409 | 429 | 500 | 502..=504)
    }

    /// How long ago the object was written, at least, by the server's own clock.
    pub fn age(&self) -> Option<Duration> {
        let seconds = |name| Some(chrono::DateTime::parse_from_rfc2822(self.header(name)?).ok()?.timestamp());
        // Both are rounded down to seconds.
        u64::try_from(seconds("date")? - seconds("last-modified")? - 1).ok().map(Duration::from_secs)
    }

    /// The server's own words for an error.
    pub fn complaint(&self) -> String {
        let mut text = self.code().unwrap_or_else(|| self.status.to_string());
        if let Some(message) = self.document().and_then(|document| child(document.root_element(), "Message")) {
            text += &format!(": {}", message.trim_end_matches('.'));
        }
        if let Some(region) = self.header("x-amz-bucket-region").filter(|_| self.is_for_other_region()) {
            text += &format!(" (the bucket is in the region {region})");
        }
        text
    }

    fn is_for_other_region(&self) -> bool {
        let codes = ["AuthorizationQueryParametersError", "AuthorizationHeaderMalformed", "InvalidRegion"];
        self.status.is_redirection() || self.code().is_some_and(|code| codes.contains(&code.as_str()))
    }

    pub fn hint(&self) -> Option<&'static str> {
        Some(match self.code().as_deref() {
            _ if self.is_for_other_region() => "check AWS_REGION and AWS_ENDPOINT_URL",
            Some("NoSuchBucket") => "create the bucket, which pxctl does not do, or check AWS_ENDPOINT_URL",
            Some("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") => {
                "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and that AWS_ENDPOINT_URL names their server"
            }
            Some("AccessDenied") => {
                "a plan takes s3:GetObject and s3:ListBucket, an apply also s3:PutObject and s3:DeleteObject, \
                 and erasing a secret s3:ListBucketVersions and s3:DeleteObjectVersion; this machine's clock has to be right too"
            }
            Some(_) => return None,
            None => "check that AWS_ENDPOINT_URL names the server's S3 port, and not its web console",
        })
    }

    /// Reads a listing of objects or of versions. Returns `None` if the reply is neither.
    pub fn page(&self) -> Option<Page> {
        let document = self.document()?;
        let root = document.root_element();
        let mut page = Page { objects: Vec::new(), next: Vec::new() };
        for node in root.children() {
            if matches!(node.tag_name().name(), "Contents" | "Version" | "DeleteMarker") {
                page.objects.push(Listed { key: child(node, "Key")?, version: child(node, "VersionId") });
            }
        }
        if child(root, "IsTruncated")? == "false" {
            return Some(page);
        }
        for (element, parameter) in [
            ("NextContinuationToken", "continuation-token"),
            ("NextKeyMarker", "key-marker"),
            ("NextVersionIdMarker", "version-id-marker"),
        ] {
            page.next.extend(child(root, element).map(|value| (parameter, value)));
        }
        if page.next.is_empty() { None } else { Some(page) }
    }
}
