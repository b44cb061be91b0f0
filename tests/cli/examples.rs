//! The manifests in `examples/` work as their comments say.

use std::path::Path;

use crate::support::*;

pub fn examples(major: u8, selection: &str) -> Lab {
    let lab = Lab::on(major);
    lab.copy_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/manifests"));
    // Left by anyone who has tried an example in place.
    for leftover in [".pxctl", "incident/.pxctl", "datacenter/.pxctl", "datacenter-services/.pxctl"] {
        let _ = std::fs::remove_dir_all(lab.path(leftover));
    }
    let _ = std::fs::remove_file(lab.path("datacenter/metrics.token"));
    lab.select(selection);
    lab
}

#[test]
fn each_example_settles_in_the_built_in_sandbox() {
    for (file, address) in
        [("cluster.yaml", "vm.worker[2]"), ("cluster.hcl", "vm.worker[2]"), ("user-data.yaml", "vm.web")]
    {
        let lab = examples(9, &format!("-f {file} --sandbox"));
        let run = lab.converge();
        run.check(run.requests.is_empty(), "--sandbox contacted the configured cluster");
        lab.pxctl("state list").succeeds().says(address);
        assert!(lab.path(".pxctl/sandbox").is_dir());
    }
}

#[test]
fn an_image_becomes_a_template_and_a_fleet_on_both_versions() {
    for major in [8, 9] {
        let lab = examples(major, "-f cluster.yaml");
        lab.converge();
        assert_eq!(lab.vmids(), [201, 202, 203, 210, 9000]);
        assert_eq!(lab.config(9000, "template"), "1");
        let mut nodes = [201, 202, 203].map(|vmid| lab.node(vmid));
        nodes.sort();
        assert_eq!(nodes, ["pve1", "pve2", "pve3"]);
        for vmid in [201, 202, 203, 210] {
            assert_eq!(lab.status(vmid), "running");
            assert_eq!(lab.guest(vmid)["pool"], "homelab");
        }
        assert_eq!(lab.property(202, "scsi0", "size"), "32G");
        assert_eq!(
            lab.outputs(),
            json!({ "dns": "192.0.2.53", "workers": ["192.0.2.21", "192.0.2.22", "192.0.2.23"] })
        );
        lab.converge().writes_nothing();
    }
}

#[test]
fn the_examples_share_a_cluster_and_are_destroyed_without_a_trace() {
    for major in [8, 9] {
        let lab = examples(major, "");
        let untouched = lab.dump();
        let files = ["-f cluster.yaml", "-f cluster.hcl", "-f user-data.yaml"];
        for file in files {
            lab.select(file);
            lab.converge();
        }
        assert_eq!(lab.vmids(), [201, 202, 203, 210, 301, 302, 303, 310, 401, 9000, 9001]);
        for option in ["cores", "memory", "tags", "ciuser", "scsihw"] {
            assert_eq!(lab.config(301, option), lab.config(201, option));
        }
        for file in files {
            lab.run(&format!("destroy --yes {file}")).succeeds();
        }
        assert_eq!(lab.dump(), untouched);
    }
}

#[test]
fn a_copied_manifest_cannot_touch_production() {
    for major in [8, 9] {
        let lab = examples(major, "-f incident/prod.yaml");
        lab.converge();
        let before = lab.dump();

        lab.select("-f incident/prod-copy.yaml");
        lab.plan()
            .is(&[r#"conflict vm.worker["a"]"#, r#"conflict vm.worker["b"]"#])
            .changes(r#"vm.worker["a"]"#, "memory", "16G", "8G")
            .exits(3);
        lab.refuses("").says("prod-worker-a").says("prod-worker-b").says("--take-over 104");
        assert_eq!(lab.dump(), before);
    }
}

#[test]
fn the_incident_plays_out_in_the_built_in_sandbox() {
    let lab = examples(9, "-f incident/prod.yaml --sandbox");
    lab.converge();
    lab.run("apply -f incident/prod-copy.yaml --sandbox --yes").exits(3).says("prod-worker-a");
    lab.assert_settled();
}

#[test]
fn a_whole_datacenter_is_built_in_one_run_and_destroyed_without_a_trace() {
    for major in [8, 9] {
        let lab = examples(major, &format!("-f datacenter --var ha_groups={}", major == 8));
        crate::networks::start_spare_ports(&lab);
        let untouched = lab.dump();
        lab.converge().never_says("round 2");
        assert_eq!([501, 502, 510, 520].map(|vmid| lab.status(vmid)), ["running"; 4]);
        assert_eq!(lab.admin("GET /cluster/ha/resources").as_array().unwrap().len(), 3);
        assert_eq!(lab.admin("GET /cluster/sdn/vnets/dmz running=1")["vnet"], "dmz");
        assert_eq!(lab.outputs()["web"], json!(["203.0.113.11", "203.0.113.12"]));
        lab.converge().writes_nothing();

        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump()["datacenter"]["keyboard"], "en-us");
        lab.admin("PUT /cluster/options delete=keyboard,migration,tag-style");
        let [mut left, mut untouched] = [lab.dump(), untouched];
        assert_eq!(left["node_settings"].take()["pve3"]["options"]["startall-onboot-delay"], "30");
        untouched["node_settings"].take();
        assert_eq!(left, untouched);
    }
}

#[test]
fn the_services_are_built_in_one_run_and_destroyed_without_a_trace() {
    let lab = examples(9, "-f datacenter-services");
    lab.log_in_as_root();
    let untouched = lab.dump();
    crate::certificates::converge_and_pin(&lab, "").never_says("round 2");
    assert!(lab.admin("GET /nodes/pve3/certificates/info").to_string().contains("pve3.example.net"));
    lab.converge().writes_nothing();
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.dump(), untouched);

    lab.select("-f datacenter-services --sandbox");
    assert!(lab.converge().requests.is_empty());
}

#[test]
fn every_kind_is_in_an_example() {
    let mut unused = kind_names();
    for (major, selection) in [
        (8, "datacenter --var ha_groups=true"),
        (9, "datacenter"),
        (9, "datacenter-services"),
        (9, "integrations.yaml"),
    ] {
        let lab = examples(major, &format!("-f {selection}"));
        lab.log_in_as_root();
        for change in lab.plan().json()["changes"].as_array().unwrap() {
            unused.retain(|kind| !change["address"].as_str().unwrap().starts_with(&format!("{kind}.")));
        }
    }
    assert_eq!(unused, [""; 0]);
}

#[test]
fn the_integrations_are_built_and_destroyed_without_a_trace() {
    for major in [8, 9] {
        let lab = examples(major, "-f integrations.yaml");
        let untouched = lab.dump();
        lab.plan().is(&["create ceph_pool.guests", "create metric_server.graphite", "create storage.ceph"]);
        lab.converge();
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), untouched);
    }
}

#[test]
fn k3s_and_talos_reach_a_kubeconfig_in_the_built_in_sandbox_and_write_nothing_beside_it() {
    for (example, flags) in [("k3s", ""), ("talos", "--var bootstrap=true")] {
        let lab = examples(9, &format!("-f {example} --sandbox {flags}"));
        for leftover in [".pxctl", "kubeconfig"].map(|name| lab.path(&format!("{example}/{name}"))) {
            let _ = std::fs::remove_dir_all(&leftover).or_else(|_| std::fs::remove_file(&leftover));
        }
        assert!(lab.converge().never_says("round 2").requests.is_empty());
        lab.pxctl("state list").succeeds().says("run.kubeconfig");
        assert!(!lab.path(&format!("{example}/kubeconfig")).exists());
    }
}

#[test]
fn the_k3s_agents_get_the_servers_token_and_a_new_server_gets_new_agents() {
    let lab = examples(9, "-f k3s");
    let _ = std::fs::remove_file(lab.path("k3s/kubeconfig"));
    let files = json!({ "/var/lib/rancher/k3s/server/node-token": "K10-first::server:x\n" });
    let commands = json!([{ "program": "sed", "stdout": "kind: Config\n" }]);
    lab.hook("guests/701", json!({ "files": files, "commands": commands }));
    crate::doctor::follow_advice(&lab);
    lab.converge();
    assert!(crate::cloud_init_account::parts_of(&lab, 712)[0].contains(":6443 K3S_TOKEN=K10-first::server:x sh"));
    assert_eq!(lab.read("k3s/kubeconfig"), "kind: Config\n");
    lab.assert_never_leaked("K10-first");

    let run = lab.converge_with("--replace vm.server --allow-destroy k3s");
    assert!(run.events_of(711).ends_with(&["destroy", "create", "start"]));
    assert_eq!(lab.guest(701)["executed"].as_array().unwrap().len(), 2);
}
