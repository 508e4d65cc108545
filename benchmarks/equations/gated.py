"""Cells whose recurrence holds a matrix product."""


def _lstm_update(xp, gates, c):
    i, f, g, o = xp.chunks(gates, 4)
    return xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g), xp.sigmoid(o)


def lstm(xp, w, x, state):
    def step(carry, from_x):
        h, c = carry
        c, o = _lstm_update(xp, from_x + xp.linear(h, w["weight_hh"]), c)
        h = o * xp.tanh(c)
        return (h, c), h

    from_x = xp.linear(x, w["weight_ih"], w["bias_ih"] + w["bias_hh"])
    (h, c), y = xp.scan(step, (state["h"], state["c"]), from_x)
    return y, {"h": h, "c": c}


def gru(xp, w, x, state):
    def step(h, from_x):
        x_r, x_z, x_n = xp.chunks(from_x, 3)
        h_r, h_z, h_n = xp.chunks(xp.linear(h, w["weight_hh"], w["bias_hh"]), 3)
        n = xp.tanh(x_n + xp.sigmoid(x_r + h_r) * h_n)
        h = n + xp.sigmoid(x_z + h_z) * (h - n)
        return h, h

    h, y = xp.scan(step, state["h"], xp.linear(x, w["weight_ih"], w["bias_ih"]))
    return y, {"h": h}


def peephole_lstm(xp, w, x, state):
    def step(carry, from_x):
        h, c = carry
        i, f, g, o = xp.chunks(from_x + xp.linear(h, w["weight_hh"]), 4)
        input_gate = xp.sigmoid(i + w["peephole_i"] * c)
        forget_gate = xp.sigmoid(f + w["peephole_f"] * c)
        c = forget_gate * c + input_gate * xp.tanh(g)
        h = xp.sigmoid(o + w["peephole_o"] * c) * xp.tanh(c)
        return (h, c), h

    (h, c), y = xp.scan(step, (state["h"], state["c"]), xp.linear(x, w["weight_ih"], w["bias"]))
    return y, {"h": h, "c": c}


def layer_norm_lstm(xp, w, x, state, eps=1e-5):
    def step(carry, from_x):
        h, c = carry
        from_h = xp.layer_norm(xp.linear(h, w["weight_hh"]), w["gain_hh"], None, eps)
        c, o = _lstm_update(xp, from_x + from_h, c)
        h = o * xp.tanh(xp.layer_norm(c, w["gain_c"], w["bias_c"], eps))
        return (h, c), h

    from_x = xp.layer_norm(xp.linear(x, w["weight_ih"]), w["gain_ih"], w["bias"], eps)
    (h, c), y = xp.scan(step, (state["h"], state["c"]), from_x)
    return y, {"h": h, "c": c}


def layer_norm_gru(xp, w, x, state, eps=1e-5):
    cut = 2 * state["h"].shape[-1]

    def normalised_products(side):
        weight, gain, bias = (w[f"{name}_{side}"] for name in ("weight", "gain", "bias"))
        parts = [(weight[rows], gain[rows], bias[rows]) for rows in (slice(cut), slice(cut, None))]
        return lambda v: [xp.layer_norm(xp.linear(v, m), g, b, eps) for m, g, b in parts]

    of_input, of_hidden = normalised_products("ih"), normalised_products("hh")

    def step(h, x_gates, x_candidate):
        h_gates, h_candidate = of_hidden(h)
        reset, update = xp.chunks(xp.sigmoid(x_gates + h_gates), 2)
        h = h + update * (xp.tanh(x_candidate + reset * h_candidate) - h)
        return h, h

    h, y = xp.scan(step, state["h"], *of_input(x))
    return y, {"h": h}


def slstm(xp, w, x, state):
    def step(carry, from_x):
        h, c, n, m = carry
        gates = from_x + xp.einsum("nhk,ghuk->nghu", h, w["r"])
        log_input, log_forget = gates[:, 0], xp.log_sigmoid(gates[:, 1])
        stabiliser = xp.maximum(log_forget + m, log_input)
        i, f = xp.exp(log_input - stabiliser), xp.exp(log_forget + m - stabiliser)
        c, n = f * c + i * xp.tanh(gates[:, 2]), f * n + i
        h = xp.sigmoid(gates[:, 3]) * (c / n)
        return (h, c, n, stabiliser), h

    from_x = xp.linear(x, w["w"].reshape(-1, x.shape[-1]), w["b"].reshape(-1))
    from_x = from_x.reshape(*x.shape[:2], *w["b"].shape)
    final, y = xp.scan(step, tuple(state[name] for name in "hcnm"), from_x)
    return y.reshape(*x.shape[:2], -1), dict(zip("hcnm", final, strict=True))


def mogrifier(xp, w, x, state, rounds=5):
    q, r = list(w["Q"]), list(w["R"])
    bias = w["lstm.bias_ih"] + w["lstm.bias_hh"]

    def step(carry, x):
        h, c = carry
        for number in range(1, rounds + 1):
            if number % 2:
                x = 2 * xp.sigmoid(xp.linear(h, q[number // 2])) * x
            else:
                h = 2 * xp.sigmoid(xp.linear(x, r[number // 2 - 1])) * h
        gates = xp.linear(x, w["lstm.weight_ih"], bias) + xp.linear(h, w["lstm.weight_hh"])
        c, o = _lstm_update(xp, gates, c)
        h = o * xp.tanh(c)
        return (h, c), h

    (h, c), y = xp.scan(step, (state["lstm.h"], state["lstm.c"]), x)
    return y, {"lstm.h": h, "lstm.c": c}


def cfc(xp, w, x, state, elapsed=1.0):
    heads = ("ff1", "ff2", "time_a", "time_b")
    weight = xp.concat([w[f"{head}.weight"] for head in heads])
    bias = xp.concat([w[f"{head}.bias"] for head in heads])
    width = x.shape[-1]
    recurrent = w["backbone.weight"][:, width:]

    def step(h, from_x):
        backbone = 1.7159 * xp.tanh(0.666 * (from_x + xp.linear(h, recurrent)))
        start, end, slope, offset = xp.chunks(xp.linear(backbone, weight, bias), 4)
        start, end = xp.tanh(start), xp.tanh(end)
        h = start + xp.sigmoid(slope * elapsed + offset) * (end - start)
        return h, h

    from_x = xp.linear(x, w["backbone.weight"][:, :width], w["backbone.bias"])
    h, y = xp.scan(step, state["h"], from_x)
    return y, {"h": h}


def zoneout_lstm(xp, w, x, state, p=0.1):
    """Zoneout around an LSTM, outside training: each mask is replaced by its mean."""

    def step(carry, from_x):
        h, c = carry
        new_c, o = _lstm_update(xp, from_x + xp.linear(h, w["rnn.weight_hh"]), c)
        h = p * h + (1 - p) * o * xp.tanh(new_c)
        return (h, p * c + (1 - p) * new_c), h

    from_x = xp.linear(x, w["rnn.weight_ih"], w["rnn.bias_ih"] + w["rnn.bias_hh"])
    (h, c), y = xp.scan(step, (state["rnn.h"], state["rnn.c"]), from_x)
    return y, {"rnn.h": h, "rnn.c": c}
