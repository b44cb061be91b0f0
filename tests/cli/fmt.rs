//! `pxctl fmt` on files and folders. The layout itself is tested beside the formatter.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::*;

/// Turns a text into the bytes that some editor would save.
type Saver<'a> = &'a dyn Fn(&str) -> Vec<u8>;

const UNTIDY: &str = "pool:\n    team:   {comment: Grüße 🦀}  # ours\n";
const TIDY: &str = "pool:\n  team: { comment: Grüße 🦀 } # ours\n";

#[test]
fn a_folder_is_formatted_and_its_plan_stays_empty() {
    let lab = Lab::new();
    lab.select("-f .");
    lab.write("main.yaml", format!("stack:   home\n{UNTIDY}"));
    lab.write("site.hcl", "module site{\nsource=\"./site\"\ninputs={text=\"${var.text}\"}\n}\nvariable \"text\"{}\n");
    lab.write("site/main.yml", "variables:\n   text: {}\npool:\n   site:\n      comment:   ${var.text}\n");
    lab.write("a.auto.tfvars", "text=\"1.10\"\n");
    lab.write("tests/pools.yaml", "steps:\n    first: {command: plan}\n");
    lab.converge();

    let names = "a.auto.tfvars\nmain.yaml\nsite/main.yml\nsite.hcl\ntests/pools.yaml\n";
    assert_eq!(lab.run("fmt --check").exits(2).stdout, names);
    assert!(lab.read("main.yaml").ends_with(UNTIDY));
    let run = lab.run("fmt");
    assert_eq!(run.succeeds().stdout, names);
    assert!(run.requests.is_empty());
    assert_eq!(lab.read("main.yaml"), format!("stack: home\n{TIDY}"));
    let site =
        "module \"site\" {\n  source = \"./site\"\n  inputs = { text = \"${var.text}\" }\n}\nvariable \"text\" {}\n";
    assert_eq!(lab.read("site.hcl"), site);
    assert_eq!(lab.run("fmt --check").succeeds().stdout, "");
    lab.assert_settled();
}

#[test]
fn the_examples_are_formatted() {
    let lab = Lab::new();
    lab.copy_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"));
    lab.run("fmt --check").succeeds();
    // None of the manifests is passed over as another program's.
    lab.run("fmt -v --check manifests").succeeds().never_says("leaving out");
}

#[test]
fn a_file_keeps_its_encoding_and_line_ends() {
    let lab = Lab::new();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let savers: [Saver; 5] = [
        &|text| text.replace('\n', "\r\n").into(),
        &|text| text.replace('\n', "\r").into(),
        &|text| windows(text).into(),
        &|text| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        &|text| windows(text).encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let hcl = ["pool a {\ncomment=<<E\n 🦀\nE\n}", "pool \"a\" {\n  comment = <<E\n 🦀\nE\n}\n"];
    for save in savers {
        for (name, [before, after]) in [("a.yaml", [UNTIDY, TIDY]), ("a.hcl", hcl)] {
            lab.write(name, save(before));
            lab.run("fmt").succeeds();
            assert_eq!(fs::read(lab.path(name)).unwrap(), save(after));
        }
        lab.run("fmt --check").succeeds();
    }
}

#[test]
fn a_file_is_replaced_whole_and_keeps_its_mode_and_links() {
    let lab = Lab::new();
    lab.write("shared/pools.yaml", UNTIDY);
    fs::set_permissions(lab.path("shared/pools.yaml"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("shared/pools.yaml", lab.path("pools.yaml")).unwrap();
    symlink(".", lab.path("loop")).unwrap();
    let reader = fs::File::open(lab.path("pools.yaml")).unwrap();

    assert_eq!(lab.run("fmt --check").exits(2).stdout, "pools.yaml\n");
    lab.run("fmt").succeeds();
    assert!(lab.path("pools.yaml").is_symlink());
    assert_eq!(lab.read("shared/pools.yaml"), TIDY);
    assert_eq!(fs::metadata(lab.path("pools.yaml")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(std::io::read_to_string(reader).unwrap(), UNTIDY);
    assert_eq!(fs::read_dir(lab.path("shared")).unwrap().count(), 1);
}

#[test]
fn other_programs_files_are_formatted_only_by_name_and_encrypted_ones_never() {
    let lab = Lab::new();
    let encrypted = "pool:\n    a: ENC[AES256_GCM,data:Zg==,type:str]\nuser:\n    b: 1\nsops:\n    version: 3.9.0\n";
    let others = [
        ("user-data.yaml", "#cloud-config\nuser:\n    name: ops\n"),
        ("init.yaml", "user:   ops\npackages:\n- nginx\n"),
        ("ci/build.yml", "on:   push\nvariables:\n    a: 1\njobs:\n    a: {}\n"),
        ("k8s/cluster.yaml", "apiVersion:   v1\nkind: ConfigMap\ndata:\n    a: b\n"),
        ("talos.yaml", "version:   v1alpha1\nmachine: {}\ncluster: {}\n"),
        ("site.yml", "-   hosts: all\n    user: ops\n"),
        ("chart/a.yaml", "{{- if .Values.a }}\nkind: [\n"),
        ("job.hcl", "job a {\ntype=\"service\"\n}\n"),
        ("values.yaml", "pool:   team\nstorage: local\n"),
        (".github/a.yaml", UNTIDY),
        ("listed.yaml", UNTIDY),
        ("vendor/a.yaml", UNTIDY),
        ("secrets.yaml", encrypted),
    ];
    others.iter().for_each(|(name, text)| lab.write(name, text));
    lab.write(".pxctlignore", "listed.*\nvendor\n");
    assert_eq!(lab.run("fmt").succeeds().stdout, "");
    others.iter().for_each(|(name, text)| assert_eq!(lab.read(name), *text));

    lab.run("fmt values.yaml secrets.yaml").succeeds().says("secrets.yaml is encrypted with SOPS");
    assert_eq!([lab.read("values.yaml"), lab.read("secrets.yaml")], ["pool: team\nstorage: local\n", encrypted]);
}

#[test]
fn a_faulty_file_is_left_alone_and_the_others_are_formatted() {
    let lab = Lab::new();
    let faulty: [(&str, &[u8], &str); 5] = [
        ("a.yaml", b"vm:\n    web:\n\tcores:   2\n", "a.yaml:3"),
        ("b.hcl", b"vm \"web\"{\ncores = = 2\n}\n", "b.hcl:2"),
        ("c.yaml", b"pool:\n    a: {}\n    a: {}\n", "c.yaml:3"),
        ("d.yaml", b"pool:\n    a: {comment: caf\xe9}\n", "d.yaml:2"),
        ("e.tfvars", b"a=1\nb = hunter2 hunter2\n", "e.tfvars:2"),
    ];
    faulty.iter().for_each(|(name, bytes, _)| lab.write(name, bytes));
    lab.write("f.yaml", UNTIDY);
    let run = lab.run("fmt");
    run.exits(1).never_says("hunter2");
    for (name, bytes, place) in faulty {
        run.says(place);
        assert_eq!(fs::read(lab.path(name)).unwrap(), bytes);
    }
    assert_eq!(lab.read("f.yaml"), TIDY);

    lab.write("notes.txt", "");
    lab.run("fmt absent.yaml notes.txt /dev/null")
        .exits(1)
        .says("cannot read absent.yaml")
        .says("cannot tell whether notes.txt is YAML or HCL")
        .says("it is not a regular file");
}
