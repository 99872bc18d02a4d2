"""Small pictures of one camera, for the search over views."""

import numpy as np

from evtools.core.columns import Array
from evtools.ops.alignment.features import blurred, detail, evened, warped
from evtools.ops.alignment.footage import Footage
from evtools.ops.alignment.frame_footage import FrameFootage
from evtools.ops.alignment.pose import Grid, Region
from evtools.ops.alignment.survey import Survey
from evtools.ops.alignment.view_search import Sketch

_SIDE = 48


def total_sketch(survey: Survey) -> Sketch:
    """All that a camera saw change, which needs no clock."""
    grid = _grid(survey.busy_region)
    return _sketch(evened(blurred(warped(survey.totals, survey.size, grid), 0.5)), grid, False)


def motion_sketch(survey: Survey, footage: Footage, times: Array, reach: float) -> Sketch:
    grid = _grid(survey.busy_region)
    changes = footage.changes(times, reach, grid, signed=False).sum(axis=1)
    return _sketch(evened(blurred(changes, 0.7)), grid, False)


def edge_sketch(survey: Survey, footage: FrameFootage, times: Array) -> Sketch:
    grid = _grid(Region.of_sensor(survey.size))
    edges = footage.edges(times, grid, np.ones(grid.size[::-1], bool))
    return _sketch(blurred(edges, 0.6), grid, True)


def _grid(region: Region) -> Grid:
    return Grid.over(region, region.side / _SIDE)


def _sketch(pictures: Array, grid: Grid, has_edges: bool) -> Sketch:
    whole = np.ones(grid.size[::-1], bool)
    return Sketch(detail(pictures, whole, _SIDE // 8).reshape(-1, *whole.shape), grid, has_edges)
