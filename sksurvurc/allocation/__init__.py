"""How many channel uses does the next packet need?"""

from sksurvurc.allocation._adapter import LinkAdapter
from sksurvurc.allocation._allocator import FBLResourceAllocator
from sksurvurc.allocation._evaluation._back_test import BackTest, back_test
from sksurvurc.allocation._evaluation._campaign import run_campaign
from sksurvurc.allocation._evaluation._closed_loop import ClosedLoop, close_loop
from sksurvurc.allocation._evaluation._sweep import target_sweep
from sksurvurc.allocation._stream import AdapterStream, AllocationStream
from sksurvurc.metrics import AllocationReport

__all__ = [
    "AdapterStream",
    "AllocationReport",
    "AllocationStream",
    "BackTest",
    "ClosedLoop",
    "FBLResourceAllocator",
    "LinkAdapter",
    "back_test",
    "close_loop",
    "run_campaign",
    "target_sweep",
]
