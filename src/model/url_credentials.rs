//! Finding the credentials in the URLs of a text. Plain scanning does it, which unlike a regex cannot fail to compile.

use std::ops::Range;

/// A parameter whose name ends in one of these is a credential, as in `access_token` or `X-Amz-Signature`.
const CREDENTIAL_ENDINGS: [&str; 15] = [
    "token",
    "key",
    "keyid",
    "key_id",
    "secret",
    "password",
    "passwd",
    "pwd",
    "signature",
    "credential",
    "credentials",
    "authorization",
    "ticket",
    "jwt",
    "hmac",
];
/// These count only as the whole last word of a name, since `bypass` is no credential.
const CREDENTIAL_WORDS: [&str; 3] = ["sig", "auth", "pass"];

/// The ranges of `text` that hold the user and password of a URL, or a credential in its query.
pub fn url_credentials(text: &str) -> impl Iterator<Item = Range<usize>> {
    user_infos(text).into_iter().chain(query_credentials(text))
}

/// The offset of the first character from `start` on that `is_end` accepts, or else the length of `text`.
fn end_of(text: &str, start: usize, is_end: impl Fn(char) -> bool) -> usize {
    text[start..].find(is_end).map_or(text.len(), |length| start + length)
}

/// The range of each `user:password` between a `://` and an `@`.
pub(super) fn user_infos(text: &str) -> Vec<Range<usize>> {
    let user_info = |(at, separator): (usize, &str)| {
        let start = at + separator.len();
        let authority = &text[start..end_of(text, start, |c| c == '/' || c.is_whitespace())];
        Some(start..start + authority.rfind('@')?)
    };
    text.match_indices("://").filter_map(user_info).collect()
}

/// The range of each value in a URL's query whose name says that it is a credential.
pub(super) fn query_credentials(text: &str) -> Vec<Range<usize>> {
    let ends_url = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '<' | '>');
    let mut values = Vec::new();
    let mut at = 0;
    while let Some(offset) = text[at..].find("://") {
        at = end_of(text, at + offset, |c| c == '?' || ends_url(c));
        if text[at..].starts_with('?') {
            let end = end_of(text, at, |c| c == '#' || ends_url(c));
            add_credentials(&text[..end], at, &mut values);
            at = end;
        }
    }
    values
}

/// Adds the credentials of the query that reaches from `at` to the end of `url`.
fn add_credentials(url: &str, mut at: usize, values: &mut Vec<Range<usize>>) {
    while let Some(offset) = url[at..].find(['?', '&', ';']) {
        let start = at + offset + 1;
        at = end_of(url, start, |c| c.is_ascii() && !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.' | '-'));
        if url[at..].starts_with('=') && names_credential(&url[start..at]) {
            let value = at + 1..end_of(url, at, |c| c == '&');
            at = value.end;
            if !value.is_empty() {
                values.push(value);
            }
        }
    }
}

fn names_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let last_word = name.rsplit(['_', '.', '-']).next().unwrap_or_default();
    CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending)) || CREDENTIAL_WORDS.contains(&last_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_found_in_every_url_of_a_text() {
        let cases: &[(&str, &[&str])] = &[
            ("https://me:p@ss@a.example/x@y and ftp://you@b.example", &["me:p@ss", "you"]),
            ("'https://a.example?Token=é;x&x.sig=2#key=3' https://b.example/?a=1;key_id=4", &["é;x", "2", "4"]),
            ("https://a.example?next=https://b.example?jwt=1", &["1"]),
            ("https://a.example?token=&key https://a.example ?token=1 me@a.example", &[]),
            ("://", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(url_credentials(text).map(|range| &text[range]).collect::<Vec<_>>(), *expected, "{text}");
        }
    }
}
