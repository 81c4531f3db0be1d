"""The 12 acoustic features of the question paper's Table 1."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamqa.audio import FRAMES_PER_SECOND
from streamqa.prosody import Track

Float64Array: TypeAlias = NDArray[np.float64]

# The paper's names, in the order of its ranking.
ACOUSTIC_FEATURE_NAMES = tuple(
    "rng_val min_val avg_val max_val a_1 zcr_a_2 eng_a_1 "
    "sd_val perc_diff eng_a_2 zcr_a_1 a_2".split()
)

_TERMINAL_FRAMES = FRAMES_PER_SECOND // 5
_MIN_VOICED_FRAMES = 3  # for a quadratic fit


def extract_acoustic_features(track: Track) -> Float64Array | None:
    """Compute the features of the last 200 ms of voiced frames.

    Each contour is divided by its mean from the first voiced frame to the last, so that the level
    and the surrounding silence have no effect. Slopes are per second.

    Returns:
        Shape (12,), in the order of `ACOUSTIC_FEATURE_NAMES`, or None if fewer than 3 frames are
        voiced.
    """
    voiced = np.flatnonzero(track.f0)
    if len(voiced) < _MIN_VOICED_FRAMES:
        return None
    utterance, terminal = slice(voiced[0], voiced[-1] + 1), voiced[-_TERMINAL_FRAMES:]
    means = [track.f0[voiced].mean(), track.energy[utterance].mean(), track.zcr[utterance].mean()]
    raw = np.column_stack([track.f0[terminal], track.energy[terminal], track.zcr[terminal]])
    contours = raw.astype(np.float64) / np.maximum(means, 1e-12)
    # With centered times, the quadratic fit's first-order term equals the linear fit's slope.
    times = (np.arange(len(terminal)) - (len(terminal) - 1) / 2) / FRAMES_PER_SECOND
    (a_2, eng_a_2, zcr_a_2), (a_1, eng_a_1, zcr_a_1), _ = np.polyfit(times, contours, 2)
    f0 = contours[:, 0]
    values = {
        "rng_val": np.ptp(f0),
        "min_val": f0.min(),
        "avg_val": f0.mean(),
        "max_val": f0.max(),
        "sd_val": f0.std(),
        "perc_diff": 100 * (f0.mean() - 1),
        "a_1": a_1,
        "a_2": a_2,
        "eng_a_1": eng_a_1,
        "eng_a_2": eng_a_2,
        "zcr_a_1": zcr_a_1,
        "zcr_a_2": zcr_a_2,
    }
    return np.array([values[name] for name in ACOUSTIC_FEATURE_NAMES])
