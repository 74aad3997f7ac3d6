"""Settings for the tests and for the examples in the docstrings and the manual."""

import os

# Two workers with a thread each are faster than either with all of them.
for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
    os.environ.setdefault(variable, "1")
os.environ["MPLBACKEND"] = "agg"
