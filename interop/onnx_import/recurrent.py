"""RNN, GRU and LSTM, as cells of the library where they are its, and spelt out otherwise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...dsl.ir import Array
from ...dsl.layout import Shape
from ...runtime.weights import reordered_gates
from ..operators import FORMULAS, substituted
from ..script import PRIME
from .arithmetic import formula, real
from .shapes import concat, pick, transpose
from .signal import BATCH, TIME, Refusal, Signal, Tensor, feature_axis
from .site import Site, handles


@dataclass(frozen=True)
class Kind:
    states: tuple[str, ...]
    gates: tuple[int, ...]  # for each of the library's gates, its place among ONNX's
    activations: tuple[str, ...]


KINDS = {
    "RNN": Kind(("h",), (0,), ("Tanh",)),
    "GRU": Kind(("h",), (1, 0, 2), ("Sigmoid", "Tanh")),
    "LSTM": Kind(("h", "c"), (0, 2, 3, 1), ("Sigmoid", "Tanh", "Tanh")),
}
_CUSTOM = """\
cell $(I, H) {{
    input x[I]
    state {states}
    param weight_ih[{rows}, I], weight_hh[{rows}, H], bias_ih[{rows}], bias_hh[{rows}]

    {equations}
    output y = h'
}}"""
_SUM = "weight_ih @ x + bias_ih + weight_hh @ h + bias_hh"


@handles(*KINDS)
def _recurrent(
    site: Site,
    x: Tensor,
    weight: Array,
    recurrence: Array,
    bias: Array | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Signal]:
    kind, size = KINDS[site.operator], recurrence.shape[2]
    reverses = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    rows = (len(reverses), len(kind.gates) * (hidden_size or size))
    if (weight.shape, recurrence.shape) != ((*rows, x.shape[2]), (*rows, hidden_size or size)):
        raise Refusal(f"its weights {list(weight.shape)} do not fit its input and attributes")
    x = _time_major(site, x, layout)
    starts = [_initial(site, s, x, layout) for s in (initial_h, initial_c)[: len(kind.states)]]
    names = activations or kind.activations * len(reverses)
    functions = _activations(names, list(activation_alpha), list(activation_beta))
    limit = _limit(site, lengths, x)
    results = []
    for k, reverse in enumerate(reverses):
        arrays = {"weight_ih": weight[k], "weight_hh": recurrence[k]}
        if bias is not None:
            arrays["bias_ih"], arrays["bias_hh"] = np.split(bias[k], 2)
        weights = {name: reordered_gates(array, kind.gates) for name, array in arrays.items()}
        if peepholes is not None and peepholes[k].any():
            weights["peepholes"] = peepholes[k].reshape(3, size)
        count = len(kind.activations)
        options = _Options(functions[k * count :][:count], clip, input_forget, linear_before_reset)
        cell = _cell(site, options, weights)
        own = [s and pick(site, s, {0: [k]} if len(reverses) > 1 else {}) for s in starts]
        layer = _Layer(site, cell, weights, dict(zip(kind.states, own, strict=True)), k, limit)
        results.append(layer.run(x, reverse))
    y, *finals = zip(*results, strict=True)
    joined = [concat(site, *y, axis=1), *(concat(site, *final, axis=0) for final in finals)]
    if not layout:
        return joined
    return [transpose(site, v, perm=[2, 0, 1, 3] if v.ndim == 4 else [1, 0, 2]) for v in joined]


def _time_major(site: Site, x: Tensor, layout: int) -> Signal:
    if not isinstance(x, Signal):
        roles = site.guess_roles(x.shape, [""] * 3, [True, True, False])
        x = site.spread(x, roles)
    x = transpose(site, x, perm=[1, 0, 2]) if layout else x
    feature_axis(x, 2, "takes as its features")
    if x.roles[0] != TIME:
        feature_axis(x, 0, "runs along")
    if (x.roles[0] == TIME and x.roles[1] not in ("", BATCH)) or 1 in x.wide_axes():
        raise Refusal("its batch is not the graph's batch")
    return x


def _initial(site: Site, value: Tensor | None, x: Signal, layout: int) -> Signal | None:
    if value is None or not (isinstance(value, Signal) or value.any()):
        return None
    start = site.spread(value, (x.roles[1], "", "") if layout else ("", x.roles[1], ""))
    return transpose(site, start, perm=[1, 0, 2]) if layout else start


def _limit(site: Site, lengths: Tensor | None, x: Signal) -> str | None:
    """Code for a row's length, where the cell itself has to heed it."""
    if lengths is None or (not isinstance(lengths, Signal) and (lengths == x.shape[0]).all()):
        return None
    if isinstance(lengths, Signal) and lengths.carries and not site.draft.is_exact and x.has_time:
        site.draft.lengths |= lengths.carries
        return None
    if x.is_flipped:
        raise Refusal("it counts its lengths along a reversed time axis")
    return site.spread(lengths, x.roles[1:2]).shaped(())


def _activations(names: Sequence[str], alphas: list[float], betas: list[float]) -> list[str]:
    """Each function that takes an alpha or a beta takes the next of its list."""
    known = {name.lower(): name for name in FORMULAS}
    functions = []
    for name in names:
        if name.lower() not in known:
            raise Refusal(f"the activation {name} is not supported")
        takes = FORMULAS[known[name.lower()]].attributes
        lists = {"alpha": alphas, "beta": betas}
        values = {key: left.pop(0) for key, left in lists.items() if key in takes and left}
        functions.append(formula(known[name.lower()], **values))
    return functions


@dataclass(frozen=True)
class _Options:
    functions: Sequence[str]
    clip: float | None
    input_forget: int
    reset_after: int

    def call(self, index: int, argument: str, is_clipped: bool = True) -> str:
        function = self.functions[index]
        if self.clip is not None and is_clipped:
            argument = f"clip({argument}, -{real(self.clip)}, {real(self.clip)})"
        elif not (argument.rstrip("'").isidentifier() or function.endswith("(a)")):
            argument = f"({argument})"
        return substituted(function, a=argument)


def _cell(site: Site, options: _Options, weights: dict[str, Array]) -> str:
    """The sized cell. Adds to `weights` the zeros that it needs."""
    operator, kind = site.operator, KINDS[site.operator]
    sizes = f"{weights['weight_ih'].shape[1]}, {weights['weight_hh'].shape[1]}"
    is_usual = list(options.functions) == [formula(name) for name in kind.activations]
    is_relu = operator == "RNN" and options.functions[0] == formula("Relu")
    is_special = options.clip is not None or options.input_forget or "peepholes" in weights
    if (is_usual or is_relu) and not is_special:
        sizes += ", act = relu" * is_relu + ", use_bias = false" * ("bias_ih" not in weights)
        sizes += ", reset_after = false" * (operator == "GRU" and not options.reset_after)
        return f"{operator}({sizes})"
    for name in ("bias_ih", "bias_hh"):
        weights.setdefault(name, np.zeros(len(weights["weight_ih"])))
    text = _CUSTOM.format(
        states=", ".join(f"{state}[H]" for state in kind.states),
        rows=f"{len(kind.gates)}*H".removeprefix("1*"),
        equations="\n    ".join(_equations(operator, options, "peepholes" in weights)),
    )
    return f"{site.script.define(f'Custom{operator}', text)}({sizes})"


def _equations(operator: str, options: _Options, has_peepholes: bool) -> list[str]:
    call = options.call
    if operator == "RNN":
        return [f"v = {_SUM}", f"h' = {call(0, 'v')}"]
    if operator == "GRU":
        hidden = "r * (w_n @ h + b_n)" if options.reset_after else "w_n @ (r * h) + b_n"
        return [
            "x_r, x_z, x_n = split(weight_ih @ x + bias_ih, 3)",
            "w_r, w_z, w_n = split(weight_hh, 3, axis = 0)",
            "b_r, b_z, b_n = split(bias_hh, 3)",
            f"r = {call(0, 'x_r + w_r @ h + b_r')}",
            f"z = {call(0, 'x_z + w_z @ h + b_z')}",
            f"n = {call(1, f'x_n + {hidden}')}",
            "h' = n + z * (h - n)",
        ]
    gates = ["i + p_i * c", "f + p_f * c", "o + p_o * c'"] if has_peepholes else "ifo"
    write, keep, show = (call(0, gate) for gate in gates)
    return [
        *["param peepholes[3, H]", "p_i, p_o, p_f = peepholes"] * has_peepholes,
        f"i, f, g, o = split({_SUM}, 4)",
        f"write = {write}",
        f"keep = {'1 - write' if options.input_forget else keep}",
        f"candidate = {call(1, 'g')}",
        "c' = keep * c + write * candidate",
        f"show = {show}",
        "shown = " + call(2, "c'", is_clipped=False),
        "h' = show * shown",
    ]


@dataclass(frozen=True)
class _Layer:
    """One direction of a node."""

    site: Site
    cell: str
    weights: dict[str, Array]
    starts: dict[str, Signal | None]
    index: int
    limit: str | None

    @property
    def held(self) -> Shape:
        return self.weights["weight_hh"].shape[1:]

    def run(self, x: Signal, reverse: bool) -> list[Signal]:
        """Its outputs, as (steps, 1, batch, H), and its final states, as (1, batch, H)."""
        draft = self.site.draft
        # A graph of one step that carries no state is taken for a sequence's first step.
        is_first_step = x.shape[0] == 1 and not (TIME in draft.sizes or draft.is_one_step)
        like = replace(x, held=self.held, carries=frozenset())
        like = like.with_axes((1, x.shape[1], *self.held), ("", x.roles[1], ""))
        keys = [f"{self.site.outputs}.{self.index}.{state}" for state in self.starts]
        if (x.roles[0] or is_first_step) and not self.site.is_nested:
            outputs, finals = self._along_time(x, reverse != x.is_flipped and x.has_time, keys)
            like, draft.recurs = replace(like, is_flipped=False), True
            for key, start in zip(keys, self.starts.values(), strict=True):
                draft.starts[key] = start.carries if start else frozenset()
            carried = [frozenset([key]) for key in keys]
        else:
            outputs, finals = self._unrolled(x, reverse)
            carried = [frozenset()] * len(keys)
        if self.limit:  # as ONNX Runtime has it
            finals = [f"where({self.limit} == 0, 0.0, {final})" for final in finals]
        shape = (x.shape[0] if x.roles[0] else 1, *like.shape)
        step = replace(like, shape=shape, roles=(x.roles[0], *like.roles), is_flipped=x.is_flipped)
        return [
            concat(self.site, *(replace(step, code=code) for code in outputs), axis=0),
            *(
                self.site.let(final, like, self.held, carries=carries)
                for final, carries in zip(finals, carried, strict=True)
            ),
        ]

    def _use(self, cell: str) -> str:
        return self.site.use(
            cell, self.weights, self.site.operator.lower() + "_reverse" * self.index
        )

    def _along_time(self, x: Signal, reverse: bool, keys: list[str]) -> tuple[list[str], list[str]]:
        site, script, value = self.site, self.site.script, x.shaped(x.shape[2:])
        names = [site.draft.state_names.get(key, "") for key in keys]
        if all(names) and not (reverse or self.limit):
            olds = [script.state(name, self.held) for name in names]
            call = f"{self._use(f'stateless({self.cell})')}({value}, {', '.join(olds)})"
            y, *news = script.unpack(call, ["v", *(f"new_{old}" for old in olds)])
            news = [script.update(old, new) for old, new in zip(olds, news, strict=True)]
            return [y], [site.last(new, False) if x.has_time else new for new in news]
        name = self._use(site.backward(self.cell) if reverse else self.cell)
        starts = [f", initial_{k}={v.shaped(self.held)}" for k, v in self.starts.items() if v]
        y = script.let(f"{name}({value}{''.join(starts)})", f"{name}_y", is_pinned=True)
        news = [f"{name}.{state}{PRIME}" for state in self.starts]
        if self.limit:
            is_valid = script.let(f"{site.clock()} < {self.limit}", "is_valid")
            for state, new in zip(self.starts, news, strict=True):
                script.update(f"{name}.{state}", f"where({is_valid}, {new}, {name}.{state})")
            y = script.let(f"where({is_valid}, {y}, 0.0)")
        return [y], [site.last(new, reverse) if x.has_time else new for new in news]

    def _unrolled(self, x: Signal, reverse: bool) -> tuple[list[str], list[str]]:
        site, count = self.site, x.shape[0]
        if count > site.draft.unrolling:
            raise Refusal(f"it runs over {count} positions that are not the graph's time axis")
        name, outputs = self._use(f"stateless({self.cell})"), {}
        zeros = f"zeros({list(self.held)})"
        olds = [start.shaped(self.held) if start else zeros for start in self.starts.values()]
        for k in reversed(range(count)) if reverse else range(count):
            value = pick(site, x, {0: [k]} if count > 1 else {}).shaped(x.shape[2:])
            hints = [f"{name}_{part}" for part in ("y", *self.starts)]
            y, *news = site.script.unpack(f"{name}({value}, {', '.join(olds)})", hints)
            if self.limit:
                y, *news = (
                    site.script.let(f"where({k} < {self.limit}, {new}, {old})")
                    for new, old in zip([y, *news], [zeros, *olds], strict=True)
                )
            outputs[k], olds = y, news
        return [outputs[k] for k in range(count)], olds
