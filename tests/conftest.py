import os
from pathlib import Path

import numpy as np
import pytest

# Threads that spin while they wait would take the cores from the other test that is running.
os.environ["OMP_WAIT_POLICY"] = "passive"
# Ray would have its workers give way to every other test that is running.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANYSHOT3D_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


LONGEST = (
    "test_real_rooms",
    "test_real_names",
    "test_three_nodes",
    "test_cluster",
    "test_keys",
    "test_run",
    "test_paper_files",
    "test_mlflow",
    "test_tutorial",
)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that none is left to run alone at the end."""
    items.sort(key=lambda item: LONGEST.index(item.path.stem) if item.path.stem in LONGEST else len(LONGEST))


@pytest.fixture(scope="session")
def parity():
    """Return a loader of the reference's vectors by name."""
    folder = Path(os.environ.get("ANYSHOT3D_PARITY") or Path(__file__).parent / "parity")
    return lambda name: np.load(folder / f"{name}.npz", allow_pickle=False)


@pytest.fixture(scope="session")
def samples():
    """Return the folder of real scans, which the project may not ship."""
    if not os.environ.get("ANYSHOT3D_SAMPLES"):
        pytest.skip("ANYSHOT3D_SAMPLES is unset, so there are no real scans to test on")
    return Path(os.environ["ANYSHOT3D_SAMPLES"]).resolve()
