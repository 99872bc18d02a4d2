import time
from pathlib import Path

import pytest

from evtools import InputError, OutputError, SettingsError
from evtools.tasks.batch import Pair, pair_up, run_each


def outputs(*sources, folder="out"):
    pairs = pair_up(list(map(Path, sources)), Path(folder), ".h5", lambda path: path.rglob("*.*"))
    return sorted(pair.output.as_posix() for pair in pairs)


@pytest.fixture(autouse=True)
def tree(run):
    for name in "a/x.raw", "a/deep/y.1.raw", "b/x.raw":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_paths_are_mirrored_from_the_common_folder():
    assert outputs("a/deep/y.1.raw") == ["out/y.1.h5"]
    assert outputs("a") == outputs("a", "b/../a/x.raw") == ["out/deep/y.1.h5", "out/x.h5"]
    assert outputs("a/x.raw", "b") == ["out/a/x.h5", "out/b/x.h5"]
    assert outputs("a", folder="a/deep") == ["a/deep/x.h5"]


def test_no_output_is_shared_or_replaces_an_input():
    with pytest.raises(OutputError, match="both be written"):
        outputs("a/x.raw", "a/x.dat")
    with pytest.raises(OutputError, match="also an input"):
        outputs("b/z.h5", folder="b")
    Path("empty").mkdir()
    with pytest.raises(InputError, match="holds nothing"):
        outputs("empty")


PAIRS = [Pair(Path(str(number)), Path()) for number in range(4)]


@pytest.mark.parametrize("threads", [1, 3, 8])
def test_a_failure_does_not_stop_the_rest(threads):
    def work(pair, share, advance):
        if pair is PAIRS[1]:
            raise InputError("1: is bad")
        advance(1, 10)
        return pair.source.name, share

    seen = []
    results, failure = run_each(work, PAIRS, threads, lambda *state: seen.append(state))
    assert results == [(name, max(threads // 4, 1)) for name in "023"]
    assert str(failure) == "1: is bad\n1 of 4 inputs failed"
    assert max(seen) == (1, 30)


def test_wrong_settings_stop_the_work_under_way():
    def work(pair, share, advance):
        while pair is not PAIRS[0]:
            advance(0, 0)
            time.sleep(0.001)
        raise SettingsError("wrong")

    with pytest.raises(SettingsError):
        run_each(work, PAIRS, 2, lambda *state: None)
