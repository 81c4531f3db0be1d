import numpy as np

from streamqa.asr.moonshine.graph_builder import GraphBuilder, QuantizedTensor
from streamqa.utils.onnx_session import create_onnx_session


def test_int8_products_do_not_saturate(tmp_path):
    """Two products of 255 x 127 exceed 16 bits, which the default AVX2 kernel clips."""
    builder = GraphBuilder()
    weights = QuantizedTensor(
        np.full((64, 16), 127, np.int8), np.array(1 / 127, np.float32), np.array(0, np.int8)
    )
    path = tmp_path / "product.onnx"
    path.write_bytes(
        builder.serialize([builder.add_quantized_matmul(builder.add_input("x"), weights)])
    )
    (product,) = create_onnx_session(path).run(None, {"x": np.ones((4, 64), np.float32)})
    np.testing.assert_allclose(product, 64, rtol=1e-5)
