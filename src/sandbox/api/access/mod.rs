//! Logging in, and managing who may do what.

mod acl;
mod groups;
mod realms;
mod roles;
mod tokens;
mod users;

use serde_json::json;

pub use self::groups::GROUPS;
pub use self::realms::{REALMS, SYNC_JOBS};
pub use self::roles::ROLES;
use super::call::{Answer, Call, data};
use super::router::{Route, post};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::Login;

pub fn routes() -> Vec<Route> {
    let ticket = post("/access/ticket", log_in).takes("!username:text(..64) !password realm otp new-format:bool");
    let areas = [acl::routes(), tokens::routes(), users::routes()];
    areas.into_iter().flatten().chain([ticket.without_quorum()]).collect()
}

fn log_in(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let name = call.text("username");
    let user =
        call.get("realm").filter(|_| !name.contains('@')).map_or(name.to_owned(), |realm| format!("{name}@{realm}"));
    let issued = cluster.access.log_in(&user, call.text("password"));
    let Login { ticket, csrf } = issued.ok_or_else(|| Error::with_status(401, "authentication failure"))?;
    data(json!({ "username": user, "ticket": ticket, "CSRFPreventionToken": csrf, "cap": {} }))
}
