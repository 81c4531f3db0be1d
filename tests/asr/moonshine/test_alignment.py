import numpy as np

from streamqa.asr.moonshine.alignment import find_token_start_frames


def test_alignment_is_monotonic_and_ignores_outlier_peak():
    attention = np.eye(3, dtype=np.float32).repeat([2, 4, 3], axis=1)
    attention[2, 0] = 1.5
    assert find_token_start_frames(attention) == [0, 2, 6]
