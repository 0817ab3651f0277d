"""Layouts and what they are made of. Import the public names from ``tensor_layouts``."""

__all__: list[str] = []
