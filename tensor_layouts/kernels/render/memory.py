"""Spellings of the instructions that touch memory, and of those that wait for them."""

from __future__ import annotations

from tensor_layouts.kernels.ir import instructions as ops
from tensor_layouts.kernels.ir.index import split_constant
from tensor_layouts.kernels.ir.program import (
    DOUBLE_WORD,
    Address,
    Expression,
    kind_of,
    register_kind,
    storage_kind,
)
from tensor_layouts.kernels.numerics.code import Code, code
from tensor_layouts.kernels.render.accesses import (
    hinted_read,
    predicated_load,
    predicated_store,
    vector_write,
)
from tensor_layouts.kernels.render.spelling import (
    INLINE,
    Arguments,
    assembly,
    called,
    helper,
    registers,
    shared_address,
    spell,
    words_of_v,
)

__all__: list[str] = []

_LOAD = f"""template <class Vector, class Element>
{INLINE} Vector load(const Element* from) {{
  return *reinterpret_cast<const Vector*>(from);
}}"""

_LOAD_OR_ZERO = f"""template <class Vector, class Element>
{INLINE} Vector load(const Element* from, bool inside) {{
  Vector value = {{}};
  if (inside) value = *reinterpret_cast<const Vector*>(from);
  return value;
}}"""

_STORE = f"""template <class Vector, class Element>
{INLINE} void store(Element* to, Vector value) {{
  *reinterpret_cast<Vector*>(to) = value;
}}"""

_WRITE = f"""// Writes global memory.
template <class Vector>
{INLINE} void write(void* to, Vector v) {{
  *static_cast<Vector*>(to) = v;
}}"""

_LOAD_NIBBLE = f"""// The low or the high half of a byte.
{INLINE} unsigned tl_load_nibble(const void* from, int high) {{
  return *static_cast<const unsigned char*>(from) >> 4 * high & 0xf;
}}"""

_STORE_NIBBLE = f"""\
// Sets half a byte. Atomically, since another thread may be setting the other half.
{INLINE} void tl_store_nibble(void* to, int high, unsigned value) {{
  const int byte = reinterpret_cast<unsigned long long>(to) % 4, shift = 8 * byte + 4 * high;
  unsigned* const word = reinterpret_cast<unsigned*>(static_cast<char*>(to) - byte);
  atomicAnd(word, ~(0xfu << shift));
  atomicOr(word, (value & 0xf) << shift);
}}"""

_LOOK_UP = f"""// The index there, or -1 if it does not lie in 0..limit - 1.
template <class Index>
{INLINE} long long tl_look_up(const Index* at, long long limit, bool exists) {{
  const long long index = exists ? *at : -1;
  return index >= 0 && index < limit ? index : -1;
}}"""

_KEEP_ORDER = f"""\
// To save registers, the compiler would put a store among the reads, and the later ones would wait.
{INLINE} void tl_keep_order() {{
#ifdef __CUDA_ARCH__
  __syncwarp();
#endif
}}"""

_AWAIT_COPIES = f"""{INLINE} void await_copies() {{
#if __CUDA_ARCH__ >= 800
  {assembly("cp.async.wait_all;")}
#endif
}}"""

_AWAIT_PREVIOUS_KERNEL = f"""\
// Lets a launch with programmatic stream serialization start while the kernel before it ends.
// No pointer is __restrict__, because read-only loads may be moved above this.
{INLINE} void await_previous_kernel() {{
#if __CUDA_ARCH__ >= 900
  {assembly("griddepcontrol.wait;")}
  asm volatile("griddepcontrol.launch_dependents;");  // The next one still waits for this to end.
#endif
}}"""


def _half(arguments: Arguments) -> Code:
    return arguments.printed(arguments.address.offset % 2)


def _predicated_place(arguments: Arguments) -> tuple[Code, ...]:
    """A constant that is added in 64 bits becomes a part of the instruction."""
    buffer, offset = arguments.address.buffer, arguments.address.offset
    near = split_constant(offset)[1] if buffer.space == "global" else 0
    at = code(f"{{}} + {near}LL" if near > 0 else "{}", arguments.printed(offset - max(near, 0)))
    return Code(buffer.name), at, Code(arguments.predicate)


def _element(arguments: Arguments, kind: str) -> Code | None:
    """The array's own element, if that is what is moved."""
    at = arguments.printed(arguments.address)
    return at._replace(text=at.text[1:]) if arguments.address.buffer.kind == kind else None


@spell.register
def _(instruction: ops.Load, arguments: Arguments) -> Code:
    vector, (at, *test) = storage_kind(instruction.bits), arguments.texts
    if instruction.bits < 8:
        nibble = called(helper("tl_load_nibble", _LOAD_NIBBLE), at, _half(arguments))
        return code("({} ? {} : 0)", *test, nibble) if test else nibble
    if arguments.predicate:
        load = predicated_load(instruction, arguments.address.buffer)
        return called(load, *_predicated_place(arguments))
    if test:
        return called(helper(f"load<{vector}>", _LOAD_OR_ZERO), at, *test)
    if instruction.ordered or instruction.policy or instruction.prefetch:
        return called(hinted_read(instruction), at)
    return _element(arguments, vector) or called(helper(f"load<{vector}>", _LOAD), at)


def _braced(pieces: list[Code]) -> Code:
    fields = ", ".join("{}" for _ in pieces)
    return code(f"{{{{{fields}}}}}", *pieces) if len(pieces) > 1 else pieces[0]


@spell.register
def _(instruction: ops.Store, arguments: Arguments) -> Code:
    bits, (to, *pieces) = instruction.bits, arguments.texts
    if bits < 8:
        return called(helper("tl_store_nibble", _STORE_NIBBLE), to, _half(arguments), *pieces)
    vector = storage_kind(bits)
    if kind_of(arguments.given[1]) == DOUBLE_WORD:
        vector = "ulonglong2" if bits == 128 else DOUBLE_WORD
    if arguments.predicate:
        store = predicated_store(instruction, vector, arguments.address.buffer)
        return called(store, *_predicated_place(arguments), _braced(pieces))
    if arguments.address.buffer.space == "shared":
        if len(pieces) == 1 and (element := _element(arguments, vector)):
            return code("{} = {}", element, *pieces)
        return called(helper(f"store<{vector}>", _STORE), to, _braced(pieces))
    definitions = [_WRITE]
    if vector[-1] in "24":
        definitions.append(vector_write(instruction, vector))
    return called(helper(f"write<{vector}>", *definitions), to, _braced(pieces))


@spell.register
def _(instruction: ops.LookUp, arguments: Arguments) -> Code:
    return called(helper("tl_look_up", _LOOK_UP), *arguments.texts)


@spell.register
def _(instruction: ops.AtomicMax, arguments: Arguments) -> Code:
    return called("atomicMax", *arguments.texts)


@spell.register
def _(instruction: ops.Prefetch, arguments: Arguments) -> Code:
    text = f"prefetch.global.L2{'::evict_last' * instruction.evict_last} [%0];"
    definition = f"""{INLINE} void prefetch(const void* from) {{
#if __CUDA_ARCH__ >= 900
  {assembly(text, [], ['"l"(from)'], fenced=False)}
#endif
}}"""
    return called(helper("prefetch", definition), *arguments.texts)


@spell.register
def _(instruction: ops.Release, arguments: Arguments) -> Code:
    text = "applypriority.global.L2::evict_normal [%0], 128;"
    definition = f"""// Takes evict_last back from a line, so that it does not stay in L2.
{INLINE} void tl_release(const void* at) {{
#if __CUDA_ARCH__ >= 800
  const unsigned long long line = reinterpret_cast<unsigned long long>(at) & ~127ull;
  {assembly(text, [], ['"l"(line)'], fenced=False)}
#endif
}}"""
    return called(helper("tl_release", definition), *arguments.texts)


@spell.register
def _(instruction: ops.AwaitPreviousKernel, arguments: Arguments) -> Code:
    return called(helper("await_previous_kernel", _AWAIT_PREVIOUS_KERNEL))


@spell.register
def _(instruction: ops.KeepOrder, arguments: Arguments) -> Code:
    return called(helper("tl_keep_order", _KEEP_ORDER))


@spell.register
def _(instruction: ops.Barrier, arguments: Arguments) -> Code:
    return called("__syncthreads")


@spell.register
def _(instruction: ops.CopyAsync, arguments: Arguments) -> Code:
    vector, count = storage_kind(instruction.bits), instruction.bits // 8
    guarded = len(arguments.given) > 2
    head = f"(void* to, const void* from{', bool inside' * guarded})"
    text = f"cp.async.c{'g' if instruction.skips_l1 else 'a'}.shared.global [%0], [%1], {count}"
    inputs, value = ['"r"(address)', '"l"(from)'], f"*static_cast<const {vector}*>(from)"
    comment = "// Starts a copy from global to shared memory that passes through no register.\n"
    if guarded:
        comment += "// It reads as many bytes as its last operand says, and the rest are zeros.\n"
        text, value = f"{text}, %2", f"inside ? {value} : {vector}()"
        inputs.append(f'"r"(inside ? {count} : 0)')
    definition = f"""template <>
{INLINE} void copy_async<{vector}>{head} {{
#if __CUDA_ARCH__ >= 800
  {shared_address("to")}
  {assembly(f"{text};", [], inputs)}
#else
  *static_cast<{vector}*>(to) = {value};
#endif
}}"""
    declaration = f"{comment}template <class Vector>\n{INLINE} void copy_async{head};"
    return called(helper(f"copy_async<{vector}>", declaration, definition), *arguments.texts)


@spell.register
def _(instruction: ops.AwaitCopies, arguments: Arguments) -> Code:
    return called(helper("await_copies", _AWAIT_COPIES))


def _matrix_opcode(stem: str, instruction: ops.LoadMatrices | ops.StoreMatrices) -> tuple[str, str]:
    """A helper's name, and its instruction."""
    shape = f"x{instruction.count}{'.trans' * instruction.transposed}"
    return f"tl_{stem}_{shape.replace('.', '_')}", f"{stem}.sync.aligned.m8n8.{shape}.shared.b16"


@spell.register
def _(instruction: ops.LoadMatrices, arguments: Arguments) -> Code:
    (name, opcode), count = _matrix_opcode("ldmatrix", instruction), instruction.count
    text = f"{opcode} {registers(0, count)}, [%{count}];"
    definition = f"""{INLINE} {instruction.kind} {name}(const void* from) {{
  {shared_address("from")}
  {instruction.kind} v;
  {assembly(text, words_of_v("=r", count), ['"r"(address)'])}
  return v;
}}"""
    return called(helper(name, definition), *arguments.texts)


@spell.register
def _(instruction: ops.StoreMatrices, arguments: Arguments) -> Code:
    (name, opcode), count = _matrix_opcode("stmatrix", instruction), instruction.count
    text = f"{opcode} [%0], {registers(1, count)};"
    definition = f"""{INLINE} void {name}(void* to, {register_kind(32 * count)} v) {{
  {shared_address("to")}
  {assembly(text, [], ['"r"(address)', *words_of_v("r", count)])}
}}"""
    to, *words = arguments.texts
    return called(helper(name, definition), to, _braced(words))


@spell.register
def _(instruction: ops.ExpectBytes, arguments: Arguments) -> Code:
    text = "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
    definition = f"""// Arrives at a barrier, whose phase must then also see this many bytes land.
{INLINE} void tl_expect_bytes(unsigned long long* barrier, unsigned count) {{
  {shared_address("barrier", "signal")}
  {assembly(text, [], ['"r"(signal)', '"r"(count)'])}
}}"""
    expect = helper("tl_expect_bytes", definition)
    return called(expect, *arguments.texts, Code(str(instruction.count)))


def _box(coordinates: tuple[Expression, ...]) -> tuple[str, str, list[str]]:
    """The parameters that place a TMA box, its operand, and the inputs up to those."""
    names = [f"c{k}" for k in range(len(coordinates))]
    inputs = ['"l"(&map)', *(f'"r"({name})' for name in ("address", *names))]
    return ", ".join(f"int {name}" for name in names), f"[%0, {registers(2, len(names))}]", inputs


@spell.register
def _(instruction: ops.TensorLoad, arguments: Arguments) -> Code:
    multicast = instruction.multicast
    rank = len(arguments.given) - 3 - multicast
    parameters, box, inputs = _box(arguments.given[3 : 3 + rank])
    parameters += ", unsigned short blocks" * multicast
    inputs += ['"r"(signal)', *['"h"(blocks)'] * multicast]

    def load(space: str) -> str:
        opcode = f"cp.async.bulk.tensor.{rank}d.shared::{space}.global.mbarrier::complete_tx::bytes"
        rest = f" [%1], {box}, [%{rank + 2}]"
        rest = f".multicast::cluster{rest}, %{rank + 3}" if multicast else rest
        return assembly(f'{opcode}"\n      "{rest};', [], inputs)

    body = f"""\
#if __CUDA_ARCH__ >= 1200  // There, the form for clusters is a call into the driver.
  {load("cta")}
#else
  {load("cluster")}
#endif"""
    definition = f"""template <class Map>
{INLINE} void tl_load_box(
    void* to, const Map& map, unsigned long long* barrier, {parameters}) {{
  {shared_address("to")}
  {shared_address("barrier", "signal")}
{f"  {load('cluster')}" if multicast else body}
}}"""
    return called(helper("tl_load_box", definition), *arguments.texts)


@spell.register
def _(instruction: ops.TensorStore, arguments: Arguments) -> Code:
    assert isinstance(arguments.given[0], Address)
    parameters, box, inputs = _box(arguments.given[2:])
    kind, how = (".reduce", f".{instruction.reduce}") if instruction.reduce else ("", "")
    rank = len(arguments.given) - 2
    opcode = f"cp{kind}.async.bulk.tensor.{rank}d.global.shared::cta{how}.bulk_group"
    definition = f"""template <class Map>
{INLINE} void tl_store_box(
    const void* from, const Map& map, {parameters}) {{
  {shared_address("from")}
  {assembly(f"{opcode} {box}, [%1];", [], inputs)}
}}"""
    return called(helper("tl_store_box", definition), *arguments.texts)


@spell.register
def _(instruction: ops.CommitTensorStores, arguments: Arguments) -> Code:
    body = assembly("cp.async.bulk.commit_group;")
    return called(helper("tl_commit_boxes", f"{INLINE} void tl_commit_boxes() {{\n  {body}\n}}"))
