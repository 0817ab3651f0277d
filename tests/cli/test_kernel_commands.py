import subprocess
import sys
from pathlib import Path

from support.gpu import needs_gpu

import tensor_layouts
from tensor_layouts import parse
from tensor_layouts.kernels import CopyKernel, copy_kernel

ROWS, COLUMNS = "(256,128):(128,1)", "(256,128):(1,256)"
TRANSPOSE = "kernel", ROWS, COLUMNS, "--dtype", "float16"


def test_kernel_gives_what_the_library_does(run):
    made = copy_kernel(parse(ROWS), parse(COLUMNS), "float16")
    assert run(*TRANSPOSE).out == run(*TRANSPOSE, "-o", "-").out == made.source
    assert run(*TRANSPOSE, "--plan").out == f"{made.plan}\n"
    assert "t.cu" in run(*TRANSPOSE, "--launcher", "-o", "t.cu").out
    assert Path("t.cu").read_text() == made.launcher_source
    (record,) = run(*TRANSPOSE, "--json").records()
    assert record["source"] == made.source
    assert parse(record["plan"]["shared"]) == made.plan.shared


def test_kernel_passes_its_options_on(run):
    options = {"dst_dtype": "e4m3", "fill": -1.5, "arch": "sm_80", "name": "pad", "alignment": 4}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    made = copy_kernel(parse("60:1"), parse("64:1"), "f32", saturate=True, **options)
    assert run("kernel", "60:1", "64:1", "--dtype=f32", "--saturate", *flags).out == made.source
    exact = copy_kernel(parse("3:1"), parse("4:1"), "i64", fill=2**60 + 1)
    assert run("kernel", "3:1", "4:1", "--dtype=i64", f"--fill={2**60 + 1}").out == exact.source


def test_kernel_compiles_a_cubin(run):
    assert run("kernel", "64:1", "64:2", "--dtype=u8", "-o", "t.cubin").status == 0
    assert Path("t.cubin").read_bytes().startswith(b"\x7fELF")


def test_unknown_extents_are_shared_and_unknown_strides_are_not(run):
    layouts = "(?,?{div=8}):(?,1)", "(?,?{div=4}):(?,1)"
    (record,) = run("kernel", *layouts, "--dtype=f32", "--json").records()
    assert (record["src"], record["dst"]) == ("(n0, 8*n1) : (n2, 1)", "(n0, 8*n1) : (n5, 1)")


def test_demo_and_kernel_need_no_extras(tmp_path):
    program = f"""
import sys
sys.modules.update(cuda=None, matplotlib=None)
from tensor_layouts.cli import main
sys.exit(main(["demo"]) or main({[*TRANSPOSE, "-o", "t.cu"]}))
"""
    root = Path(tensor_layouts.__file__).parents[1]
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(root)!r})\n{program}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Ran it in the simulator" in done.stdout
    assert "match NumPy's transpose" in done.stdout
    assert all("__global__" in (tmp_path / name).read_text() for name in ("transpose.cu", "t.cu"))


def test_demo_removes_conflicts(run):
    plan = run("demo", "--json", "-o", "other.cu").records()[0]["plan"]
    assert plan["unswizzled_wavefronts"] > plan["wavefronts"] == plan["ideal_wavefronts"]
    assert [path.name for path in Path().iterdir()] == ["other.cu"]


def test_demo_fails_when_the_result_is_wrong(run, monkeypatch):
    monkeypatch.setattr("tensor_layouts.cuda.is_available", lambda: False)
    monkeypatch.setattr(CopyKernel, "simulate", lambda _, src, dst: dst.__setitem__(..., src))
    status, out, err = run("demo")
    assert (status, out) == (1, "")
    assert "differ from NumPy's" in err


@needs_gpu
def test_demo_runs_on_the_gpu(run):
    assert run("demo", "--json").records()[0]["ran_on"] == "gpu"


def test_kernel_keeps_a_tensors_offset(run):
    made = copy_kernel(tensor_layouts.Tensor(parse("8:-1"), 7), parse("8:1"), "f32")
    for text in ("Tensor(8:-1, offset=7)", "Tensor(Layout(8, -1), 7)", "{7} ∘ 8 : -1"):
        assert run("kernel", text, "8:1", "--dtype=f32").out == made.source


def test_kernel_names_the_oldest_architecture(run):
    assert "sm_75 or later" in run(*TRANSPOSE, "--arch=sm_61").err
