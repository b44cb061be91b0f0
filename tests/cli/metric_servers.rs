//! `metric_server`, a kind with variants. `registry.rs` takes it through its life.

use crate::support::*;

fn server(body: &str) -> String {
    format!("pool: {{ keeper: {{}} }}\nmetric_server:\n  it:\n    server: metrics.example\n    port: 4318\n{body}")
}

#[test]
fn each_variant_has_only_its_own_attributes() {
    let lab = Lab::new();
    for (variant, attribute) in [("graphite", "bucket: b"), ("influxdb", "proto: tcp"), ("opentelemetry", "mtu: 1400")]
    {
        lab.manifest(server(&format!("    type: {variant}\n    {attribute}")));
        let name = attribute.split(':').next().unwrap();
        lab.rejects_at(attribute).says(&format!("{variant} metric_server has no `{name}`"));
    }
}

#[test]
fn a_variant_that_the_cluster_lacks_is_refused_at_plan() {
    let lab = Lab::on(8);
    lab.manifest(server("    type: opentelemetry"));
    lab.rejects_at("opentelemetry").says("needs Proxmox VE 9.0");
}

#[test]
fn another_variant_takes_a_replacement() {
    let lab = Lab::applied(server("    type: graphite"));
    lab.edit("graphite", "influxdb");
    lab.rejects_at("influxdb").says("--replace metric_server.it");
    lab.converge_with("--replace metric_server.it");
    assert_eq!(lab.dump()["metric_servers"]["it"]["options"]["type"], "influxdb");
}

#[test]
fn an_option_that_leaves_the_manifest_is_unset_and_the_others_stay() {
    let lab = Lab::applied(server("    type: graphite\n    proto: tcp"));
    lab.admin("PUT /cluster/metrics/server/it server=metrics.example port=4318 path=theirs");
    lab.edit("    proto: tcp", "");
    lab.converge();
    let expected = json!({ "type": "graphite", "server": "metrics.example", "port": "4318", "path": "theirs" });
    assert_eq!(lab.dump()["metric_servers"]["it"]["options"], expected);
}

#[test]
fn headers_that_proxmox_returns_in_clear_are_never_shown() {
    // The Base64 of {"k":"zq7k-old"} and of {"k":"zq7k-new"}.
    let (theirs, ours) = ("eyJrIjoienE3ay1vbGQifQ==", "eyJrIjoienE3ay1uZXcifQ==");
    let lab = Lab::with(server(&format!("    type: opentelemetry\n    otel_headers: {ours}")));
    let create = "POST /cluster/metrics/server/it type=opentelemetry server=metrics.example port=4318";
    lab.admin(&format!("{create} otel-headers={theirs}"));
    lab.run("export metric_server").succeeds().says("otel_headers").never_says(theirs);
    lab.needs_consent(&["--overwrite metric_server.it"]).never_says(theirs).never_says(ours);
    assert_eq!(lab.admin("GET /cluster/metrics/server/it")["otel-headers"], ours);
    lab.manifest("stack: cluster");
    lab.assert_not_stored(theirs);
    lab.assert_not_stored(ours);
}

#[test]
fn no_longer_checking_the_certificate_needs_consent() {
    let lab = Lab::applied(server("    type: influxdb\n    influxdbproto: https"));
    lab.edit("https", "https\n    verify_certificate: false");
    lab.needs_consent(&["--allow-destroy metric_server.it"]).says("the check of the server's certificate");
}

#[test]
fn a_server_that_is_down_fails_the_apply_and_the_next_one_succeeds() {
    let lab = Lab::with(server("    type: graphite\n    proto: tcp"));
    lab.hook("cluster", json!({ "metric_server_down": { "metrics.example": true } }));
    lab.apply("").exits(1).says("Connection refused");
    lab.hook("cluster", json!({ "metric_server_down": { "metrics.example": false } }));
    lab.converge();
}
