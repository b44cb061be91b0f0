//! API tokens, and the tickets that a password login gives.

use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use super::{Error, Json, JsonExt, Request, Result, escape};
use crate::model::Secrets;

/// A ticket lasts two hours.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

/// The path of the call that changes a user's password.
pub const CHANGE_PASSWORD: &str = "/access/password";

/// Who pxctl logs in as, and the secret that proves it.
#[derive(Clone)]
pub enum Credentials {
    Token { id: String, secret: SecretString },
    Password { user: String, password: SecretString },
}

impl Credentials {
    /// Reads `user@realm!name=secret`.
    pub fn token(text: &str) -> Option<Self> {
        let text = text.trim();
        let (id, secret) = text.strip_prefix("PVEAPIToken=").unwrap_or(text).split_once('=')?;
        let well_formed = id.contains('@') && id.contains('!') && !secret.is_empty();
        (well_formed && text.chars().all(|c| c.is_ascii_graphic()))
            .then(|| Self::Token { id: id.to_owned(), secret: secret.into() })
    }

    /// A user name without a realm is one of the node's own users.
    pub fn password(user: &str, password: &str) -> Self {
        let user = if user.contains('@') { user.to_owned() } else { format!("{user}@pam") };
        Self::Password { user, password: password.into() }
    }

    /// The user, or the token's full ID.
    pub fn user(&self) -> &str {
        match self {
            Self::Token { id: user, .. } | Self::Password { user, .. } => user,
        }
    }

    pub(super) fn secret(&self) -> &str {
        match self {
            Self::Token { secret, .. } | Self::Password { password: secret, .. } => secret.expose_secret(),
        }
    }

    /// Everyone but root has to repeat their own password to change one.
    pub(super) fn with_confirmation(&self, request: &Request) -> Option<Request> {
        let must_confirm =
            request.path == CHANGE_PASSWORD && matches!(self, Self::Password { user, .. } if user != "root@pam");
        must_confirm.then(|| request.clone().with("confirmation-password", self.secret()))
    }

    pub(super) fn login_request(&self) -> Request {
        Request::post("/access/ticket").with("username", self.user()).with("password", self.secret())
    }
}

/// The headers that prove who is calling.
pub(super) struct Session {
    pub headers: HeaderMap,
    issued: Option<Instant>,
}

fn headers<const N: usize>(pairs: [(HeaderName, String); N]) -> Result<HeaderMap> {
    let header = |(name, text): (HeaderName, String)| {
        let mut value = HeaderValue::try_from(text).map_err(|error| Error::InvalidCredentials(error.into()))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    pairs.into_iter().map(header).collect()
}

impl Session {
    pub fn of_token(id: &str, secret: &str) -> Result<Self> {
        Ok(Self { headers: headers([(AUTHORIZATION, format!("PVEAPIToken={id}={secret}"))])?, issued: None })
    }

    pub fn of_login(reply: &Json, secrets: &Secrets) -> Result<Self> {
        if reply.flag("NeedTFA") {
            return Err(Error::NeedsSecondFactor);
        }
        let (Some(ticket), Some(csrf)) = (reply.text("ticket"), reply.text("CSRFPreventionToken")) else {
            return Err(Error::NoTicket);
        };
        secrets.add(ticket);
        let cookie = (COOKIE, format!("PVEAuthCookie={}", escape(ticket)));
        let csrf = (HeaderName::from_static("csrfpreventiontoken"), csrf.to_owned());
        Ok(Self { headers: headers([cookie, csrf])?, issued: Some(Instant::now()) })
    }

    pub fn is_fresh(&self) -> bool {
        self.issued.is_none_or(|issued| issued.elapsed() < RENEW_AFTER)
    }
}
