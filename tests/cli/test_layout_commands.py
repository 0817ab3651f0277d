from pathlib import Path
from xml.etree import ElementTree

import pytest

from tensor_layouts import ComposedLayout, Layout, Swizzle, parse
from tensor_layouts.analysis import Access, shared_wavefronts

ATOM = ComposedLayout(Swizzle(3, 3, 3), Layout((8, 64), (64, 1)))
ACCUMULATOR = "((4,8),(2,2)):((32,1),(16,8))"


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_show_prints_properties_and_the_grid(run):
    printed = rows(run("show", "(2,3):(4,1)").out)
    for row in (["cosize", "7"], ["injective", "yes"], ["bijective", "no"], ["1", "4", "5", "6"]):
        assert row in printed
    assert ["1", "5", "4", "7", "6"] in rows(run("show", "Sw<2,0,2>").out)
    assert ["b16", "b16"] in rows(run("show", "(2,2):(32,1)", "--dtype", "f16").out)


def test_show_as_json(run):
    plain, symbolic, coordinates = run("show", "(2,2):(-1,0)", "M:2", "4:1@1", "--json").records()
    assert plain == {
        "version": 1,
        "layout": "(2, 2) : (-1, 0)",
        "shape": [2, 2],
        "stride": [-1, 0],
        "tensor": None,
        "size": 4,
        "cosize": 2,
        "rank": 2,
        "depth": 1,
        "least": -1,
        "greatest": 0,
        "injective": False,
        "bijective": False,
        "coalesced": "(2, 2) : (-1, 0)",
    }
    assert (symbolic["size"], symbolic["cosize"]) == ("M", "2*M - 1")
    assert (coordinates["stride"], coordinates["least"]) == ("1@1", None)


@pytest.mark.parametrize(
    ("text", "reason"),
    [("(4096,4096):(1,4096)", "too large"), ("M:1", "as in M=4"), ("0:1", "no elements")],
)
def test_show_says_why_it_has_no_grid(run, text, reason):
    status, out, _ = run("show", text)
    assert status == 0
    assert out.startswith("layout")
    assert reason in out.splitlines()[-1]


@pytest.mark.parametrize(
    "text", ["():()", "(4,4):(^5,^1)", "32:1 o -4 o Sw<2,1,3>", "(M,8):(1@0,N@1)", "8:1 o 1 o M:1"]
)
def test_show_takes_every_kind(run, text):
    status, out, err = run("show", text)
    assert (status, err) == (0, "")
    assert parse(out.splitlines()[0].removeprefix("layout")) == parse(text)


@pytest.mark.parametrize("notation", ["python", "cute", "cpp", "dsl", "triton"])
def test_show_translates(run, notation):
    text = run("show", str(ATOM), "--as", notation).out
    assert parse(text) == ATOM
    assert run("show", str(ATOM), "--as", notation, "--json").records()[0]["text"] + "\n" == text


def test_triton_registers_are_shown_by_owner(run):
    linear = run("show", ACCUMULATOR, "--shape", "16x8", "--as", "triton").out
    assert run("show", linear).out == run("show", ACCUMULATOR, "--shape", "(16, 8)").out
    assert ["9", "T4", "T4", "T5", "T5", "T6", "T6", "T7", "T7"] in rows(run("show", linear).out)
    cluster = "#ttg.linear<{register = [], lane = [[1], [2]], warp = [[4]], block = [[8]]}>"
    assert run("show", cluster, "--as", "triton").out == cluster + "\n"


def test_show_writes_a_picture(run):
    assert run("show", "(2,2):(100,7)", "-o", "a.svg").status == 0
    assert "107" in ElementTree.fromstring(Path("a.svg").read_text()).itertext()


def test_eval_prints_values_that_read_back(run):
    out = run("eval", "A=(6,2):(8,2)", "compose(A, (4,3):(3,1))", "A(1,1)", "idx2crd(3, (4,))").out
    assert out == "((2, 2), 3) : ((24, 2), 8)\n10\n(3,)\n"
    assert run("eval", stdin=out.encode()).out == out


def test_eval_explains_inner_calls_first(run):
    expression = "size(complement(4:2, cosize_bound=24))"
    (record,) = run("eval", expression, "--explain", "--json").records()
    inner, outer = record["working"]
    assert inner.startswith("complement(4 : 2, 24)\n")
    assert inner.endswith("result = (2, 3) : (1, 8)")
    assert (outer, record["result"]) == ("size((2, 3) : (1, 8)) = 6", 6)
    assert run("eval", expression, "--explain").out == f"{inner}\n\n{outer}\n\n6\n"


@pytest.mark.parametrize("tile", ["(32,32):(32,1)", "(32,32):(1,32)"])
def test_swizzle_serves_rows_and_columns_by_default(run, tile):
    (record,) = run("swizzle", tile, "--dtype", "float32", "--json").records()
    assert parse(record["layout"]) == ComposedLayout(Swizzle(5, 0, 5), parse(tile))
    costs = [(each["before"], each["after"], each["ideal"]) for each in record["accesses"]]
    assert costs == [(32, 32, 32), (1024, 32, 32)]
    assert (record["conflict_free"], record["bytes"]) == (True, 4096)


def test_swizzle_takes_options_for_each_access(run):
    store, load = "((8,16),8):((128,1),16)", "((4,8),(2,2,8)):((32,1),(16,8,128))"
    arguments = ["swizzle", "(16,64):(64,1)", store, load, "--dtype=f16", "--vector=8", "--tma"]
    arguments += ["--instruction=store", "--instruction=ldmatrix"]
    (record,) = run(*arguments, "--json", "-o", "tile.svg").records()
    access = Access(parse(load), vector=8, instruction="ldmatrix")
    assert shared_wavefronts(parse(record["layout"]), access, element_bytes=2).conflict_free
    assert (record["kind"], record["accesses"][1]["before"]) == ("tma", 128)
    assert "conflict-free" in Path("tile.svg").read_text()
    assert "8-way conflicts" in run(*arguments).out


def test_swizzle_rearranges_a_tile_that_scatters_vectors(run):
    arguments = "swizzle", "(8,8):(1,8)", "(8,8):(1,8)", "--dtype=f16", "--vector=8"
    (record,) = run(*arguments, "--json").records()
    assert (record["accesses"][0]["before"], record["conflict_free"]) == (None, True)
    assert "does not keep the vectors whole" in run(*arguments).out


def test_eval_keeps_a_tensors_offset(run):
    assert run("eval", "T=Tensor((8, 8) : (64, 1), offset=100)", "T(1,2)").out == "166\n"


def test_swizzle_refuses_a_triton_access_of_another_shape(run):
    access = (
        "#ttg.blocked<{sizePerThread=[1,1],threadsPerWarp=[1,32],warpsPerCTA=[4,1],order=[1,0]}>"
    )
    options = access, "--shape=32x32", "--dtype=f32"
    assert "shape (32, 32)" in run("swizzle", "(64,64):(64,1)", *options).err
    assert "none, conflict-free" in run("swizzle", "(32,32):(32,1)", *options).out
