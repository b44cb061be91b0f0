//! Storage definitions, backup jobs and mappings, and what holds for every kind of definition.

use serde_json::json;

use super::{Options, Sandbox};
use crate::sandbox::calendar::Schedule;

const WRITES: [&str; 12] = [
    "POST /cluster/metrics/server/influx type=influxdb server=influx.example port=8086 token=correct-horse",
    "POST /nodes/pve1/ceph/pool name=tank",
    "PUT /cluster/options keyboard=de",
    "POST /cluster/ha/resources sid=100 state=stopped",
    "POST /cluster/ha/rules rule=home type=node-affinity resources=vm:100 nodes=pve1",
    "POST /nodes/pve2/network iface=vmbr1 type=bridge",
    "POST /cluster/sdn/zones zone=lab type=qinq bridge=vmbr0 tag=5",
    "PUT /cluster/firewall/options enable=1",
    "POST /nodes/pve1/qemu/100/firewall/rules type=in action=DROP",
    "POST /cluster/backup id=nightly schedule=daily vmid=100",
    "POST /cluster/mapping/dir id=media map=node=pve1,path=/srv/media",
    "POST /storage storage=vault type=pbs server=pbs.example datastore=main username=a@pbs password=correct-horse",
];

#[tokio::test]
async fn definitions_survive_a_kill_and_keep_no_secret() {
    let first = tempfile::tempdir().unwrap();
    let second = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::with(Options { folder: Some(first.path().into()), ..Options::default() }).await;
    sandbox.hook("cluster", json!({ "ha_delay_ms": 0 })).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100").await;
    for write in WRITES {
        sandbox.ok(write).await;
    }
    sandbox.send("POST /cluster/sdn/lock allow-pending=1").await.unwrap();
    assert!(sandbox.get("/storage/vault").await["password"].is_null());
    sandbox.fails("PUT /storage/vault server=pbs.example", "fixed parameter 'server'").await;
    sandbox.fails("PUT /storage/vault sparse=1", "unexpected property 'sparse'").await;

    let saved = std::fs::read_to_string(first.path().join("cluster.jsonl")).unwrap();
    assert!(!saved.contains("correct-horse"));
    std::fs::write(second.path().join("cluster.jsonl"), saved).unwrap();
    let revived = Sandbox::with(Options { folder: Some(second.path().into()), ..Options::default() }).await;
    let mut before = sandbox.inspect("dump").await;
    let mut after = revived.inspect("dump").await;
    // Each start has its own token.
    (before["access"], after["access"]) = Default::default();
    assert_eq!(before, after);

    revived.ok("DELETE /nodes/pve1/qemu/100 purge=1").await;
    let left = revived.inspect("dump").await;
    assert_eq!([&left["backup_jobs"], &left["ha"]["resources"], &left["ha"]["rules"]], [&json!({}); 3]);
    assert!(left["firewalls"]["vms/100"].is_null());
}

#[tokio::test]
async fn an_auditor_may_write_none() {
    let mut sandbox = Sandbox::new().await;
    let token = sandbox.send("POST /access/users/root@pam/token/audit").await.unwrap();
    sandbox.ok("PUT /access/acl path=/ roles=PVEAuditor tokens=root@pam!audit").await;
    sandbox.server.token = format!("root@pam!audit={}", token["value"].as_str().unwrap());
    for write in WRITES {
        sandbox.fails(write, "403").await;
    }
    sandbox.ok("GET /cluster/firewall/options").await;
}

#[tokio::test]
async fn a_guest_starts_only_where_its_mapping_has_an_entry() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 hostpci0=mapping=gpu").await;
    let entry = |node| format!("map=node={node},path=0000:00:02.0,id=8086:46d1");
    sandbox.ok(&format!("POST /cluster/mapping/pci id=gpu {}", entry("pve2"))).await;
    sandbox.fails("POST /nodes/pve1/qemu/100/status/start", "PCI device mapping not found for 'gpu'").await;
    sandbox.ok(&format!("PUT /cluster/mapping/pci/gpu {} {}", entry("pve2"), entry("pve1"))).await;
    sandbox.ok("POST /nodes/pve1/qemu/100/status/start").await;
}

#[test]
fn a_schedule_knows_its_next_run() {
    // Second 0 was on a Thursday.
    let next = |text| Schedule::parse(text).and_then(|schedule| schedule.next(0));
    assert_eq!(next("*/15"), Some(900));
    assert_eq!(next("sat,sun 02:30"), Some(2 * 86_400 + 9_000));
    assert_eq!(next("monthly"), Some(31 * 86_400));
    for text in ["", "25:00", "someday", "*/0", "fri..mon", "mon 1:00 2:00"] {
        assert_eq!(next(text), None, "{text}");
    }
}
