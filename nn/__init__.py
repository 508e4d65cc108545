"""Cells as PyTorch modules, with compiled forward and backward passes."""

from ..runtime.extras import naming_extras

with naming_extras():
    from . import functional
    from .accelerate import accelerate
    from .cells import GRUCell, LSTMCell, RNNCell, RNNCellBase
    from .layers import GRU, LSTM, RNN
    from .recurrent import Recurrent

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "GRUCell",
    "LSTMCell",
    "RNNCell",
    "RNNCellBase",
    "Recurrent",
    "accelerate",
    "functional",
]
