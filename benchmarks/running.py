"""Running one benchmark as asv would, but in this process."""

import warnings
from importlib import import_module

METHOD_PREFIXES = ("time_", "track_", "peakmem_")


def import_benchmark_class(name):
    module, _, class_name = name.partition(".")
    return getattr(import_module(f"{__package__}.{module}"), class_name)


def list_methods(benchmark_class, prefixes=METHOD_PREFIXES):
    return [name for name in dir(benchmark_class) if name.startswith(prefixes)]


def get_first_params(benchmark_class):
    params = getattr(benchmark_class, "params", ())
    if params and not isinstance(params[0], list | tuple):
        params = [params]
    return [choices[0] for choices in params]


def run_benchmark(benchmark_class, params, prefixes=METHOD_PREFIXES):
    """Return the result of each method. As in asv, NotImplementedError means skipped."""
    benchmark = benchmark_class()
    # surpyval leaves a warning filter behind, on which scikit-learn's Parallel fails.
    with warnings.catch_warnings():
        if hasattr(benchmark, "setup_cache"):
            params = (benchmark.setup_cache(), *params)
        if hasattr(benchmark, "setup"):
            benchmark.setup(*params)
        try:
            methods = list_methods(benchmark_class, prefixes)
            return [getattr(benchmark, name)(*params) for name in methods]
        finally:
            if hasattr(benchmark, "teardown"):
                benchmark.teardown(*params)
