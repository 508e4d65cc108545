"""The narrow precisions against float32 peers, and int8 against ONNX Runtime's own int8 LSTM."""

import logging
import tempfile
from functools import partial
from pathlib import Path

import onnx

from .cases import Case, Skipped, Target, draw_weights, fresh_shapes
from .contest import Runner, contest
from .inference import BATCHED, BUILT_IN, SINGLE, TOLERANCES, measure
from .onnx_peers import onnxruntime_runners, recurrent_model


def _quantised(model):
    """With a scale for each output. Its weights have 7 bits, or its sums saturate without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        logging.disable(logging.WARNING)  # advice on preparing larger models
        try:
            quantize_dynamic(
                onnx.load_from_string(model), path, per_channel=True, reduce_range=True
            )
        finally:
            logging.disable(logging.NOTSET)
        assert "DynamicQuantizeLSTM" in {node.op_type for node in onnx.load(path).graph.node}
        return path.read_bytes()


def _against_int8(shape, options):
    if "onnxruntime" not in options.peers:
        raise Skipped("needs the peer onnxruntime")
    cell, x = shape.cell(), shape.input()
    weights = draw_weights(cell)
    module = cell.compile(weights=weights, threads=options.threads, precision="int8")
    model = _quantised(recurrent_model(shape, [[weights]]))
    peers = {"ORT int8": partial(onnxruntime_runners, model, {"x": x}, options)}
    ours, flops = Runner(lambda: module(x)), shape.flops(weights)
    return contest(ours, peers, options, flops, tolerance=2 * TOLERANCES["int8"])


def _large(shapes, options, batches):
    fresh = fresh_shapes(options, BUILT_IN, range(16, 513), range(128, 513), range(16, 65), batches)
    return [shape for shape in shapes if shape.H >= 128] + fresh


def _cases(shapes, measure, target, suffix=""):
    return [
        Case(f"{shape}{suffix}", partial(measure, shape), target, shape.quick) for shape in shapes
    ]


def float16(options):
    narrow = partial(measure, options=options, precision="float16")
    return _cases(_large(SINGLE, options, [1]), narrow, Target("float16", 2))


def int8(options):
    shapes = _large(BATCHED, options, range(2, 65))
    narrow = partial(measure, options=options, precision="int8")
    lstms = [shape for shape in shapes if shape.name == "LSTM"]
    against = partial(_against_int8, options=options)
    return [
        *_cases(shapes, narrow, Target("int8", 2.5)),
        *_cases(lstms, against, Target("int8 against ORT int8", 1.3), " both int8"),
    ]
