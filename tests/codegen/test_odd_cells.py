"""Cells that random ones seldom resemble, and names that C would not take."""

import numpy as np
import pytest
from support.cells import make_cell
from support.comparisons import assert_follows_interpreter, assert_gradients_follow_differences

import cellc

pytestmark = pytest.mark.usefixtures("quick_builds")

FORWARD = {
    "constant lookups": """
        input x[3], t: int; use e = Embedding(5, 3); param k
        output a = x + e(2); output b = e(int(4 * abs(k))); output c = ones([5, 2])[t]
        output d = [1.5, 2, 3, 4, 9][t]""",
    "outputs that do not vary": """
        input x[4]; param p[2]; given g[2]
        output a = 1; output b = p; output c = g; output d = last(g); output e = last(p)
        output f = concat(x, p, g, zeros([2])); output h = concat(last(x), p, g)""",
    "states that only move": """
        input x[3]; param p[3]; state a[3], b[3], c[3], d[3], e[3], f[3] = p, m[3, 3]
        a' = b; b' = c; c' = a; d' = x; e' = x; f' = p; m' = transpose(m) + x
        output y = a + d + f; output z = e; output w = e""",
    "a long delay of rank 4": "input x[2, 1, 2, 3]; output y = delay(x, 9)",
    "integers and booleans": """
        input x[6], t[6]: int; param w[9, 6]
        output a = x > 0; output b = sum(x > 0); output c = w @ t; output d = t @ t
        output e = (t - 3) // 2 - (t - 2) % 3 * t ** 2
        output f = reshape(arange(54), [9, 6]) @ t""",
    "products with constants": """
        input x[6]; param w[9, 6], s
        output a = ones([9, 6]) @ x + zeros([9, 6]) @ x + (s * ones([9, 6])) @ x
        output b = w @ ones([6]) + w @ (x[0] * ones([6]))""",
    "one matrix used everywhere": """
        input x[9]; given g[9]; param w[9, 9]; state h[9] = w @ g
        h' = tanh(w @ x + w @ h + w @ tanh(w @ h))
        output y = w @ h' + (w @ w) @ h; output z = w @ last(h')""",
    "a long chain": """
        input x[3]; v = x; for k in range(300) { v = v * x[0] }; output y = v + x""",
    "names that C has or that collide in C": """
        input int[20], σ[20], ς[20]; given NAN; state float[20], f[20] = -inf
        use a = Linear(20, 20); param a_weight[20], A_WEIGHT[20], slack[20], _[20]
        sum0 = int * σ; sum1 = sum0[::-1] + ς; float' = a(float) * a_weight + NAN; f' = σ
        output void = sum(sum0[::-1]) + sum(sum1[::-1]) + float * A_WEIGHT + slack + exp(f) + _""",
    "names of accumulators": """
        input x[20]; sum0 = x * x; sum1 = sum0[::-1] + x
        output y = sum(sum0[::-1]) + sum(sum1[::-1])""",
    "constants that are not finite": """
        input x[3]; state a[3] = nan; a' = x
        output y = where(a == a, a, 1) + exp(x + [0, -inf, 1]) + minimum(x, 1e300) + 1e-50""",
}
GRADIENTS = {
    # Forwards, the product is rounded for `z`. Backwards, it is fused with the sum.
    "the greatest of recomputed values": """
        input x[9]; param a[9], b[9]; m = x * a; output z = m; output y = max(m + b)""",
    "a long delay of rank 4": "input x[2, 1, 2, 3]; output y = delay(x, 9) * x",
    "what is never used": """
        input x[3], unread[3]; given g[3]; param a[3], unused[3]; use e = Embedding(5, 3)
        output y = x * a * e(2)""",
}


def compiled(text):
    return make_cell(*text.split(";")).compile(seed=0, dtype="float64")


@pytest.mark.parametrize("name", FORWARD)
def test_call_follows_the_interpreter(name):
    assert_follows_interpreter(compiled(FORWARD[name]), seed=0, extents=[(12, 1), (12, 3)])


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient_follows_finite_differences(name):
    assert_gradients_follow_differences(compiled(GRADIENTS[name]), 0, steps=12, resets=True)


def test_text_stays_text(tmp_path):
    folder = tmp_path / "a*" / "b ??"
    folder.mkdir(parents=True)
    lines = ["cell Σ() {", "input x[2]", "output y = tanh(x  # */ ??/ /* \\", "* 2)  # */ 1", "}"]
    (folder / "{{ c }}.cell").write_text("\n".join(lines), encoding="utf-8")
    module = cellc.load(folder / "{{ c }}.cell").Σ().compile()
    np.testing.assert_allclose(module.step([0.1, 0.2])[0], np.tanh([0.2, 0.4]), rtol=1e-6)
    assert "y = tanh(x" in module.source
