"""The ``sksurvurc`` command."""

from sksurvurc.cli._app import app

__all__ = ["app"]
