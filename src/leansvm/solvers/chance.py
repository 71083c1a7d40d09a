"""Random numbers without state, so that fits repeat and threads share nothing."""

import numpy as np

from leansvm.kernels.jit import compiled, internal


@compiled
def chance(seed: int, place: int) -> float:
    """A number in [0, 1) that looks random: a multiply-and-shift hash of the arguments."""
    golden = np.uint64(0x9E3779B97F4A7C15)
    bits = ((np.uint64(seed) << np.uint64(32)) + np.uint64(place)) * golden
    bits = (bits ^ (bits >> np.uint64(32))) * golden
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@internal
def shuffle(places: np.ndarray, seed: int) -> None:
    for k in range(len(places)):
        other = int(chance(seed, k) * (k + 1))
        places[k], places[other] = places[other], places[k]
