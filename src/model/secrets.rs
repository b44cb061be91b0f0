//! The secrets that a run has seen, so that text from elsewhere can be cleaned of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

use super::{Data, Value};

/// Shorter text occurs by chance, and hiding it would only garble messages.
const SHORTEST: usize = 4;

static URL_CREDENTIALS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"://[^/\s]*@").ok());

/// A shared set of secrets, longest first so that one secret inside another is hidden whole.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<BTreeSet<ByLength>>>);

type ByLength = (Reverse<usize>, String);

impl Secrets {
    pub fn add(&self, secret: &str) {
        let entry = |text: &str| (Reverse(text.len()), text.to_owned());
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() < SHORTEST || known.contains(&entry(secret)) {
            return;
        }
        let encoded = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
        let spellings = [secret, secret.trim(), &encoded];
        known.extend(spellings.into_iter().filter(|text| text.len() >= SHORTEST).map(entry));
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
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(text.to_owned(), |text, (_, secret)| text.replace(secret, &star(secret)))
    }

    /// `text` without known secrets and without the credentials of any URL.
    pub fn scrub(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (_, secret) in self.0.read().unwrap_or_else(PoisonError::into_inner).iter() {
            if text.contains(secret) {
                text = text.replace(secret, "***");
            }
        }
        match &*URL_CREDENTIALS {
            Some(pattern) => pattern.replace_all(&text, "://***@").into_owned(),
            None => text,
        }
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
}
