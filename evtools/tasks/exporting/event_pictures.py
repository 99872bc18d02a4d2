"""An image of events for each labelled time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import reading
from evtools.core.limits import check_cells
from evtools.core.recording import Recording
from evtools.core.window import Window
from evtools.ops.representations import EventImage
from evtools.ops.windows import Windows, cut
from evtools.tasks.exporting.pictures import Picture, Pictures
from evtools.tasks.opening import holds_nothing


class EventPictures(Pictures):
    """Bands are channels, except in the colours of `polarity`."""

    unseen = "outside the recording"

    def __init__(self, recording: Recording, image: EventImage, duration_us: int) -> None:
        if (first_us := recording.whole().first_event_time()) is None:
            raise holds_nothing(recording, "events")
        self.recording, self.size = recording, recording.size
        self.n_channels = (*image.stacked_channels(recording.bands), 1)[0]
        self._image, self._duration_us, self._first_us = image, duration_us, first_us
        with reading(recording.path):
            check_cells((self.n_channels, *self.size))

    def shown(self, times: Array) -> Array:
        whole, margin_us = self.recording.whole(), self._duration_us
        frames = whole.frame_times() if times[0] < self._first_us else times[:0]
        times = times[times >= frames.min(initial=self._first_us) - margin_us]
        if not len(times) or whole.reaches(int(times[-1]) - margin_us):
            return times
        last_us = max(events.t[-1] for events in whole.events())
        return times[times <= whole.frame_times().max(initial=last_us) + margin_us]

    def at(self, times: Array) -> Iterator[Picture]:
        # A window reaches back past --start, or its boxes would lie on too few events.
        start_us, end_us = int(times[0]) - self._duration_us, int(times[-1]) + 1
        view = replace(self.recording, start_us=start_us, end_us=end_us)
        for window in cut(view.events(), Windows(self._duration_us, at=times), times):
            yield partial(self._draw, window)

    def _draw(self, window: Window) -> Array:
        with reading(self.recording.path):
            drawn = self._image.draw(window, self.size, self.recording.bands)
        layers = drawn.reshape(-1, *drawn.shape[-2:])
        if self._image.style == "count":
            layers = np.stack([self._image.for_viewing(layer) for layer in layers])
        return layers.transpose(1, 2, 0)
