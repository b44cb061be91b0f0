"""The programs in examples/pulumi under the real CLI, with SDKs generated from the provider's schema."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from cluster import PROGRAMS, ROOT

pytestmark = pytest.mark.skipif(not shutil.which("pulumi"), reason="pulumi is not on the PATH")


class Project:
    def __init__(self, language, folder, cluster):
        shutil.copytree(ROOT / "examples/pulumi", folder / "examples")
        self.folder = folder / "examples" / language
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("PULUMI_", "PXCTL_"))},
            **cluster.environment,
            "PATH": os.pathsep.join([str(PROGRAMS), os.environ["PATH"]]),
            "PULUMI_HOME": str(folder / "home"),
            "PULUMI_BACKEND_URL": f"file://{folder}",
            "PULUMI_CONFIG_PASSPHRASE": "only-for-this-test",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_PYTHON_CMD": sys.executable,
            "PYTHONPATH": str(self.folder / "installed"),
        }
        self.pulumi(
            f"package gen-sdk {PROGRAMS}/pulumi-resource-pxctl --out sdk --language {'nodejs' if language == 'typescript' else language}"
        )
        if language == "typescript":
            self.run("npm install --ignore-scripts --no-audit --no-fund")
            self.run("npx --no tsc")
        else:
            self.run(f"{sys.executable} -m pip install --no-deps --target installed sdk/python")

    def run(self, command, succeeds=True, **environment):
        environment = {**self.environment, **environment}
        done = subprocess.run(
            command.split(), cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        assert (done.returncode == 0) == succeeds, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout + done.stderr

    def pulumi(self, arguments, succeeds=True, **environment):
        return self.run(f"pulumi --non-interactive {arguments}", succeeds, **environment)

    def assert_settled(self):
        self.pulumi("preview --expect-no-changes")


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_an_example_is_previewed_built_refreshed_protected_and_destroyed(language, tmp_path, cluster):
    untouched, project = cluster.dump(), Project(language, tmp_path, cluster)
    for stack in "copy", "prod":
        project.pulumi(f"stack init {stack}")
        project.pulumi("config set --secret password hunter2-secret")
    assert "pxctl:index:HaRule" in project.pulumi("preview") and cluster.writes() == []

    assert "error" not in project.pulumi("up --yes")
    assert cluster.vmids() == [104, 201, 202] and cluster.guest(104)["pool"] == "team"
    outputs = json.loads(project.pulumi("stack output --json"))
    assert (outputs["web"], outputs["workers"]) == (104, [201, 202])
    assert "hunter2" not in project.pulumi("stack export")
    project.assert_settled()
    project.pulumi("refresh --yes --expect-no-changes")

    cluster.api("PUT", "/nodes/pve1/qemu/104/config", tags="drifted")
    project.pulumi("refresh --yes")
    project.pulumi("config set workerMemory 2G")
    project.pulumi("up --yes")
    assert cluster.guest(104)["config"]["tags"] == "web"
    assert [cluster.guest(vmid)["config"]["memory"] for vmid in (201, 202)] == ["2048"] * 2
    project.assert_settled()

    before = cluster.dump()
    for command in "preview", "up --yes --skip-preview":
        refusal = project.pulumi(f"{command} --stack copy", succeeds=False)
        assert "pulumi import pxctl:index:" in refusal
    assert cluster.dump() == before

    project.pulumi("destroy --yes --stack prod")
    assert cluster.dump() == untouched


def test_a_guest_is_imported_and_replaced_under_the_real_engine(tmp_path, cluster):
    project = Project("python", tmp_path, cluster)
    program = project.folder / "__main__.py"
    program.write_text("import pulumi_pxctl as pxctl\n\npxctl.Vm('web', vmid=104, name='old', node='pve1', cores=2)\n")
    project.pulumi("stack init prod")
    cluster.api("POST", "/nodes/pve1/qemu", vmid=104, name="old", cores=2, start=1)
    refusal = project.pulumi("preview", succeeds=False)
    assert 'VMID 104 is taken by "old"' in refusal and "pulumi import pxctl:index:Vm web 104" in refusal

    events = cluster.events()
    assert "pxctl.Vm(" in project.pulumi("import pxctl:index:Vm web 104 --yes --protect=false")
    project.pulumi("up --yes")
    token = cluster.marker(104)["token"]
    assert cluster.events() == events
    project.assert_settled()

    project.pulumi("up --yes --replace **::web", succeeds=False)
    assert cluster.events() == events
    project.pulumi("up --yes", PXCTL_REPLACE="104")
    assert cluster.vmids() == [104] and cluster.marker(104)["token"] != token
    project.assert_settled()
