"""Finds the inputs and outputs of a graph that carry its state from one call to the next."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..script import ModelError
from .signal import Tensor, dtype_of

_SIDES = r"in|out|input|output|new|next|prev|previous|old|init|initial|final|last|past|present|n"
_STATE_WORD = re.compile(r"([hcs]|.*(state|hidden|cell|cache|mem).*)\d*$")


def by_layers(
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Tensor],
    starts: Mapping[str, frozenset[str]],
) -> dict[str, str]:
    """Pairs in which the input starts just those states that the output ends with."""
    pairs = {}
    for name in inputs:
        fed = {state for state, sources in starts.items() if sources == {name}}
        ends = [k for k, value in outputs.items() if fed and getattr(value, "carries", ()) == fed]
        if ends:
            pairs[name] = ends[-1]
    return pairs


def by_names_and_shapes(
    inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], known: Mapping[str, str]
) -> dict[str, str]:
    """For a graph of one step. The first input is data, unless it is named like a state."""
    pairs = dict(known)
    first = next(iter(inputs))
    data = None if _STATE_WORD.match(_stem(first)) and len(inputs) > 1 else first

    def matches(name: str) -> list[str]:
        value, taken = inputs[name], set(pairs.values())
        return [
            key
            for key, output in outputs.items()
            if key not in taken
            and (output.shape, dtype_of(output)) == (value.shape, dtype_of(value))
        ]

    def unpaired() -> list[str]:
        return [name for name in inputs if name not in pairs and name != data]

    # Digits may number the states (cache0, cache1) or mark the side (h0, h1, hn).
    for stem in (_stem, lambda name: re.sub(r"(?<=.)(\d+|n|x|y|t)$", "", _stem(name))):
        for name in unpaired():
            alike = [key for key in matches(name) if stem(key) == stem(name) != ""]
            rivals = [other for other in unpaired() if stem(other) == stem(name)]
            if len(alike) == len(rivals) == 1:
                pairs[name] = alike[0]
    for name in unpaired():
        candidates = matches(name)
        if not candidates or (pairs and len(pairs) + 1 == len(outputs)):
            continue  # the one output that is left is the result
        rivals = [other for other in unpaired() if inputs[other].shape == inputs[name].shape]
        is_like_data = data is not None and inputs[data].shape == inputs[name].shape
        if len(candidates) > 1 or len(rivals) > 1 or (is_like_data and len(outputs) == 1):
            raise ModelError(
                f"cannot tell whether the input {name} is state that comes back as "
                f"{' or '.join(candidates)}; pass states={{{name!r}: {candidates[-1]!r}, ...}}, or "
                f"states={{}} for none (--state {name}={candidates[-1]} or --stateless)"
            )
        pairs[name] = candidates[0]
    return pairs


def _stem(name: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    return "".join(word.lower() for word in words if not re.fullmatch(_SIDES, word.lower()))
