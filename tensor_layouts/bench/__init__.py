"""The benchmark behind ``tensor-layouts bench``."""

__all__: list[str] = []
