"""``tensor-layouts bench``: copies on the GPU, as a share of a device memcpy."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

__all__ = ["bench"]


def bench(
    suites: Annotated[
        list[Path] | None,
        typer.Argument(metavar="SUITE.jsonl", help="Cases, one a line. By default, our own 24."),
    ] = None,
    random: Annotated[
        int, typer.Option("--random", metavar="N", min=0, max=10_000, help="Add random cases.")
    ] = 0,
    seed: Annotated[int, typer.Option("--seed", metavar="S", help="Their seed.")] = 0,
    group: Annotated[
        list[str] | None, typer.Option("--group", metavar="NAME", help="Only this group.")
    ] = None,
    peers: Annotated[
        str | None,
        typer.Option("--peers", metavar="A,B", help="Or none. By default, all that are installed."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="Write the JSON here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
) -> None:
    """Check and time copies on the GPU, beside torch_eager, torch_compile, cupy and jax.

    A line of a suite is a C-contiguous array, transposed as in NumPy and written C-contiguous:
    {"shape": [512, 56, 56, 128], "axes": [0, 3, 1, 2], "src": "float16", "dst": "float16"}

    \b
    Examples:
      tensor-layouts bench --peers torch_eager
      tensor-layouts bench --random 40 --seed 7 --group random -o random.json
    """
    from rich.console import Console
    from rich.progress import track

    from tensor_layouts.bench import run, suite
    from tensor_layouts.bench.peers import installed

    texts = {str(path): path.read_text("utf-8-sig") for path in suites or ()}
    cases = [case for name, text in texts.items() for case in suite.parse_suite(text, name)]
    cases = [*(cases or suite.builtin_cases()), *suite.random_cases(random, seed)]
    groups = sorted({case.group for case in cases})
    if unknown := sorted(set(group or ()) - set(groups)):
        raise typer.BadParameter(f"{unknown[0]!r} is none of {groups}", param_hint="--group")
    cases = [case for case in cases if case.group in (group or groups)]
    chosen = installed() if peers is None else [name.strip() for name in peers.split(",")]
    chosen = [] if chosen == ["none"] else chosen
    if unknown := sorted(set(chosen) - set(installed())):
        raise typer.BadParameter(f"{unknown[0]!r} is none of {installed()}", param_hint="--peers")
    if output is not None and (output.is_dir() or not output.parent.is_dir()):
        raise typer.BadParameter(f"cannot write {output}", param_hint="--output")
    rig = run.rig_for(cases)
    progress = track(cases, "Timing", console=Console(stderr=True), transient=True)
    report = run.report(rig.gpu.name, [run.measure(rig, case, chosen) for case in progress])
    if output is not None:
        output.write_text(json.dumps(report, indent=1) + "\n")
    print(json.dumps(report) if as_json else _tables(report, [run.OURS, *chosen]))
    if wrong := [record["name"] for record in report["cases"] if record["wrong_elements"]]:
        raise RuntimeError(f"wrong bits in {', '.join(wrong)}")


def _tables(report: dict[str, Any], columns: list[str]) -> str:
    def row(label: str, cells: dict[str, str]) -> str:
        return f"{label:20}" + "".join(f"{cells.get(column, '-'):>16}" for column in columns)

    lines = [f"Share of a device memcpy on {report['device']}", ""]
    lines.append(row("case", dict(zip(columns, columns, strict=True))))
    for case in report["cases"]:
        lines.append(row(case["name"], {k: f"{share:.2f}" for k, share in case["shares"].items()}))
    lines += ["", "geometric mean / worst"]
    for name, summary in report["groups"].items():
        cells = {k: f"{s['geometric_mean']:.3f} / {s['worst']:.2f}" for k, s in summary.items()}
        lines.append(row(name, cells))
    return "\n".join(lines)
