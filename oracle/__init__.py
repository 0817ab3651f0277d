"""Ask CuTe C++ for its answers, and judge layout libraries against them (docs/oracle.md)."""

__all__: list[str] = []
