"""Cells whose state is a matrix, in their recurrent form."""


def _causal_convolution(xp, taps, x, history):
    """Filters x (T, N, C) by taps (K, C) after history (N, K - 1, C); returns the next history."""
    steps = x.shape[0]
    padded = xp.concat([history.swapaxes(0, 1), x])
    filtered = sum(tap * padded[lag : lag + steps] for lag, tap in enumerate(taps))
    return filtered, padded[steps:].swapaxes(0, 1)


def _project(xp, x, weight):
    """x (T, N, I) times a weight (..., I), as one matrix product."""
    flat = xp.linear(x, weight.reshape(-1, x.shape[-1]))
    return flat.reshape(*x.shape[:2], *weight.shape[:-1])


def mlstm(xp, w, x, state):
    def step(carry, q, k, v, log_input, log_forget):
        c, n, m = carry
        stabiliser = xp.maximum(log_forget + m, log_input)
        i = xp.exp(log_input - stabiliser)[..., None]
        f = xp.exp(log_forget + m - stabiliser)[..., None]
        c = f[..., None] * c + k[..., None] * (i * v)[..., None, :]
        n = f * n + i * k
        bound = xp.maximum(abs((n * q).sum(-1)), xp.exp(-stabiliser))
        return (c, n, stabiliser), xp.row_times_matrix(q, c) / bound[..., None]

    q, k, v, o = (_project(xp, x, w["w"][part]) + w["b"][part] for part in range(4))
    gates = _project(xp, x, w["w_gates"]) + w["b_gates"]
    inputs = q, k / k.shape[-1] ** 0.5, v, gates[:, :, 0], xp.log_sigmoid(gates[:, :, 1])
    final, read = xp.scan(step, tuple(state[name] for name in "cnm"), *inputs)
    return (xp.sigmoid(o) * read).reshape(*x.shape[:2], -1), dict(zip("cnm", final, strict=True))


def mamba(xp, w, x, state):
    a = -xp.exp(w["A_log"]).T
    rank, order = w["dt_proj.weight"].shape[1], a.shape[0]

    def step(h, delta, drive, b, c):
        h = xp.exp(delta[:, None] * a) * h + b[..., None] * drive[:, None]
        return h, xp.row_times_matrix(c, h)

    u, gate = xp.chunks(xp.linear(x, w["in_proj.weight"]), 2)
    u, history = _causal_convolution(xp, w["conv1d.weight"][:, 0].T, u, state["conv_state"])
    u = xp.silu(u + w["conv1d.bias"])
    selection = xp.linear(u, w["x_proj.weight"])
    delta = xp.softplus(xp.linear(selection[..., :rank], w["dt_proj.weight"], w["dt_proj.bias"]))
    b, c = selection[..., rank : rank + order], selection[..., rank + order :]
    h, read = xp.scan(step, state["ssm_state"], delta, delta * u, b, c)
    y = xp.linear((read + w["D"] * u) * xp.silu(gate), w["out_proj.weight"])
    return y, {"conv_state": history, "ssm_state": h}


def gated_delta_net(xp, w, x, state):
    heads, size = w["w_gate"].shape[:2]

    def step(s, q, k, v, alpha, beta):
        s = alpha[..., None, None] * s
        correction = beta[..., None] * (v - xp.row_times_matrix(k, s))
        s = s + k[..., None] * correction[..., None, :]
        return s, xp.row_times_matrix(q, s)

    mixed, history = _causal_convolution(
        xp, w["conv"], xp.linear(x, w["w_qkv"]), state["conv_state"]
    )
    q, k, v = (part.reshape(*x.shape[:2], heads, size) for part in xp.chunks(xp.silu(mixed), 3))
    q, k = (part * xp.rsqrt((part**2).sum(-1)[..., None] + 1e-6) for part in (q, k))
    alpha = xp.exp(-xp.exp(w["A_log"]) * xp.softplus(xp.linear(x, w["w_alpha"], w["dt_bias"])))
    beta = xp.sigmoid(xp.linear(x, w["w_beta"]))
    s, read = xp.scan(step, state["s"], q / size**0.5, k, v, alpha, beta)
    read = read * xp.rsqrt((read**2).mean(-1)[..., None] + 1e-5) * w["gain"]
    gated = read * xp.silu(_project(xp, x, w["w_gate"]))
    return xp.linear(gated.reshape(*x.shape[:2], -1), w["w_out"]), {"conv_state": history, "s": s}
