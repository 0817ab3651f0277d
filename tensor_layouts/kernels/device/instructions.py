"""The instruction behind each copy atom, wrapped in a C++ function called ``move``."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from tensor_layouts.atoms import CopyAtom
from tensor_layouts.errors import LayoutError
from tensor_layouts.kernels.device.text import INLINE, call
from tensor_layouts.kernels.helpers import ELEMENT

__all__ = ["Instruction", "instruction_of", "move_source"]

WORD_BYTES = 4

Kind = Literal["plain", "cp.async", "ldmatrix", "stmatrix"]

_ROUTES = {
    "cp.async": ("global", "shared"),
    "ldmatrix": ("shared", "registers"),
    "stmatrix": ("registers", "shared"),
}


class Instruction(NamedTuple):
    kind: Kind
    held_bytes: int
    """What one thread's registers take or give."""
    modifier: str = ""

    @property
    def moves_matrices(self) -> bool:
        return self.kind in ("ldmatrix", "stmatrix")

    @property
    def run_bytes(self) -> int:
        """What lies at each address."""
        return 16 if self.moves_matrices else self.held_bytes

    @property
    def piece_bytes(self) -> int:
        """The size of each register operand."""
        return min(self.held_bytes, WORD_BYTES)

    def check_route(self, src: str, dst: str) -> None:
        if src == dst:
            raise LayoutError(f"a copy goes from one space to another, not from {src} to {dst}")
        start, end = _ROUTES.get(self.kind, (src, dst))
        if (src, dst) != (start, end):
            raise LayoutError(f"{self.kind} goes from {start} to {end}, not from {src} to {dst}")


@functools.cache
def _instructions() -> dict[CopyAtom, Instruction]:
    from tensor_layouts.atoms_nv import copies

    known = {copies.make_universal_copy_atom(8 * n): Instruction("plain", n) for n in ELEMENT}
    for nbytes, cache in ((4, "always"), (8, "always"), (16, "always"), (16, "global")):
        atom = copies.make_cp_async_atom(nbytes, cache=cache)
        known[atom] = Instruction("cp.async", nbytes, f".c{cache[0]}")
    for atom in (*copies.COPY_ATOMS_SM75, *copies.COPY_ATOMS_SM90):
        loads = atom.ptx.startswith("ld")
        bits = len((atom.dst_layout_bits if loads else atom.src_layout_bits)[1])
        modifier = ".trans" if ".trans" in atom.ptx else ""
        known[atom] = Instruction("ldmatrix" if loads else "stmatrix", bits // 8, modifier)
    return known


def instruction_of(atom: CopyAtom) -> Instruction:
    if atom not in _instructions():
        raise LayoutError(
            f"there is no code for {atom}: use a universal copy of up to 128 bits, "
            "cp.async, ldmatrix or stmatrix"
        )
    return _instructions()[atom]


def move_source(instruction: Instruction, src: str, dst: str, *, guarded: bool) -> str:
    """``move(destination..., source...[, inside])``: a pointer for memory, pieces for registers."""
    piece = ELEMENT[instruction.piece_bytes]
    pieces = [f"r{k}" for k in range(instruction.held_bytes // instruction.piece_bytes)]
    parameters = [
        *([f"{piece}& {r}" for r in pieces] if dst == "registers" else ["void* to"]),
        *([f"{piece} {r}" for r in pieces] if src == "registers" else ["const void* from"]),
        *(["bool inside"] if guarded else []),
    ]
    if instruction.kind == "plain":
        lines = _plain(instruction, pieces, src, dst, guarded)
    else:
        pointer = "from" if src == "shared" else "to"
        lines = [
            f"const unsigned address = static_cast<unsigned>(__cvta_generic_to_shared({pointer}));",
            *(_matrices(instruction, pieces) if src != "global" else _async(instruction, guarded)),
        ]
    body = "\n".join(f"  {line}" for line in lines)
    return f"{call(f'{INLINE} void move', parameters, ' {')}\n{body}\n}}"


def _plain(
    instruction: Instruction, pieces: list[str], src: str, dst: str, guarded: bool
) -> list[str]:
    vector = ELEMENT[instruction.held_bytes]
    lines = ["if (!inside) return;"] if guarded and dst == "global" else []
    if src == "registers":
        value = f"{{{', '.join(pieces)}}}"
    else:
        value = f"*static_cast<const {vector}*>(from)"
    if guarded and src == "global":
        lines += [f"{vector} value = {{}};", f"if (inside) value = {value};"]
    else:
        lines.append(f"const {vector} value = {value};")
    words = [f"value.{field}" for field in "xyzw"[: len(pieces)]] if len(pieces) > 1 else ["value"]
    if dst == "registers":
        return [*lines, *(f"{r} = {word};" for r, word in zip(pieces, words, strict=True))]
    if dst == "shared" or len(words) == 1:
        return [*lines, f"*static_cast<{vector}*>(to) = value;"]
    # The compiler may split an assignment to global memory into one store for each word.
    registers = ", ".join(f"%{k + 1}" for k in range(len(words)))
    inputs = ['"l"(to)', *(f'"r"({word})' for word in words)]
    return [*lines, *_assembly(f"st.global.v{len(words)}.u32 [%0], {{{registers}}};", [], inputs)]


def _async(instruction: Instruction, guarded: bool) -> list[str]:
    nbytes = instruction.held_bytes
    text = f"cp.async{instruction.modifier}.shared.global [%0], [%1], {nbytes}"
    if not guarded:
        return _assembly(f"{text};", [], ['"r"(address)', '"l"(from)'])
    # It reads only as many bytes as the last operand says, and writes zeros for the rest.
    return _assembly(
        f"{text}, %2;", [], ['"r"(address)', '"l"(from)', f'"r"(inside ? {nbytes} : 0)']
    )


def _matrices(instruction: Instruction, pieces: list[str]) -> list[str]:
    count, kind = len(pieces), instruction.kind
    opcode = f"{kind}.sync.aligned.m8n8.x{count}{instruction.modifier}.shared.b16"
    registers = f"{{{', '.join(f'%{k}' for k in range(count))}}}"
    if kind == "ldmatrix":
        outputs = [f'"=r"({r})' for r in pieces]
        return _assembly(f"{opcode} {registers}, [%{count}];", outputs, ['"r"(address)'])
    inputs = [f'"r"({r})' for r in (*pieces, "address")]
    return _assembly(f"{opcode} [%{count}], {registers};", [], inputs)


def _assembly(text: str, outputs: list[str], inputs: list[str]) -> list[str]:
    operands = " ".join(f": {', '.join(part)}".strip() for part in (outputs, inputs, ['"memory"']))
    return [f'asm volatile("{text}"', f"             {operands});"]
