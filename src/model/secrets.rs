//! The secrets that a run has seen, so that text from elsewhere can be cleaned of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use std::sync::{Arc, PoisonError, RwLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::url_credentials::{query_credentials, user_infos};
use super::{Data, Span, Value};

/// Shorter text occurs by chance, and hiding it would only garble messages.
const SHORTEST: usize = 4;
/// The shortest line of a longer secret that is hidden by itself, since user data is full of lines such as `users:`.
const SHORTEST_LINE: usize = 8;

/// The secrets of one run. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that one secret inside another is hidden whole.
    texts: Arc<RwLock<BTreeSet<ByLength>>>,
    places: Arc<RwLock<Vec<Redaction>>>,
}

type ByLength = (Reverse<usize>, String);

/// What becomes of a part of a manifest when its line is quoted. A later redaction overrides an earlier one.
#[derive(Clone, Copy, Debug)]
pub enum Redaction {
    Hide(Span),
    Show(Span),
}

/// The forms in which a server may repeat a secret, or the part of it that matters.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    let passwords = user_infos(secret).into_iter().filter_map(|range| secret[range].rsplit(':').next());
    let tokens = query_credentials(secret).into_iter().map(|range| &secret[range]);
    let plain = [secret, secret.trim(), escaped].into_iter().chain(lines).chain(passwords).chain(tokens);
    plain.map(str::to_owned).chain([utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string()]).collect()
}

/// The items of a list or set, or the values of a map.
fn members(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_items().into_iter().flatten().chain(value.as_map().into_iter().flat_map(|map| map.values()))
}

impl Secrets {
    pub fn add(&self, secret: &str) {
        let entry = |text: String| (Reverse(text.len()), text);
        let mut known = self.texts.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= SHORTEST && !known.contains(&entry(secret.to_owned())) {
            known.extend(spellings(secret).into_iter().filter(|text| text.len() >= SHORTEST).map(entry));
        }
    }

    /// Places point into the files of one stack, so those of the stack that was loaded last replace any others.
    pub fn set_places(&self, redactions: Vec<Redaction>) {
        *self.places.write().unwrap_or_else(PoisonError::into_inner) = redactions;
    }

    pub fn places(&self) -> Vec<Redaction> {
        self.places.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Adds every marked string within `value`.
    pub fn add_marked(&self, value: &Value) {
        if value.marks.is_secret() {
            self.add_all(value);
        } else {
            members(value).for_each(|member| self.add_marked(member));
        }
    }

    fn add_all(&self, value: &Value) {
        match &value.data {
            Data::String(text) => self.add(text),
            Data::Number(number) => self.add(&number.to_string()),
            _ => members(value).for_each(|member| self.add_all(member)),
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
        let no_longer = (Reverse(text.len()), String::new())..;
        for (_, secret) in self.texts.read().unwrap_or_else(PoisonError::into_inner).range(no_longer) {
            if text.contains(secret) {
                text = text.replace(secret, "***");
            }
        }
        for find in [user_infos, query_credentials] {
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
    fn neither_the_number_nor_the_length_of_secrets_switches_scrubbing_off() {
        let secrets = Secrets::default();
        let long = "(a|b)*".repeat(50_000);
        secrets.add(&long);
        (0..5000).for_each(|number| secrets.add(&format!("secret-{number}!")));
        assert_eq!(secrets.scrub("secret-4999! https://me:pw@a.example?sig=1"), "*** https://***@a.example?sig=***");
        assert_eq!(secrets.scrub(&long), "***");
        assert_eq!(secrets.mask("secret-0!"), "*********");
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
