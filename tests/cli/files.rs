//! Images, ISOs and container templates, by URL or from a local path.

use std::io::Read;

use sha2::{Digest, Sha256};

use crate::support::*;

/// The header of a qcow2 image of 2 GiB.
fn qcow2() -> Vec<u8> {
    [b"QFI\xfb\0\0\0\x03".as_slice(), &[0; 12], &16u32.to_be_bytes(), &(2u64 << 30).to_be_bytes(), &[0; 480]].concat()
}

fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

fn compress(extension: &str, content: impl Read) -> Vec<u8> {
    let mut encoder: Box<dyn Read> = match extension {
        "gz" => Box::new(flate2::read::GzEncoder::new(content, flate2::Compression::fast())),
        "xz" => Box::new(liblzma::read::XzEncoder::new(content, 1)),
        "bz2" => Box::new(bzip2::read::BzEncoder::new(content, bzip2::Compression::fast())),
        _ => Box::new(zstd::stream::read::Encoder::new(content, 1).unwrap()),
    };
    let mut packed = Vec::new();
    encoder.read_to_end(&mut packed).unwrap();
    packed
}

/// `file.image`, on pve1's `local`.
fn file(content: &str, attributes: &[&str]) -> String {
    block("file", "image", &[&["node: pve1", "storage: local", &format!("content: {content}")], attributes].concat())
}

fn importing_vm() -> String {
    vm(&["disks: { scsi0: { storage: local-lvm, size: 8G, import_from: '${file.image.volid}' } }"])
}

#[track_caller]
fn assert_only_file(lab: &Lab, volid: &str, content: &[u8]) {
    assert_eq!(lab.files(), [volid]);
    assert_eq!(lab.dump()["files"][0]["sha256"], sha256(content));
}

#[test]
fn the_node_downloads_a_url_itself_and_checks_it() {
    let url = format!("url: {}", publish("debian.qcow2", &qcow2()));
    let lab = Lab::with(file("import", &[&url, &format!("checksum: sha256:{}", sha256(&qcow2()))]));
    let run = lab.converge();
    assert_eq!(run.writes_to("/download-url")[0].param("checksum"), Some(sha256(&qcow2()).as_str()));
    assert!(run.writes_to("/upload").is_empty());
    assert_only_file(&lab, "local:import/debian.qcow2", &qcow2());
}

#[test]
fn a_compressed_image_is_unpacked_here_and_becomes_a_disk() {
    for extension in ["gz", "xz", "zst", "bz2"] {
        let packed = compress(extension, qcow2().as_slice());
        let url = format!("url: {}", publish(&format!("os.qcow2.{extension}"), &packed));
        let lab =
            Lab::applied(file("import", &[&url, &format!("checksum: sha256:{}", sha256(&packed))]) + &importing_vm());
        assert_only_file(&lab, "local:import/os.qcow2", &qcow2());
        assert_eq!(lab.property(104, "scsi0", "size"), "8G");
    }
}

#[test]
fn a_qcow2_published_as_img_just_works() {
    let lab = Lab::applied(file("import", &[&format!("url: {}", publish("ubuntu.img", &qcow2()))]) + &importing_vm());
    assert_eq!(lab.dump()["files"][0]["format"], "qcow2");
    assert_eq!(lab.status(104), "running");
}

#[test]
fn a_wrong_checksum_leaves_no_file_and_no_guest() {
    let packed = compress("gz", qcow2().as_slice());
    let urls = [publish("os.qcow2", &qcow2()), publish("os.qcow2.gz", &packed)].map(|url| format!("url: {url}"));
    for origin in [&urls[0], &urls[1], "source: os.qcow2"] {
        let lab =
            Lab::with(file("import", &[origin, &format!("checksum: sha256:{}", sha256(b"other"))]) + &importing_vm());
        lab.write("os.qcow2", qcow2());
        lab.apply("").exits(1).says("checksum");
        assert!(lab.files().is_empty() && lab.vmids().is_empty());
    }
}

#[test]
fn a_truncated_archive_is_not_uploaded() {
    let lab = Lab::with(file("import", &["source: os.qcow2.xz"]));
    let packed = compress("xz", qcow2().as_slice());
    lab.write("os.qcow2.xz", &packed[..packed.len() / 2]);
    lab.apply("").exits(1).says("file.image");
    assert!(lab.files().is_empty());
}

#[test]
fn a_local_file_is_uploaded_again_only_when_its_content_changes() {
    let lab = Lab::with(file("iso", &["source: media/tools.iso"]));
    lab.rejects_at("source");
    lab.write("media/tools.iso", "first");
    lab.converge();
    assert_only_file(&lab, "local:iso/tools.iso", b"first");

    lab.write("media/tools.iso", "first");
    lab.converge().writes_nothing();
    lab.write("media/tools.iso", "the second");
    lab.plan().is(&["replace file.image"]).needs("file.image", &[]);
    lab.converge();
    assert_only_file(&lab, "local:iso/tools.iso", b"the second");
}

#[test]
fn a_new_url_replaces_the_file_and_not_the_guest_made_from_it() {
    let newer = [qcow2(), vec![1]].concat();
    let (first, second) = (publish("os.qcow2", &qcow2()), publish("os.qcow2", &newer));
    let lab = Lab::applied(file("import", &[&format!("url: {first}")]) + &importing_vm());
    lab.edit(&first, &second);
    lab.plan().is(&["replace file.image"]);
    lab.converge().leaves_alone(104);
    assert_only_file(&lab, "local:import/os.qcow2", &newer);
}

#[test]
fn a_file_is_deleted_without_consent_but_never_while_in_use() {
    let lab = Lab::applied(file("iso", &["url: https://files.example/tools.iso"]));
    lab.create_vm(200, "ide0=local:iso/tools.iso,media=cdrom");
    lab.manifest("stack: cluster\npool: { team: {} }");
    lab.refuses("").says("200");
    lab.configure(200, "ide0=none,media=cdrom");
    lab.converge();
    assert!(lab.files().is_empty());
}

#[test]
fn someone_elses_file_of_that_name_is_a_collision() {
    let lab = Lab::with(file("iso", &["url: https://files.example/tools.iso"]).replace("local", "shared"));
    lab.add_file("iso", "tools.iso");
    lab.refuses("").says("file.image");
    lab.converge_with("--overwrite file.image");
    assert_eq!(lab.files(), ["shared:iso/tools.iso"]);
}

#[test]
fn a_kill_during_a_transfer_is_recovered_from() {
    for origin in ["source: tools.iso".to_owned(), format!("url: {}", publish("tools.iso", b"content"))] {
        let lab = Lab::with(file("iso", &[&origin]));
        lab.write("tools.iso", "content");
        lab.start_apply("").until(&lab.hold("POST /(upload|download-url)$", "after")).kill();
        lab.converge();
        assert_only_file(&lab, "local:iso/tools.iso", b"content");
    }
}

#[test]
fn credentials_in_a_url_are_neither_shown_nor_stored() {
    let url = publish("tools.iso", b"content").replace("//", "//reader:hunter2@");
    let lab = Lab::with(file("iso", &["url: ${var.url}"]) + "variables: { url: { type: string } }");
    lab.set_env("PXCTL_VAR_url", &url);
    lab.plan_with("--out saved.plan").is(&["create file.image"]);
    lab.fault("POST /download-url$", json!({ "effect": "fail_task", "message": format!("cannot fetch {url}") }));
    lab.apply("-v").exits(1).says("cannot fetch");
    lab.converge_with("-v");
    assert_only_file(&lab, "local:iso/tools.iso", b"content");
    lab.assert_never_leaked("hunter2");
}

#[cfg(target_os = "linux")]
fn assert_uploads_in_little_memory(size: u64) {
    let lab = Lab::with(file("import", &["source: big.raw.zst"]));
    lab.write("big.raw.zst", compress("zst", std::io::repeat(7).take(size)));
    let upload = lab.hold("POST /upload$", "after");
    let apply = lab.start_apply("").until(&upload);
    let peak = apply.peak_memory();
    upload.release();
    apply.finish().succeeds().check(peak < 95, format!("it took {peak} MiB"));
    assert_eq!(lab.dump()["files"][0]["size"], size);
    lab.assert_settled();
}

#[test]
#[cfg(target_os = "linux")]
fn an_image_is_streamed() {
    assert_uploads_in_little_memory(200 << 20);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "moves 2 GiB"]
fn an_image_of_two_gibibytes_is_streamed() {
    assert_uploads_in_little_memory(2 << 30);
}
