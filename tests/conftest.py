import gc
import gzip
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from support import unavailable

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

GEMMA_EXAMPLES = Path("/usr/share/doc/gemma/example")


def pytest_collection_finish():
    """Or the collector sifts every library's objects, and thousands of tests, again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def one_thread(monkeypatch):
    """By default. Beside another test process, two BLAS threads mostly wait for each other."""
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")


@pytest.fixture(scope="session")
def public_data():
    """The folder with maize, mouse_do, regenie and susie_n3."""
    if not os.environ.get("GWASBF_TEST_DATA"):
        pytest.skip("GWASBF_TEST_DATA does not name the folder of public data")
    return Path(os.environ["GWASBF_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def mice(tmp_path_factory):
    """The prefix of GEMMA's heterogeneous stock mice, unpacked from Debian's gemma-doc."""
    prefix = tmp_path_factory.mktemp("mice") / "mice"
    for extension in ("bed", "bim", "fam"):
        packed = GEMMA_EXAMPLES / f"mouse_hs1940.{extension}.gz"
        if not packed.exists():
            unavailable("the mouse data of Debian's gemma-doc is not installed")
        with gzip.open(packed) as source, open(f"{prefix}.{extension}", "wb") as target:
            shutil.copyfileobj(source, target)
    return prefix
