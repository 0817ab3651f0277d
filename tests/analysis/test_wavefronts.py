import pytest

from tensor_layouts import ComposedLayout, Layout, LayoutError, Swizzle, Tensor, upcast
from tensor_layouts.analysis import Access, Collision, shared_wavefronts
from tensor_layouts.analysis.access import instructions_of
from tensor_layouts.atoms_nv import COPY_ATOMS_SM75, COPY_ATOMS_SM90

TILE = Layout((128, 64), (64, 1))
ALONG_ROWS = Access(Layout(((8, 16), (8, 8)), ((1024, 1), (128, 16))), vector=8)
DOWN_COLUMNS = Access(Layout((128, 64), (1, 128)), vector=8)


def test_the_right_swizzle_for_a_half_tile_is_conflict_free():
    swizzled = ComposedLayout(Swizzle(3, 3, 3), TILE)
    for access in (ALONG_ROWS, DOWN_COLUMNS):
        report = shared_wavefronts(swizzled, access, element_bytes=2)
        assert (report.wavefronts, report.ideal, report.instructions) == (128, 128, 32)
        assert report.conflict_free and report.max_ways == 1 and not report.collisions


def test_colliding_lanes_are_named():
    report = shared_wavefronts(TILE, DOWN_COLUMNS, element_bytes=2)
    assert (report.wavefronts, report.ideal, report.max_ways) == (1024, 128, 8)
    assert len(report.collisions) == 128 and not report.conflict_free
    assert report.collisions[(8 + 3) * 4 + 2] == Collision(1, 3, 12, tuple(range(16, 24)), 8)


def test_a_partial_warp_and_a_broadcast():
    column = shared_wavefronts(Layout(40, 32), Access(Layout(40)), element_bytes=4)
    assert (column.wavefronts, column.ideal) == (40, 2)
    assert shared_wavefronts(Layout(4), Access(Layout(32, 0)), element_bytes=4).wavefronts == 1


def test_only_loads_merge_lanes():
    pairs = Layout(((2, 16), 4), ((0, 4), 1))
    for instruction, expected in [("load", 2), ("store", 4), (None, 4)]:
        access = Access(pairs, vector=4, instruction=instruction)
        assert shared_wavefronts(Layout(64), access, element_bytes=4).wavefronts == expected


@pytest.mark.parametrize("atom", COPY_ATOMS_SM75 + COPY_ATOMS_SM90, ids=lambda atom: atom.name)
@pytest.mark.parametrize("element_bytes", [1, 2])
def test_matrix_rows_are_those_of_the_copy_atoms(atom, element_bytes):
    sides = [
        upcast(side, 8 * element_bytes) for side in (atom.src_layout_bits, atom.dst_layout_bits)
    ]
    rows, registers = sides if atom.ptx.startswith("ld") else sides[::-1]
    instruction = atom.ptx.split(".")[0] + ".trans" * (".trans" in atom.ptx)
    access = Access(registers, vector=len(registers[1]), instruction=instruction)
    tile, matrices = Layout(len(registers)), access.vector * element_bytes // 4
    addresses = instructions_of(access, tile, element_bytes).addresses(tile)[0].tolist()
    assert addresses == [rows(lane, 0) if lane < 8 * matrices else -1 for lane in range(32)]
    assert shared_wavefronts(tile, access, element_bytes=element_bytes).wavefronts == matrices


@pytest.mark.parametrize(
    ("tile", "element_bytes", "complaint"),
    [
        (Layout((128, 64), (1, 128)), 2, "thread 0 is not contiguous"),
        (ComposedLayout(Swizzle(3, 2, 4), TILE), 2, "thread 1 is not contiguous"),
        (Layout((128, 64), (68, 1)), 2, "thread 1 is not aligned to 16 bytes"),
        (Tensor(TILE, 4), 2, "thread 0 is not aligned"),
        (Layout((128, 64), (-64, 1)), 2, "negative address"),
        (Layout((64, 64), (64, 1)), 2, "outside the tile"),
        (TILE, 4, "at most 16"),
        (TILE, 3, "element_bytes must be"),
    ],
)
def test_impossible_accesses_are_refused(tile, element_bytes, complaint):
    with pytest.raises(LayoutError, match=complaint):
        shared_wavefronts(tile, DOWN_COLUMNS, element_bytes=element_bytes)


@pytest.mark.parametrize(
    ("tv", "options", "complaint"),
    [
        (Layout((32, 6)), {"vector": 3}, "power of two"),
        (Layout((32, 6)), {"vector": 4}, "divides"),
        (Layout((32, 6)), {"vector": 0}, "power of two"),
        (Layout((32, 0)), {}, "empty"),
        (Layout(32), {"instruction": "read"}, "must be one of"),
        (Layout((16, 2)), {"vector": 2, "instruction": "ldmatrix"}, "whole warps"),
    ],
)
def test_malformed_accesses_are_refused(tv, options, complaint):
    with pytest.raises(LayoutError, match=complaint):
        Access(tv, **options)
