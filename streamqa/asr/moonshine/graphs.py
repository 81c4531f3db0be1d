"""Moonshine's graphs, rebuilt for streaming from its published int8 weights.

The published decoder takes one token per call once it has a KV cache, dequantizes the whole
embedding at each step, and does not output its attention. This one takes any number of tokens, so
a forced prefix and a draft cost one call, and it outputs the cross-attention that aligns the words.
The published encoder runs its largest convolution in floating point; here it stays int8.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamqa.asr.moonshine.graph_builder import INT64, GraphBuilder, OnnxWeights, QuantizedTensor
from streamqa.asr.moonshine.inputs import HEAD_COUNT, HEAD_SIZE, LAYER_COUNT

HIDDEN_SIZE = HEAD_COUNT * HEAD_SIZE
MAX_POSITIONS = 1024  # tokens, or encoder frames (24 s)

_ROTARY_SIZE = 32
_ALIGNMENT_HEADS_BY_LAYER = {4: [2], 5: [5, 6], 6: [0, 4, 5]}  # their attention is monotonic
_EMBEDDING_LAYERS = 2, 4, 7  # of the encoder, whose hidden states the endpoint scorer reads


class MoonshineGraphs(NamedTuple):
    """The serialized ONNX graphs, and the token embedding.

    Attributes:
        encoder: maps `build_encoder_inputs` to hidden states for the endpoint scorer, and to
            the cross-attention keys and values, which are the decoder's inputs
            `memory0` to `memory15`.
        decoder: maps `build_decoder_inputs`, those, and the KV cache `past0` to `past15` to the
            logits, the final hidden states, the alignment attention and the new KV cache.
        embedding: shape (vocabulary size, `HIDDEN_SIZE`).
    """

    encoder: bytes
    decoder: bytes
    embedding: QuantizedTensor


def build_graphs(encoder_path: Path, decoder_path: Path) -> MoonshineGraphs:
    """Rebuild the model from the published ONNX files of the quantized encoder and decoder."""
    decoder_weights = OnnxWeights(decoder_path, "/model/decoder/")
    embedding = decoder_weights.get_quantized_tensor("model.decoder.embed_tokens.weight_merged_0")
    return MoonshineGraphs(
        _build_encoder(OnnxWeights(encoder_path), decoder_weights),
        _build_decoder(decoder_weights, embedding),
        embedding,
    )


def build_truncated_encoder(weights: OnnxWeights, head_size: int, layer_count: int) -> bytes:
    """Return a graph from `build_encoder_inputs` to the output of the first `layer_count` layers.

    `weights` are those of the encoder of any Moonshine size.
    """
    builder = _TransformerBuilder(weights, head_size)
    return builder.serialize(_add_encoder_layers(builder, weights, layer_count)[-1:])


class _TransformerBuilder(GraphBuilder):
    """The layers that the encoder and the decoder share, with rotary position embeddings."""

    def __init__(self, weights: OnnxWeights, head_size: int = HEAD_SIZE) -> None:
        super().__init__()
        self._head_size, self.hidden_size = head_size, HEAD_COUNT * head_size
        self._weights = weights
        positions = self.add_input("positions", INT64)
        pair_indexes = np.arange(0, _ROTARY_SIZE, 2)
        angles = np.zeros((MAX_POSITIONS, self._head_size), np.float32)
        frequencies = 10_000 ** (-pair_indexes / _ROTARY_SIZE)
        angles[:, :_ROTARY_SIZE] = np.outer(np.arange(MAX_POSITIONS), frequencies).repeat(2, axis=1)
        self._cos, self._sin = (
            self.add_node("Gather", function(angles), positions) for function in (np.cos, np.sin)
        )
        self._rotation = np.zeros(
            (self._head_size, self._head_size), np.float32
        )  # (a, b) to (-b, a)
        self._rotation[pair_indexes + 1, pair_indexes] = -1
        self._rotation[pair_indexes, pair_indexes + 1] = 1

    def add_layer_norm(self, x: str, module: str) -> str:
        return self.add_node("LayerNormalization", x, self._weights.get_vector(f"{module}/Mul"))

    def add_linear(self, x: str, module: str) -> str:
        return self.add_quantized_matmul(
            x, self._weights.concatenate_matrices(module), self._weights.get_vector(f"{module}/Add")
        )

    def add_head_projection(self, x: str, weights: QuantizedTensor) -> str:
        """Project (tokens, hidden size) to (heads, tokens, head size)."""
        reshaped = self.add_node(
            "Reshape", self.add_quantized_matmul(x, weights), [0, -1, self._head_size]
        )
        return self.add_node("Transpose", reshaped, perm=[1, 0, 2])

    def add_key_transpose(self, keys: str) -> str:
        return self.add_node("Transpose", keys, perm=[0, 2, 1])

    def add_qkv_projection(self, x: str, layer: str) -> tuple[str, str, str]:
        add_node = self.add_node
        weights = self._weights.concatenate_matrices(
            *(f"{layer}/self_attn/{part}_proj" for part in "qkv")
        )
        qkv = self.add_head_projection(self.add_layer_norm(x, f"{layer}/input_layernorm"), weights)
        qk = self.add_slice(qkv, 0, 2 * HEAD_COUNT)
        rotated = add_node("MatMul", qk, self._rotation)
        qk = add_node("Add", add_node("Mul", qk, self._cos), add_node("Mul", rotated, self._sin))
        values = self.add_slice(qkv, 2 * HEAD_COUNT, 3 * HEAD_COUNT)
        return (
            self.add_slice(qk, 0, HEAD_COUNT),
            self.add_slice(qk, HEAD_COUNT, 2 * HEAD_COUNT),
            values,
        )

    def add_attention_weights(
        self, queries: str, transposed_keys: str, mask: str | None = None
    ) -> str:
        scale = np.array(self._head_size**-0.5, np.float32)
        scores = self.add_node("Mul", self.add_node("MatMul", queries, transposed_keys), scale)
        return self.add_node("Softmax", self.add_node("Add", scores, mask) if mask else scores)

    def add_attention_output(self, x: str, attention: str, values: str, module: str) -> str:
        """Apply `attention` to `values`, project the result, and add it to the residual `x`."""
        context = self.add_node(
            "Transpose", self.add_node("MatMul", attention, values), perm=[1, 0, 2]
        )
        merged = self.add_node("Reshape", context, [0, self.hidden_size])
        return self.add_node(
            "Add",
            x,
            self.add_quantized_matmul(
                merged, self._weights.concatenate_matrices(f"{module}/dense")
            ),
        )


def _add_encoder_layers(
    builder: _TransformerBuilder, weights: OnnxWeights, layer_count: int
) -> list[str]:
    """Add the convolutions and `layer_count` layers, and return each layer's output."""
    add_node = builder.add_node

    def add_unfold(x: str, name: str) -> str:
        return add_node("Reshape", add_node("Gather", x, builder.add_input(name, INT64)), [0, -1])

    def get_kernel_matrix(name: str) -> QuantizedTensor:
        kernel = weights.get_quantized_tensor(f"{name}.weight")
        return kernel._replace(values=kernel.values.T.reshape(-1, len(kernel.values)))

    x = add_node(
        "MatMul",
        add_unfold(builder.add_input("samples"), "conv1"),
        get_kernel_matrix("conv1").dequantize(),
    )
    flattened = add_node("Reshape", add_node("Tanh", x), [1, 1, -1])
    flattened = add_node(
        "InstanceNormalization", flattened, np.ones(1, np.float32), np.zeros(1, np.float32)
    )
    x = add_node(
        "Mul",
        add_node("Reshape", flattened, [-1, builder.hidden_size]),
        weights.get_vector("groupnorm/Mul"),
    )
    x = add_node("Add", x, weights.get_vector("groupnorm/Add"))
    x = builder.add_gelu(
        builder.add_quantized_matmul(
            add_unfold(x, "conv2"), get_kernel_matrix("conv2"), weights.get_vector("conv2/Conv")
        )
    )
    # Its input has outliers: quantizing this convolution doubles the word error rate.
    x = add_node("MatMul", add_unfold(x, "conv3"), get_kernel_matrix("conv3").dequantize())
    x = builder.add_gelu(add_node("Add", x, weights.get_vector("conv3/Conv")))
    outputs = []
    for layer_index in range(layer_count):
        layer = f"layers.{layer_index}"
        queries, keys, values = builder.add_qkv_projection(x, layer)
        attention = builder.add_attention_weights(queries, builder.add_key_transpose(keys))
        x = builder.add_attention_output(x, attention, values, f"{layer}/self_attn")
        intermediate = builder.add_linear(
            builder.add_layer_norm(x, f"{layer}/post_attention_layernorm"), f"{layer}/mlp/fc1"
        )
        x = add_node(
            "Add", x, builder.add_linear(builder.add_gelu(intermediate), f"{layer}/mlp/fc2")
        )
        outputs.append(x)
    return outputs


def _build_encoder(weights: OnnxWeights, decoder_weights: OnnxWeights) -> bytes:
    builder = _TransformerBuilder(weights)
    layers = _add_encoder_layers(builder, weights, LAYER_COUNT)
    hidden_states = builder.add_node("Concat", *(layers[i] for i in _EMBEDDING_LAYERS), axis=1)
    x = builder.add_layer_norm(layers[-1], "layer_norm")

    memory = []
    for layer_index in range(LAYER_COUNT):
        module = f"layers.{layer_index}/encoder_attn"
        keys_and_values = builder.add_head_projection(
            x, decoder_weights.concatenate_matrices(f"{module}/k_proj", f"{module}/v_proj")
        )
        memory += [
            builder.add_key_transpose(builder.add_slice(keys_and_values, 0, HEAD_COUNT)),
            builder.add_slice(keys_and_values, HEAD_COUNT, 2 * HEAD_COUNT),
        ]
    return builder.serialize([hidden_states, *memory])


def _build_decoder(weights: OnnxWeights, embedding: QuantizedTensor) -> bytes:
    builder = _TransformerBuilder(weights)
    add_node = builder.add_node

    x, mask = builder.add_input("vectors"), builder.add_input("mask")
    present, alignment_attention = [], []
    for layer_index in range(LAYER_COUNT):
        layer = f"layers.{layer_index}"
        past_keys, past_values, audio_keys, audio_values = (
            builder.add_input(f"{kind}{2 * layer_index + part}")
            for kind in ("past", "memory")
            for part in (0, 1)
        )
        queries, keys, values = builder.add_qkv_projection(x, layer)
        keys = add_node("Concat", past_keys, keys, axis=1)
        values = add_node("Concat", past_values, values, axis=1)
        present += [keys, values]
        attention = builder.add_attention_weights(queries, builder.add_key_transpose(keys), mask)
        x = builder.add_attention_output(x, attention, values, f"{layer}/self_attn")

        normalized = builder.add_layer_norm(x, f"{layer}/post_attention_layernorm")
        queries = builder.add_head_projection(
            normalized, weights.concatenate_matrices(f"{layer}/encoder_attn/q_proj")
        )
        attention = builder.add_attention_weights(queries, audio_keys)
        x = builder.add_attention_output(x, attention, audio_values, f"{layer}/encoder_attn")
        if layer_index in _ALIGNMENT_HEADS_BY_LAYER:
            alignment_attention.append(
                add_node("Gather", attention, _ALIGNMENT_HEADS_BY_LAYER[layer_index])
            )

        intermediate = builder.add_linear(
            builder.add_layer_norm(x, f"{layer}/final_layernorm"), f"{layer}/mlp/up_proj"
        )
        gate = builder.add_slice(intermediate, 4 * HIDDEN_SIZE, 8 * HIDDEN_SIZE, axis=1)
        gate = add_node("Mul", gate, add_node("Sigmoid", gate))
        gated = add_node("Mul", builder.add_slice(intermediate, 0, 4 * HIDDEN_SIZE, axis=1), gate)
        x = add_node("Add", x, builder.add_linear(gated, f"{layer}/mlp/down_proj"))

    scored = builder.add_layer_norm(
        add_node("Slice", x, builder.add_input("first_scored", INT64), [MAX_POSITIONS]), "norm"
    )
    logits = builder.add_quantized_matmul(scored, embedding._replace(values=embedding.values.T))
    alignment = add_node(
        "ReduceMean", add_node("Concat", *alignment_attention, axis=0), axes=[0], keepdims=0
    )
    return builder.serialize([logits, scored, alignment, *present])
