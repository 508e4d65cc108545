"""`show --stage cuda` and `build --target cuda`."""

import json
import re
from pathlib import Path

import pytest

LSTM = ("std", "--cell", "LSTM", "-D", "I=16", "-D", "H=256")


def test_show_suits_the_architecture(command):
    assert "__cluster_dims__(8, 1, 1)" in command("show", *LSTM, "--stage", "cuda").out
    older = command("show", *LSTM, "--stage", "cuda", "--gpu", "sm_80").out
    assert "__global__" in older
    assert "__cluster_dims__" not in older


def test_show_a_pad(command):
    Path("p.cell").write_text("pad P { axis -1: both 1 by reflect }\n")
    assert " adjoint(" in command("show", "p.cell", "--stage", "cuda").out


def test_build_describes_each_kernel_of_both_passes(command):
    outcome = command("build", *LSTM, "--target", "cuda", "--gradient", "-o", "out")
    assert outcome.status == 0
    for stem in ("lstm", "lstm_gradient"):
        description = json.loads(Path(f"out/{stem}.json").read_text())
        launches = [k for sweep in description["passes"] for k in sweep["launches"]]
        kernels = re.findall(r"__global__ .* (\w+)\(const", Path(f"out/{stem}.cu").read_text())
        assert [k["kernel"] for k in launches if "kernel" in k] == kernels
        assert {"Flat", "Loop", "Matmul"} <= {k["kind"] for k in launches}
        used = {position for k in launches for position in k.get("arrays", ())}
        assert used <= set(range(len(description["arrays"])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--target", "cuda", "--seed", "0"), "--seed is for C"),
        (("--target", "cuda", "--dtype", "int8"), "float32 or float64"),
        (("--gradient",), "need --target cuda"),
    ],
)
def test_build_refuses_options_that_do_not_apply(command, options, message):
    outcome = command("build", *LSTM, "-o", "out", *options)
    assert outcome.status
    assert message in outcome.err
    assert not Path("out").exists()
