"""Converts the dense, GRU and LSTM layers of a Keras-style JSON model to an .npz of weights."""

import argparse
import json
from pathlib import Path

import numpy as np


def layer_weights(layer):
    arrays = [np.array(values, np.float32) for values in layer["weights"]]
    if layer["type"] == "gru":
        # Keras orders the gates z, r, n; the library, like PyTorch, r, z, n.
        gates = [np.split(array, 3, axis=-1) for array in arrays]
        arrays = [np.concatenate([r, z, n], axis=-1) for z, r, n in gates]
    match arrays:
        case kernel, bias:
            return {"weight": kernel.T, "bias": bias}
        case kernel, recurrent, bias:
            bias_ih, bias_hh = bias if bias.ndim == 2 else (bias, np.zeros_like(bias))
            matrices = {"weight_ih": kernel.T, "weight_hh": recurrent.T}
            return matrices | {"bias_ih": bias_ih, "bias_hh": bias_hh}
    raise ValueError(f"cannot convert a layer of type {layer['type']}")


def keras_weights(path, instances):
    layers = json.loads(Path(path).read_bytes())["layers"]
    return {
        f"{instance}.{name}": array
        for instance, layer in zip(instances, layers, strict=True)
        for name, array in layer_weights(layer).items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("output")
    parser.add_argument("instances", nargs="+", help="the cell's name for each layer, in order")
    arguments = parser.parse_args()
    np.savez(arguments.output, **keras_weights(arguments.model, arguments.instances))
