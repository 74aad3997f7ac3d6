import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksurvurc.nr import cqi_table, mcs_table, transport_block_size
from sksurvurc.nr._blocks import TBS_TABLE, count_buffer_bits, get_rv_start

FULL_SLOT_GRID = {"mcs_table": 1, "symbols": 14, "dmrs_re_per_prb": 12}


@pytest.mark.parametrize(("name", "get_table"), [("mcs", mcs_table), ("cqi", cqi_table)])
def test_tables_match_standard(read_reference, name, get_table):
    for number, rows in read_reference(f"{name}_tables").groupby("table"):
        table = get_table(number)
        assert_array_equal(table.index, rows[name])
        assert_array_equal(table["qm"], rows["qm"])
        assert_array_equal(table["rate"] * 1024, rows["rate_x1024"])
        assert_allclose(table["efficiency"], rows["efficiency"], atol=1e-4)


def test_transport_block_size_matches_test_vectors(read_reference):
    assert_array_equal(TBS_TABLE, read_reference("tbs_table")["tbs"])
    for row in read_reference("tbs_vectors").to_dict("records"):
        grid = {name: row[name] for name in ("symbols", "dmrs_re_per_prb", "x_overhead", "layers")}
        size = transport_block_size(row["mcs"], row["prbs"], mcs_table=row["table"], **grid)
        assert size == row["tbs"]


@pytest.mark.parametrize(
    ("mcs", "prbs", "size"),
    [
        # 36.6 bits, rounded down to 32.
        (0, 1, 32),
        # 2,069 bits, down to 2,048 in steps of 32, and up to the table's next.
        (9, 10, 2088),
        # 3,997 bits at a rate under 1/4: 3,968, and two code blocks.
        (1, 84, 3976),
        # 86,653 bits: 86,016, and 11 code blocks.
        (28, 100, 86040),
    ],
)
def test_transport_block_size_worked_examples(mcs, prbs, size):
    assert transport_block_size(mcs, prbs, **FULL_SLOT_GRID) == size


@given(st.integers(1, 3), st.integers(0, 27), st.integers(2, 14), st.integers(1, 4))
def test_transport_block_size_is_byte_aligned_and_near_capacity(table, mcs, symbols, layers):
    prbs = np.arange(1, 276)
    grid = {"symbols": symbols, "dmrs_re_per_prb": 6, "layers": layers}
    sizes = transport_block_size(mcs, prbs, mcs_table=table, **grid)
    capacity_bits = prbs * min(12 * symbols - 6, 156) * layers * mcs_table(table)["efficiency"][mcs]
    assert not (sizes % 8).any()
    assert (np.diff(sizes) >= 0).all()
    assert_allclose(sizes, np.maximum(capacity_bits, 24), rtol=0.06, atol=8)


def test_circular_buffer_skips_filler_bits():
    # 272 bits take a lifting size of 36: 50 columns, of which 88 bits are filler.
    tbs = np.array(256)
    graph = np.array(2)
    assert count_buffer_bits(tbs, graph) == 50 * 36 - 88
    starts = [get_rv_start(tbs, graph, version) for version in range(4)]
    assert starts == [0, 13 * 36 - 88, 25 * 36 - 88, 43 * 36 - 88]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"mcs": 29}, "mcs must be an integer from 0 to 28"),
        ({"mcs": -1}, "mcs must be an integer"),
        ({"prbs": 1.5}, "prbs must be an integer from 1 to 275"),
        ({"mcs_table": 4}, "mcs_table must be 1, 2 or 3"),
        ({"symbols": 15}, "symbols must be an integer from 1 to 14"),
        ({"symbols": 1}, "No resource elements remain"),
        ({"layers": 5}, "layers must be an integer from 1 to 4"),
    ],
)
def test_transport_block_size_invalid_grant_raises(overrides, message):
    with pytest.raises(ValueError, match=message):
        transport_block_size(**{"mcs": 5, "prbs": 10} | FULL_SLOT_GRID | overrides)
