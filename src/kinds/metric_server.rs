//! `metric_server`: a Graphite, InfluxDB or OpenTelemetry server that every node sends its metrics to.

use super::text::{HOST, LATIN1, latin1};
use crate::resource::Lifecycle;
use crate::resource::rest::{Create, Endpoint, Table};
use crate::schema::{Attributes, Cost, Field, Format, Schema, Type, Variant, When};

const OPENTELEMETRY: &str = "otel_protocol otel_path otel_timeout otel_headers otel_resource_attributes \
                             otel_verify_ssl otel_max_body_size otel_compression";
const INFLUXDB: &str = "influxdbproto organization bucket token api_path_prefix max_body_size verify_certificate";

pub struct MetricServers;

impl Table for MetricServers {
    const ENDPOINT: Endpoint = Endpoint {
        details: Some(""),
        create: Create::AtOwnPath,
        resent: &["server", "port"],
        ..Endpoint::new("/cluster/metrics/server", "id")
    };

    fn schema() -> Schema {
        let text = |name, doc| Field::new(name, LATIN1, doc);
        let choice = |name, words: &'static [_], doc| Field::new(name, Type::Enum(words), doc).default(words[0]);
        let unverified = Cost::Loses("the check of the server's certificate");
        let verify = |name, doc| Field::new(name, Type::Bool, doc).default("1").on(When::SwitchedOff, unverified);
        let variants = vec![
            Variant::new("graphite", "", &["mtu timeout proto path"]),
            Variant::new("influxdb", "", &["mtu timeout", INFLUXDB]),
            Variant::new("opentelemetry", "", &[OPENTELEMETRY]).since(9, 0),
        ];
        let fields = vec![
            Field::new("name", Type::CONFIG_ID, "Its ID.").identity(),
            Field::variant(&["graphite", "influxdb", "opentelemetry"], "What the server speaks."),
            Field::new("server", HOST, "Its name or address.").required().kept(),
            Field::new("port", Type::Int(1, 65535), "Its port.").required().kept(),
            Field::new("disable", Type::Bool, "Keep it defined, and send nothing.").default("0"),
            Field::new("mtu", Type::Int(512, 65536), "The largest UDP packet.").default("1500"),
            Field::new("timeout", Type::COUNT, "In seconds.").default("1"),
            choice("proto", &["udp", "tcp"], "The transport."),
            Field::new("path", Type::Text(Format::DnsName), "What each metric's name starts with."),
            choice("influxdbproto", &["udp", "http", "https"], "The transport."),
            text("organization", "The organization, over HTTP."),
            text("bucket", "The bucket or database, over HTTP."),
            Field::new("token", Type::Text(Format::Exact), "The access token, over HTTP.").write_only(),
            text("api_path_prefix", "What stands between the port and `/api2/`.").wire("api-path-prefix"),
            Field::new("max_body_size", Type::POSITIVE, "In bytes.").wire("max-body-size").default("25000000"),
            verify("verify_certificate", "Check the certificate, over HTTPS.").wire("verify-certificate"),
            choice("otel_protocol", &["https", "http"], "The transport.").wire("otel-protocol"),
            text("otel_path", "The path of the collector.").wire("otel-path").default("/v1/metrics"),
            Field::new("otel_timeout", Type::Int(1, 10), "In seconds.").wire("otel-timeout").default("5"),
            Field::new("otel_headers", latin1(1024), "HTTP headers: `base64encode(jsonencode({…}))`.")
                .write_only()
                .wire("otel-headers"),
            Field::new("otel_resource_attributes", latin1(1024), "Attributes, encoded likewise.")
                .wire("otel-resource-attributes"),
            verify("otel_verify_ssl", "Check the certificate.").wire("otel-verify-ssl"),
            Field::new("otel_max_body_size", Type::Int(1024, i64::MAX), "In bytes.")
                .wire("otel-max-body-size")
                .default("10000000"),
            choice("otel_compression", &["gzip", "none"], "How requests are packed.").wire("otel-compression"),
            Lifecycle::field(),
        ];
        let doc = "A server that the nodes send metrics to. Proxmox connects to it at each write, so it has to be up.";
        Schema::new("metric_server", doc, fields).variants(variants)
    }

    /// Proxmox shows no sign of a token, and only the HTTP transports use one.
    fn secrets(attributes: &Attributes) -> Vec<&'static str> {
        match attributes.text("influxdbproto") {
            Some("http" | "https") => vec!["token"],
            _ => Vec::new(),
        }
    }
}
