"""From two surveys to a pose that the scene determines, by the best clock that is at hand."""

from collections.abc import Iterator
from typing import NamedTuple

from evtools.core.errors import AlignmentError
from evtools.ops.alignment import pulses
from evtools.ops.alignment.clock_search import ClockSearch
from evtools.ops.alignment.coincidence import coincidence
from evtools.ops.alignment.guessing import Guesser, Known
from evtools.ops.alignment.pose import Clock, Pose, Reading
from evtools.ops.alignment.solver import Solution, solve
from evtools.ops.alignment.survey import Survey
from evtools.ops.alignment.verdict import ONE_CLOCK, WAVE, Verdict, judge

_LEAST_FRAMES, _LEAST_BINS = 4, 6
# By how much the scene's clock may be off beyond its standard error, between like cameras.
_BIAS_US = 2_000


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
    for survey in a, b:
        is_short = survey.kind == "frames" and len(survey.recording.frame_times()) < _LEAST_FRAMES
        if (is_short or not survey.duration) and not (
            known.reading and a.kind == b.kind == "frames"
        ):
            raise AlignmentError(f"{survey.recording.path} is too short to show any motion. {WAVE}")
    search = ClockSearch(a, b) if a.duration and b.duration else None
    if search and search.bin_us * _LEAST_BINS > min(a.duration, b.duration) and not known.reading:
        shorter = min(a, b, key=lambda survey: survey.duration).recording.path
        raise AlignmentError(
            f"{shorter} is too short beside the other. Cut the longer one with --start and --end"
        )
    trains = _train(a), _train(b)
    verdicts: list[Verdict] = []
    for reading in [known.reading] if known.reading else _readings(a, b, trains):
        guesser = Guesser(a, b, search, known._replace(reading=reading))
        solution = solve(guesser)
        verdicts.append(judge(solution))
        if solution and verdicts[-1].margin >= 1:
            if not reading or solution.fit.pose.clock.drift != reading.clock.drift:
                reading = _scene_reading(solution)
                bias = _BIAS_US + max(a.period, b.period) / 4
                reading = pulses.nearest_to(*trains, reading, bias) or reading
            pose = solution.fit.pose._replace(clock=reading.clock)
            return Estimate(pose, reading, solution, verdicts[-1].confidence)
    if known.board and not guesser.saw_board:
        columns, rows = known.board
        raise AlignmentError(
            f"no checkerboard of {columns}x{rows} inner corners shows in both at once. Count the "
            "corners where four squares meet, and keep the whole board in view. For an event "
            "camera, show it blinking on a screen"
        )
    for survey, liveliness in zip((a, b), search.liveliness() if search else (), strict=False):
        if liveliness < 1 and not known.reading:
            advice = WAVE + ONE_CLOCK * (a.kind == b.kind == "frames")
            raise AlignmentError(f"nothing moves in {survey.recording.path}. {advice}")
    raise AlignmentError(verdicts[-1].cause)


def _readings(
    a: Survey, b: Survey, trains: tuple[pulses.Train, pulses.Train]
) -> Iterator[Reading | None]:
    """Clocks to try, and last none, which leaves it to the scene."""
    if reading := pulses.by_pattern(*trains):
        yield reading
    if a.kind == b.kind == "events" and (
        reading := coincidence(*a.overview.rate(), *b.overview.rate())
    ):
        yield reading
    yield None


def _train(survey: Survey) -> pulses.Train:
    times = pulses.pulse_times(survey.recording.triggers()) - survey.start_us
    return pulses.Train(times.astype(float), survey.duration)


def _scene_reading(solution: Solution) -> Reading:
    comparison, clock = solution.comparison, solution.fit.pose.clock
    if comparison.a.kind != comparison.b.kind:
        # B has the events. Two event cameras lag alike.
        clock = clock._replace(
            offset=clock.offset - comparison.footage[1].lag(comparison.schedule.reach)
        )
    return Reading(clock, solution.fit.time_error, "the motion")
