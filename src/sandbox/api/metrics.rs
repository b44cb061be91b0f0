//! External metric servers. They are kept and checked, and never contacted.

use serde_json::json;

use super::sections::{Edit, Endpoint, Section, Shape, Variant};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::{Entry, Store};

const READ: Endpoint = Endpoint::needs("/", "Sys.Audit");
const WRITE: Endpoint = Endpoint::needs("/", "Sys.Modify");

pub static SERVERS: Section = Section {
    options: "!server:address !port:int(1..65536) disable:bool mtu:int(512..65536) timeout:int(0..)
              path:graphite-path proto:udp|tcp
              api-path-prefix bucket influxdbproto:udp|http|https max-body-size:int(1..) organization token
              verify-certificate:bool
              otel-compression@9:none|gzip otel-headers@9:text(..1024) otel-max-body-size@9:int(1024..) otel-path@9
              otel-protocol@9:http|https otel-resource-attributes@9:text(..1024) otel-timeout@9:int(1..10)
              otel-verify-ssl@9:bool",
    create_only: "!type@8:graphite|influxdb !type@9:graphite|influxdb|opentelemetry",
    variants: &[
        Variant { name: "graphite", required: "server", optional: &["disable mtu path port proto timeout"], fixed: "" },
        Variant {
            name: "influxdb",
            required: "server port",
            optional: &[
                "api-path-prefix bucket disable influxdbproto max-body-size mtu organization timeout token",
                "verify-certificate",
            ],
            fixed: "",
        },
        Variant {
            name: "opentelemetry",
            required: "server",
            optional: &[
                "disable otel-compression otel-headers otel-max-body-size otel-path otel-protocol",
                "otel-resource-attributes otel-timeout otel-verify-ssl port",
            ],
            fixed: "",
        },
    ],
    write_only: &["token"],
    list: READ.replies(|view| {
        let options = view.options();
        json!({
            "id": view.id, "type": options["type"], "server": options["server"], "port": options["port"],
            "disable": u8::from(view.option("disable") == "1"),
        })
    }),
    read: READ
        .takes("id:id")
        .refuses(|id| failure!("status server entry '{id}' does not exist"))
        .replies(|view| view.options()),
    create: WRITE.at("/{id}").takes("id:id").refuses(|id| failure!("Metric server '{id}' already exists")),
    update: WRITE.takes("id:id +edit").refuses(|id| failure!("no such server '{id}'")),
    delete: WRITE.takes("id:id").refuses(|_| {
        failure!("cannot lookup undefined type! at /usr/share/perl5/PVE/API2/Cluster/MetricServer.pm line 295.")
    }),
    save,
    ..Section::new("/cluster/metrics/server", Shape::Collection { id: "id" }, Store::Named("metric_servers"))
};

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    if let Some(variant) = edit.variant() {
        for key in &edit.delete {
            refuse_if!(!variant.has(key), "no such option '{key}'");
            refuse_if!(variant.requires(key), "unable to delete required option '{key}'");
        }
        // The token is set aside before the options are checked: other types ignore it, and it beats its own deletion.
        if !variant.has("token") {
            edit.set.remove("token");
        } else if edit.set.contains_key("token") {
            edit.delete.retain(|key| *key != "token");
        }
    }
    let old_options = edit.entry.options.clone();
    edit.merge()?;
    edit.entry.options.retain(|key, value| key != "disable" || value == "1");
    if !edit.is_new {
        // An update stores the token before it tests the connection.
        SERVERS.store.insert(cluster, edit.id, Entry { options: old_options, secrets: edit.entry.secrets.clone() });
    }
    test_connection(cluster, edit)?;
    edit.store(cluster);
    Ok(())
}

/// Fails for a host that a test has declared to be down. Over UDP, Proxmox cannot tell.
fn test_connection(cluster: &Cluster, edit: &Edit) -> Result<()> {
    let host = edit.option("server");
    let port = edit.option("port");
    if !cluster.conditions.down_metric_servers.contains(host) {
        return Ok(());
    }
    let refused = format!("500 Can't connect to {host}:{port} (Connection refused)");
    refuse_if!(
        edit.option("type") == "opentelemetry",
        "Connection test failed: {refused} at /usr/share/perl5/PVE/Status/OpenTelemetry.pm line 707."
    );
    // Only the other two types skip the test for a disabled server.
    if edit.option("disable") != "1" {
        refuse_if!(edit.option("proto") == "tcp", "couldn't create carbon socket [{host}]:{port} - Connection refused");
        refuse_if!(matches!(edit.option("influxdbproto"), "http" | "https"), "{refused}");
    }
    Ok(())
}
