//! `pxctl watch`: its events and its metrics, and what it outlives.

use crate::support::*;

/// A watch that is running, and how far its events have been read.
pub struct Watch<'a> {
    pub process: Running<'a>,
    read: usize,
}

pub fn events(stdout: &str) -> Vec<Value> {
    let lines = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl<'a> Watch<'a> {
    pub fn start(lab: &'a Lab, flags: &str) -> Self {
        Self { process: lab.spawn(&format!("watch -f cluster.yaml --interval 20ms --format json {flags}")), read: 0 }
    }

    /// Waits for the next event of this name.
    #[track_caller]
    pub fn next(&mut self, name: &str) -> Value {
        let find = || {
            events(&self.process.stdout_so_far())
                .into_iter()
                .enumerate()
                .skip(self.read)
                .find(|(_, it)| it["event"] == name)
        };
        let (position, event) = poll(find).unwrap_or_else(|| panic!("no {name} in\n{}", self.process.stdout_so_far()));
        self.read = position + 1;
        event
    }

    #[track_caller]
    pub fn stop(self) -> Run {
        self.process.signal("TERM");
        self.process.finish().exits(0).clone()
    }
}

fn get(url: &str) -> reqwest::blocking::Response {
    reqwest::blocking::Client::builder().no_proxy().build().unwrap().get(url).send().unwrap()
}

/// Waits until the metrics have this line.
#[track_caller]
fn await_metric(address: &str, line: &str) {
    let page = || get(&format!("http://{address}/metrics")).text().unwrap();
    assert!(poll(|| page().lines().any(|it| it == line).then_some(())).is_some(), "no {line} in\n{}", page());
}

#[test]
fn it_reports_each_change_in_drift_once() {
    let lab = Lab::applied("vm: { web: { for_each: ['a\"b'], vmid: 104, node: pve1, state: stopped, cores: 1 } }");
    let mut watch = Watch::start(&lab, "--listen 0");
    let address = watch.next("listening")["listen"].as_str().unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(watch.next("watching")["drifted"], 0);
    for cores in [2, 3] {
        lab.configure(104, &format!("cores={cores}"));
        assert_eq!(watch.next("drift")["values"], json!([{ "path": "cores", "declared": 1, "actual": cores }]));
    }
    await_metric(&address, r#"pxctl_drift{stack="cluster",address="vm.web[\"a\\\"b\"]"} 1"#);
    assert_eq!(get(&format!("http://{address}/")).status(), 404);

    // The lock is free, and the files are read anew.
    lab.pxctl("accept --yes").succeeds();
    watch.next("resolved");
    await_metric(&address, r#"pxctl_drifted_objects{stack="cluster"} 0"#);
    let run = watch.stop();
    let names: Vec<Value> = events(&run.writes_nothing().stdout).iter().map(|it| it["event"].clone()).collect();
    assert_eq!(names, ["listening", "watching", "drift", "drift", "resolved", "end"]);
    lab.assert_settled();
}

#[test]
fn it_outlives_an_outage_and_a_broken_manifest() {
    let lab = Lab::applied(vm(&["cores: 1", "state: stopped"]));
    lab.configure(104, "cores=2");
    let mut watch = Watch::start(&lab, "--listen localhost:0");
    let address = watch.next("listening")["listen"].as_str().unwrap().to_owned();
    watch.next("watching");

    let outage = lab
        .fault("GET /cluster/resources", json!({ "effect": "status", "status": 500, "message": "down", "times": 0 }));
    watch.next("cycle_failed");
    await_metric(&address, r#"pxctl_up{stack="cluster"} 0"#);
    outage.release();
    watch.next("watching");

    lab.set_online("pve1", false);
    watch.next("unreadable");
    lab.set_online("pve1", true);
    watch.next("readable");

    lab.edit("cores: 1", "cores: [");
    assert_eq!(watch.next("error")["file"], "cluster.yaml");
    lab.edit("cores: [", "cores: 1");
    assert_eq!(watch.next("watching")["drifted"], 1);
    await_metric(&address, r#"pxctl_up{stack="cluster"} 1"#);
    let run = watch.stop();
    run.never_says("resolved");
    assert_eq!(events(&run.stdout).iter().filter(|it| it["event"] == "drift").count(), 1);
}

#[test]
fn a_fault_in_the_command_line_ends_it_at_once() {
    let lab = Lab::with(NOTHING);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    lab.pxctl(&format!("watch --listen {}", taken.local_addr().unwrap())).exits(1).says("cannot listen on");
    lab.pxctl("watch --listen somewhere").exits(1).says("expected a port");
    lab.pxctl("watch --interval 0").exits(1).says("above 0");
    lab.pxctl("watch --var x").exits(1).says("NAME=VALUE");
    lab.run("watch -f typo.yaml").exits(1).says("typo.yaml");
}
