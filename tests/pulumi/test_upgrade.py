"""A state that a released provider wrote opens whole. tests/data/upgrade/README.md says how it was made."""

import json
import shutil

import pytest
from cluster import ROOT, Cluster
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Struct
from plugin import State, unpack, urn_of

FIXTURE = ROOT / "tests/data/upgrade/1d415b9/pulumi"


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "served").mkdir()
    shutil.copy(FIXTURE / "served.jsonl", tmp_path / "served/cluster.jsonl")
    with Cluster(tmp_path, arguments=["--folder", tmp_path / "served"]) as cluster:
        yield cluster


@pytest.fixture
def states(tmp_path):
    rows = map(json.loads, (FIXTURE / "resources.jsonl").read_text().replace("/PROJECT", str(tmp_path)).splitlines())
    return {
        row["urn"]: State(
            row["urn"], row["id"], ParseDict(row["inputs"], Struct()), ParseDict(row["outputs"], Struct())
        )
        for row in rows
    }


def test_nothing_differs_before_or_after_a_refresh(start, cluster, states):
    plugin = start()
    assert len(states) == 24
    for urn, state in states.items():
        assert plugin.is_settled(state), urn
        refreshed = plugin.read(state)
        assert refreshed.id == state.id and plugin.is_settled(refreshed, state.inputs), urn
    assert cluster.writes() == []


def test_an_update_repeats_no_first_boot(start, cluster, states):
    plugin, web = start(), states[urn_of("Vm", "it")]
    before = cluster.guest(104)["config"]["ide2"], cluster.dump()["files"]
    web = plugin.update(web, {**unpack(web.inputs), "tags": ["prod"]})
    assert cluster.guest(104)["config"]["tags"] == "prod" and plugin.is_settled(web)
    assert (cluster.guest(104)["config"]["ide2"], cluster.dump()["files"]) == before
    assert cluster.events() == []


def test_everything_is_still_its_own_to_delete(start, cluster, states, tmp_path):
    plugin = start()
    for state in reversed(states.values()):
        plugin.delete(state)
    with Cluster(tmp_path, "new") as new:
        left, untouched = cluster.dump(), new.dump()
    # Each cluster has a token and a salt of its own.
    del left["access"]["users"]["root@pam"], untouched["access"]["users"]["root@pam"]
    assert left == untouched
