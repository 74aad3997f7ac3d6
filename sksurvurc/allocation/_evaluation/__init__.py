"""Evaluation of either estimator: closed loops, sweeps, campaigns and back-tests."""
