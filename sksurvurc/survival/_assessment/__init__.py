"""One call from a trace to a reliable duration, with its validation and diagnostics."""
