"""A program as standalone CUDA C++, with no includes, for nvcc and NVRTC alike."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from tensor_layouts.kernels import ir
from tensor_layouts.kernels.expressions import c_expression, c_less, c_type, with_quick_division
from tensor_layouts.kernels.helpers import ELEMENT, helpers_for
from tensor_layouts.kernels.indexing import Value, bounds, variable
from tensor_layouts.kernels.numerics import constant_literal, elementwise
from tensor_layouts.kernels.wrapping import comment, folded, listed

__all__ = ["cuda_source", "launcher_source"]


def _scalar_type(program: ir.Program) -> str:
    return "float" if program.function.work.itemsize == 4 else "double"


def _parameters(program: ir.Program) -> list[tuple[str, str]]:
    function = program.function
    parameters = [
        (f"const {ELEMENT[function.src.itemsize]}*", "src"),
        (f"{ELEMENT[function.dst.itemsize]}*", "dst"),
        *(("int", size) for size in program.sizes),
    ]
    for k, dtype in enumerate(program.scalars):
        if dtype is None:
            parameters.append((_scalar_type(program), f"scalar{k}"))
        else:
            bits = "unsigned long long" if dtype.itemsize == 8 else ELEMENT[dtype.itemsize]
            parameters.append((f"const {bits}*", f"scalar{k}_at"))
    return parameters


def _signature(start: str, parameters: Sequence[tuple[str, str]]) -> str:
    return listed(start, [f"{kind} {name}" for kind, name in parameters], ") {")


def _folded(lines: Sequence[str]) -> str:
    return "\n".join(folded(line) for line in "\n".join(lines).split("\n"))


def _setup(program: ir.Program, prelude: Sequence[ir.Statement], used: set[str]) -> Iterator[str]:
    """The definitions of what the body takes for granted."""
    src, dst = program.function.src, program.function.dst
    if program.shared_elements:
        yield f"__shared__ __align__(128) {ELEMENT[src.itemsize]} tile[{program.shared_elements}];"
    for name, builtin in ((ir.THREAD, "threadIdx.x"), (ir.BLOCK, "blockIdx.x")):
        if name in used:
            yield f"const int {name} = {builtin};"
    for name, pointer, dtype in ((ir.SRC_LEAD, "src", src), (ir.DST_LEAD, "dst", dst)):
        if name in used:
            lead = f"reinterpret_cast<unsigned long long>({pointer}) % {ir.SECTOR_BYTES}"
            yield f"const int {name} = {lead}{f' / {dtype.itemsize}' * (dtype.itemsize > 1)};"
    if program.fill_bits is not None and _stores(program, filling=True):
        bits = "unsigned long long" if dst.itemsize == 8 else "unsigned"
        yield f"const {bits} fill = {constant_literal(program.fill_bits, dst)};"
    yield from _Printer(program).statements(prelude, "")
    yield "await_previous_kernel();"
    cast = "__uint_as_float" if program.function.work.itemsize == 4 else "__longlong_as_double"
    for k, stored in enumerate(program.scalars):
        if stored is not None and _stores(program, filling=False):
            value = f"{cast}(convert_{stored.name}(*scalar{k}_at))"
            yield f"const {_scalar_type(program)} scalar{k} = {value};"


def _stores(program: ir.Program, *, filling: bool) -> bool:
    stores = (statement for statement in ir.walk(program.body) if isinstance(statement, ir.Store))
    return any((store.elements[0] is None) == filling for store in stores)


def _converters(program: ir.Program) -> list[str]:
    function = program.function
    if function.is_identity or not _stores(program, filling=False):
        return []
    converters = list(function.cuda("convert"))
    for stored in filter(None, program.scalars):
        converters += elementwise(stored, function.work).cuda(f"convert_{stored.name}")
    return list(dict.fromkeys(converters))


def _launch_bounds(program: ir.Program) -> str:
    plain = f"__launch_bounds__({program.threads})"
    if not program.resident_blocks:
        return f" {plain} "
    tuned = f"__launch_bounds__({program.threads}, {program.resident_blocks})"
    reason = "// Other architectures may not hold this many blocks at once."
    return f"\n#if __CUDA_ARCH__ == 900  {reason}\n{tuned}\n#else\n{plain}\n#endif\n"


def cuda_source(program: ir.Program) -> str:
    statements, used = ir.pruned(program.body)
    body = list(_Printer(program).statements(statements, "  "))
    prelude, used_early = ir.pruned(program.prelude)
    setup = [textwrap.indent(line, "  ") for line in _setup(program, prelude, used | used_early)]
    start = f'extern "C" __global__ void{_launch_bounds(program)}'
    before, newline, rest = start.rpartition("\n")
    signature = _signature(f"{rest}{program.name}(", _parameters(program))
    namespace = f"{program.name}_detail"
    sections = [
        comment(program.header),
        f"namespace {namespace} {{",
        *helpers_for("\n".join([*setup, *body]), program.prefetch),
        *_converters(program),
        before + newline + _folded([signature, *setup, *body, "}"]),
        f"}}  // namespace {namespace}",
        f"using {namespace}::{program.name};",
    ]
    return "\n\n".join(sections) + "\n"


def launcher_source(program: ir.Program) -> str:
    """A C function that launches the kernel, to follow `cuda_source` in a file for nvcc."""
    kernel = _parameters(program)
    own = [("const void*", "src"), ("void*", "dst"), *kernel[2:], ("cudaStream_t", "stream")]
    arguments = [f"static_cast<{kind}>({name})" for kind, name in kernel[:2]]
    arguments += [name for _, name in kernel[2:]]
    misfits = [
        f"reinterpret_cast<unsigned long long>({name}) % {alignment} != 0"
        for name, alignment in zip(("src", "dst"), program.alignments, strict=True)
        if alignment > 1
    ]
    if program.sizes:
        misfits.append(" || ".join(f"{size} < 1" for size in program.sizes))
    lines = [
        "// Queues the copy on a stream. The buffers must not overlap.",
        _signature(f'extern "C" cudaError_t launch_{program.name}(', own),
        *(f"  if ({misfit}) return cudaErrorInvalidValue;" for misfit in misfits),
    ]
    blocks = c_expression(program.blocks)
    if not isinstance(program.blocks, int):
        lines.append(f"  const long long blocks = {blocks};")
        lines.append("  if (blocks > 0x7fffffff) return cudaErrorInvalidValue;")
        if bounds(program.blocks)[0] < 1:
            lines.append("  if (blocks == 0) return cudaSuccess;")
        blocks = "static_cast<unsigned>(blocks)"
    if program.blocks == 0:
        return _folded([*lines, "  return cudaSuccess;  // There is nothing to copy.", "}\n"])
    # Qualified, because a parameter may have the kernel's name.
    launch = f"::{program.name}<<<{blocks}, {program.threads}, 0, stream>>>("
    lines += [listed(launch, arguments, ");", "  "), "  return cudaGetLastError();"]
    return _folded([*lines, "}\n"])


def _text(value: Value) -> str:
    return c_expression(with_quick_division(value))


def _at(pointer: str, offset: Value) -> str:
    return f"&{pointer}[{_text(offset)}]"


def _held(body: tuple[ir.Statement, ...]) -> ir.Stage | None:
    return next((s for s in ir.walk(body) if isinstance(s, ir.Stage) and s.held), None)


class _Printer:
    def __init__(self, program: ir.Program) -> None:
        self.program, self.function = program, program.function
        self.register_bytes: dict[str, int] = {}
        self.slot, self.copies_started = "", False
        self.scalars = "".join(f", scalar{k}" for k in range(len(program.scalars)))

    def statements(self, body: Sequence[ir.Statement], indent: str) -> Iterator[str]:
        for position, statement in enumerate(body):
            if position and isinstance(statement, ir.Comment):
                yield ""
            # A block that needs no braces for its loop or test may still need them for names.
            yield from self._statement(statement, indent, position == len(body) - 1)

    def _block(self, start: str, body: Sequence[ir.Statement], indent: str) -> Iterator[str]:
        yield f"{indent}{start}{{"
        yield from self.statements(body, indent + "  ")
        yield f"{indent}}}"

    def _statement(self, statement: ir.Statement, indent: str, last: bool) -> Iterator[str]:
        itemsize = self.function.src.itemsize
        match statement:
            case ir.Comment(text):
                yield f"{indent}// {text}"
            case ir.Let(name, value, low, high, opaque):
                kind, text = c_type(variable(name, low, high)), _text(value)
                text = f"opaque({text})" if opaque and kind == "int" else text
                yield f"{indent}const {kind} {name} = {text};"
            case ir.For(name, count, body, _) if not self.slot and (held := _held(body)):
                self.slot = name if count > 1 else "0"
                yield f"{indent}Held<{ELEMENT[held.count * itemsize]}> held[{count}];"
                yield from self._statement(statement, indent, last)
                yield f"{indent}#pragma unroll"
                yield f"{indent}for (int k = 0; k < {count}; ++k) {{"
                yield f"{indent}  if (held[k].to >= 0) store(&tile[held[k].to], held[k].value);"
                yield f"{indent}}}"
                self.slot = ""
            case ir.For(_, 1, body, _) | ir.If((), body, _):
                yield from self.statements(body, indent) if last else self._block("", body, indent)
            case ir.For(name, count, body, unroll):
                yield f"{indent}#pragma unroll{'' if unroll is True else f' {max(unroll, 1)}'}"
                start = f"for (int {name} = 0; {name} < {count}; ++{name}) "
                yield from self._block(start, body, indent)
            case ir.If(condition, body, otherwise):
                test = " && ".join(c_less(*map(with_quick_division, pair)) for pair in condition)
                *lines, close = self._block(f"if ({test}) ", body, indent)
                yield from lines
                if otherwise:
                    yield f"{close} else {{"
                    yield from self.statements(otherwise, indent + "  ")
                yield close
            case ir.Stage(shared, source, count, True):
                read = f"read<{ELEMENT[count * itemsize]}>({_at('src', source)})"
                yield listed(f"held[{self.slot}] = {{", [_text(shared), read], "};", indent)
            case ir.Stage(shared, source, count):
                vector, ends = ELEMENT[count * itemsize], [_at("tile", shared), _at("src", source)]
                if count > 1 and count * itemsize < 4:
                    yield listed(
                        f"store<{vector}>(", [ends[0], f"load<{vector}>({ends[1]})"], ");", indent
                    )
                elif count * itemsize < 4:
                    yield f"{indent}{ends[0][1:]} = {ends[1][1:]};"
                else:
                    self.copies_started = True
                    yield listed(f"copy_async<{vector}>(", ends, ");", indent)
            case ir.Barrier():
                if self.copies_started:
                    yield f"{indent}await_copies();"
                yield f"{indent}__syncthreads();"
            case ir.Load(register, space, offset, count):
                size = self.register_bytes[register] = count * itemsize
                place = _at(space, offset)
                text = place[1:] if count == 1 else f"load<{ELEMENT[size]}>({place})"
                if space == "src":
                    text = f"read<{ELEMENT[size]}>({place})"
                yield f"{indent}const {ELEMENT[max(size, 4)]} {register} = {text};"
            case ir.Prefetch(offset):
                yield f"{indent}prefetch({_at('src', offset)});"
            case ir.Store(offset, elements):
                size = len(elements) * self.function.dst.itemsize
                parts = self._parts(elements)
                vector = ELEMENT[size]
                if size == 8 * len(parts):
                    vector = "ulonglong2" if size == 16 else "unsigned long long"
                start = f"write<{vector}>({_at('dst', offset)}, "
                if len(parts) == 1:
                    yield listed(start, parts, ");", indent)
                else:
                    yield listed(start + "{", parts, "});", indent)

    def _word(self, register: str, word: int) -> str:
        return register if self.register_bytes[register] <= 4 else f"{register}.{'xyzw'[word]}"

    def _parts(self, elements: Sequence[ir.Element | None]) -> list[str]:
        """The words of a store, or for converted 8-byte elements the elements."""
        size = self.function.dst.itemsize
        loaded = [element for element in elements if element is not None]
        if not loaded:
            copies = min(len(elements), max(4 // size, 1))
            repeat = f"{1:0{2 * size}x}" * copies
            word = "fill" if copies == 1 else f"fill * 0x{repeat}u"
            return [word] * max(len(elements) * min(size, 4) // 4, 1)
        per_word = max(4 // size, 1)
        groups = [loaded[k : k + per_word] for k in range(0, len(loaded), per_word)]
        if not self.function.is_identity:
            return [self._converted(group) for group in groups]
        if size < 4:
            return [self._packed(group) for group in groups]
        words = size // 4
        return [self._word(name, k * words + word) for name, k in loaded for word in range(words)]

    def _packed(self, group: Sequence[ir.Element]) -> str:
        per_word = 4 // self.function.src.itemsize
        words = [self._word(register, k // per_word) for register, k in group]
        places = [k % per_word for _, k in group]
        if len(set(words)) == 1 and places == list(range(len(group))):
            return words[0]
        repeat = per_word // len(group)
        helper = "halves" if per_word == 2 else "bytes"
        return f"{helper}<{', '.join(map(str, places * repeat))}>({', '.join(words * repeat)})"

    def _bits(self, element: ir.Element) -> str:
        (register, k), size = element, self.function.src.itemsize
        if size == 8:
            return f"joined({self._word(register, 2 * k)}, {self._word(register, 2 * k + 1)})"
        word, shift = self._word(register, k * size // 4), k * size % 4 * 8
        text = f"{word} >> {shift}" if shift else word
        topmost = shift + 8 * size == 8 * min(self.register_bytes[register], 4)
        return text if topmost else f"{text} & {(1 << 8 * size) - 1:#x}"

    def _converted(self, group: Sequence[ir.Element]) -> str:
        if len(group) == 4:
            return f"halves<0, 0>({self._converted(group[:2])}, {self._converted(group[2:])})"
        name = "convert" if len(group) == 1 else "convert_pair"
        return f"{name}({', '.join(map(self._bits, group))}{self.scalars})"
