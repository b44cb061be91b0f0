//! Data sources.

use std::net::TcpListener;

use crate::support::*;

fn http(attributes: &str) -> String {
    format!("data:\n  http:\n    page: {{ {attributes} }}\noutputs: {{ page: '${{data.http.page}}' }}")
}

#[test]
fn guests_are_found_by_vmid_name_or_tags_and_left_alone() {
    let lab = Lab::with(
        "
        data:
          vm: { a: { vmid: 9000 }, b: { name: golden }, c: { tags: [base, stable], template: true } }
          container: { a: { vmid: 110 }, b: { name: dns }, c: { tags: [infra] } }
        vm: { web: { vmid: 104, clone: { vmid: '${data.vm.c.vmid}' } } }
        outputs:
          vm: ['${data.vm.a.name}', '${data.vm.b.vmid}', '${data.vm.c.disks.scsi0.size}', '${data.vm.c.node}']
          container: ['${data.container.a.hostname}', '${data.container.b.vmid}', '${data.container.c.ipv4}']",
    );
    lab.add_template("local-lvm", "tags=base;stable");
    lab.create_vm(200, "tags=base");
    lab.add_ostemplate();
    lab.create_container(110, "hostname=dns tags=infra net0=name=eth0,bridge=vmbr0,ip=192.0.2.53/24");
    lab.converge().leaves_alone(110).leaves_alone(200);
    assert_eq!(lab.outputs(), json!({ "vm": ["golden", 9000, "8G", "pve1"], "container": ["dns", 110, "192.0.2.53"] }));
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.vmids(), [110, 200, 9000]);
}

#[test]
fn destroying_needs_no_data_source_to_answer() {
    let lab = Lab::with("data: { vm: { base: { vmid: 200 } } }\nvm: { web: { cores: '${data.vm.base.cores}' } }");
    lab.create_vm(200, "cores=3");
    lab.converge();
    lab.delete(200);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.vmids().is_empty());
}

#[test]
fn a_lookup_must_find_exactly_one_even_if_nothing_uses_it() {
    for (source, message) in [
        ("vm: { x: { name: nobody } }", "sees no VM"),
        ("vm: { x: { tags: [twin] } }", "200, 201"),
        ("container: { x: { vmid: 200 } }", "sees no container"),
        ("storage: { x: { name: local-zfs } }", "local-lvm"),
    ] {
        let lab = Lab::with(format!("data:\n  {source}\npool: {{ team: {{}} }}"));
        [200, 201].into_iter().for_each(|vmid| lab.create_vm(vmid, "tags=twin"));
        lab.rejects_at("x:").says(message);
    }
}

#[test]
fn validate_checks_a_data_source_without_reading_it() {
    let site = Site::new(|_| (200, Vec::new()));
    for (source, message) in [
        ("vm: { x: {} }".to_owned(), "set the `vmid`"),
        ("vm: { x: { cores: 2 } }".to_owned(), "computed"),
        ("guest: { x: {} }".to_owned(), "no data source"),
        (format!("http: {{ x: {{ url: '{}', timeout: soon }} }}", site.url), "duration"),
        (format!("http: {{ x: {{ url: '{}', method: DELETE }} }}", site.url), "GET"),
        (format!("http: {{ x: {{ url: '{}', headers: {{ 'a b': c }} }} }}", site.url), "header"),
    ] {
        let lab = Lab::with(format!("data:\n  {source}"));
        lab.pxctl("validate").exits(1).says(&lab.place_of("x:")).says(message);
    }
    Lab::with(http(&format!("url: '{}'", site.url))).pxctl("validate").succeeds();
    assert!(site.visits().is_empty());
}

#[test]
fn nodes_and_storages_give_keys_in_the_first_round() {
    let lab = Lab::with(
        "
        data:
          nodes: { all: {} }
          storage: { shared: {}, thin: { name: local-lvm, node: pve2 } }
        vm: { agent: { for_each: '${data.nodes.all.online}', node: '${each.key}' } }
        outputs:
          names: ${data.nodes.all.names}
          storages: ['${data.storage.shared.shared}', '${data.storage.thin.type}', '${data.storage.thin.free > 0}']",
    );
    lab.set_online("pve3", false);
    lab.plan().is(&[r#"create vm.agent["pve1"]"#, r#"create vm.agent["pve2"]"#]);
    lab.converge();
    assert_eq!(lab.outputs(), json!({ "names": ["pve1", "pve2", "pve3"], "storages": [true, "lvmthin", true] }));
}

#[test]
fn a_lookup_waits_for_what_it_depends_on() {
    for lookup in ["vmid: '${vm.seed.vmid}'", "name: seed, depends_on: [vm.seed]"] {
        let lab = Lab::with(format!(
            "
            vm: {{ seed: {{ cores: 3 }}, copy: {{ vmid: 500, cores: '${{data.vm.made.cores}}' }} }}
            data: {{ vm: {{ made: {{ {lookup} }} }} }}"
        ));
        let plan = lab.plan();
        let waiting = plan.change("data.vm.made");
        assert!(waiting["action"] == "deferred" && waiting["reason"].as_str().unwrap().contains("vm.seed"));
        lab.converge();
        assert_eq!(lab.config(500, "cores"), "3");
    }
}

#[test]
fn a_waiting_lookup_that_only_an_output_uses_is_read_in_the_same_apply() {
    let lab = Lab::applied(
        "
        vm: { seed: {} }
        data: { vm: { made: { vmid: '${vm.seed.vmid}' }, unused: { vmid: '${vm.seed.vmid}' } } }
        outputs: { name: '${data.vm.made.name}' }",
    );
    assert_eq!(lab.outputs(), json!({ "name": "seed" }));
}

#[test]
fn http_sends_what_is_stated_and_gives_any_status() {
    let site = Site::new(|visit| (418, visit.body.to_uppercase().into()));
    let request = "method: POST, headers: { X-Team: ops, X-Dry.Run: true }, request_body: tea";
    let lab = Lab::applied(http(&format!("url: '{}/brew?n=1', {request}", site.url)));
    assert_eq!(lab.outputs()["page"]["status"], 418);
    assert_eq!(lab.outputs()["page"]["body"], "TEA");
    let visit = &site.visits()[0];
    assert_eq!([visit.method.as_str(), &visit.path], ["POST", "/brew?n=1"]);
    assert_eq!([visit.header("x-team"), visit.header("x-dry.run")], [Some("ops"), Some("true")]);
}

#[test]
fn what_was_stated_of_a_request_can_be_read_back() {
    let site = Site::new(|_| (200, Vec::new()));
    let lab = Lab::applied(http(&format!("url: '{}/x'", site.url)).replace("data.http.page}", "data.http.page.url}"));
    assert_eq!(lab.outputs()["page"], format!("{}/x", site.url));
}

#[test]
fn http_has_a_size_limit_and_a_time_limit() {
    let (large, binary) = (Site::new(|_| (200, vec![b'x'; 5 << 20])), Site::new(|_| (200, vec![0xff])));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for (attributes, message) in [
        (format!("url: '{}'", large.url), "4 MiB"),
        (format!("url: '{}'", binary.url), "UTF-8"),
        (format!("url: 'http://{}', timeout: 1s", silent.local_addr().unwrap()), "timed out"),
    ] {
        Lab::with(http(&attributes)).rejects_at("url").says(message);
    }
}
