//! Scenarios that need none of the sandbox's hooks, so that they can run against a real cluster.
//! `docs/reliability.md` lists the variables that name one. `cargo test` rehearses them in the sandbox.

#![allow(clippy::print_stderr)]

mod cluster;
mod scenarios;
mod trial;

use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Child, Command, Stdio};

use cluster::{Cluster, Settings};
use trial::{Skip, Trial};

/// Runs the scenarios one at a time, and gives the names of those that were skipped.
fn run_all(cluster: &Cluster) -> Vec<&'static str> {
    let (mut skipped, mut failed) = (Vec::new(), Vec::new());
    assert_eq!(cluster.occupants(), [""; 0], "the range and the prefix have to be free");
    for (name, scenario) in scenarios::ALL {
        match catch_unwind(AssertUnwindSafe(|| scenario(&Trial::new(cluster)))) {
            Ok(Ok(())) => eprintln!("ok       {name}"),
            Ok(Err(Skip(why))) => {
                eprintln!("skipped  {name}: {why}");
                skipped.push(*name);
            }
            Err(_) => {
                eprintln!("FAILED   {name}");
                failed.push(*name);
            }
        }
        assert_eq!(cluster.occupants(), [""; 0], "{name} left something behind");
    }
    assert_eq!(failed, [""; 0]);
    skipped
}

#[test]
#[ignore = "changes the cluster that the PXCTL_LIVE_ variables name"]
fn on_a_real_cluster() {
    let setting = |(name, value): (String, String)| Some((name.strip_prefix("PXCTL_LIVE_")?.to_owned(), value));
    run_all(&Cluster::new(std::env::vars().filter_map(setting).filter(|(_, value)| !value.is_empty()).collect()));
}

struct Sandbox(Child, Cluster);

impl Sandbox {
    fn new(flags: &str, more: &[(&str, &str)]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pxctl"));
        let mut child =
            command.args(["sandbox", "serve"]).args(flags.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let access = serde_json::from_str::<Settings>(&greeting).unwrap().into_iter();
        let bounds = [("VMIDS", "9100-9103"), ("PREFIX", "pxt")];
        let given = bounds.iter().chain(more).map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        Self(child, Cluster::new(access.map(|(name, value)| (name.to_uppercase(), value)).chain(given).collect()))
    }

    /// All that the scenarios could have touched.
    fn contents(&self) -> Vec<serde_json::Value> {
        let storages = ["local", "local-lvm", "shared"].map(|name| format!("/nodes/pve1/storage/{name}/content"));
        let others =
            ["/nodes/pve1/qemu/100/config", "/access/acl", "/cluster/ha/resources", "/cluster/firewall/options"];
        storages
            .iter()
            .map(String::as_str)
            .chain(others)
            .map(|path| self.1.try_call(&format!("GET {path}")).unwrap())
            .collect()
    }

    fn rehearse(&self) -> Vec<&'static str> {
        self.1.try_call("POST /nodes/pve1/qemu vmid=100 scsi0=local:1").unwrap();
        let before = self.contents();
        let skipped = run_all(&self.1);
        assert_eq!(self.contents(), before);
        skipped
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn rehearsed_with_everything() {
    let sandbox = Sandbox::new(
        "--pve 9",
        &[
            ("STORAGE", "local-lvm"),
            ("SECOND_STORAGE", "shared"),
            ("FILES", "shared"),
            ("IMAGE", "shared:import/a.qcow2"),
            ("TEMPLATE", "shared:vztmpl/a.tar.zst"),
            // The sandbox only simulates a download.
            ("URL", "https://example.net/a.iso"),
            ("HA", "1"),
            ("NETWORK", "1"),
        ],
    );
    for (content, name) in [("import", "a.qcow2"), ("vztmpl", "a.tar.zst")] {
        let download = "POST /nodes/pve1/storage/shared/download-url";
        sandbox
            .1
            .try_call(&format!("{download} content={content} filename={name} url=https://example.net/{name}"))
            .unwrap();
    }
    assert_eq!(sandbox.rehearse(), [""; 0]);
}

#[test]
fn rehearsed_on_one_node_with_a_directory_and_no_consents() {
    let skipped = Sandbox::new("--pve 8 --nodes 1", &[("STORAGE", "local")]).rehearse().join(" ");
    let expected = "linked_clone disk_move migration cloud_image download container backup_job high_availability bridge sdn cluster_firewall";
    assert_eq!(skipped, expected);
}

#[test]
#[should_panic = "the range and the prefix have to be free"]
fn a_range_that_is_in_use_is_refused() {
    let sandbox = Sandbox::new("--nodes 1", &[("STORAGE", "local")]);
    sandbox.1.try_call("POST /nodes/pve1/qemu vmid=9102").unwrap();
    run_all(&sandbox.1);
}
