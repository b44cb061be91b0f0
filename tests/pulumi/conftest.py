import pytest
from cluster import Cluster
from plugin import Plugin


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
def start(cluster, tmp_path):
    """Starts a provider, as each run of Pulumi does. None of them may write to stderr."""
    started = []

    def start(config=None, **environment):
        started.append(Plugin(tmp_path, environment))
        started[-1].configure(cluster.config if config is None else config)
        return started[-1]

    yield start
    assert [plugin.stop() for plugin in started] == [""] * len(started)
