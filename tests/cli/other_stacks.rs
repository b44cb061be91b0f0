//! The data source `stack`.

use crate::support::*;

const NETWORK: &str = "
    stack: network
    variables: { key: { sensitive: true, default: zq7k } }
    pool: { shared: {} }
    outputs: { pool: '${pool.shared.name}', hosts: { web: { cores: 2 } }, key: '${var.key}' }";

fn apps(attributes: &str) -> String {
    let guests = "for_each: '${data.stack.net.outputs.hosts}', vmid: 104, cores: '${each.value.cores}'";
    format!(
        "stack: apps\ndata:\n  stack:\n    net: {{ {attributes} }}\n\
         vm: {{ host: {{ {guests}, pool: '${{data.stack.net.outputs.pool}}' }} }}\n"
    )
}

/// A lab in the folder `apps`, beside the folder `network`, whose stack was applied with these flags.
fn beside_network(lab: Lab, flags: &str) -> Lab {
    lab.cd("network");
    lab.manifest(NETWORK);
    lab.converge_with(flags);
    lab.cd("apps");
    lab
}

#[test]
fn a_stack_follows_the_outputs_of_another() {
    let lab = beside_network(Lab::new().on_files(), "");
    for state in ["../network", "../network/.pxctl/network.db"] {
        lab.manifest(apps(&format!("name: network, state: {state}")));
        lab.converge();
        assert_eq!((lab.config(104, "cores"), &lab.guest(104)["pool"]), ("2".into(), &json!("shared")));
    }
    lab.cd("network");
    lab.edit("cores: 2", "cores: 4");
    lab.converge();
    lab.cd("apps");
    lab.plan().is(&[r#"update vm.host["web"]"#]);
}

#[test]
fn a_stack_in_the_same_folder_or_store_needs_only_its_name() {
    let (bucket, database) = (Bucket::new(), Database::new());
    for url in
        [Some(String::new()), bucket.as_ref().map(Bucket::url), database.as_ref().map(Database::url)].iter().flatten()
    {
        let lab = Lab::with(apps("name: network")).on_files();
        bucket.iter().flat_map(Bucket::variables).for_each(|(name, value)| lab.set_env(name, &value));
        lab.set_env("PXCTL_STATE", url);
        lab.write("network.yaml", dedent(NETWORK));
        lab.run("apply --yes -f network.yaml").succeeds();
        lab.converge();
        assert_eq!(lab.config(104, "cores"), "2");
    }
}

#[test]
fn a_url_leads_to_another_store_and_a_pushed_state_is_refused() {
    let Some((bucket, database)) = Bucket::new().zip(Database::new()) else { return };
    let lab = beside_network(Lab::new().on_files(), "");
    bucket.variables().iter().for_each(|(name, value)| lab.set_env(name, value));
    lab.set_env("PGPASSWORD", &database.password());
    for url in [bucket.url(), database.url().replace(&format!(":{}", database.password()), "")] {
        lab.cd("network");
        lab.pxctl(&format!("state push {url}")).succeeds();
        lab.cd("apps");
        lab.manifest(apps("name: network, state: ../network"));
        lab.rejects_at("net:").says("was pushed to");
        lab.manifest(apps(&format!("name: network, state: '{url}'")));
        lab.converge();
    }
    assert_eq!(lab.config(104, "cores"), "2");
}

#[test]
fn what_cannot_be_read_is_an_error_and_never_empty() {
    let lab = beside_network(Lab::new().on_files(), "");
    for (attributes, complaint) in [
        ("state: ../network", "there is no state ../network/.pxctl/net.db"),
        ("state: ../network/.pxctl/network.db", "is that of stack network, not net"),
        ("state: ../network/cluster.yaml", "not a pxctl state"),
        ("name: ../network", "cannot name a stack"),
        ("state: 'mysql://localhost/infra'", "postgres:// or s3://"),
        ("name: apps", "its own outputs"),
    ] {
        lab.manifest(apps(attributes));
        lab.rejects_at("net:").says(complaint);
    }
    lab.manifest(apps("name: network, state: ../network") + "outputs: { key: '${data.stack.net.outputs.key}' }");
    lab.rejects_at("outputs.key").says("a sensitive output is not stored").never_says("zq7k");
}

#[test]
fn a_sandbox_reads_only_simulated_states() {
    let server = Site::new(|_| (500, Vec::new()));
    let lab = beside_network(Lab::new().on_files(), "");
    lab.set_env("AWS_ENDPOINT_URL", &server.url);
    lab.set_env("AWS_ACCESS_KEY_ID", "id");
    lab.set_env("AWS_SECRET_ACCESS_KEY", "the-key");
    let reading = |state: &str| {
        let outputs = "outputs: { cores: '${data.stack.network.outputs.hosts.web.cores}' }";
        lab.manifest(format!("data: {{ stack: {{ network: {{ state: '{state}' }} }} }}\n{outputs}"));
        lab.apply("--sandbox")
    };
    for state in ["../network", "../network/.pxctl/network.db", "s3://bucket/prefix"] {
        reading(state).exits(1).says("apply stack network with --sandbox first");
    }

    let simulated = dedent(NETWORK).replace("cores: 2", "cores: 7");
    lab.write("../network/cluster.yaml", &simulated);
    lab.run("apply --yes --sandbox -f ../network/cluster.yaml").succeeds();
    reading("../network").succeeds().says("cores = 7");
    lab.write("network.yaml", simulated.replace("cores: 7", "cores: 8"));
    lab.run("apply --yes --sandbox -f network.yaml").succeeds();
    reading("s3://bucket/prefix").succeeds().says("cores = 8");
    assert!(server.visits().is_empty());
}
