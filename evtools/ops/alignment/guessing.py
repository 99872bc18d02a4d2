"""Guesses at the pose, from whichever of the view and the clock can be found without the other."""

from collections.abc import Iterator
from typing import NamedTuple

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.ops.alignment.board import board_views
from evtools.ops.alignment.clock_search import ClockSearch
from evtools.ops.alignment.comparison import Comparison
from evtools.ops.alignment.newton import Freedom
from evtools.ops.alignment.pose import Clock, Pose, Reading, has_flip
from evtools.ops.alignment.schedule import Schedule
from evtools.ops.alignment.sketches import total_sketch
from evtools.ops.alignment.survey import Survey
from evtools.ops.alignment.view_search import search_views

# A guess that scores less than this share of the best is not followed up.
CLOSE = 0.6
_N_VIEWS, _N_LAGS = 3, 4
# Over less, the drift of real clocks does not show in a scene.
_LONG_US = 4e6


class Known(NamedTuple):
    """What need not be found. `board` counts a checkerboard's inner corners."""

    homography: Array | None = None
    reading: Reading | None = None
    flip: str | None = None
    board: Size | None = None


class Guesser:
    """`search` is None for still pictures."""

    def __init__(self, a: Survey, b: Survey, search: ClockSearch | None, known: Known) -> None:
        self._a, self._b, self._search, self._known = a, b, search, known
        self._is_long = min(a.duration, b.duration) > _LONG_US
        drifts = self._is_long and not (known.reading and known.reading.whole)
        self.freedom = Freedom(known.homography is None, not known.reading, drifts)
        self.saw_board = False
        self._held: Comparison | None = None
        self._searched: list[tuple[Clock, list[Array]]] = []

    def guesses(self) -> Iterator[list[Pose]]:
        """Batches of them, the cheap and likely ones first."""
        known, search = self._known, self._search
        if known.reading or search is None:
            yield self.views_at(known.reading.clock if known.reading else Clock())
        elif known.homography is not None:
            yield self.clocks_for(known.homography)
        else:
            routes = [self._clock_first(search)] + [self._view_first()] * (not known.board)
            # In a short recording the tracks of things say most, and in a long one their timing.
            for route in routes if self._is_long else reversed(routes):
                yield from route

    def views_at(self, clock: Clock) -> list[Pose]:
        known = self._known
        if known.homography is not None:
            return [Pose(known.homography, clock)]
        comparison = self.comparison(clock)
        for other, views in self._searched:
            if abs(other.offset - clock.offset) <= comparison.schedule.reach / 2:
                return [Pose(view, clock) for view in views]
        views = []
        if known.board:
            found = board_views(comparison, clock, known.board)
            self.saw_board |= bool(found)
            views += [view for view in found if has_flip(view, known.flip)]
        else:
            for pair in comparison.sketches(clock):
                best = search_views(*pair, _N_VIEWS, known.flip)
                views += [view.homography for view in best if view.score > best[0].score / 2]
        self._searched.append((clock, views))
        return [Pose(view, clock) for view in views]

    def clocks_for(self, homography: Array, n_lags: int = _N_LAGS) -> list[Pose]:
        if self._search is None or (self._known.reading and self._known.reading.sure):
            return []
        lags = self._search.given(homography, n_lags)
        close = (lag.clock for lag in lags if lag.score >= CLOSE * lags[0].score)
        return [self._drifting(Pose(homography, clock)) for clock in close]

    def comparison(self, clock: Clock) -> Comparison:
        """Only one is kept, since each may hold much footage."""
        if not (self._held and self._held.schedule.suits(clock)):
            a, b = self._a, self._b
            by_edges = a.kind == b.kind == "frames"
            needs_motion = self.freedom.offset or self.freedom.drift or not by_edges
            schedule = Schedule(a, b, self._search, clock)
            self._held = Comparison(a, b, schedule, bool(self._search) and needs_motion, by_edges)
        return self._held

    def _drifting(self, pose: Pose) -> Pose:
        search = self._search
        return pose._replace(clock=search.drifting(*pose)) if search and self._is_long else pose

    def _clock_first(self, search: ClockSearch) -> Iterator[list[Pose]]:
        for lag in search.blind(_N_LAGS):
            poses = self.views_at(lag.clock)
            yield from ([self._drifting(pose)] for pose in poses)
            yield [each for pose in poses[:1] for each in self.clocks_for(pose.homography, 1)]

    def _view_first(self) -> Iterator[list[Pose]]:
        sketches = total_sketch(self._a), total_sketch(self._b)
        for view in search_views(*sketches, _N_VIEWS, self._known.flip):
            yield self.clocks_for(view.homography, 1)
