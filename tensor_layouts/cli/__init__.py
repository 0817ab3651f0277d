"""The ``tensor-layouts`` command."""

from tensor_layouts.cli.app import main

__all__ = ["main"]
