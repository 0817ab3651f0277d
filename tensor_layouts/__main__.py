"""``python -m tensor_layouts`` is the ``tensor-layouts`` command."""

import sys

from tensor_layouts.cli import main

__all__: list[str] = []

if __name__ == "__main__":
    sys.exit(main())
