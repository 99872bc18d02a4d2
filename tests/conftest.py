import hashlib
import os
from pathlib import Path

# Before numba loads: a kernel that strays out of bounds then fails its test. Checked kernels
# get a cache of their own, as numba's cache does not tell them from unchecked ones. So does each
# worker, as two that compile one kernel at once can mix up its files.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(
    Path(__file__).parents[1] / ".pytest_cache/numba" / os.environ.get("PYTEST_XDIST_WORKER", "gw0")
)
# Idle threads would otherwise spin, on the core of another test.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from click.testing import CliRunner

from evtools.cli.main import main
from tests.builders.aedat4 import write_davis
from tests.builders.common import random_events
from tests.builders.prophesee import write_evt3


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch, request):
    """No test reads or fills the user's cache of evtools. That of Hugging Face stays in use."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME") or f"{cache}/huggingface")
    name = hashlib.sha256(request.node.nodeid.encode()).hexdigest()[:16]
    monkeypatch.setenv("XDG_CACHE_HOME", f"{tmp_path_factory.getbasetemp()}/cache-{name}")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in the test's folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def events():
    return random_events()


@pytest.fixture
def raw(tmp_path, events):
    return write_evt3(tmp_path / "in.raw", events)


@pytest.fixture
def davis(tmp_path):
    """An AEDAT 4 file with the same events as `events`."""
    write_davis(tmp_path / "davis.aedat4")
    return tmp_path / "davis.aedat4"


@pytest.fixture
def block_bytes(monkeypatch):
    """Sets how much the readers take at a time."""

    def set_to(n_bytes):
        monkeypatch.setattr("evtools.formats.blocks.BLOCK_BYTES", n_bytes)
        monkeypatch.setattr("evtools.formats.aedat4.reader._BATCH_BYTES", n_bytes)
        monkeypatch.setattr("evtools.formats.hdf5.rows._BATCH_ROWS", max(n_bytes // 8, 1))

    return set_to
