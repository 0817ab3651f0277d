"""Loads and stores in PTX, for what C++ cannot say: hints, whole vectors and predicates.

Given an ``if`` round an access, the compiler moves the access's arithmetic behind the branch too.
With a predicate instead, a thread's reads start one straight after another.
"""

from __future__ import annotations

from typing import NamedTuple

from tensor_layouts.kernels.ir.instructions import Load, Store
from tensor_layouts.kernels.ir.program import Buffer, register_kind, storage_kind
from tensor_layouts.kernels.numerics.code import Code
from tensor_layouts.kernels.render.spelling import INLINE, assembly, helper, registers, words_of_v
from tensor_layouts.kernels.render.wrapping import listed

__all__ = ["hinted_read", "predicated_load", "predicated_store", "vector_write"]

_POLICY_NOTES = {
    "evict_last": "L2 evicts these lines last, so it writes the stores back sooner and in order.",
    "evict_unchanged": "A load that names a policy need not wait to be told the default one.",
}
_INSIDE, _PREDICATE = "bool inside", '"r"(int(inside))'


class _Place(NamedTuple):
    """How a helper is told where to go."""

    space: str
    parameters: tuple[str, ...]
    setup: str
    operand: str


def _in_array(buffer: Buffer) -> _Place:
    """By an offset, since C++ allows no pointer outside the array, even an unused one."""
    array, size = f"{'const ' * (not buffer.writable)}{buffer.kind}* array", buffer.bits // 8
    if buffer.space == "shared":
        setup = f"  const unsigned address = __cvta_generic_to_shared(array) + at * {size};\n"
        return _Place("shared", (array, "int at", _INSIDE), setup, '"r"(address)')
    setup = f"  const auto address = reinterpret_cast<unsigned long long>(array) + at * {size};\n"
    return _Place("global", (array, "long long at", _INSIDE), setup, '"l"(address)')


def _data(vector: str, bits: int, first: int, mode: str = "") -> tuple[str, str, list[str]]:
    """Of a variable ``v``: its type in PTX, its registers from ``first`` on, and its operands."""
    width, constraint = (64, "l") if "long" in vector else (min(bits, 32), "r")
    count = bits // width
    operands = words_of_v(mode + constraint, count)
    if count == 1:
        return f"u{width}", f"%{first}", operands
    return f"v{count}.u{width}", registers(first, count), operands


def _under_predicate(text: str, operand: int) -> str:
    return f'{{ .reg .pred p; setp.ne.u32 p, %{operand}, 0;"\n      " @p {text} }}'


def _load(load: Load, name: str, place: _Place, plain: str, note: str) -> Code:
    vector, (space, parameters, setup, address) = storage_kind(load.bits), place
    # A register that may stay unset is in use from the kernel's start. Global reads are there.
    shared, notes = space == "shared", [note]
    kind, data, outputs = _data(vector, load.bits, 0, "+" if shared else "=")
    hints = ".L2::cache_hint" * bool(load.policy) + f".L2::{load.prefetch}B" * bool(load.prefetch)
    operands, inputs = f"{data}, [%{len(outputs)}]", [address]
    if load.prefetch:
        notes.append(
            f"L2 takes the {load.prefetch} bytes round it, for the next tile along the row."
        )
    if load.policy:
        notes.append(_POLICY_NOTES[load.policy])
        operands, inputs = f"{operands}, %{len(outputs) + 1}", [*inputs, '"l"(policy)']
        setup += (
            "  unsigned long long policy;\n"
            f'  asm("createpolicy.fractional.L2::{load.policy}.b64 %0;" : "=l"(policy));\n'
        )
    text = f"ld.{space}{hints}.{kind} {operands};"
    if _INSIDE in parameters:
        text, inputs = _under_predicate(text, len(outputs + inputs)), [*inputs, _PREDICATE]
    signature = listed(f"{INLINE} {vector} {name}<{vector}>(", parameters, ") {")
    comment = "".join(f"// {note}\n" for note in notes)
    return helper(
        f"{name}<{vector}>",
        f"{comment}template <class Vector>\n{listed(f'{INLINE} Vector {name}(', parameters, ');')}",
        f"""template <>
{signature}
#if __CUDA_ARCH__ >= 800
{setup}  {register_kind(load.bits)} v{" = {}" * shared};
  {assembly(text, outputs, inputs, fenced=shared)}
  return v;
#else
  return {plain};
#endif
}}""",
    )


def hinted_read(load: Load) -> Code:
    place = _Place("global", ("const void* from",), "", '"l"(from)')
    plain = f"*static_cast<const {storage_kind(load.bits)}*>(from)"
    note = "Reads global memory, in the order that is written here."
    return _load(load, "read", place, plain, note)


def predicated_load(load: Load, buffer: Buffer) -> Code:
    vector, name = storage_kind(load.bits), "load" if buffer.space == "shared" else "read"
    zero = f"{vector}()" if load.bits > 32 else 0
    plain = f"inside ? *reinterpret_cast<const {vector}*>(array + at) : {zero}"
    note = f"Reads {buffer.space} memory if `inside`, with no branch. Else the result is any bits."
    return _load(load, f"tl_{name}_if", _in_array(buffer), plain, note)


def vector_write(store: Store, vector: str) -> str:
    kind, data, operands = _data(vector, store.bits, 1)
    text = f"st.global.{kind} [%0], {data};"
    return f"""\
#ifdef __CUDA_ARCH__
// In PTX, because the compiler may split an assignment into one store for each word.
template <>
{INLINE} void write<{vector}>(void* to, {vector} v) {{
  {assembly(text, [], ['"l"(to)', *operands], fenced=store.ordered)}
}}
#endif"""


def predicated_store(store: Store, vector: str, buffer: Buffer) -> Code:
    space, parameters, setup, address = _in_array(buffer)
    name, given = f"tl_{'store' if space == 'shared' else 'write'}_if", "v"
    if store.bits < 32:
        given, setup = "narrow", f"{setup}  const unsigned v = narrow;\n"
    kind, data, operands = _data(vector, store.bits, 2)
    signature = listed(
        f"{INLINE} void {name}<{vector}>(", [*parameters, f"{vector} {given}"], ") {"
    )
    text = _under_predicate(f"st.{space}.{kind} [%0], {data};", 1)
    return helper(
        f"{name}<{vector}>",
        f"""// Writes {space} memory if `inside`, with no branch.
template <class Vector>
{listed(f"{INLINE} void {name}(", [*parameters, "Vector v"], ");")}""",
        f"""template <>
{signature}
#ifdef __CUDA_ARCH__
{setup}  {assembly(text, [], [address, _PREDICATE, *operands], fenced=space == "shared")}
#else
  if (inside) *reinterpret_cast<{vector}*>(array + at) = {given};
#endif
}}""",
    )
