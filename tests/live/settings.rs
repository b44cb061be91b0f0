//! What is set on the last node itself: its options, DNS, time zone, hosts, repositories and certificate.
//!
//! Each scenario puts back what it has changed, unless it fails.

use crate::common::certificates::{BODY, EDIT};
use crate::suite::{Outcome, Written, named};
use crate::trial::{Skip, Trial};

pub const ALL: &[Written] =
    named![options, dns_and_time, hosts, repositories, uploaded_certificate, ordered_certificate];

/// It skips where it could not put back what is there.
fn needs_plain_node(trial: &Trial) -> Outcome {
    trial.needs("NODE_SETTINGS")?;
    let has_options = trial.call("GET /nodes/%OTHER/config").get("digest").is_some();
    if has_options || trial.call("GET /nodes/%OTHER/certificates/info").to_string().contains("pveproxy-ssl") {
        return Err(Skip("the last node has options or a certificate".into()));
    }
    Ok(())
}

fn needs_second_node(trial: &Trial) -> Outcome {
    if trial.nodes.len() < 2 { Err(Skip("the suite pins the certificate of the only node".into())) } else { Ok(()) }
}

/// Sends calls that Proxmox has to refuse.
fn refused(trial: &Trial, calls: &[&str]) {
    for call in calls {
        assert!(trial.cluster.try_call(&trial.fill(call)).is_err(), "{call} succeeded");
    }
}

fn options(trial: &Trial) -> Outcome {
    needs_plain_node(trial)?;
    trial.manifest(
        r#"node: { it: { name: %OTHER, description: "Grüße 日本\n\n# two: 100%", startall_onboot_delay: 0,
        ballooning_target: 70, wakeonlan: { mac: 'bc:24:11:0a:0b:0c', bind_interface: eno1 },
        location: { latitude: 59.9, longitude: -10, name: 'Tromsø = north' } } }"#,
    );
    trial.converge("");
    trial.call("PUT /nodes/%OTHER/config ballooning-target=60 delete=description");
    trial.converge("");
    trial.shows("/nodes/%OTHER/config", "Grüße 日本");
    refused(
        trial,
        &[
            "PUT /nodes/%OTHER/config description=a digest=stale",
            "PUT /nodes/%OTHER/config acmedomain0=a.example,plugin=%Pnone",
            "PUT /nodes/%OTHER/config acme=domains=a.example acmedomain0=A.example",
            "PUT /nodes/%OTHER/time timezone=Europe/Olso",
            "POST /nodes/%OTHER/hosts data=nonsense",
            "POST /nodes/%OTHER/hosts data=#%P digest=stale",
        ],
    );
    trial.manifest("node: { it: { name: %OTHER } }");
    trial.converge("");
    // A value that is the default anyway stays.
    trial.call("PUT /nodes/%OTHER/config delete=startall-onboot-delay");
    assert_eq!(trial.call("GET /nodes/%OTHER/config").to_string(), "{}");
    Ok(())
}

fn dns_and_time(trial: &Trial) -> Outcome {
    trial.needs("NODE_SETTINGS")?;
    let [dns, time] = ["dns", "time"].map(|part| trial.call(&format!("GET /nodes/%OTHER/{part}")));
    // No query for an address on loopback leaves the node.
    trial.manifest(
        "node: { it: { name: %OTHER, dns: { search: %P.example, servers: ['::1'] }, timezone: Asia/Tokyo } }",
    );
    trial.converge("--overwrite node.it");
    trial.shows("/nodes/%OTHER/dns", "%P.example");
    let servers = ["dns1", "dns2", "dns3"].iter().filter_map(|name| Some(format!(" {name}={}", dns[name].as_str()?)));
    let search = dns["search"].as_str().unwrap_or_default();
    trial.call(&format!("PUT /nodes/%OTHER/dns search={search}{}", servers.collect::<String>()));
    trial.call(&format!("PUT /nodes/%OTHER/time timezone={}", time["timezone"].as_str().unwrap()));
    Ok(())
}

fn hosts(trial: &Trial) -> Outcome {
    trial.needs("NODE_SETTINGS")?;
    let file = || trial.call("GET /nodes/%OTHER/hosts")["data"].clone();
    let before = file();
    trial.manifest("node: { it: { name: %OTHER, hosts: { 198.18.0.9: nas.%P.example nas, 'fd00::9': %P } } }");
    trial.converge("");
    trial.edit("example nas", "example files");
    trial.converge("");
    trial.shows("/nodes/%OTHER/hosts", "nas.%P.example files");
    trial.manifest("node: { it: { name: %OTHER } }");
    trial.converge("");
    assert_eq!(file(), before);
    Ok(())
}

/// Proxmox cannot remove a repository, so this adds none.
fn repositories(trial: &Trial) -> Outcome {
    trial.needs("NODE_SETTINGS")?;
    let listing = trial.call("GET /nodes/%OTHER/apt/repositories");
    let rows = listing["standard-repos"].as_array().unwrap();
    if !rows.iter().any(|row| row["handle"] == "enterprise" && row["status"] == 1) {
        return Err(Skip("the last node lacks the enterprise repository".into()));
    }
    trial.manifest("apt_repository: { it: { node: %OTHER, handle: enterprise, enabled: false } }");
    trial.converge("--overwrite apt_repository.it");
    trial.edit("false", "true");
    trial.converge("");
    refused(
        trial,
        &[
            "PUT /nodes/%OTHER/apt/repositories handle=%P",
            "POST /nodes/%OTHER/apt/repositories path=/%P index=0 enabled=0",
        ],
    );
    Ok(())
}

fn uploaded_certificate(trial: &Trial) -> Outcome {
    needs_plain_node(trial).and(needs_second_node(trial))?;
    trial.manifest(&format!("certificate: {{ it: {{ {} }} }}", BODY.replacen("pve2", "%OTHER", 1)));
    trial.converge("");
    trial.edit(EDIT.0, EDIT.1);
    trial.converge("");
    Ok(())
}

fn ordered_certificate(trial: &Trial) -> Outcome {
    needs_plain_node(trial).and(needs_second_node(trial))?;
    trial.needs("ROOT_PASSWORD")?;
    let directory = trial.needs("ACME_DIRECTORY")?;
    trial.manifest(&format!(
        "acme_account: {{ it: {{ name: %Pca, contact: [a@example.net], directory: '{directory}', tos_url: agreed }} }}
acme_plugin: {{ it: {{ name: %Pdns, api: cf, validation_delay: 0, data: {{ CF_Token: Grüße }} }} }}
certificate: {{ it: {{ node: %OTHER, account: %Pca, domains: [a.example.net, {{ domain: b.example.net, plugin: %Pdns }}] }} }}"
    ));
    for flags in ["apply --yes", "plan --detailed-exitcode"] {
        trial.succeeds_as_root(flags);
    }
    trial.edit("[a@example.net]", "[b@example.net, a@example.net]");
    for flags in ["apply --yes", "plan --detailed-exitcode", "destroy --yes"] {
        trial.succeeds_as_root(flags);
    }
    Ok(())
}
