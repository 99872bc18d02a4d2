"""Whether the scene determines a solution, and if not, what to record."""

from typing import NamedTuple

from evtools.ops.alignment.clock_search import MAX_DRIFT
from evtools.ops.alignment.solver import Solution
from evtools.ops.alignment.view_search import MAX_ZOOM

# What the best poses of unrelated recordings reach, with some room.
_LEAST_EVIDENCE, _LEAST_TIME_EVIDENCE, _LEAST_TIME_LIKENESS = 6.0, 4.5, 0.1
# A small thing gives little evidence, as it covers few tiles, but it is this alike by no chance.
_NEAR_IDENTICAL = 0.9
_LEAST_LEAD = 0.3
# In the coarse overviews another offset may do this much better, or more if the fit is this alike.
_MOST_OVERALL_RIVALRY, _AMPLE_TIME_LIKENESS = 1.5, 0.6
_MOST_WANDER_US, _MOST_WANDER_PERIODS = 15_000, 0.45
# Standard errors: in the finest cells, and in microseconds or else in frame periods.
_MOST_ERROR, _MOST_TIME_ERROR, _MOST_PERIODS = 0.75, 3_000, 1 / 8

WAVE = (
    "Record both cameras at once for 10 s or more, while something with texture moves about "
    "the whole view and changes its speed and direction"
)
_UNRELATED = (
    "they show nothing in common. Check that they are of one take, and that neither view is over "
    f"{MAX_ZOOM} times as wide as the other. {WAVE}"
)
_NO_TIME = (
    "their views match, but what happens in one does not happen in the other. Check that they are "
    f"of one take. {WAVE}"
)
ONE_CLOCK = ". For cameras on one clock, give --offset 0"
_REPEATS = (
    "the scene repeats itself, as flicker or a turning wheel does, and several clock offsets fit. "
    f"{WAVE}, or record a trigger pulse on both"
)
_SYMMETRIC = f"several views fit, as the scene is symmetric or regular. {WAVE}, or give --flip"
_STEADY = (
    "the motion is too slow or steady to tell a delay from a shift of the view, or they are not "
    f"of one take. {WAVE}"
)
_UNEVEN = (
    "no offset and drift fit the whole time, as when frames were dropped or repeated or --fps is "
    "wrong. Check that they are of one take, and give the frames' true times with --timestamps"
)
_VAGUE = f"they have too little detail in common to place one view in the other. {WAVE}"


class Verdict(NamedTuple):
    """The weakest test's margin, which passes from 1 up, and what its failure means."""

    margin: float
    cause: str

    @property
    def confidence(self) -> float:
        """From 0.5 for a bare pass towards 1."""
        return float(1 - 0.5 ** min(self.margin, 10) ** 2)


def judge(solution: Solution | None) -> Verdict:
    if solution is None:
        return Verdict(0, _UNRELATED)
    fit, comparison, freedom = solution.fit, solution.comparison, solution.freedom
    measured = fit.step.measured
    cell = comparison.finest_cell(fit.pose.homography)
    period = max(comparison.a.period, comparison.b.period)
    sure = (measured.likeness / _NEAR_IDENTICAL) ** 2 * (fit.clearest.evidence > 2)
    timely = max(fit.time_evidence / _LEAST_TIME_EVIDENCE, sure * (fit.time_evidence > 1.5))
    tests = [Verdict(max(fit.clearest.evidence / _LEAST_EVIDENCE, sure), _UNRELATED)]
    if freedom.offset or not comparison.by_edges:
        cause = _NO_TIME + ONE_CLOCK * comparison.by_edges
        tests.append(Verdict(min(timely, measured.time_likeness / _LEAST_TIME_LIKENESS), cause))
    if freedom.offset and (search := comparison.schedule.search):
        overall = _MOST_OVERALL_RIVALRY / (search.rivalry(fit.pose) + 1e-9)
        tests.append(Verdict(max(overall, measured.time_likeness / _AMPLE_TIME_LIKENESS), _NO_TIME))
    tests.append(Verdict((1 - solution.clock_rivalry) / _LEAST_LEAD, _REPEATS))
    tests.append(Verdict((1 - solution.view_rivalry) / _LEAST_LEAD, _SYMMETRIC))
    if freedom.offset:
        most = max(_MOST_TIME_ERROR, _MOST_PERIODS * period)
        tests.append(Verdict(most / (fit.time_error + 1e-9), _STEADY))
        # Two takes of one scene can be made a little alike, but not by one clock throughout.
        most = max(
            min(_MOST_WANDER_US, comparison.schedule.reach / 5), _MOST_WANDER_PERIODS * period
        )
        even = min(
            most / (fit.wander + 1e-9), 1.2 * MAX_DRIFT / (abs(fit.pose.clock.drift) + 1e-12)
        )
        tests.append(Verdict(even, _UNEVEN if period else _NO_TIME))
    if freedom.view:
        tests.append(Verdict(_MOST_ERROR * cell / (fit.error + 1e-9), _VAGUE))
    # The first failure explains those after it.
    return next((test for test in tests if not test.margin >= 1), min(tests))
