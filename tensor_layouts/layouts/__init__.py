"""The import paths of Meta's tensor-layouts. Nothing inside the package imports these."""

from tensor_layouts.layouts import algebra, core, expr
from tensor_layouts.layouts.algebra import *  # noqa: F403
from tensor_layouts.layouts.core import *  # noqa: F403
from tensor_layouts.layouts.expr import *  # noqa: F403

__all__: list[str] = []
__all__ += core.__all__
__all__ += expr.__all__
__all__ += algebra.__all__
