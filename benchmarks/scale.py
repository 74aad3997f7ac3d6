"""Every benchmark has a smallest size, at which CI checks that it still runs."""

import os

SMALLEST = "SKSURVURC_SMALLEST_BENCHMARKS"


def select_size(full, smallest):
    return smallest if os.environ.get(SMALLEST) else full
