"""Trimming the room that a decoder was given."""

from evtools.core.events import Events


def filled(room: Events, n_events: int) -> Events:
    """The first events. A few are copied, so that keeping them does not keep the room alive."""
    if n_events == len(room):
        return room
    events = room[:n_events]
    if 2 * n_events > len(room):
        return events
    return Events.unchecked(**{name: column.copy() for name, column in events.columns().items()})
