"""Fine-tunes the first layers of Moonshine tiny's encoder to predict turn ends and questions."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from streamqa.asr.moonshine.graph_builder import OnnxWeights, QuantizedTensor
from streamqa.asr.moonshine.graphs import build_truncated_encoder
from streamqa.asr.moonshine.inputs import HEAD_COUNT
from streamqa.asr.moonshine.pooling import WINDOW_EDGES
from streamqa.audio import HOP_LENGTH, SAMPLE_RATE
from streamqa.models.endpoint.acoustic import PAUSE_FRAMES, WINDOW_FRAMES
from streamqa.utils.arrays import FloatArray

_LAYER_COUNT, _HEAD_SIZE, _ROTARY_SIZE = 4, 36, 32
_MATRICES = (
    *(f"self_attn/{name}" for name in ("q_proj", "k_proj", "v_proj", "dense")),
    "mlp/fc1",
    "mlp/fc2",
)
_VECTORS = "input_layernorm/Mul", "post_attention_layernorm/Mul", "mlp/fc1/Add", "mlp/fc2/Add"
_WINDOW_SAMPLES, _PAUSE_SAMPLES = WINDOW_FRAMES * HOP_LENGTH, PAUSE_FRAMES * HOP_LENGTH
_BATCH_SIZE, _DROPOUT = 32, 0.1
_LOSS_WEIGHTS = 1.0, 0.7  # of the two labels
_CHECKPOINT_INTERVAL = 100  # steps


class AcousticExamples(NamedTuple):
    """Positions in one long 16 kHz signal.

    Attributes:
        samples: float16, with at least 3 s of silence before each recording.
        positions: the sample index at which each example's speech ends.
        is_cut: the speech continues there, so it is faded out.
        labels: whether the turn ends and whether it is a question, shape (examples, 2). NaN is
            unknown.
        weights: relative sampling probabilities.
    """

    samples: NDArray[np.float16]
    positions: NDArray[np.int64]
    is_cut: NDArray[np.bool_]
    labels: FloatArray
    weights: NDArray[np.float64]


class AcousticNetwork(nn.Module):
    """The graph of `build_truncated_encoder` and a linear head. The convolutions are frozen."""

    def __init__(self, encoder_path: Path) -> None:
        super().__init__()
        weights = OnnxWeights(encoder_path)
        frozen = {
            f"conv{n}": weights.get_quantized_tensor(f"conv{n}.weight").dequantize()
            for n in (1, 2, 3)
        }
        frozen |= {
            name: weights.get_vector(name)
            for name in ("groupnorm/Mul", "groupnorm/Add", "conv2/Conv", "conv3/Conv")
        }
        self.frozen = nn.ParameterDict(
            {name: nn.Parameter(torch.tensor(array), False) for name, array in frozen.items()}
        )
        self.layers = nn.ModuleList(
            nn.ParameterDict(
                {
                    name: nn.Parameter(
                        torch.tensor(
                            weights.concatenate_matrices(f"layers.{index}/{name}").dequantize()
                        )
                    )
                    for name in _MATRICES
                }
                | {
                    name: nn.Parameter(torch.tensor(weights.get_vector(f"layers.{index}/{name}")))
                    for name in _VECTORS
                }
            )
            for index in range(_LAYER_COUNT)
        )
        feature_count = (len(WINDOW_EDGES) - 1) * HEAD_COUNT * _HEAD_SIZE
        self.head_norm = nn.BatchNorm1d(feature_count, affine=False)
        self.head = nn.Linear(feature_count, len(_LOSS_WEIGHTS))
        nn.init.zeros_(self.head.weight)

    def forward(self, samples: Tensor) -> Tensor:
        """Map windows (batch, samples) to turn-end and question logits (batch, 2)."""
        frozen = self.frozen
        x = 0.5 * samples / samples.abs().amax(1, keepdim=True).clamp(min=1e-4)
        x = functional.conv1d(x[:, None], frozen["conv1"], stride=64).tanh()
        x = functional.group_norm(x, 1, frozen["groupnorm/Mul"], frozen["groupnorm/Add"])
        x = functional.gelu(functional.conv1d(x, frozen["conv2"], frozen["conv2/Conv"], 3))
        x = functional.gelu(functional.conv1d(x, frozen["conv3"], frozen["conv3/Conv"], 2)).mT
        for layer in self.layers:
            x = self._apply_layer(layer, x)
        recent = x.flip(1)
        pooled = torch.cat([recent[:, a:b].mean(1) for a, b in pairwise(WINDOW_EDGES)], dim=1)
        logits: Tensor = self.head(functional.dropout(self.head_norm(pooled), 0.3, self.training))
        return logits

    def _apply_layer(self, layer: Any, x: Tensor) -> Tensor:
        normalized = functional.layer_norm(x, x.shape[-1:], layer["input_layernorm/Mul"])
        queries, keys, values = (
            (normalized @ layer[f"self_attn/{name}_proj"])
            .unflatten(-1, (HEAD_COUNT, -1))
            .transpose(1, 2)
            for name in "qkv"
        )
        attended = functional.scaled_dot_product_attention(_rotate(queries), _rotate(keys), values)
        attended = attended.transpose(1, 2).flatten(2) @ layer["self_attn/dense"]
        x = x + functional.dropout(attended, _DROPOUT, self.training)
        normalized = functional.layer_norm(x, x.shape[-1:], layer["post_attention_layernorm/Mul"])
        hidden = functional.gelu(normalized @ layer["mlp/fc1"] + layer["mlp/fc1/Add"])
        output = hidden @ layer["mlp/fc2"] + layer["mlp/fc2/Add"]
        return x + functional.dropout(output, _DROPOUT, self.training)

    def export(self, encoder_path: Path) -> tuple[bytes, FloatArray, FloatArray]:
        """Return the int8 ONNX graph, and the heads' weights (2, features) and biases (2,)."""
        state = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        head = state["head.weight"] / np.sqrt(state["head_norm.running_var"] + self.head_norm.eps)
        bias = state["head.bias"] - head @ state["head_norm.running_mean"]
        weights = _FineTunedWeights(encoder_path, state)
        graph = build_truncated_encoder(weights, _HEAD_SIZE, _LAYER_COUNT)
        return graph, head, bias


def train_acoustic_network(
    encoder_path: Path,
    examples: AcousticExamples,
    checkpoint_path: Path,
    *,
    step_count: int = 2200,
    learning_rate: float = 3e-4,
    track_progress: Callable[[range], Any] = iter,
) -> AcousticNetwork:
    """Return the fine-tuned network. It resumes from `checkpoint_path`, and can use a GPU."""
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = AcousticNetwork(encoder_path).to(device)
    samples, positions, is_cut, labels, weights = (torch.from_numpy(a).to(device) for a in examples)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.01)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, step_count, pct_start=0.1
    )
    parts: list[Any] = [network, optimizer, scheduler]
    if checkpoint_path.exists():
        for part, state in zip(parts, torch.load(checkpoint_path, device), strict=True):
            part.load_state_dict(state)
        torch.manual_seed(scheduler.last_epoch)
    loss_weights = torch.tensor(_LOSS_WEIGHTS, device=device)
    for step in track_progress(range(scheduler.last_epoch, step_count)):
        batch = torch.multinomial(weights, _BATCH_SIZE, replacement=True)
        windows = _simulate_channels(_read_windows(samples, positions[batch], is_cut[batch]))
        targets = 0.02 + 0.96 * labels[batch]  # the labels are noisy
        loss = functional.binary_cross_entropy_with_logits(
            network(windows), targets.nan_to_num(), loss_weights * ~targets.isnan()
        )
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        if step % _CHECKPOINT_INTERVAL == 0:
            temporary_path = checkpoint_path.with_suffix(".tmp")
            torch.save([part.state_dict() for part in parts], temporary_path)
            temporary_path.replace(checkpoint_path)
    return network.eval()


def _read_windows(samples: Tensor, positions: Tensor, is_cut: Tensor) -> Tensor:
    """Return windows at random speeds, each with the speech's end where the VAD might put it."""

    def draw(low: float, high: float) -> Tensor:
        return torch.empty(len(positions), 1, device=samples.device).uniform_(low, high)

    offsets = torch.arange(_PAUSE_SAMPLES - _WINDOW_SAMPLES, _PAUSE_SAMPLES, device=samples.device)
    offsets = offsets * draw(0.85, 1.15) + draw(-0.05, 0.06) * SAMPLE_RATE
    indexes, fraction = positions[:, None] + offsets.floor().long(), offsets % 1
    windows = torch.lerp(samples[indexes].float(), samples[indexes + 1].float(), fraction)
    # Some of the other examples fade too, so that a fade does not give the label away.
    fades = is_cut[:, None] | (draw(0, 1) < 0.3)
    envelope = (-offsets / (draw(0.01, 0.06) * SAMPLE_RATE)).clamp(0, 1)
    return torch.where(fades, windows * envelope, windows)


def _simulate_channels(windows: Tensor) -> Tensor:
    """The batched counterpart of `augmentation.simulate_channel`, with a random equalizer."""

    def draw(low: float, high: float) -> Tensor:
        return torch.empty(len(windows), 1, device=windows.device).uniform_(low, high)

    size = 2**16
    time = torch.arange(SAMPLE_RATE // 2, device=windows.device) / SAMPLE_RATE
    response = torch.randn_like(windows[:, : len(time)]) * 10 ** (-3 * time / draw(0.15, 0.6))
    response *= draw(0.1, 0.6) * (draw(0, 1) < 0.4) / response.norm(dim=1, keepdim=True)
    response[:, 0] = 1
    hertz = torch.fft.rfftfreq(size, 1 / SAMPLE_RATE, device=windows.device)
    spectrum = torch.fft.rfft(windows, size) * torch.fft.rfft(response, size)
    spectrum *= ((hertz + 100) / 1000) ** draw(-0.4, 0.6)
    spectrum *= torch.where(draw(0, 1) < 0.4, (hertz > draw(50, 300)) & (hertz < 3600), True)
    speech = torch.fft.irfft(spectrum)[:, :_WINDOW_SAMPLES]
    colors = (hertz + 100) ** draw(-1.0, 0.0)
    noise = torch.fft.irfft(torch.fft.rfft(torch.randn_like(windows), size) * colors)
    noise = noise[:, :_WINDOW_SAMPLES] / noise[:, :_WINDOW_SAMPLES].std(1, keepdim=True)
    level = speech.abs().amax(1, keepdim=True) / 5
    noisy: Tensor = speech + noise * level * 10 ** (-draw(10, 70) / 20)
    return noisy


def _rotate(x: Tensor) -> Tensor:
    """Apply the rotary position embedding to (batch, heads, frames, head size)."""
    frequencies = 10_000 ** (-torch.arange(0, _ROTARY_SIZE, 2, device=x.device) / _ROTARY_SIZE)
    angles = torch.arange(x.shape[2], device=x.device)[:, None] * frequencies
    even, odd = x[..., 0:_ROTARY_SIZE:2], x[..., 1:_ROTARY_SIZE:2]
    pairs = [even * angles.cos() - odd * angles.sin(), odd * angles.cos() + even * angles.sin()]
    return torch.cat([torch.stack(pairs, -1).flatten(-2), x[..., _ROTARY_SIZE:]], -1)


class _FineTunedWeights(OnnxWeights):
    """The published weights, with the layers replaced by `state` and quantized by column."""

    def __init__(self, path: Path, state: dict[str, FloatArray]) -> None:
        super().__init__(path)
        self._state = {name.replace(".", "/").replace("/", ".", 1): a for name, a in state.items()}

    def get_vector(self, node_name: str) -> NDArray[Any]:
        return self._state.get(node_name, super().get_vector(node_name))

    def concatenate_matrices(self, *module_names: str) -> QuantizedTensor:
        matrix = np.hstack([self._state[name] for name in module_names])
        scale = np.abs(matrix).max(axis=0) / 127
        values = np.round(matrix / scale).astype(np.int8)
        return QuantizedTensor(values, scale, np.zeros(len(scale), np.int8))
