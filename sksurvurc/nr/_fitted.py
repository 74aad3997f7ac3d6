"""The weights of the terms in `_ldpc` and `_harq`. Written by ``python -m benchmarks.ldpc``."""

# fmt: off
GAP = (
    0.795, -0.8431, 0.3589, -0.5441, 0.3783, -1.637, 0.0458, 2.3835,
)
WIDTH = (
    0.0825, 0.131, -0.1304, -0.1215, 1.3522, -0.2983, -0.9649, 0.2443, 0.7512, -0.3347,
)
BEND = 0.078
RETRY_LOSS = (
    3.46, 1.48, -2.47,
)
