"""Handling warnings safely on threads.

All threads share one list of filters. Where two ``catch_warnings`` blocks overlap, the one that
ends last restores the other's filters, permanently.
"""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Lock

_LOCK = Lock()
_SAVED_FILTERS = ExitStack()
_n_blocks = 0
_is_suppressed = ContextVar("is_suppressed", default=False)


@contextmanager
def preserve_warning_filters() -> Iterator[None]:
    """When the last of any overlapping blocks ends, restore the filters from before the first."""
    global _n_blocks
    with _LOCK:
        if not _n_blocks:
            _SAVED_FILTERS.enter_context(warnings.catch_warnings())
        _n_blocks += 1
    try:
        yield
    finally:
        with _LOCK:
            _n_blocks -= 1
            if not _n_blocks:
                _SAVED_FILTERS.close()


@contextmanager
def suppress_thread_warnings() -> Iterator[None]:
    """Ignore the warnings of this thread alone."""
    token = _is_suppressed.set(True)
    try:
        with preserve_warning_filters():
            warnings.simplefilter("ignore", _SuppressedWarning)
            yield
    finally:
        _is_suppressed.reset(token)


class _MatchWhileSuppressed(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_suppressed.get()


class _SuppressedWarning(Warning, metaclass=_MatchWhileSuppressed):
    """As a filter's category, it matches every warning of a suppressing thread, and no other."""
