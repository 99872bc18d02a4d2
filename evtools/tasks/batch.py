"""Many inputs into a folder, an output for each."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import EvtoolsError, InputError, OutputError, SettingsError
from evtools.core.paths import absolute
from evtools.core.progress import Progress

InputsIn = Callable[[Path], Iterable[Path]]


class Pair(NamedTuple):
    source: Path
    output: Path


class BatchError(InputError):
    """Some inputs failed, each for its reason in `failures`. The others were done."""

    def __init__(self, failures: Sequence[str], n_inputs: int) -> None:
        super().__init__("\n".join([*failures, f"{len(failures):,} of {n_inputs:,} inputs failed"]))
        self.failures = list(failures)


def stem_of(source: Path) -> str:
    path = absolute(source)
    return path.name if path.is_dir() else path.stem


def inputs_of(
    sources: Sequence[Path], inputs_in: InputsIn, outputs: Path | None = None
) -> tuple[list[Path], Path]:
    """Each input once, and the deepest folder that holds them all.

    `inputs_in` lists the inputs that a folder stands for, or the folder alone if it is one.
    What lies in a folder of `outputs` within a source is no input.
    """
    inputs: dict[Path, Path] = {}
    roots = []
    for source in sources:
        whole = absolute(source)
        found = list(inputs_in(source)) if source.is_dir() else [source]
        if outputs and whole in absolute(outputs).parents:
            found = [each for each in found if absolute(outputs) not in absolute(each).parents]
        if not found:
            raise InputError(f"{source}: holds nothing that this command takes. Check the path")
        roots.append(whole.parent if found == [source] else whole)
        inputs |= {absolute(each): each for each in found}
    return list(inputs.values()), Path(os.path.commonpath(roots))


def pair_up(sources: Sequence[Path], folder: Path, suffix: str, inputs_in: InputsIn) -> list[Pair]:
    """Outputs under `folder`, which mirrors the deepest folder that holds all the sources."""
    found, root = inputs_of(sources, inputs_in, folder)
    inputs = {absolute(each): each for each in found}
    pairs: dict[Path, Pair] = {}
    for whole, source in inputs.items():
        output = folder / whole.parent.relative_to(root) / f"{stem_of(whole)}{suffix}"
        if output in pairs:
            raise OutputError(
                f"{pairs[output].source} and {source} would both be written to {output}. "
                "Rename one, or give it an output of its own"
            )
        if absolute(output) in inputs:
            raise OutputError(f"{output}: is also an input. Name another folder")
        pairs[output] = Pair(source, output)
    return list(pairs.values())


def run_each[Result](
    work: Callable[[Pair, int, Progress], Result],
    pairs: Sequence[Pair],
    threads: int,
    progress: Progress,
) -> tuple[list[Result], BatchError | None]:
    """Call `work` with each pair, its share of the threads and its progress.

    A failure does not stop the rest, unless it lies in the settings.
    """
    n_workers = min(threads, len(pairs))
    fractions, counts = [0.0] * len(pairs), [0] * len(pairs)
    done, n_events, is_stopped = 0.0, 0, False

    def attempt(number: int) -> Result | EvtoolsError:
        def advance(fraction: float, count: int) -> None:
            nonlocal done, n_events
            if is_stopped:
                raise KeyboardInterrupt
            done += fraction - fractions[number]
            n_events += count - counts[number]
            fractions[number], counts[number] = fraction, count
            progress(done / len(pairs), n_events)

        try:
            return work(pairs[number], threads // n_workers, advance)
        except SettingsError:
            raise
        except EvtoolsError as error:
            return error
        finally:
            advance(1, counts[number])

    # Unlike `ordered_map`, this lets short inputs pass a long one, and can stop those under way.
    pool = ThreadPoolExecutor(n_workers)
    try:
        outcomes = list(pool.map(attempt, range(len(pairs))))
    finally:
        is_stopped = True
        pool.shutdown(cancel_futures=True)
    failures = [str(each) for each in outcomes if isinstance(each, EvtoolsError)]
    results = [each for each in outcomes if not isinstance(each, EvtoolsError)]
    return results, BatchError(failures, len(pairs)) if failures else None
