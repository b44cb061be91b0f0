//! A `file` with `oci`, and the containers that are made from one.

use crate::support::*;

const PULL: &str = "POST /oci-registry-pull$";

/// A registry with the tags 1 and 2 of `app`, and the start of a reference to them.
fn registry() -> (Site, String) {
    let site = Site::new(|visit| {
        let reply = match visit.path.strip_prefix("/v2/app/").unwrap_or_default() {
            "tags/list" => json!({ "tags": ["1", "2"] }),
            "manifests/1" | "manifests/2" => json!({ "config": { "digest": "sha256:c0" } }),
            "blobs/sha256:c0" => {
                json!({ "config": { "Env": ["PATH=/opt/bin", "MODE=demo"], "Cmd": ["app", "serve"] } })
            }
            _ => return (404, Vec::new()),
        };
        (200, reply.to_string().into())
    });
    let repository = site.url.replace("http://", "") + "/app";
    (site, repository)
}

fn image(attributes: &str) -> String {
    format!("file:\n  image: {{ node: pve1, storage: local, content: vztmpl, {attributes} }}\n")
}

fn app(attributes: &str) -> Lab {
    let base = format!("vmid: 110, node: pve1, ostemplate: '${{file.image.volid}}', {ROOTFS}, {NIC}");
    Lab::with(
        image(&format!("oci: '{}:1'", registry().1)) + &format!("container:\n  app: {{ {base}, {attributes} }}\n"),
    )
}

fn env(lab: &Lab) -> String {
    lab.config(110, "env").replace('\0', " ")
}

#[test]
fn an_image_is_pulled_under_proxmoxs_own_name_on_the_role_that_doctor_prints() {
    let lab = Lab::with(image("oci: docker.io/library/nginx:1.27"));
    crate::doctor::follow_advice(&lab);
    lab.converge();
    assert_eq!(lab.files(), ["local:vztmpl/nginx_1.27.tar"]);
    lab.edit("1.27", "1.28");
    lab.converge();
    assert_eq!(lab.files(), ["local:vztmpl/nginx_1.28.tar"]);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.files().is_empty());
}

#[test]
fn an_image_is_not_deleted_for_a_tag_that_the_registry_lacks() {
    let (site, repository) = registry();
    let lab = Lab::applied(image(&format!("name: app.tar, oci: '{repository}:1'")));
    lab.edit("app:1", "app:3");
    lab.plan().is(&["replace file.image"]);
    lab.apply("").exits(1).says("the registry has no image").writes_nothing();
    lab.edit("app:3", "app:2");
    lab.converge();
    assert_eq!(lab.files(), ["local:vztmpl/app.tar"]);
    assert!(site.visits().iter().any(|visit| visit.path == "/v2/app/manifests/2"));
}

#[test]
fn a_pull_that_proxmox_would_refuse_does_not_pass_a_plan() {
    for (attributes, message) in [
        ("oci: nginx", "with a tag"),
        ("oci: 'nginx@sha256:9f86'", "no digest"),
        ("oci: 'nginx:1', name: a.tar.gz", "must end in .tar"),
        ("oci: 'nginx:1', url: 'https://files.example/a.tar'", "either"),
        (&format!("oci: 'nginx:1', checksum: 'md5:{}'", "0".repeat(32)), "cannot check"),
    ] {
        Lab::with(image(attributes)).pxctl("validate").exits(1).says(message);
    }
    Lab::with(image("oci: 'nginx:1'").replace("vztmpl", "iso")).pxctl("validate").exits(1).says("`vztmpl` content");
    let old = Lab::on(8);
    old.manifest(image("oci: 'nginx:1'"));
    old.rejects_at("oci").says("needs Proxmox VE 9.1");
    let lab = Lab::with(image("oci: 'nginx:1'"));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/storage", "PVEDatastoreAdmin")]));
    lab.rejects_at("oci").says("Sys.AccessNetwork");
}

#[test]
fn a_kill_during_a_pull_is_recovered_from() {
    for at in ["before", "after"] {
        let lab = Lab::with(image("oci: 'nginx:1'"));
        lab.start_apply("").until(&lab.hold(PULL, at)).kill();
        lab.converge();
        assert_eq!(lab.files(), ["local:vztmpl/nginx_1.tar"]);
        lab.pxctl("destroy --yes").succeeds();
    }
}

#[test]
fn what_is_declared_lies_over_what_the_image_says_from_the_first_start() {
    let lab = app("env: [MODE=live, PORT=80], entrypoint: app work, cmode: shell");
    let run = lab.converge();
    assert_eq!(env(&lab), "PATH=/opt/bin MODE=live PORT=80");
    assert_eq!([lab.config(110, "entrypoint"), lab.config(110, "cmode")], ["app work", "shell"]);
    assert!(run.writes().last().unwrap().path.ends_with("/status/start"));

    lab.edit("MODE=live, ", "");
    lab.plan().changes("container.app", "env", json!(["MODE=live", "PORT=80"]), json!(["PORT=80"]));
    lab.converge_with("--restart 110");
    assert_eq!(env(&lab), "PATH=/opt/bin MODE=demo PORT=80");

    lab.edit("env: [PORT=80], entrypoint: app work, ", "");
    lab.converge();
    lab.pxctl("plan").says("awaiting a restart: entrypoint, env");
    lab.converge_with("--restart 110");
    assert_eq!([env(&lab), lab.config(110, "entrypoint")], ["PATH=/opt/bin MODE=demo", "app serve"]);
}

#[test]
fn the_images_variables_stay_when_the_first_is_declared_later_or_drift_is_fixed() {
    let lab = app("state: stopped");
    lab.converge();
    lab.edit("state: stopped", "state: stopped, env: [MODE=demo, PORT=80], entrypoint: app serve");
    lab.converge();
    assert_eq!(env(&lab), "PATH=/opt/bin MODE=demo PORT=80");
    lab.admin_with("PUT /nodes/pve1/lxc/110/config", &[("env", "PATH=/opt/bin\0PORT=81")]);
    lab.pxctl("plan").says("outside pxctl");
    lab.converge();
    assert_eq!([env(&lab), lab.config(110, "entrypoint")], ["PATH=/opt/bin MODE=demo PORT=80", "app serve"]);
}

#[test]
fn a_kill_while_the_container_is_made_loses_no_variable_and_stores_no_secret() {
    for target in ["POST /lxc$", "PUT /lxc/110/config$"] {
        for at in ["before", "after"] {
            let lab = app("env: ['MODE=${var.mode}']");
            lab.edit("container:", "variables: { mode: { sensitive: true } }\ncontainer:");
            lab.set_env("PXCTL_VAR_mode", "hunter2");
            lab.start_apply("").until(&lab.hold(target, at)).kill();
            lab.converge();
            assert_eq!(env(&lab), "PATH=/opt/bin MODE=hunter2", "{at} {target}");
            lab.assert_never_leaked("hunter2");
        }
    }
}
