//! What the cluster has to look like once a reader has followed a page.

use super::page::Page;
use crate::support::*;

fn count(lab: &Lab, event: &str) -> usize {
    lab.events().iter().filter(|it| it.event == event).count()
}

/// The stack of each guest, by rising VMID.
fn owners(lab: &Lab) -> Vec<String> {
    lab.vmids().into_iter().map(|vmid| lab.marker(vmid, "stack").unwrap_or_default()).collect()
}

pub fn check(page: &Page, lab: &Lab) {
    match page.name.trim_start_matches("docs/") {
        "README.md" => assert_eq!(owners(lab), ["homelab"]),
        "getting-started.md" => {
            assert_eq!(owners(lab), ["homelab"; 2]);
            assert_eq!([count(lab, "start"), count(lab, "destroy")], [1, 1]);
        }
        "ownership.md" => {
            assert_eq!([lab.config(104, "cores"), lab.marker(104, "address").unwrap()], ["2", "vm.shop"]);
        }
        "migrating.md" => {
            assert!(lab.read("cluster.yaml").contains(page.code("yaml")[0].trim_start_matches("vm:\n")));
            assert_eq!(owners(lab), ["cluster"; 5]);
        }
        "terraform.md" => assert_eq!(owners(lab), ["cluster"]),
        "ci.md" => {
            assert!(lab.read("../home/summary.md").contains("| update | `vm.web` |"));
            assert_eq!(lab.config(104, "tags"), "new;web");
        }
        "drift.md" => assert_eq!(lab.config(104, "tags"), "prod;web"),
        "operations.md" => assert_eq!([count(lab, "rollback"), count(lab, "restore")], [1, 1]),
        "sandbox.md" => assert!(lab.vmids().is_empty()),
        "how-to/catch-drift-nightly.md" => assert_eq!(lab.config(104, "tags"), "web"),
        "how-to/take-a-colleagues-change.md" => {
            assert_eq!([lab.pending(104, "cores"), lab.config(104, "tags")], ["4", "prod;web"]);
        }
        "how-to/maintain-a-node.md" => {
            assert_eq!(count(lab, "migrate"), 2);
            assert_eq!([lab.node(104), lab.status(104)], ["pve1", "running"]);
        }
        "how-to/restore-a-guest.md" => {
            assert_eq!([count(lab, "restore"), lab.vmids().len(), lab.archives().len()], [2, 0, 2]);
        }
        "how-to/roll-an-image.md" => {
            assert_eq!(lab.vmids(), [103, 104, 105, 9000]);
            assert!((103..=105).all(|vmid| lab.config(vmid, "tags") == "new"));
        }
        "how-to/upgrade-with-a-way-back.md" => {
            assert_eq!([lab.config(104, "memory"), lab.status(104)], ["2048", "running"]);
            assert_eq!([lab.snapshots_of(104).len(), lab.archives().len()], [1, 1]);
        }
        "how-to/dev-and-prod.md" => {
            assert_eq!(lab.vmids(), [200, 300, 301, 302]);
            assert_eq!(owners(lab), ["shop-dev", "shop-prod", "shop-prod", "shop-prod"]);
            assert!(lab.vmids().into_iter().all(|vmid| lab.property(vmid, "scsi0", "size") == "32G"));
        }
        "how-to/split-a-stack.md" => {
            assert_eq!(owners(lab), ["shop", "data"]);
            assert_eq!([count(lab, "create"), count(lab, "start")], [2, 2]);
        }
        "how-to/recover-a-lost-state.md" => {
            assert_eq!(owners(lab), ["shop"]);
            assert_eq!([count(lab, "create"), count(lab, "start")], [1, 1]);
        }
        _ => {}
    }
}
