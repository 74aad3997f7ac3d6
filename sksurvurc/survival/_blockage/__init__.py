"""Reliable durations from the live signal."""
