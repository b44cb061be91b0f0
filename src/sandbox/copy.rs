//! Starting a sandbox as a copy of a real cluster, and looking at what has happened in it.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::capture::{self, Recording, Source};
use super::generate::{hash_secret, now, uuid};
use super::state::access::{Caller, Token};
use super::state::{Cluster, Event};
use super::{Login, Server};

/// The cluster that a sandbox is a copy of.
#[derive(Clone)]
pub struct Original {
    pub recording: Recording,
    /// The cluster itself, for what the recording lacks. Without it, the copy says that it does not know.
    pub source: Option<Arc<dyn Source>>,
}

impl Original {
    /// Loads the recording into `cluster`, unless that has come from a folder which holds this copy already.
    pub(super) fn load_into(self, cluster: &mut Cluster) -> io::Result<()> {
        let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
        match cluster.captured() {
            _ if cluster.nodes.is_empty() => capture::load(cluster, self.recording).map_err(invalid),
            Some(captured) if captured.recording == self.recording => Ok(()),
            _ => Err(invalid("its folder holds a cluster that was not made from this capture".to_owned())),
        }
    }
}

/// Lets the caller of a copy's recording log in, so that the copy shows and refuses what its original does.
pub(super) fn issue_login(cluster: &mut Cluster) -> Option<Login> {
    let caller = Caller::parse(&cluster.captured()?.recording.caller);
    let mut user = cluster.access.users.get(&caller.user).cloned().unwrap_or_default();
    // A capture may outlive the credentials that it was made with.
    let renew = |expire: &mut u64| *expire = if *expire < now() { 0 } else { *expire };
    renew(&mut user.expire);
    let login = match &caller.token {
        Some(name) => {
            let secret = uuid();
            let token = user.tokens.entry(name.clone()).or_insert(Token { privsep: true, ..Token::default() });
            token.secret_hash = hash_secret(&secret);
            renew(&mut token.expire);
            Login::Token(format!("{}={secret}", caller.id()))
        }
        None => {
            user.password_hash = Some(hash_secret("sandbox"));
            Login::Password { user: caller.user.clone(), password: cluster.access.issue_ticket(&caller.user).ticket }
        }
    };
    cluster.access.users.insert(caller.user, user);
    Some(login)
}

impl Server {
    fn look<T: Default>(&self, look: impl FnOnce(&Cluster) -> T) -> T {
        self.simulation.with(|cluster| Ok(look(cluster))).unwrap_or_default()
    }

    /// The recording of a copy, with all that it has since read of its original.
    pub fn recording(&self) -> Recording {
        self.look(|cluster| cluster.captured().map(|captured| captured.recording.clone()).unwrap_or_default())
    }

    /// What has happened to guests, in order, but for the first `known` events.
    pub fn events_after(&self, known: usize) -> Vec<Event> {
        self.look(|cluster| cluster.events.iter().skip(known).cloned().collect())
    }

    pub fn running_guests(&self) -> BTreeSet<u32> {
        self.look(|cluster| cluster.guests.values().filter(|it| it.is_running()).map(|guest| guest.vmid).collect())
    }
}
