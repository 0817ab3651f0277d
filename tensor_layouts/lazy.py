"""Names of a package that load on first use, which keeps its import short."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

__all__ = ["keep_for_pickles", "load_on_first_use"]


def load_on_first_use(
    namespace: dict[str, Any], homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's ``__getattr__`` and ``__dir__``, given the module that defines each name.

    Homes are named from `tensor_layouts` down. A submodule is its own home.
    """

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        home = importlib.import_module(f"tensor_layouts.{homes[name]}")
        is_submodule = home.__name__ == f"{namespace['__name__']}.{name}"
        namespace[name] = home if is_submodule else getattr(home, name)
        return namespace[name]

    return load, lambda: sorted({*namespace, *homes})


def keep_for_pickles(former: str, homes: Mapping[str, str]) -> None:
    """Stand in for a module that is gone, since a pickle finds its class by the module's name."""
    module = sys.modules[f"tensor_layouts.{former}"] = ModuleType(f"tensor_layouts.{former}")
    vars(module)["__getattr__"] = load_on_first_use(vars(module), homes)[0]
