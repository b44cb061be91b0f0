//! Variables and modules.

use crate::support::*;

/// One VM, from the variable `spec`.
const GUEST: &str = r#"
variable "spec" {
  type = object({ vmid = optional(number), cores = optional(number, 2) })
  validation {
    condition     = var.spec.cores <= 8
    error_message = "at most 8 cores, not ${var.spec.cores}"
  }
}
vm "this" {
  node   = "pve1"
  vmid   = var.spec.vmid
  cores  = var.spec.cores
  memory = 4096 / var.spec.cores
}
output "vmid" { value = vm.this.vmid }
"#;

fn with_guest(manifest: &str) -> Lab {
    let lab = Lab::with(format!("cluster: {{ vmid_range: 400-499 }}\n{}", dedent(manifest)));
    lab.write("guest/main.hcl", GUEST);
    lab
}

#[test]
fn modules_nest_repeat_and_give_outputs() {
    let lab = with_guest(
        "
        modules:
          site: { source: ./site, for_each: { a: 500, b: 600 }, inputs: { first: '${each.value}' } }
        outputs:
          vmids: '${{ for name, site in module.site : name => site.vmids }}'",
    );
    let site = "
        variables: { first: { type: number } }
        modules:
          pair:
            source: ../guest
            count: 2
            inputs: { spec: { vmid: '${var.first + count.index}', cores: '${file(\"cores\")}' } }
        outputs: { vmids: '${module.pair[*].vmid}' }";
    lab.write("site/main.yaml", dedent(site));
    lab.write("site/cores", "4");
    lab.converge();
    assert_eq!(lab.outputs(), json!({ "vmids": { "a": [500, 501], "b": [600, 601] } }));
    assert_eq!(lab.config(601, "cores"), "4");

    lab.edit(", b: 600", "");
    lab.plan().is(&[
        r#"destroy module.site["b"].module.pair[0].vm.this"#,
        r#"destroy module.site["b"].module.pair[1].vm.this"#,
    ]);
    lab.converge_with("--allow-destroy 600,601");
    assert_eq!(lab.vmids(), [500, 501]);
}

#[test]
fn a_flag_beats_a_file_which_beats_the_environment_and_the_default() {
    let lab = Lab::with(
        vm(&["cores: ${var.size.cores}"])
            + "variables: { size: { type: 'object({ cores = optional(number, 1) })', default: {} } }",
    );
    let cores = |flags: &str| {
        lab.select(&format!("-f cluster.yaml {flags}"));
        lab.converge();
        [lab.pending(104, "cores"), lab.config(104, "cores")].into_iter().find(|cores| !cores.is_empty()).unwrap()
    };
    assert_eq!(cores(""), "1");
    lab.set_env("PXCTL_VAR_size", "{ cores = 2 }");
    assert_eq!(cores(""), "2");
    let mut files = String::new();
    for (file, text, expected) in [
        ("a.tfvars", "size = { cores = 3 }", "3"),
        ("a.json", r#"{"size": {"cores": 4}}"#, "4"),
        ("a.yml", "size: { cores: 5 }", "5"),
    ] {
        lab.write(file, text);
        files += &format!(" --var-file {file}");
        assert_eq!(cores(&files), expected);
    }
    assert_eq!(cores(&format!("--var size={{cores=6}}{files}")), "6");
}

#[test]
fn an_error_inside_a_module_shows_the_call_that_passed_the_value() {
    for (spec, message) in [
        ("{ cores: many }", "variable `spec`"),
        ("{ cores: 9 }", "at most 8 cores, not 9"),
        ("{ cores: 0 }", "zero"),
        ("{ vmid: 5 }", "`vmid`"),
    ] {
        let lab = with_guest(&format!("modules:\n  web:\n    source: ./guest\n    inputs:\n      spec: {spec}"));
        lab.pxctl("validate").exits(1).says(message).says(&lab.place_of("spec")).says("main.hcl:");
    }
}

#[test]
fn an_error_in_a_nested_module_is_traced_to_the_root() {
    let lab = with_guest("modules:\n  site:\n    source: ./site\n    inputs:\n      cores: 0");
    let site = "
        variables: { cores: {} }
        locals: { spec: { cores: '${var.cores}' } }
        modules: { one: { source: ../guest, inputs: { spec: '${local.spec}' } } }";
    lab.write("site/main.yaml", dedent(site));
    lab.pxctl("validate").exits(1).says("main.hcl:").says("main.yaml:3").says(&lab.place_of("cores"));
    lab.edit("cores: 0", "cores: 9");
    lab.pxctl("validate").exits(1).says("at most 8").says("main.yaml:3").says(&lab.place_of("cores"));
}

#[test]
fn a_wrong_call_is_reported_at_its_line() {
    for (call, message) in [
        ("{ source: ./guest }", "variable `spec` has no value"),
        ("{ source: ./guest, inputs: { spec: {}, spek: 1 } }", "did you mean `spec`"),
        ("{ source: ./guest, inputs: '${merge({ spec = {} }, { spek = 1 })}' }", "did you mean `spec`"),
        ("{ source: ./guest, inputs: [1] }", "must be a map"),
        ("{ source: ./guest, spec: {} }", "go in `inputs"),
        ("{ source: ./missing }", "cannot read"),
        ("{ source: 'https://example.net/guest' }", "not a local folder"),
        ("{ source: . }", "includes itself"),
    ] {
        with_guest(&format!("modules:\n  web: {call}")).rejects_at("web").says(message);
    }
}

#[test]
fn modules_that_include_each_other_are_refused() {
    let lab = Lab::with("modules: { a: { source: ./a } }");
    lab.write("a/main.yaml", "modules: { b: { source: ../b } }");
    lab.write("b/main.yaml", "modules: { a: { source: ../a } }");
    lab.pxctl("validate").exits(1).says("includes itself").says("b/main.yaml:1");
}

#[test]
fn validate_reports_a_bad_expression_at_its_place() {
    for (expression, message) in [
        ("1 + \"one\"", "number"),
        ("{ a = 1 }[\"b\"]", "no key `b`"),
        ("1 / 0", "zero"),
        ("range(1000000000)", "range"),
        ("vm.db.vmdi", "did you mean `vmid`"),
        ("vm.db.networks.net0.mack", "did you mean `mac`"),
        ("vm.many[0].vmdi", "did you mean `vmid`"),
        ("vm.later[\"a\"].vmdi", "did you mean `vmid`"),
        ("data.nodes.all.name", "did you mean `names`"),
        ("module.web.vmdi", "did you mean `vmid`"),
        ("module.web.vm.this", "no attribute"),
    ] {
        let lab = with_guest(&format!(
            "
            modules: {{ web: {{ source: ./guest, inputs: {{ spec: {{}} }} }} }}
            data: {{ nodes: {{ all: {{}} }} }}
            vm: {{ db: {{ {NIC} }}, many: {{ count: 2 }}, later: {{ for_each: '${{data.nodes.all.names}}' }} }}
            outputs:
              bad: '${{{expression}}}'"
        ));
        let run = lab.pxctl("validate");
        run.exits(1).says(&lab.place_of("bad")).says(message).check(run.requests.is_empty(), "it asked the cluster");
    }
}

#[test]
fn depends_on_orders_whole_modules() {
    let lab = with_guest(
        "
        vm:
          first: { vmid: 503 }
          last: { vmid: 501, depends_on: [module.middle] }
        modules:
          middle: { source: ./guest, inputs: { spec: { vmid: 502 } }, depends_on: [vm.first] }",
    );
    let order = |run: &Run, event: &str| -> Vec<u32> {
        run.events.iter().filter(|each| each.event == event).map(|each| each.vmid).collect()
    };
    assert_eq!(order(&lab.converge(), "create"), [503, 502, 501]);
    assert_eq!(order(lab.pxctl("destroy --yes").succeeds(), "destroy"), [501, 502, 503]);
}

#[test]
fn a_module_whose_keys_are_unknown_keeps_its_members() {
    let lab = with_guest(
        "
        vm: { seed: { node: pve1 } }
        modules:
          web: { source: ./guest, for_each: [a], inputs: { spec: { vmid: 500 } } }",
    );
    lab.converge();
    lab.edit("seed: { node: pve1 }", "seed: { node: pve1 }, fresh: {}");
    lab.edit("[a]", r#"'${vm.fresh.vmid > 0 ? ["a"] : []}'"#);
    lab.plan().is(&["create vm.fresh", "deferred module.web.vm.this"]).says("vm.fresh.vmid");
    lab.converge().leaves_alone(500);
    assert_eq!(lab.vmids(), [400, 401, 500]);
}

#[test]
fn unknown_keys_in_one_instance_of_a_module_hold_up_no_other() {
    let lab = Lab::with(
        "cluster: { vmid_range: 400-499 }\nmodules: { pools: { source: ./pools, for_each: { a: 1, b: 2 }, inputs: { n: '${each.value}' } } }",
    );
    lab.write("pools/main.yaml", "variables: { n: {} }\npool: { p: { for_each: ['p${var.n}'] } }");
    lab.converge();
    lab.edit("a: 1, b: 2", "a: '${min(vm.seed.vmid, 1)}', b: 2, c: 3");
    lab.edit("modules:", "vm: { seed: {} }\nmodules:");
    lab.plan().is(&[
        "create vm.seed",
        r#"deferred module.pools["a"].pool.p"#,
        r#"create module.pools["c"].pool.p["p3"]"#,
    ]);
    assert!(lab.converge().writes().iter().all(|write| write.method != "DELETE"));
    assert_eq!(lab.dump()["pools"].as_object().unwrap().len(), 3);
}

#[test]
fn an_input_that_is_known_after_apply_passes_through_modules_in_one_round() {
    let lab = with_guest(
        "
        modules:
          first: { source: ./guest, inputs: { spec: {} } }
          second: { source: ./guest, inputs: { spec: { vmid: 500, cores: '${module.first.vmid / 100}' } } }",
    );
    lab.converge().never_says("round 2");
    assert_eq!(lab.config(500, "cores"), "4");
}

#[test]
fn a_validation_waits_for_an_unknown_value_and_then_stops_the_apply() {
    let lab = with_guest(
        "vm: { seed: {} }\nmodules: { web: { source: ./guest, inputs: { spec: { cores: '${vm.seed.vmid}' } } } }",
    );
    lab.apply("").exits(1).says("at most 8 cores, not 400");
    assert_eq!(lab.vmids(), [400]);
}

#[test]
fn what_has_a_stated_identity_moves_into_a_module_by_itself() {
    let resources = vm(&["name: web"]) + "pool: { team: {} }";
    let lab = Lab::applied(&resources);
    lab.manifest("modules: { app: { source: ./m } }");
    lab.write("m/main.yaml", resources);
    lab.plan().is(&["move module.app.vm.web", "move module.app.pool.team"]);
    lab.converge().disturbs_nothing();
}

#[test]
fn a_guest_moves_into_a_module_and_on_to_another() {
    let lab = Lab::applied("cluster: { vmid_range: 400-499 }\nvm: { web: { name: web } }");
    let module = |from: &str| format!("vm: {{ this: {{ name: web, lifecycle: {{ moved_from: {from} }} }} }}");
    for (label, from) in [("app", "vm.web"), ("shop", "module.app.vm.this")] {
        lab.manifest(format!("modules: {{ {label}: {{ source: ./m }} }}"));
        lab.write("m/main.yaml", module(from));
        lab.plan().is(&[&format!("move module.{label}.vm.this")]);
        lab.converge().disturbs_nothing();
    }
    lab.write("root.hcl", "vm \"web\" {\n  lifecycle { moved_from = module.shop.vm.this }\n}");
    lab.manifest(NOTHING);
    lab.select("-f cluster.yaml -f root.hcl --stack cluster");
    lab.converge().disturbs_nothing();
    assert_eq!(lab.vmids(), [400]);
}

#[test]
fn a_modules_moved_from_takes_nothing_that_its_caller_still_declares() {
    let lab = Lab::applied("cluster: { vmid_range: 400-499 }\nvm: { web: {} }");
    lab.edit("vm:", "modules: { app: { source: ./m } }\nvm:");
    lab.write("m/main.yaml", "vm: { this: { lifecycle: { moved_from: vm.web } } }");
    lab.converge().leaves_alone(400);
    assert_eq!(lab.vmids(), [400, 401]);
}

#[test]
fn two_instances_of_a_module_cannot_both_be_one_moved_guest() {
    let lab = Lab::applied("vm: { web: {} }");
    lab.manifest("modules: { app: { source: ./m, count: 2 } }");
    lab.write("m/main.yaml", "vm: { this: { lifecycle: { moved_from: vm.web } } }");
    lab.refuses("").says("module.app[0].vm.this").says("module.app[1].vm.this");
}

#[test]
fn rounds_are_bounded_and_the_next_apply_goes_on() {
    let link = |n: u32| format!("  v{n}: {{ for_each: ['n${{one(values(vm.v{})).vmid}}'] }}\n", n - 1);
    let chain: String = (1..=11).map(link).collect();
    let lab = Lab::with(format!("cluster: {{ vmid_range: 400-499 }}\nvm:\n  v0: {{ for_each: [first] }}\n{chain}"));
    lab.apply("").exits(4).says("deferred");
    assert_eq!(lab.vmids().len(), 10);
    lab.converge();
    assert_eq!(lab.vmids().len(), 12);
}
