"""The library's cells in PyTorch and JAX: the tests' oracle and the benchmarks' peer.

Each function takes an array namespace, weights by name, x (T, N, I) and a state of (N, ...)
arrays, and returns y (T, N, H) and the final state. Whatever does not depend on the state is
computed for the whole sequence outside the loop, as anyone who cares for speed would write it.
"""

import inspect

from . import diagonal, gated, matrix
from .arrays import Jax, Torch

__all__ = ["CUSTOM", "EQUATIONS", "Jax", "Torch", "library_cell", "run"]

CUSTOM = {
    "PeepholeLSTM": gated.peephole_lstm,
    "LayerNormLSTM": gated.layer_norm_lstm,
    "LayerNormGRU": gated.layer_norm_gru,
    "IndRNN": diagonal.ind_rnn,
    "SRU": diagonal.sru,
    "MinGRU": diagonal.min_gru,
    "MinLSTM": diagonal.min_lstm,
    "SLSTM": gated.slstm,
    "MLSTM": matrix.mlstm,
    "Mamba": matrix.mamba,
    "GatedDeltaNet": matrix.gated_delta_net,
    "LRU": diagonal.lru,
    "QRNN": diagonal.qrnn,
    "Mogrifier": gated.mogrifier,
    "CfC": gated.cfc,
    "LIF": diagonal.lif,
    "Zoneout": gated.zoneout_lstm,
}
EQUATIONS = {"LSTM": gated.lstm, "GRU": gated.gru, **CUSTOM}


def library_cell(name, I, H, **options):
    """The cell that `EQUATIONS[name]` describes."""
    import cellc

    if name == "Zoneout":
        return cellc.std.Zoneout(cellc.std.LSTM(I=I, H=H), **options)
    return getattr(cellc.std, name)(I=I, H=H, **options)


def run(name, sizes, weights, x, state):
    """Runs a cell on PyTorch tensors of any dtype, differentiably.

    `sizes` holds the cell's arguments; those that only set shapes are read from the tensors.
    """
    equations = EQUATIONS[name]
    accepted = inspect.signature(equations).parameters
    options = {key: value for key, value in sizes.items() if key in accepted}
    return equations(Torch(), weights, x, state, **options)
