"""`cellc.nn`, whose weights may change between calls, in inference."""

import torch

import cellc

from .cases import arranged
from .inference import BUILT_IN, against_peers, runner_in_layout
from .peers import first_layer, loaded

LAYOUTS = ("TNC", "NTC")  # those of `torch.nn`


def our_layer(shape, cell, weights, layout):
    if shape.name not in BUILT_IN:
        return loaded(cellc.nn.Recurrent(cell, layout=layout), weights)
    layer = getattr(cellc.nn, shape.name)(shape.I, shape.H, batch_first=layout == "NTC")
    return loaded(layer, first_layer(weights))


def measure(shape, options, layout):
    def build(cell, weights, x):
        with torch.inference_mode(False):  # a user's weights are ordinary tensors
            layer = our_layer(shape, cell, weights, layout).eval()
        return runner_in_layout(layer, torch.tensor(arranged(x, layout)), layout)

    return against_peers(build, shape, options)
