"""From two surveys to a pose that the scene determines, by the best clock that is at hand."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evtools.core.errors import AlignmentError, note
from evtools.ops.alignment import pulses
from evtools.ops.alignment.clock_search import ClockSearch
from evtools.ops.alignment.coincidence import coincidence
from evtools.ops.alignment.guessing import Guesser, Known
from evtools.ops.alignment.pose import Clock, Pose, Reading
from evtools.ops.alignment.refinement import view_offset
from evtools.ops.alignment.solver import Solution, solve
from evtools.ops.alignment.survey import Survey
from evtools.ops.alignment.verdict import ONE_CLOCK, WAVE, judge

_LEAST_FRAMES, _LEAST_BINS = 4, 6
# What latency may add to the error of a scene's clock: this, and this share of the longer lag.
_BIAS_US, _BIAS_OF_LAG = 2_000, 0.75
_MOVED_CELLS = 1.5


class Estimate(NamedTuple):
    """The pose has the clock of `reading`, where the solution has the scene's."""

    pose: Pose
    reading: Reading
    solution: Solution
    confidence: float


def estimate(a: Survey, b: Survey, known: Known) -> Estimate:
    """Raises `AlignmentError` with words that follow the two recordings' names."""
    if not known.reading and not (a.duration or b.duration):
        known = known._replace(reading=Reading(Clock(), 0, "the pictures' own times"))
    search = _search(a, b, needs_motion=not (known.reading and a.kind == b.kind == "frames"))
    trains = _train(a), _train(b)
    for reading in [known.reading] if known.reading else _readings(a, b, trains):
        guesser = Guesser(a, b, search, known._replace(reading=reading))
        solution = solve(guesser)
        if solution and known.homography is not None:
            _check_in_place(solution)
        verdict = judge(solution)
        if not solution or verdict.margin < 1:
            continue
        if not reading or solution.fit.pose.clock.drift != reading.clock.drift:
            reading = _scene_reading(solution)
            reading = pulses.nearest_to(*trains, reading) or reading
        elif reading.sure and (gap := _contradiction(solution, reading, search)):
            fate = "which stands" if known.reading else "which is passed over"
            note(f"the motion is {gap / 1e3:.1f} ms from the clock of {reading.source}, {fate}")
            if not known.reading:
                continue
        pose = solution.fit.pose._replace(clock=reading.clock)
        return Estimate(pose, reading, solution, verdict.confidence)
    raise AlignmentError(_plain_cause(guesser, known, search) or verdict.cause)


def _search(a: Survey, b: Survey, needs_motion: bool) -> ClockSearch | None:
    search = ClockSearch(a, b) if a.duration and b.duration else None
    if not needs_motion:
        return search
    for survey in a, b:
        if not survey.duration or survey.duration < (_LEAST_FRAMES - 1.5) * survey.period:
            raise AlignmentError(f"{survey.recording.path} is too short to show any motion. {WAVE}")
    shorter = min(a, b, key=lambda survey: survey.duration)
    if search and search.bin_us * _LEAST_BINS > shorter.duration:
        raise AlignmentError(
            f"{shorter.recording.path} is too short beside the other. Cut the longer one with "
            "--start and --end"
        )
    return search


def _plain_cause(guesser: Guesser, known: Known, search: ClockSearch | None) -> str | None:
    if known.board and not guesser.saw_board:
        return (
            "no checkerboard of {}x{} inner corners shows in both at once. Count the corners where "
            "four squares meet, and keep the whole board in view. For an event camera, show it "
            "blinking on a screen".format(*known.board)
        )
    if search and not known.reading and (still := search.still_survey()):
        has_frames = all(survey.kind == "frames" for survey in search.surveys)
        return f"nothing moves in {still.recording.path}. {WAVE}{ONE_CLOCK * has_frames}"
    return None


def _readings(
    a: Survey, b: Survey, trains: tuple[pulses.Train, pulses.Train]
) -> Iterator[Reading | None]:
    """Clocks to try, and last none, which leaves it to the scene."""
    yield from filter(None, [pulses.by_pattern(*trains)])
    if a.kind == b.kind == "events":
        yield from filter(None, [coincidence(*a.overview.rate(), *b.overview.rate())])
    yield None


def _train(survey: Survey) -> pulses.Train:
    times = pulses.pulse_times(survey.recording.triggers()) - survey.start_us
    return pulses.Train(times.astype(float), survey.duration)


def _scene_reading(solution: Solution) -> Reading:
    comparison, clock = solution.comparison, solution.fit.pose.clock
    lags = [footage.lag(comparison.schedule.reach) for footage in comparison.footage]
    # Events are moved back only against frames. Between two event cameras the estimates of the
    # lags are less exact than the lags are alike.
    offset = clock.offset - lags[1] * (comparison.a.kind != comparison.b.kind)
    bias = _BIAS_US + _BIAS_OF_LAG * max(lags) + max(comparison.a.period, comparison.b.period) / 8
    return Reading(Clock(offset, clock.drift), solution.fit.time_error, "the motion", bias=bias)


def _contradiction(solution: Solution, reading: Reading, search: ClockSearch | None) -> float:
    """How far the scene's own clock is from a reading, if it has one and they disagree."""
    if search is None or search.still_survey():
        return 0
    solution.comparison.release()
    own = solve(Guesser(*search.surveys, search, Known(solution.fit.pose.homography)))
    if not own or judge(own).margin < 1:
        return 0
    scene, middle = _scene_reading(own), np.median(own.fit.step.measured.times)
    gap = abs(scene.clock.of(middle) - reading.clock.of(middle))
    return float(gap) if gap > scene.tolerance else 0


def _check_in_place(solution: Solution) -> None:
    if (cells := view_offset(solution.comparison, solution.fit.pose)) > _MOVED_CELLS:
        raise AlignmentError(
            f"the cameras have moved by {cells:.0f} px or more since that rig was measured. Align "
            "them anew"
        )
