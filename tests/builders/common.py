import numpy as np

from evtools import Events

SIZE = (64, 48)


def random_events(seed=0, n=2_000, size=SIZE, start=1_000, span=400_000):
    random = np.random.default_rng(seed)
    return Events(
        t=np.sort(random.integers(start, start + span, n)),
        x=random.integers(size[0], size=n),
        y=random.integers(size[1], size=n),
        p=random.choice([-1, 1], n),
    )
