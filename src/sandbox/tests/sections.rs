//! Metric servers, Ceph pools and the datacenter's options.

use serde_json::{Value, json};

use super::{Options, Sandbox};

const SERVERS: &str = "/cluster/metrics/server";
const POOLS: &str = "/nodes/pve1/ceph/pool";

impl Sandbox {
    async fn pool_status(&self, name: &str) -> Value {
        self.get(&format!("{POOLS}/{name}/status")).await
    }

    async fn pool_names(&self) -> Vec<Value> {
        self.get(POOLS).await.as_array().unwrap().iter().map(|pool| pool["pool_name"].clone()).collect()
    }
}

#[tokio::test]
async fn a_metric_server_has_the_options_of_its_type_and_hides_its_token() {
    let sandbox = Sandbox::new().await;
    let one = format!("{SERVERS}/influx");
    let address = "server=influx.example port=8086";
    sandbox.ok(&format!("POST {one} type=influxdb {address} bucket=pve disable=0 token=correct-horse")).await;
    let read = json!({ "type": "influxdb", "server": "influx.example", "port": 8086, "bucket": "pve" });
    assert_eq!(sandbox.get(&one).await, read);
    let listed = json!({ "id": "influx", "type": "influxdb", "server": "influx.example", "port": 8086, "disable": 0 });
    assert_eq!(sandbox.get(SERVERS).await, json!([listed]));
    assert!(sandbox.inspect("dump").await["metric_servers"]["influx"]["secrets"]["token"].is_string());

    sandbox.fails(&format!("POST {one} type=graphite {address}"), "Metric server 'influx' already exists").await;
    sandbox.fails(&format!("PUT {one} bucket=other"), "400").await;
    for (change, refusal) in [
        ("type=graphite", "400"),
        ("proto=tcp", "unexpected property 'proto'"),
        ("delete=proto", "no such option 'proto'"),
        ("delete=port", "unable to delete required option 'port'"),
        ("bucket=other delete=bucket", "cannot set and delete property 'bucket'"),
        ("digest=0", "detected modified configuration"),
    ] {
        sandbox.fails(&format!("PUT {one} {address} {change}"), refusal).await;
    }
    assert_eq!(sandbox.get(&one).await, read);

    sandbox.ok(&format!("PUT {one} {address} delete=bucket,token")).await;
    let left = json!({ "options": { "type": "influxdb", "server": "influx.example", "port": "8086" }, "secrets": {} });
    assert_eq!(sandbox.inspect("dump").await["metric_servers"]["influx"], left);
    sandbox.ok(&format!("DELETE {one}")).await;
    sandbox.fails(&format!("GET {one}"), "status server entry 'influx' does not exist").await;
    sandbox.fails(&format!("PUT {one} {address}"), "no such server 'influx'").await;
    sandbox.fails(&format!("DELETE {one}"), "cannot lookup undefined type").await;
}

#[tokio::test]
async fn a_metric_server_that_is_down_fails_the_connection_test_where_proxmox_makes_one() {
    let sandbox = Sandbox::new().await;
    sandbox.hook("cluster", json!({ "metric_server_down": { "down.example": true } })).await;
    let create = |id: &str, options: &str| format!("POST {SERVERS}/{id} server=down.example port=2003 {options}");
    sandbox.fails(&create("aa", "type=graphite proto=tcp"), "couldn't create carbon socket [down.example]:2003").await;
    sandbox.fails(&create("aa", "type=influxdb influxdbproto=https"), "Can't connect to down.example:2003").await;
    sandbox.fails(&create("aa", "type=opentelemetry disable=1"), "Connection test failed").await;
    assert_eq!(sandbox.get(SERVERS).await, json!([]));

    sandbox.ok(&create("off", "type=graphite proto=tcp disable=1")).await;
    sandbox.ok(&create("udp", "type=graphite")).await;
    let switch_to_tcp = format!("PUT {SERVERS}/udp server=down.example port=2003 proto=tcp");
    sandbox.fails(&switch_to_tcp, "Connection refused").await;
    assert!(sandbox.get(&format!("{SERVERS}/udp")).await["proto"].is_null());
    sandbox.hook("cluster", json!({ "metric_server_down": { "down.example": false } })).await;
    sandbox.ok(&switch_to_tcp).await;
}

#[tokio::test]
async fn version_8_lacks_the_newer_options() {
    let old = Sandbox::with(Options { major: 8, ..Options::default() }).await;
    let new = Sandbox::new().await;
    for write in [
        "POST /cluster/metrics/server/otel type=opentelemetry server=otel.example port=4318",
        "PUT /cluster/options crs=ha=dynamic",
        "PUT /cluster/options replication=insecure",
        "PUT /cluster/options location=latitude=48.2,longitude=16.4",
        "PUT /cluster/options mac_prefix=BC:24:11:0",
    ] {
        old.fails(write, "400").await;
        new.ok(write).await;
    }
}

#[tokio::test]
async fn a_ceph_pool_is_written_by_tasks_and_seen_from_every_node() {
    let sandbox = Sandbox::new().await;
    let upid = sandbox.send(&format!("POST {POOLS} name=tank target_size=1.5G pg_num_min=16")).await.unwrap();
    assert!(upid.as_str().unwrap().contains(":cephcreatepool:tank:"));
    let listed = sandbox.get("/nodes/pve2/ceph/pool").await[1].clone();
    let expected = json!({
        "pool": 2, "pool_name": "tank", "size": 3, "min_size": 2, "pg_num": 128, "pg_num_min": 16,
        "pg_autoscale_mode": "warn", "crush_rule": 0, "crush_rule_name": "replicated_rule", "bytes_used": 0,
        "target_size": 1_610_612_736, "target_size_ratio": null, "application_metadata": { "rbd": {} },
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(listed.get(key), Some(value), "{key}");
    }
    sandbox.ok(&format!("PUT {POOLS}/tank target_size=0 pg_num=32")).await;
    let status = sandbox.pool_status("tank").await;
    assert_eq!([&status["target_size"], &status["pg_num"]], [&Value::Null, &json!(32)]);
    assert_eq!(status["crush_rule"], "replicated_rule");

    // A second create succeeds, and puts the defaults back.
    sandbox.ok(&format!("POST {POOLS} name=tank")).await;
    assert_eq!(sandbox.pool_status("tank").await["pg_num"], 128);

    sandbox.ok(&format!("DELETE {POOLS}/tank")).await;
    assert_eq!(sandbox.pool_names().await, [".mgr"]);
    let missing = "error with 'osd pool get': mon_cmd failed - unrecognized pool 'tank'";
    assert_eq!(sandbox.outcome(&format!("GET {POOLS}/tank/status")).await, format!("500 {missing}"));
    assert_eq!(sandbox.outcome(&format!("DELETE {POOLS}/tank")).await, missing);
    assert_eq!(sandbox.get(&format!("{POOLS}/tank")).await, json!([{ "name": "status" }]));
}

#[tokio::test]
async fn ceph_takes_a_pools_settings_one_by_one() {
    let sandbox = Sandbox::new().await;
    let refused = format!("POST {POOLS} name=tank size=1 min_size=3 crush_rule=nowhere");
    assert_eq!(sandbox.outcome(&refused).await, "Could not set: crush_rule, size");
    let copies = async || {
        let status = sandbox.pool_status("tank").await;
        [status["size"].clone(), status["min_size"].clone()]
    };
    assert_eq!(copies().await, [3, 3]);
    sandbox.fails(&format!("PUT {POOLS}/tank application=rgw"), "Could not set: application").await;

    // A new size resets the minimum, which Proxmox then takes for unchanged.
    sandbox.ok(&format!("PUT {POOLS}/tank size=4 min_size=3")).await;
    assert_eq!(copies().await, [4, 2]);
    sandbox.ok(&format!("PUT {POOLS}/tank size=4 min_size=3")).await;
    assert_eq!(copies().await, [4, 3]);
}

#[tokio::test]
async fn only_a_guests_disk_keeps_a_ceph_pool() {
    let sandbox = Sandbox::new().await;
    sandbox.ok(&format!("POST {POOLS} name=cold erasure-coding=k=2,m=1")).await;
    assert_eq!(sandbox.pool_names().await, [".mgr", "cold-data", "cold-metadata"]);
    assert_eq!(sandbox.get("/storage/cold").await["data-pool"], "cold-data");
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=cold:1").await;
    sandbox.fails(&format!("DELETE {POOLS}/cold-data"), "ceph pool 'cold-data' still in use by storage 'cold'").await;
    sandbox.ok(&format!("DELETE {POOLS}/cold-data force=1")).await;
    assert!(sandbox.volumes().await.is_empty());

    sandbox.hook("cluster", json!({ "ceph_usage": { "cold-metadata": 4096 } })).await;
    assert_eq!(sandbox.get(POOLS).await[1]["bytes_used"], 4096);
    sandbox.ok(&format!("DELETE {POOLS}/cold-metadata remove_storages=1")).await;
    sandbox.fails("GET /storage/cold", "does not exist").await;
}

#[tokio::test]
async fn a_node_without_ceph_says_so() {
    let sandbox = Sandbox::new().await;
    sandbox.hook("cluster", json!({ "ceph": { "pve1": "not_installed", "pve2": "not_initialized" } })).await;
    sandbox.fails(&format!("GET {POOLS}"), "500 binary not installed: /usr/bin/ceph-mon").await;
    sandbox.fails("POST /nodes/pve2/ceph/pool name=tank", "500 pveceph configuration not initialized").await;
    sandbox.ok("POST /nodes/pve3/ceph/pool name=tank").await;
}

#[tokio::test]
async fn the_datacenters_options_read_back_parsed() {
    let mut sandbox = Sandbox::new().await;
    let unset = json!({ "mac_prefix": "BC:24:11", "description": "", "allowed-tags": [] });
    assert_eq!(sandbox.get("/cluster/options").await, unset);
    let plain = "console=applet max_workers=4 description=Lab mac_prefix=bc:24:11 registered-tags=prod;db";
    let strings = "bwlimit=clone=100 migration_unsecure=1 next-id=lower=200 tag-style=case-sensitive=on";
    sandbox.ok(&format!("PUT /cluster/options {plain} {strings} user-tag-access=user-allow-list=web;app")).await;
    let expected = json!({
        "console": "html5", "max_workers": "4", "description": "Lab\n", "mac_prefix": "BC:24:11",
        "registered-tags": ["prod", "db"], "bwlimit": "clone=100", "migration": { "type": "insecure" },
        "next-id": { "lower": "200" }, "tag-style": { "case-sensitive": 1 },
        "user-tag-access": { "user-allow-list": ["web", "app"] }, "allowed-tags": ["app", "db", "prod", "web"],
    });
    assert_eq!(sandbox.get("/cluster/options").await, expected);

    sandbox.ok("PUT /cluster/options keyboard=de delete=keyboard,max_workers,unheard-of").await;
    let options = sandbox.get("/cluster/options").await;
    assert!(options["keyboard"].is_null() && options["max_workers"].is_null());
    assert_eq!(options["registered-tags"], json!(["db", "prod"]));

    let token = sandbox.send("POST /access/users/root@pam/token/none").await.unwrap();
    sandbox.server.token = format!("root@pam!none={}", token["value"].as_str().unwrap());
    let public = json!({ "console": "html5", "tag-style": { "case-sensitive": 1 }, "allowed-tags": ["app", "web"] });
    assert_eq!(sandbox.get("/cluster/options").await, public);
}

#[tokio::test]
async fn the_datacenters_options_govern_new_vmids_and_macs() {
    let sandbox = Sandbox::new().await;
    sandbox.fails("PUT /cluster/options next-id=lower=2000000", "lower (2000000) <= upper (1000000)").await;
    sandbox.fails("PUT /cluster/options mac_prefix=01:00", "400").await;
    sandbox.ok("PUT /cluster/options next-id=lower=500,upper=501 mac_prefix=02:ab:cd:e").await;
    assert_eq!(sandbox.get("/cluster/nextid").await, "500");
    sandbox.ok("POST /nodes/pve1/qemu vmid=500 net0=virtio").await;
    let nic = sandbox.guest(500).await["config"]["net0"].as_str().unwrap().to_owned();
    assert!(nic.starts_with("virtio=02:AB:CD:E") && nic.len() == "virtio=".len() + 17, "{nic}");
    sandbox.fails("GET /cluster/nextid", "unable to get any free VMID in range [500, 501]").await;
}
