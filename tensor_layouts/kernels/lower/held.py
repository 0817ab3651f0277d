"""Chunks that wait in a thread's registers, so that all its reads start before any store."""

from __future__ import annotations

from tensor_layouts.kernels.ir.index import Value, less
from tensor_layouts.kernels.ir.instructions import KeepOrder, Store
from tensor_layouts.kernels.ir.program import Address, Slot, register_kind
from tensor_layouts.kernels.lower.context import Context
from tensor_layouts.kernels.plan.routes import Route

__all__ = ["HeldChunks"]


class HeldChunks:
    def __init__(self, context: Context, route: Route) -> None:
        self.context, self.route, code = context, route, context.code
        self.bits = route.vector * route.operand.bits
        code.comment("A thread starts all its reads before it stores any.")
        self.chunks = code.declare(
            "held", register_kind(self.bits), max(self.bits, 32), route.steps
        )
        self.places = code.declare("held_at", "int", 32, route.steps)
        self.present = code.declare("is_held", "int", 32, route.steps, initial=0)
        self._depth, self._may_lack = code.tests_around, False

    def read(self, step: Value, shared: Value, source: Value) -> None:
        code, route = self.context.code, self.route
        self._may_lack = code.tests_around > self._depth
        if self._may_lack:
            code.assign(self.present, step, 1)
        code.assign(self.places, step, shared)
        code.assign(self.chunks, step, self.context.read(route.operand, source, route.vector))

    def store(self, *, predicated: bool) -> None:
        code, steps = self.context.code, self.route.steps
        if predicated and steps > 1:
            code.do(KeepOrder())
        with code.loop("step", steps) as step:
            exists = code.integer("exists", Slot(self.present, step), 0, 1) if self._may_lack else 1
            with code.when(less(0, exists), predicated=predicated):
                to = code.integer("to", Slot(self.places, step), 0, self.route.shared_size - 1)
                code.do(Store(self.bits), Address(self.context.tile, to), Slot(self.chunks, step))
