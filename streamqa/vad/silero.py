"""The Silero VAD network (Silero Team, MIT) on numpy, so that it needs no runtime of its own."""

from functools import cache

import numpy as np
from safetensors.numpy import load_file

from streamqa.bundled import WEIGHTS_DIRECTORY
from streamqa.utils.arrays import FloatArray
from streamqa.utils.kernels import compute_lstm_step, sigmoid

WINDOW_SAMPLES = 576  # at 16 kHz

_FFT_SAMPLES = 256
_STFT_INDEXES = np.pad(np.arange(WINDOW_SAMPLES), (0, 64), mode="reflect")[
    np.arange(4)[:, None] * _FFT_SAMPLES // 2 + np.arange(_FFT_SAMPLES)
]


class _Weights:
    def __init__(self) -> None:
        arrays = load_file(WEIGHTS_DIRECTORY / "silero_vad.safetensors")
        self.stft_window = arrays["stft_conv.weight"][0, 0]
        # Each convolution as a matrix over its three taps. The last two see padding at some.
        self.convolutions = [
            (np.concatenate(arrays[f"conv{n}.weight"].T[taps]), arrays[f"conv{n}.bias"])
            for n, taps in ((1, [0, 1, 2]), (2, [0, 1, 2]), (3, [1, 2]), (4, [1]))
        ]
        self.gates = np.hstack([arrays["lstm_cell.weight_ih"], arrays["lstm_cell.weight_hh"]])
        self.gate_bias = arrays["lstm_cell.bias_ih"] + arrays["lstm_cell.bias_hh"]
        self.output = arrays["final_conv.weight"].ravel()
        self.output_bias = float(arrays["final_conv.bias"][0])


_load_weights = cache(_Weights)


class Silero:
    def __init__(self) -> None:
        self._weights = _load_weights()
        self._hidden: FloatArray = np.zeros(128, np.float32)
        self._cell: FloatArray = np.zeros(128, np.float32)

    def compute_probability(self, window: FloatArray) -> float:
        """Return the speech probability of `window`. Call it about every 32 ms."""
        weights = self._weights
        spectra = np.zeros((6, _FFT_SAMPLES // 2 + 1), np.float32)  # padded at both ends
        features = np.zeros((5, 128), np.float32)  # padded at the start
        (first, first_bias), (second, second_bias), *rest = weights.convolutions
        np.abs(np.fft.rfft(window[_STFT_INDEXES] * weights.stft_window), out=spectra[1:5])
        taps = np.concatenate([spectra[:4], spectra[1:5], spectra[2:]], axis=1)
        np.maximum(taps @ first + first_bias, 0, out=features[1:])
        taps = np.concatenate([features[:3], features[2:]]).reshape(2, -1)
        x = np.maximum(taps @ second + second_bias, 0).ravel()
        for matrix, bias in rest:
            x = np.maximum(x @ matrix + bias, 0)
        gates = weights.gates @ np.concatenate([x, self._hidden]) + weights.gate_bias
        self._hidden, self._cell = compute_lstm_step(gates, self._cell)
        return sigmoid(float(np.maximum(self._hidden, 0) @ weights.output) + weights.output_bias)
