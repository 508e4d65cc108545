"""Small ONNX models, and ONNX Runtime as the oracle for them."""

from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from support.interpreted import interpreted

import cellc
from cellc.interop.script import Conversion


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 0.6, shape).astype(np.float32)


def model_of(text, opset=18, **weights):
    """From ONNX's textual syntax. The weights become initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]>\n{text}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def model_of_node(node, feeds, weights, opset=18):
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
        for k, v in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    stored = [numpy_helper.from_array(v, k) for k, v in weights.items()]
    graph = helper.make_graph([node], "test", inputs, outputs, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def onnx_runtime(model, feeds):
    return session(model).run(None, feeds)


def interpreter_of(conversion, **_):
    """Stands in for the module, so that a sweep builds no C. Its layout is TNC."""
    cell = conversion.cell()
    return lambda *inputs, **options: interpreted(
        cell, *inputs, weights=conversion.weights, **options
    )


def interpreted_backend(model, feeds):
    with mock.patch.object(Conversion, "compile", interpreter_of):
        return cellc.onnx_backend.prepare(model).run(feeds)


def assert_close(actual, expected, tolerance=2e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
