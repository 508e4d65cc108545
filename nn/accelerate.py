"""Swaps the recurrent modules of an existing model for cellc's."""

from __future__ import annotations

from typing import Any

import torch

from .cells import GRUCell, LSTMCell, RNNCell
from .layers import GRU, LSTM, RNN

# By exact type: a subclass may compute something else.
_REPLACEMENTS: dict[type, Any] = {
    getattr(torch.nn, ours.__name__): ours for ours in (RNN, LSTM, GRU, RNNCell, LSTMCell, GRUCell)
}


def accelerate(model: torch.nn.Module) -> torch.nn.Module:
    """Changes `model` in place and returns it; if it is itself recurrent, returns its replacement.

    A replacement has the very parameters and hooks of the original, so optimisers keep working.
    """
    modules = list(model.modules())
    replacements = {m: _replacement(m) for m in modules if type(m) in _REPLACEMENTS}
    for parent in modules:
        for name, child in parent._modules.items():
            if child in replacements:
                parent._modules[name] = replacements[child]
    return replacements.get(model, model)


def _replacement(original: torch.nn.Module) -> torch.nn.Module:
    ours = object.__new__(_REPLACEMENTS[type(original)])
    ours.__dict__.update(original.__dict__, _compiled_call_impl=None)
    ours.derive_cell()
    return ours  # type: ignore[no-any-return]
