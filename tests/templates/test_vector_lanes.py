"""Loads, stores and work across lanes, on every target and for every count."""

import itertools

import numpy as np
import pytest
from support.toolchains import TARGETS
from support.vector_programs import DTYPES, lane_count, run_statements

SIZE = 320
# Whole numbers, so that sums are exact in any order.
VALUES = np.random.default_rng(0).permutation(SIZE) + 1.0


def written(values, places=None):
    """An output row with these values, by default at its start, and untouched elsewhere."""
    row = np.full(SIZE, -1.0)
    row[np.arange(np.size(values)) if places is None else places] = np.ravel(values)
    return row


def partial_cases(lanes):
    for count in range(1, lanes + 1):
        first, zeros = VALUES[:count], np.zeros(lanes - count)
        yield (
            f"""memcpy(cliff - {count}, in, {count} * sizeof(real));
                v_store(out, v_load_first(cliff - {count}, {count}));""",
            written([*first, *zeros]),
        )
        yield f"v_store_first(out + 1, v_load(in), {count});", written([-1, *first])
        yield f"v_store(out, v_keep_first(v_load(in), {count}, 7));", written([*first, *zeros + 7])


def strided_cases(lanes):
    for count in range(1, lanes + 1):
        for stride in (3, -2):
            places = 50 + stride * np.arange(count)
            yield (
                f"v_store(out, v_load_strided(in + 50, {stride}, {count}));",
                written(np.pad(VALUES[places], (0, lanes - count))),
            )
            yield (
                f"v_store_strided(out + 50, {stride}, v_load(in), {count});",
                written(VALUES[:count], places),
            )
    yield "v_store(out, v_broadcast(in + 3));", written([VALUES[3]] * lanes)


def reduction_cases(lanes):
    windows = np.lib.stride_tricks.sliding_window_view(VALUES, lanes)[:100]
    for name, reduce in [("sum", np.sum), ("max", np.max), ("min", np.min)]:
        yield (
            f"for (int i = 0; i < 100; i++) out[i] = v_{name}_lanes(v_load(in + i));",
            written(reduce(windows, axis=1)),
        )
        yield (
            f"""for (int i = 0; i < LANES; i++) {{
                    memcpy(cliff - LANES, in, sizeof(vec));
                    cliff[i - LANES] = NAN;
                    out[i] = v_{name}_lanes(v_load(cliff - LANES));
                }}""",
            written([np.nan] * lanes),
        )
    yield (
        "v_store_sums4(out, v_load(in), v_load(in + 20), v_load(in + 40), v_load(in + 60));",
        written(windows[:80:20].sum(axis=1)),
    )


def transpose_cases(lanes):
    yield (
        """vec rows[LANES];
           for (int i = 0; i < LANES; i++) rows[i] = v_load(in + i * LANES);
           v_transpose(rows);
           for (int i = 0; i < LANES; i++) v_store(out + i * LANES, rows[i]);""",
        written(VALUES[: lanes * lanes].reshape(lanes, lanes).T),
    )


def flush_cases(lanes):
    yield (
        """volatile real tiny = REAL_IS_DOUBLE ? DBL_MIN : FLT_MIN, result;
           const flush_state saved = flush_begin();
           result = tiny / 4;
           flush_end(saved);
           out[0] = result / tiny;
           result = tiny / 4;
           out[1] = result / tiny;""",
        written([0, 0.25]),
    )


GROUPS = [partial_cases, strided_cases, reduction_cases, transpose_cases, flush_cases]


@pytest.fixture(scope="module", params=itertools.product(TARGETS, DTYPES), ids="-".join)
def computed(request):
    """The number of lanes, and the row that each statement wrote."""
    lanes = lane_count(*request.param)
    statements = {statement: statement for group in GROUPS for statement, _ in group(lanes)}
    return lanes, run_statements(statements, *request.param, VALUES, SIZE)


@pytest.mark.parametrize("group", GROUPS)
def test_writes_the_expected_row(computed, group):
    lanes, rows = computed
    for statement, expected in group(lanes):
        np.testing.assert_array_equal(rows[statement], expected, err_msg=statement)
