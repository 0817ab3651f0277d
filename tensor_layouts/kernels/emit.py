"""A program as standalone CUDA C++, with no includes, for nvcc and NVRTC alike."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

from tensor_layouts.kernels import ir
from tensor_layouts.kernels.expressions import c_expression, c_type
from tensor_layouts.kernels.helpers import ELEMENT, helpers_for
from tensor_layouts.kernels.indexing import Value, variable
from tensor_layouts.kernels.numerics import constant_literal, elementwise

__all__ = ["cuda_source", "launcher_source"]

_LINE = 100


def _comment(text: str) -> str:
    # A backslash at the end of a line would swallow the next one.
    return "\n".join(f"// {line}".rstrip(" \\") for line in text.splitlines())


def _scalar_type(program: ir.Program) -> str:
    return "float" if program.function.work.itemsize == 4 else "double"


def _parameters(program: ir.Program, restrict: str) -> list[tuple[str, str]]:
    function = program.function
    parameters = [
        (f"const {ELEMENT[function.src.itemsize]}*{restrict}", "src"),
        (f"{ELEMENT[function.dst.itemsize]}*{restrict}", "dst"),
        *(("int", size) for size in program.sizes),
    ]
    for k, dtype in enumerate(program.scalars):
        if dtype is None:
            parameters.append((_scalar_type(program), f"scalar{k}"))
        else:
            bits = "unsigned long long" if dtype.itemsize == 8 else ELEMENT[dtype.itemsize]
            parameters.append((f"const {bits}*{restrict}", f"scalar{k}_at"))
    return parameters


def _signature(start: str, parameters: Sequence[tuple[str, str]]) -> str:
    return _wrapped(start, [f"{kind} {name}" for kind, name in parameters], ") {", "")


def _wrapped(start: str, items: Sequence[str], end: str, indent: str) -> str:
    line = f"{indent}{start}{', '.join(items)}{end}"
    if len(line) <= _LINE:
        return line
    return f"{indent}{start}\n" + ",\n".join(f"{indent}    {item}" for item in items) + end


def cuda_source(program: ir.Program) -> str:
    function = program.function
    converters = [] if function.is_identity else list(function.cuda("convert"))
    body = "\n".join(_Printer(program).statements(program.body, "  "))
    setup = [f"const int {ir.THREAD} = threadIdx.x;", f"const int {ir.BLOCK} = blockIdx.x;"]
    for name, pointer, dtype in (
        (ir.SRC_LEAD, "src", function.src),
        (ir.DST_LEAD, "dst", function.dst),
    ):
        address = f"reinterpret_cast<unsigned long long>({pointer})"
        setup.append(f"const int {name} = {address} % {ir.SECTOR_BYTES} / {dtype.itemsize};")
    setup = [line for line in setup if re.search(rf"\b{line.split()[2]}\b", body)]
    if program.shared_elements:
        element = ELEMENT[function.src.itemsize]
        setup.insert(0, f"__shared__ __align__(128) {element} tile[{program.shared_elements}];")
    if program.fill_bits is not None and "fill" in body:
        bits = "unsigned long long" if function.dst.itemsize == 8 else "unsigned"
        setup.append(f"const {bits} fill = {constant_literal(program.fill_bits, function.dst)};")
    for k, stored in enumerate(program.scalars):
        if stored is not None:
            name = f"read_{stored.name}"
            converters += elementwise(stored, function.work).cuda(name)
            cast = "__uint_as_float" if function.work.itemsize == 4 else "__longlong_as_double"
            value = f"{cast}({name}(*scalar{k}_at))"
            setup.append(f"const {_scalar_type(program)} scalar{k} = {value};")
    helpers = helpers_for(body, program.prefetch)
    bounds = f"__launch_bounds__({program.threads})"
    if program.resident_blocks:
        # Other architectures hold fewer threads, and would reject this many blocks.
        tuned = f"__launch_bounds__({program.threads}, {program.resident_blocks})"
        bounds = f"\n#if __CUDA_ARCH__ == 900\n{tuned}\n#else\n{bounds}\n#endif\n"
    else:
        bounds = f" {bounds} "
    start = f'extern "C" __global__ void{bounds}{program.name}('
    kernel = [
        _signature(start, _parameters(program, " __restrict__")),
        *(f"  {line}" for line in setup),
        body,
        "}",
    ]
    namespace = f"{program.name}_detail"
    sections = [
        _comment(program.header),
        f"namespace {namespace} {{",
        *helpers,
        *dict.fromkeys(converters),
        "\n".join(kernel),
        f"}}  // namespace {namespace}",
    ]
    return "\n\n".join(sections) + "\n"


def launcher_source(program: ir.Program) -> str:
    """A C function that launches the kernel, to follow `cuda_source` in a file for nvcc."""
    kernel = _parameters(program, "")
    own = [("const void*", "src"), ("void*", "dst"), *kernel[2:], ("cudaStream_t", "stream")]
    arguments = [f"static_cast<{kind}>({name})" for kind, name in kernel[:2]]
    arguments += [name for _, name in kernel[2:]]
    misfits = [
        f"reinterpret_cast<unsigned long long>({name}) % {alignment} != 0"
        for name, alignment in zip(("src", "dst"), program.alignments, strict=True)
        if alignment > 1
    ]
    misfits += [f"{size} < 1" for size in program.sizes]
    lines = [
        "// Queues the copy on a stream. The buffers must not overlap.",
        _signature(f'extern "C" cudaError_t launch_{program.name}(', own),
        *(f"  if ({misfit}) return cudaErrorInvalidValue;" for misfit in misfits),
        f"  const long long blocks = {c_expression(program.blocks)};",
        "  if (blocks > 0x7fffffff) return cudaErrorInvalidValue;",
        "  if (blocks == 0) return cudaSuccess;",
        f"  {program.name}_detail::{program.name}"
        f"<<<static_cast<unsigned>(blocks), {program.threads}, 0, stream>>>(",
        *textwrap.wrap(
            ", ".join(arguments) + ");", _LINE, initial_indent=" " * 6, subsequent_indent=" " * 6
        ),
        "  return cudaGetLastError();",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _comparison(a: Value, b: Value) -> str:
    def operand(value: Value) -> str:
        text = c_expression(value)
        return f"({text})" if re.search(r"[&^]", re.sub(r"\(.*\)", "", text)) else text

    constant = a if isinstance(a, int) else a.constant
    if constant == -1 or (isinstance(a, int) and a != 0):
        return f"{operand(b)} >= {operand(a + 1)}"
    if not isinstance(b, int) and b.constant:
        return f"{operand(a + (1 - b.constant))} <= {operand(b - b.constant)}"
    return f"{operand(a)} < {operand(b)}"


def _at(pointer: str, offset: Value) -> str:
    return f"&{pointer}[{c_expression(offset)}]"


def _held(body: tuple[ir.Statement, ...]) -> ir.Stage | None:
    return next((s for s in ir.walk(body) if isinstance(s, ir.Stage) and s.held), None)


class _Printer:
    def __init__(self, program: ir.Program) -> None:
        self.program, self.function = program, program.function
        self.register_bytes: dict[str, int] = {}
        self.slot, self.copies_started = "", False
        self.scalars = "".join(f", scalar{k}" for k in range(len(program.scalars)))

    def statements(self, body: Sequence[ir.Statement], indent: str) -> Iterator[str]:
        for statement in body:
            # A block that needs no braces for its loop or test may still need them for names.
            yield from self._statement(statement, indent, statement is body[-1])

    def _block(self, start: str, body: Sequence[ir.Statement], indent: str) -> Iterator[str]:
        yield f"{indent}{start}{{"
        yield from self.statements(body, indent + "  ")
        yield f"{indent}}}"

    def _statement(self, statement: ir.Statement, indent: str, last: bool) -> Iterator[str]:
        itemsize = self.function.src.itemsize
        match statement:
            case ir.Comment(text):
                yield f"{'' if len(indent) > 4 else chr(10)}{indent}// {text}"
            case ir.Let(name, value, low, high):
                kind = c_type(variable(name, low, high))
                yield f"{indent}const {kind} {name} = {c_expression(value)};"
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
                test = " && ".join(_comparison(a, b) for a, b in condition)
                *lines, close = self._block(f"if ({test}) ", body, indent)
                yield from lines
                if otherwise:
                    yield f"{close} else {{"
                    yield from self.statements(otherwise, indent + "  ")
                yield close
            case ir.Stage(shared, source, count, True):
                value = f"read<{ELEMENT[count * itemsize]}>({_at('src', source)})"
                yield _wrapped(
                    f"held[{self.slot}] = {{", [c_expression(shared), value], "};", indent
                )
            case ir.Stage(shared, source, count):
                vector, ends = ELEMENT[count * itemsize], [_at("tile", shared), _at("src", source)]
                if count > 1 and count * itemsize < 4:
                    yield _wrapped(
                        f"store<{vector}>(", [ends[0], f"load<{vector}>({ends[1]})"], ");", indent
                    )
                elif count * itemsize < 4:
                    yield f"{indent}{ends[0][1:]} = {ends[1][1:]};"
                else:
                    self.copies_started = True
                    yield _wrapped(f"copy_async<{vector}>(", ends, ");", indent)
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
            case ir.Store(offset, elements):
                size = len(elements) * self.function.dst.itemsize
                parts = self._parts(elements)
                vector = ELEMENT[size]
                if size == 8 * len(parts):
                    vector = "ulonglong2" if size == 16 else "unsigned long long"
                start = f"store<{vector}>({_at('dst', offset)}, "
                if len(parts) == 1:
                    yield _wrapped(start, parts, ");", indent)
                else:
                    yield _wrapped(start + "{", parts, "});", indent)

    def _word(self, register: str, word: int) -> str:
        return register if self.register_bytes[register] <= 4 else f"{register}.{'xyzw'[word]}"

    def _parts(self, elements: Sequence[ir.Element | None]) -> list[str]:
        """The words of a store, or for converted 8-byte elements the elements."""
        size = self.function.dst.itemsize
        loaded = [element for element in elements if element is not None]
        if not loaded:
            word = {1: "fill * 0x01010101u", 2: "fill * 0x00010001u"}.get(size, "fill")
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
