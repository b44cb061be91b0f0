//! `import --from-tfstate`.

use crate::support::*;

fn resource(address: &str, instances: Value) -> Value {
    let mut parts = address.rsplitn(3, '.');
    let (name, kind, module) = (parts.next(), parts.next(), parts.next());
    let provider = "provider[\"registry.terraform.io/bpg/proxmox\"]";
    json!({ "mode": "managed", "module": module, "type": kind, "name": name, "provider": provider, "instances": instances })
}

fn single(address: &str, attributes: Value) -> Value {
    resource(address, json!([{ "attributes": attributes }]))
}

fn guests(address: &str, members: &[(Value, u32)]) -> Value {
    let instance = |(key, vmid): &(Value, u32)| json!({ "index_key": key, "attributes": { "id": vmid.to_string() } });
    resource(address, members.iter().map(instance).collect())
}

fn write_state(lab: &Lab, resources: &[Value]) {
    lab.write("old.tfstate", json!({ "version": 4, "resources": resources }).to_string());
}

const IMPORT: &str = "import --from-tfstate old.tfstate";
const VM: &str = "proxmox_virtual_environment_vm";

#[test]
fn names_and_keys_are_kept_in_both_formats() {
    for file in ["cluster.yaml", "cluster.hcl"] {
        let lab = Lab::new();
        for vmid in 101..=108 {
            let extra = if vmid % 2 == 0 { "scsi1=shared:1 tags=even description=${x}" } else { "" };
            lab.create_vm(vmid, &format!("name=n{vmid} cores=2 scsi0=local-lvm:{} {extra}", vmid - 100));
        }
        write_state(
            &lab,
            &[
                guests(&format!("{VM}.worker"), &[(json!("a"), 101), (json!("b ${c}"), 102)]),
                guests(&format!("{VM}.node"), &[(json!(0), 103), (json!(1), 104)]),
                guests(&format!("{VM}.gappy"), &[(json!(0), 105), (json!(2), 106)]),
                guests(&format!("module.k8s[\"east\"].{VM}.this"), &[(json!(0), 107)]),
                guests("proxmox_vm.solo", &[(Value::Null, 108)]),
            ],
        );
        lab.select(&format!("-f {file}"));
        let run = lab.pxctl(IMPORT);
        assert_eq!(run.succeeds().disturbs_nothing().options_written(), ["description"]);
        run.says(&format!("terraform state rm {VM}.worker\n"))
            .says(&format!("state rm 'module.k8s[\"east\"].{VM}.this'\n"));
        let listed = lab.pxctl("state list").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        let expected = r#"vm.gappy["0"] 105 vm.gappy["2"] 106 vm.k8s_east_this[0] 107 vm.node[0] 103 vm.node[1] 104 vm.solo 108 vm.worker["a"] 101 vm.worker["b ${c}"] 102"#;
        assert_eq!(listed, expected);
        let manifest = lab.read(file);
        assert!(manifest.contains("each.value.scsi0_size") && manifest.matches("cores").count() == 5, "{manifest}");
        lab.converge().writes_nothing();
        lab.pxctl(IMPORT).succeeds().writes_nothing().says("Nothing to import").says("state rm");
    }
}

#[test]
fn a_telmate_state_is_read_from_stdin_and_its_secrets_go_nowhere() {
    let lab = Lab::new();
    lab.add_ostemplate();
    lab.admin("POST /pools poolid=team");
    lab.create_vm(101, "name=web pool=team");
    lab.create_container(110, "hostname=dns mp0=local-lvm:1,mp=/data");
    write_state(
        &lab,
        &[
            single(
                "proxmox_vm_qemu.front",
                json!({ "id": "pve1/qemu/101", "vmid": 0, "name": "web", "cipassword": "hunter2" }),
            ),
            single("proxmox_lxc.resolver", json!({ "id": "pve1/lxc/110", "hostname": "dns" })),
            single("proxmox_lxc_disk.data", json!({ "container": "pve1/lxc/110" })),
            single("proxmox_pool.ours", json!({ "poolid": "team" })),
        ],
    );
    let run = lab.spawn_through("\"$@\" < old.tfstate && rm old.tfstate", "import --from-tfstate -").finish();
    run.succeeds().says("vm.front").says("container.resolver").says("pool.ours").says("state rm proxmox_lxc_disk.data");
    lab.assert_never_leaked("hunter2");
    lab.assert_settled();
}

#[test]
fn what_is_skipped_is_listed_and_stays_in_the_old_state() {
    let lab = Lab::new();
    lab.create_vm(101, "name=web");
    lab.create_vm(102, "name=someone-elses");
    lab.create_vm(103, "name=old");
    lab.create_vm(104, "");
    let named = |key: &str, vmid: &str| json!({ "index_key": key, "attributes": { "id": vmid, "name": "web" } });
    let mut lookup = single(&format!("{VM}.base"), json!({ "id": "103" }));
    lookup["mode"] = "data".into();
    write_state(
        &lab,
        &[
            resource(
                &format!("{VM}.web"),
                json!([named("a", "101"), named("reused", "102"), named("gone", "199"), named("nameless", "104")]),
            ),
            resource(&format!("{VM}.old"), json!([{ "deposed": "00000001", "attributes": { "id": "103" } }])),
            single("proxmox_haresource.gone", json!({ "resource_id": "vm:199" })),
            single("proxmox_subscription.a", json!({})),
            single("random_password.a", json!({ "result": "hunter2" })),
            single(&format!("{VM}.broken"), json!(null)),
            lookup,
        ],
    );
    let run = lab.run(IMPORT);
    run.succeeds().leaves_alone(102).leaves_alone(103).never_says("hunter2");
    for reason in [
        r#"named "someone-elses", not "web""#,
        r#"named "", not "web""#,
        "199 no longer exists",
        "deposed",
        "part of VMID 199",
        "no such kind",
        "not of a Proxmox",
        "does not say",
    ] {
        run.says(reason);
    }
    let commands: Vec<&str> = run.stdout.lines().filter(|line| line.contains("state rm")).map(str::trim).collect();
    assert_eq!(commands, [format!("terraform state rm '{VM}.web[\"a\"]'")]);
    lab.assert_settled();
}

#[test]
fn a_module_that_the_manifests_have_keeps_its_address() {
    let lab = Lab::with("modules: { k8s: { source: ./k8s } }");
    lab.write("k8s/main.yaml", "vm: { node: { count: 1, name: web } }");
    lab.create_vm(101, "name=web");
    write_state(&lab, &[guests(&format!("module.k8s.{VM}.node"), &[(json!(0), 101)])]);
    lab.pxctl(IMPORT).succeeds().says("module.k8s.vm.node[0]");
    lab.assert_settled();
    assert_eq!(lab.vmids(), [101]);
}

#[test]
fn a_file_that_is_no_state_is_refused_without_quoting_it() {
    let lab = Lab::new();
    for (content, complaint) in [
        ("{\"password\": hunter2}", "line 1"),
        (r#"{"version": 3, "modules": ["hunter2"]}"#, "version 3"),
        (r#"{"encrypted_data": "hunter2"}"#, "encrypted"),
        ("[]", "no resources"),
    ] {
        lab.write("old.tfstate", content);
        lab.run(IMPORT).exits(1).says("old.tfstate").says(complaint).never_says("hunter2");
    }
    assert!(!lab.path("cluster.yaml").exists());
}

/// Runs OpenTofu in a folder of the lab, as root, and returns what it prints. `PXCTL_TEST_TOFU` names the program, and
/// `PXCTL_TEST_PROVIDER` the folder of a build of bpg's provider.
pub fn opentofu<'a>(lab: &'a Lab, folder: &'a str) -> impl Fn(&str) -> String + 'a {
    let [tofu, provider] = ["PXCTL_TEST_TOFU", "PXCTL_TEST_PROVIDER"].map(|name| std::env::var(name).expect(name));
    lab.write(
        "settings.tfrc",
        format!("provider_installation {{\n dev_overrides {{ \"bpg/proxmox\" = {provider:?} }}\n}}\n"),
    );
    move |arguments| {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &format!("\"$0\" {arguments}"), &tofu]).current_dir(lab.path(folder)).env_clear();
        command
            .env("TF_CLI_CONFIG_FILE", lab.path("settings.tfrc"))
            .env("CHECKPOINT_DISABLE", "1")
            .env("HOME", lab.path(""));
        command.env("PROXMOX_VE_USERNAME", "root@pam").env("PROXMOX_VE_PASSWORD", "sandbox");
        let output = command
            .env("PROXMOX_VE_ENDPOINT", &lab.access.endpoint)
            .env("PROXMOX_VE_INSECURE", "true")
            .output()
            .unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

#[test]
#[ignore = "needs OpenTofu and the bpg provider"]
fn a_state_that_opentofu_wrote_imports_to_an_empty_plan() {
    let lab = Lab::new();
    lab.expect_invalid_traffic();
    lab.add_ostemplate();
    lab.write("main.tf", include_str!("../data/bpg.tf").replace("OSTEMPLATE", OSTEMPLATE));
    let run = opentofu(&lab, "");
    run("apply -auto-approve -no-color");
    let imported = lab.run("import --from-tfstate terraform.tfstate");
    eprintln!("{imported}\n{}", lab.read("cluster.yaml"));
    assert_eq!(imported.succeeds().disturbs_nothing().never_says("Skipped").options_written(), ["description"]);
    imported.says("vm.worker[\"a\"]").says("vm.node[1]").says("container.dns");
    lab.converge().writes_nothing();
    imported.stdout.lines().filter_map(|line| line.strip_prefix("  tofu ")).for_each(|command| _ = run(command));
    assert_eq!(run("state list"), "");
    assert_eq!(lab.vmids(), [101, 102, 103, 104, 110, 9000]);
}
