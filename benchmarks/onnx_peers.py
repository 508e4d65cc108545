"""ONNX Runtime and OpenVINO, running the LSTM and GRU operators that both have fused."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .contest import Runner

# Where each of ONNX's gates (iofc, zrh) stands in PyTorch's order (ifgo, rzn).
GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}
STATES = {"LSTM": ("h", "c"), "GRU": ("h",)}


def recurrent_model(shape, layers, takes_state=False):
    """A serialised model from x to y and the last layer's state, with every size fixed.

    `layers` lists, for each layer, each direction's weights under a plain cell's names.
    """
    order, states = GATE_ORDER[shape.name], STATES[shape.name]
    directions = len(layers[0])
    nodes, constants = [], {"merged": np.array([shape.T, shape.N, -1])}

    def reordered(layer, name):
        parts = [np.split(weights[name], len(order)) for weights in layer]
        return np.stack([np.concatenate([gates[gate] for gate in order]) for gates in parts])

    source = "x"
    for number, layer in enumerate(layers):
        weights = {
            f"w{number}": reordered(layer, "weight_ih"),
            f"r{number}": reordered(layer, "weight_hh"),
            f"b{number}": np.hstack([reordered(layer, "bias_ih"), reordered(layer, "bias_hh")]),
        }
        constants |= weights
        last = number == len(layers) - 1
        nodes.append(
            helper.make_node(
                shape.name,
                [source, *weights, *(["", *states] if takes_state else [])],
                ["y", *(f"new_{name}" for name in states)] if last else [f"y{number}"],
                hidden_size=shape.H,
                direction="forward" if directions == 1 else "bidirectional",
                **({"linear_before_reset": 1} if shape.name == "GRU" else {}),
            )
        )
        if not last:
            source = f"x{number + 1}"
            nodes.append(
                helper.make_node("Transpose", [f"y{number}"], [f"t{number}"], perm=[0, 2, 1, 3])
            )
            nodes.append(helper.make_node("Reshape", [f"t{number}", "merged"], [source]))

    def tensor(name, *sizes):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)

    state_sizes = directions, shape.N, shape.H
    inputs = [tensor(name, *state_sizes) for name in states if takes_state]
    outputs = [tensor(f"new_{name}", *state_sizes) for name in states]
    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        shape.name,
        [tensor("x", shape.T, shape.N, shape.I), *inputs],
        [tensor("y", shape.T, *state_sizes), *outputs],
        [numpy_helper.from_array(v, name) for name, v in constants.items() if name in used],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def merged_directions(outputs):
    """ONNX's y is (T, directions, N, H). The peers are not charged for rearranging it."""
    y = outputs[0]
    return {"y": y.swapaxes(1, 2).reshape(y.shape[0], y.shape[2], -1)}


def onnxruntime_session(model, options):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.inter_op_num_threads = options.threads, 1
    # Workers that spin between calls would take the CPUs from the next entrant.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])


def onnxruntime_runners(model, feeds, options, arrays=merged_directions):
    """A plain call, and one with inputs and outputs bound once."""
    from onnxruntime import OrtValue

    session = onnxruntime_session(model, options)
    names = [output.name for output in session.get_outputs()]
    outputs = [output.copy() for output in session.run(names, feeds)]
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for name, array in zip(names, outputs, strict=True):
        array.fill(np.nan)
        binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))
    return [
        Runner(lambda: session.run(names, feeds), arrays),
        Runner(lambda: session.run_with_iobinding(binding), lambda _: arrays(outputs)),
    ]


def openvino_runners(model, feeds, options, arrays=merged_directions):
    """One request whose tensors are set once, which spares it the copies of `infer(feeds)`."""
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": options.threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    for name, array in feeds.items():
        request.get_tensor(name).data[...] = array
    return [Runner(lambda: request.infer(share_outputs=True), arrays)]


def onnx_peers(model, feeds, options, arrays=merged_directions):
    return {
        "onnxruntime": lambda: onnxruntime_runners(model, feeds, options, arrays),
        "openvino": lambda: openvino_runners(model, feeds, options, arrays),
    }
