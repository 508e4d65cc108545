"""Cells whose recurrence is element-wise, so that every product leaves the loop."""


def _linear_recurrence(xp, h, decay, drive):
    def step(h, decay, drive):
        h = decay * h + drive
        return h, h

    return xp.scan(step, h, decay, drive)


def ind_rnn(xp, w, x, state):
    def step(h, from_x):
        h = xp.relu(from_x + w["weight_hh"] * h)
        return h, h

    h, y = xp.scan(step, state["h"], xp.linear(x, w["weight_ih"], w["bias"]))
    return y, {"h": h}


def sru(xp, w, x, state, alpha=3**0.5):
    def step(c, candidate, forget, reset, skip):
        f, r = xp.sigmoid(forget + w["v_f"] * c), xp.sigmoid(reset + w["v_r"] * c)
        c = candidate + f * (c - candidate)
        return c, skip + r * (c - skip)

    candidate, forget, reset = xp.chunks(xp.linear(x, w["weight"]), 3)
    skip = alpha * (xp.linear(x, w["weight_highway"]) if "weight_highway" in w else x)
    c, y = xp.scan(step, state["c"], candidate, forget + w["b_f"], reset + w["b_r"], skip)
    return y, {"c": c}


def min_gru(xp, w, x, state):
    z, candidate = xp.chunks(xp.linear(x, w["weight"], w["bias"]), 2)
    z = xp.sigmoid(z)
    h, y = _linear_recurrence(xp, state["h"], 1 - z, z * candidate)
    return y, {"h": h}


def min_lstm(xp, w, x, state):
    f, i, candidate = xp.chunks(xp.linear(x, w["weight"], w["bias"]), 3)
    f, i = xp.sigmoid(f), xp.sigmoid(i)
    kept = f / (f + i)
    h, y = _linear_recurrence(xp, state["h"], kept, (1 - kept) * candidate)
    return y, {"h": h}


def qrnn(xp, w, x, state):
    lagging = xp.linear(x, w["weight_previous"])
    convolved = xp.linear(x, w["weight_current"], w["bias"])
    z, f, o = xp.chunks(convolved + xp.concat([state["carry"][None], lagging[:-1]]), 3)
    f = xp.sigmoid(f)
    c, pooled = _linear_recurrence(xp, state["c"], f, (1 - f) * xp.tanh(z))
    return xp.sigmoid(o) * pooled, {"c": c, "carry": lagging[-1]}


def lru(xp, w, x, state):
    modulus, phase = xp.exp(-xp.exp(w["nu_log"])), xp.exp(w["theta_log"])
    eigenvalue = modulus * (xp.cos(phase) + 1j * xp.sin(phase))
    gamma = xp.sqrt(1 - modulus**2)[:, None]

    def step(s, drive):
        s = eigenvalue * s + drive
        return s, s

    # Real products: complex ones would do twice the arithmetic.
    drive = xp.linear(x, gamma * w["B_re"]) + 1j * xp.linear(x, gamma * w["B_im"])
    final, s = xp.scan(step, state["re"] + 1j * state["im"], drive)
    read_out = xp.concat([w["C_re"], -w["C_im"], w["D"]], -1)
    y = xp.linear(xp.concat([s.real, s.imag, x], -1), read_out)
    return y, {"re": final.real, "im": final.imag}


def lif(xp, w, x, state, beta=0.9, threshold=1.0, slope=25.0):
    def step(carry, current):
        u, s = carry
        u = beta * u + current - threshold * xp.constant(s)
        s = xp.spike(u - threshold, slope)
        return (u, s), s

    current = xp.linear(x, w["weight"], w["bias"])
    (u, s), y = xp.scan(step, (state["potential"], state["spike"]), current)
    return y, {"potential": u, "spike": s}
