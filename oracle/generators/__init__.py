"""Seeded cases: those that kernels are made of, and those that break libraries."""

from oracle.generators.cases import generate

__all__ = ["generate"]
