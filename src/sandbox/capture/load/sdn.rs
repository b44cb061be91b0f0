//! SDN objects, as they are staged and as they run.

use serde_json::Value;

use crate::sandbox::capture::Recording;
use crate::sandbox::capture::rows::{options, rows, text};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sdn::key;

/// One type of object.
struct Listing<'a> {
    kind: &'a str,
    id: fn(&Value) -> String,
    /// The columns that are no options.
    derived: &'a [&'a str],
}

impl Listing<'_> {
    fn load(&self, cluster: &mut Cluster, staged: &Value, pending: &Value) {
        let derived = [self.derived, &["digest", "pending", "state"]].concat();
        for row in rows(staged) {
            cluster.sdn.staged.insert(key(self.kind, &(self.id)(row)), options(row, &derived));
        }
        for row in rows(pending) {
            let key = key(self.kind, &(self.id)(row));
            let running = match text(row, "state").as_str() {
                "" => cluster.sdn.staged.get(&key).cloned(),
                "new" => None,
                _ => Some(options(row, &derived)),
            };
            cluster.sdn.running.set(key, running);
        }
    }

    fn load_at(&self, cluster: &mut Cluster, recording: &Recording, path: &str) {
        let view = |query: &str| recording.get(&format!("/cluster/sdn/{path}{query}"));
        self.load(cluster, view(""), view("?pending=1"));
    }
}

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    let at_the_top = [
        Listing { kind: "zones", id: |row| text(row, "zone"), derived: &["zone"] },
        Listing { kind: "vnets", id: |row| text(row, "vnet"), derived: &["vnet"] },
        Listing { kind: "controllers", id: |row| text(row, "controller"), derived: &["controller"] },
    ];
    for listing in at_the_top {
        listing.load_at(cluster, recording, listing.kind);
    }
    let derived = &["subnet", "id", "zone", "network", "mask", "cidr"];
    let subnets = Listing { kind: "subnets", id: |row| text(row, "subnet"), derived };
    for vnet in recording.rows("/cluster/sdn/vnets") {
        subnets.load_at(cluster, recording, &format!("vnets/{}/subnets", text(vnet, "vnet")));
    }
    let [staged, pending] = ["", "?pending=1"].map(|query| recording.get(&format!("/cluster/sdn/fabrics/all{query}")));
    let fabrics = Listing { kind: "fabrics", id: |row| text(row, "id"), derived: &[] };
    fabrics.load(cluster, &staged["fabrics"], &pending["fabrics"]);
    let id = |row: &Value| format!("{}_{}", text(row, "fabric_id"), text(row, "node_id"));
    Listing { kind: "fabric_nodes", id, derived: &[] }.load(cluster, &staged["nodes"], &pending["nodes"]);
}
