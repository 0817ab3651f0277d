"""The layout algebra. Import the public names from ``tensor_layouts``."""

__all__: list[str] = []
