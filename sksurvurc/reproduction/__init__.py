"""The experiments of both papers, run on the public estimators and compared with the defaults.

Only this package contains non-causal forecasts, and they are labelled as such.
"""

from sksurvurc.reproduction._run import NAMES, Result, reproduce

__all__ = ["NAMES", "Result", "reproduce"]
