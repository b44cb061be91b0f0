//! The folder, the log, the certificate, files and the factory.

use std::fs;
use std::io::ErrorKind;

use serde_json::Value;

use super::{Options, Sandbox, start};

#[tokio::test]
async fn a_folder_survives_a_kill_and_holds_no_secret() {
    let first = tempfile::tempdir().unwrap();
    let second = tempfile::tempdir().unwrap();
    let log = first.path().join("requests");
    let sandbox =
        Sandbox::with(Options { folder: Some(first.path().into()), log: Some(log.clone()), ..Options::default() })
            .await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local:1 cipassword=correct-horse").await;
    sandbox.hold("POST /nodes/pve1/qemu vmid=101").await;

    // What a kill would leave: no compaction, a running task and half a line.
    let saved = fs::read_to_string(first.path().join("cluster.jsonl")).unwrap() + "[[\"guest\",";
    for text in [&saved, &fs::read_to_string(log).unwrap()] {
        assert!(!text.contains("correct-horse") && !text.contains(sandbox.server.token.split('=').nth(1).unwrap()));
    }
    fs::write(second.path().join("cluster.jsonl"), &saved).unwrap();
    let options = Options { folder: Some(second.path().into()), ..Options::default() };
    let revived = Sandbox::with(options.clone()).await;
    assert_eq!(revived.server.fingerprint, sandbox.server.fingerprint);
    assert_eq!(revived.guest(100).await, sandbox.guest(100).await);
    revived.ok("POST /nodes/pve1/qemu vmid=101").await;
    revived.server.stop().await.unwrap();

    let again = Sandbox::with(options.clone()).await;
    assert!(again.guest(101).await.is_object());
    again.server.stop().await.unwrap();
    fs::write(second.path().join("cluster.jsonl"), saved + "\n").unwrap();
    assert_eq!(start(options).await.err().unwrap().kind(), ErrorKind::InvalidData);
}

#[tokio::test]
async fn an_uploaded_iso_can_be_read_back() {
    let sandbox = Sandbox::new().await;
    let content = "seed\r\n--".repeat(20_000);
    let body = format!(
        "--edge\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n\
         --edge\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"seed.iso\"\r\n\r\n\
         {content}\r\n--edge--\r\n"
    );
    let upload = sandbox.request("POST", "/api2/json/nodes/pve2/storage/local/upload");
    upload.header("Content-Type", "multipart/form-data; boundary=edge").body(body).send().await.unwrap();
    let reply = sandbox.request("GET", "/sandbox/file?node=pve2&volid=local:iso/seed.iso").send().await.unwrap();
    assert!(reply.text().await.unwrap() == content);
}

#[tokio::test]
async fn the_factory_names_schematics_as_talos_does_and_serves_their_images() {
    let sandbox = Sandbox::new().await;
    for (schematic, start_of_id) in [
        ("{}", "376567988ad37013"),
        ("customization: {systemExtensions: {officialExtensions: [siderolabs/qemu-guest-agent]}}", "ce4c980550dd2ab1"),
        ("customization: {meta: [{value: foo, key: 10}], extraKernelArgs: []}", "d308a2a5ee2277be"),
        ("overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}", "ee21ef4a5ef808a9"),
        (r#"{"customization": {"secureboot": {"includeWellKnownCertificates": true}}}"#, "fa8e05f142a851d3"),
    ] {
        let reply = sandbox.request("POST", "/sandbox/factory/schematics").body(schematic).send().await.unwrap();
        let reply: Value = reply.json().await.unwrap();
        let id = reply["id"].as_str().unwrap();
        assert!(id.starts_with(start_of_id), "{reply}");
        // The download verifies the server's certificate against the cluster's root CA.
        let url = format!("{}/sandbox/factory/image/{id}/v1.9.0/nocloud-amd64.qcow2", sandbox.server.endpoint);
        sandbox
            .ok(&format!("POST /nodes/pve1/storage/local/download-url content=import filename={id}.qcow2 url={url}"))
            .await;
    }
    let unknown = sandbox.request("POST", "/sandbox/factory/schematics").body("colour: red").send().await.unwrap();
    assert_eq!(unknown.status(), 400);
}
