//! The calls of Proxmox's API. Each area declares its routes, and the router does what they all have in common.

mod access;
mod call;
mod cluster;
mod guests;
mod nodes;
mod pools;
mod router;
mod storage;
mod tasks;

pub use self::call::{Answer, Call};
pub use self::router::Router;

fn routes() -> impl Iterator<Item = router::Route> {
    let areas =
        [access::routes, cluster::routes, guests::routes, nodes::routes, pools::routes, storage::routes, tasks::routes];
    areas.into_iter().flat_map(|routes| routes())
}
