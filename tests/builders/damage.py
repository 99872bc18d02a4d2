"""Cutting and corrupting files, for the property tests of a format."""

import warnings

import numpy as np

import evtools


def damaged(sound, random):
    data = np.frombuffer(sound, np.uint8).copy()
    reach = len(data) if random.integers(2) else min(300, len(data))
    places = random.integers(reach, size=random.integers(1, 6))
    data[places] = random.choice(
        [0, 10, 35, 128, 240, 255, *random.integers(256, size=6)], len(places)
    )
    if not random.integers(8):
        start = random.integers(len(data))
        data[start : start + random.integers(2_000)] = random.choice([0, 255])
    return data[: random.integers(len(data)) if not random.integers(4) else None].tobytes()


def outcome(path, **selection):
    """Read all that a file holds, which may only fail with an error that names the file."""
    with warnings.catch_warnings(action="ignore", category=evtools.Note):
        try:
            with evtools.open(path, **selection) as recording:
                recording.reader.unread()
                for _, packet in recording.packets():
                    if isinstance(packet, evtools.Events):
                        assert (np.diff(packet.t) >= 0).all()
            return "result"
        except evtools.EvtoolsError as error:
            assert str(error).startswith(str(path))
            return "error"


def check_damage(path, trials=150, **selection):
    sound, random, outcomes = path.read_bytes(), np.random.default_rng(3), set()
    for _ in range(trials):
        path.write_bytes(damaged(sound, random))
        outcomes.add(outcome(path, **selection))
    assert outcomes == {"result", "error"}
