"""From guesses to one pose: refine the best, and weigh it against its rivals."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evtools.core.rig import project
from evtools.ops.alignment.comparison import Comparison
from evtools.ops.alignment.guessing import CLOSE, Guesser
from evtools.ops.alignment.newton import Freedom, Step
from evtools.ops.alignment.pose import Pose
from evtools.ops.alignment.refinement import Fit, fine, rechecked, rough
from evtools.ops.alignment.stage import NothingInCommon

_HOPELESS = 0.1
# A guess with this score needs no others but its rivals, nor does a lower one with this evidence.
_CONVINCING, _PLAUSIBLE, _AMPLE_EVIDENCE = 0.7, 0.3, 7
_RIVAL_CELLS = 5
_MAX_UPSETS = 3


class Solution(NamedTuple):
    """A rivalry is how well the best other view, or clock, does as a share of this one."""

    fit: Fit
    comparison: Comparison
    freedom: Freedom
    view_rivalry: float
    clock_rivalry: float


class _Trial(NamedTuple):
    score: float
    step: Step


def solve(guesser: Guesser) -> Solution | None:
    """None if no guess gives the cameras anything in common."""
    best = None
    for poses in guesser.guesses():
        for pose in poses:
            best = _better(best, _tried(guesser, pose, guesser.freedom, best))
        if best and _convinces(best):
            break
    # A rival may turn out better, and then has rivals of its own.
    for _ in range(_MAX_UPSETS):
        if best is None or best.score < _HOPELESS:
            return None
        rivals = _rivals(guesser, best)
        challenger = _better(*rivals) if guesser.freedom.offset else rivals[0]
        if (leader := _better(best, challenger)) is best:
            with suppress(NothingInCommon):
                comparison = guesser.comparison(best.step.pose.clock)
                fit = fine(comparison, best.step, guesser.freedom)
                rivalries = (_rivalry(guesser, fit, best, rival) for rival in rivals)
                return Solution(fit, comparison, guesser.freedom, *rivalries)
            break
        best = leader
    return None


def _rivals(guesser: Guesser, best: _Trial) -> list[_Trial | None]:
    """The best other view at this clock, and the best other clock for this view."""
    (homography, clock), level = best.step.pose, best.step.measured.level
    points = project(np.linalg.inv(homography), best.step.points)

    def is_other(pose: Pose) -> bool:
        distances = np.linalg.norm(project(pose.homography, points) - best.step.points, axis=1)
        is_elsewhere = distances.mean() > _RIVAL_CELLS * level.cell
        return bool(is_elsewhere or abs(pose.clock.offset - clock.offset) > level.reach)

    def best_of(poses: list[Pose], freedom: Freedom) -> _Trial | None:
        trials = (_tried(guesser, pose, freedom, best) for pose in filter(is_other, poses))
        others = (trial for trial in trials if trial and is_other(trial.step.pose))
        return max(others, key=lambda trial: trial.score, default=None)

    # Each is held in the other respect, or it would slide down a valley to the best pose.
    return [
        best_of(guesser.views_at(clock), guesser.freedom._replace(offset=False)),
        best_of(guesser.clocks_for(homography), Freedom(view=False)),
    ]


def _rivalry(guesser: Guesser, fit: Fit, best: _Trial, rival: _Trial | None) -> float:
    share = max(rival.score / best.score, 0) if rival else 0
    if not rival or share < CLOSE:
        return share
    # Coarse pictures are alike more easily, so a close rival meets the pose where that is clear.
    scores = []
    for pose in fit.pose, rival.step.pose:
        comparison = guesser.comparison(pose.clock)
        step = rechecked(comparison, pose, fit.clearest.level, rival.step.freedom)
        # A repeat of the scene is no less a rival for overlapping a period less.
        scores.append(
            _scored(comparison, step).score if step.freedom.view else step.measured.likeness
        )
    return scores[1] / max(scores[0], 1e-9)


def _tried(guesser: Guesser, pose: Pose, freedom: Freedom, best: _Trial | None) -> _Trial | None:
    comparison = guesser.comparison(pose.clock)
    with suppress(NothingInCommon):
        return _scored(
            comparison, rough(comparison, pose, freedom, best.score * CLOSE if best else 0)
        )
    return None


def _scored(comparison: Comparison, step: Step) -> _Trial:
    """A small overlap is alike more easily."""
    return _Trial(step.measured.likeness * np.sqrt(comparison.coverage(step.pose)), step)


def _better(first: _Trial | None, second: _Trial | None) -> _Trial | None:
    return max(filter(None, [first, second]), key=lambda trial: trial.score, default=None)


def _convinces(trial: _Trial) -> bool:
    evidence = min(trial.step.measured.evidence, trial.step.measured.time_evidence)
    return trial.score > (_PLAUSIBLE if evidence > _AMPLE_EVIDENCE else _CONVINCING)
