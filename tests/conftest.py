from pathlib import Path

import pytest
from hypothesis import settings

import galscale
from galscale.workflow import EXAMPLE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def reference_data():
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.exists():
        pytest.skip("the reference data belongs to others, and is not at ../shared/data")
    return path


@pytest.fixture(scope="session")
def example_halos(tmp_path_factory):
    return galscale.ingest(EXAMPLE, tmp_path_factory.mktemp("example") / "halos.zarr")


@pytest.fixture(scope="session")
def synthetic_halos(tmp_path_factory):
    return galscale.synth(tmp_path_factory.mktemp("synthetic") / "halos.zarr", count=3000, seed=41)


@pytest.fixture(scope="session")
def synthetic_galaxies(synthetic_halos):
    path = synthetic_halos.with_name("galaxies.zarr")
    return galscale.paint(synthetic_halos, path, model="starter")


@pytest.fixture
def serial(monkeypatch):
    """Runs every block in the test's own process, which spares it the start of a cluster."""
    monkeypatch.setattr("galscale.engine.cluster.Cluster.client", lambda *_: None)
