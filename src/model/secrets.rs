//! The secrets that a run has seen, so that text from elsewhere can be cleaned of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

use super::{Data, Span, Value};

/// Shorter text occurs by chance, and hiding it would only garble messages.
const SHORTEST: usize = 4;
/// The same for one line of a longer secret, since user data is full of lines such as `users:`.
const SHORTEST_LINE: usize = 8;

static URL_USER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"://([^/\s]*)@").ok());
static URL_QUERY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"://[^\s"'<>?]*(\?[^\s"'<>#]*)"#).ok());
/// A parameter of a query whose name says that it is a credential, as in `access_token` or `X-Amz-Signature`.
static CREDENTIAL_PARAMETER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let endings = "token|key|key_?id|secret|password|passwd|pwd|signature|credentials?|authorization|ticket|jwt|hmac";
    Regex::new(&format!(r"(?i)[?&;](?:[\w.-]*(?:{endings})|(?:[\w.-]*[_.-])?(?:sig|auth|pass))=([^&]+)")).ok()
});

#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that one secret inside another is hidden whole.
    texts: Arc<RwLock<BTreeSet<ByLength>>>,
    places: Arc<RwLock<Vec<Redaction>>>,
}

type ByLength = (Reverse<usize>, String);

/// What becomes of a part of a manifest when its line is quoted. A later stroke covers an earlier one.
#[derive(Clone, Copy, Debug)]
pub enum Redaction {
    Hide(Span),
    Show(Span),
}

/// Where the first group of `pattern` matches within a range of `text`.
fn groups(pattern: &Option<Regex>, text: &str, within: Range<usize>) -> Vec<Range<usize>> {
    let matches = pattern.iter().flat_map(|pattern| pattern.captures_iter(&text[within.clone()]));
    matches
        .filter_map(|found| found.get(1))
        .map(|group| within.start + group.start()..within.start + group.end())
        .collect()
}

fn url_users(text: &str) -> Vec<Range<usize>> {
    groups(&URL_USER, text, 0..text.len())
}

fn query_credentials(text: &str) -> Vec<Range<usize>> {
    let queries = groups(&URL_QUERY, text, 0..text.len());
    queries.into_iter().flat_map(|query| groups(&CREDENTIAL_PARAMETER, text, query)).collect()
}

/// The ranges of `text` that hold the user and password of a URL, or a credential in its query.
pub fn url_credentials(text: &str) -> impl Iterator<Item = Range<usize>> {
    url_users(text).into_iter().chain(query_credentials(text))
}

/// The forms in which a server may repeat a secret, or the part of it that matters.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    let passwords = url_users(secret).into_iter().filter_map(|range| secret[range].rsplit(':').next());
    let tokens = query_credentials(secret).into_iter().map(|range| &secret[range]);
    let plain = [secret, secret.trim(), escaped].into_iter().chain(lines).chain(passwords).chain(tokens);
    plain.map(str::to_owned).chain([utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string()]).collect()
}

impl Secrets {
    pub fn add(&self, secret: &str) {
        let entry = |text: String| (Reverse(text.len()), text);
        let mut known = self.texts.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= SHORTEST && !known.contains(&entry(secret.to_owned())) {
            known.extend(spellings(secret).into_iter().filter(|text| text.len() >= SHORTEST).map(entry));
        }
    }

    pub fn add_places(&self, redactions: Vec<Redaction>) {
        self.places.write().unwrap_or_else(PoisonError::into_inner).extend(redactions);
    }

    pub fn places(&self) -> Vec<Redaction> {
        self.places.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Adds every marked string within `value`.
    pub fn add_marked(&self, value: &Value) {
        self.visit(value, false);
    }

    fn visit(&self, value: &Value, within_secret: bool) {
        let secret = within_secret || value.marks.is_secret();
        match &value.data {
            Data::String(text) if secret => self.add(text),
            Data::Number(number) if secret => self.add(&number.to_string()),
            Data::List(items) | Data::Set(items) => items.iter().for_each(|item| self.visit(item, secret)),
            Data::Map(entries) => entries.values().for_each(|item| self.visit(item, secret)),
            _ => {}
        }
    }

    /// `text` with each known secret starred out, byte for byte.
    pub fn mask(&self, text: &str) -> String {
        let star = |secret: &str| secret.bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' }).collect::<String>();
        let known = self.texts.read().unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(text.to_owned(), |text, (_, secret)| text.replace(secret, &star(secret)))
    }

    /// `json` with every string in it scrubbed.
    pub fn scrub_json(&self, json: serde_json::Value) -> serde_json::Value {
        use serde_json::Value::{Array, Object, String};
        match json {
            String(text) => self.scrub(&text).into(),
            Array(items) => items.into_iter().map(|item| self.scrub_json(item)).collect(),
            Object(entries) => {
                entries.into_iter().map(|(key, item)| (self.scrub(&key), self.scrub_json(item))).collect()
            }
            other => other,
        }
    }

    /// `text` without known secrets and without the credentials of any URL.
    pub fn scrub(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (_, secret) in self.texts.read().unwrap_or_else(PoisonError::into_inner).iter() {
            if text.contains(secret) {
                text = text.replace(secret, "***");
            }
        }
        for find in [url_users, query_credentials] {
            for range in find(&text).into_iter().rev() {
                text.replace_range(range, "***");
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scrubs_secrets_their_encodings_and_url_credentials() {
        let secrets = Secrets::default();
        secrets.add("correct horse");
        secrets.add("correct");
        assert_eq!(
            secrets.scrub("correct horse, correct%20horse at https://me:p@ss@example.net/x"),
            "***, *** at https://***@example.net/x"
        );
    }

    #[test]
    fn scrubs_the_credentials_in_a_query_and_nothing_else_of_it() {
        let scrub = |query: &str| Secrets::default().scrub(&format!("get 'https://example.net/a.iso?{query}' failed"));
        for name in ["token", "private_token", "X-Amz-Signature", "X-Amz-Credential", "AWSAccessKeyId", "sig", "apikey"]
        {
            assert_eq!(scrub(&format!("v=2&{name}=s3%2Fc&x=1")), scrub("v=2&NAME=***&x=1").replace("NAME", name));
        }
        for harmless in ["download=1", "bypass=cache&author=me", "X-Amz-SignedHeaders=host"] {
            assert!(scrub(harmless).contains(harmless));
        }
    }
}
