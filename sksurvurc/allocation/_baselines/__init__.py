"""Policies that use a point forecast of the SINR in place of its distribution."""
