"""Time the algebra against Meta's tensor-layouts, and the closed forms on very large layouts.

    python benchmarks/algebra.py /path/to/python/that/has/metas/library

Both libraries have one import name, so each runs in its own process, in alternating rounds on
the same operands. No operand is used twice in a process. Exits with 1 if a target is missed.
"""

import argparse
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

__all__ = ["main"]

SPEED_UP = 3.0
INSTANT = 1e-3
_IMPORT = (
    "import sys, time; sys.dont_write_bytecode = False; sys.pycache_prefix = sys.argv[1]; "
    "start = time.process_time(); {}; print(time.process_time() - start)"
)
_IMPORTS = {"import": "import tensor_layouts", "import *": "from tensor_layouts import *"}


def _nest(items, cut):
    return (*items[:cut], tuple(items[cut : cut + 2]), *items[cut + 2 :])


def _draw(rng):
    """An injective layout of 2 to 4 leaves, some nested, and a tiler that respects its modes."""
    extents = [rng.choice((2, 4, 6, 8, 12, 16, 32, 64, 128)) for _ in range(rng.randint(2, 4))]
    strides, reach = [0] * len(extents), 1
    for k in rng.sample(range(len(extents)), len(extents)):
        strides[k] = reach * rng.choice((1, 1, 1, 2, 3))
        reach = strides[k] * extents[k]
    tile = [
        (rng.choice([n for n in range(2, extent + 1) if extent % n == 0]), math.prod(extents[:k]))
        for k, extent in enumerate(extents[:2])
    ]
    layout = tuple(extents), tuple(strides)
    if len(extents) > 2 and rng.random() < 0.5:
        cut = rng.randrange(len(extents) - 1)
        layout = _nest(extents, cut), _nest(strides, cut)
    return layout, tuple(zip(*tile, strict=True)), math.prod(extents), reach


def _time_operations(seed, count):
    """CPU seconds a call, and a checksum of the answers, in the library that this Python has."""
    import tensor_layouts as library

    layout, rng, seen, report = library.Layout, random.Random(seed), set(), {}
    calls = {
        "construct": lambda a, b, size, reach: (layout, a),
        "evaluate": lambda a, b, size, reach: (layout(*a), (rng.randrange(size),)),
        "coalesce": lambda a, b, size, reach: (library.coalesce, (layout(*a),)),
        "compose": lambda a, b, size, reach: (library.compose, (layout(*a), layout(*b))),
        "complement": lambda a, b, size, reach: (library.complement, (layout(*a), 4 * reach)),
        "logical_divide": lambda a, b, *_: (library.logical_divide, (layout(*a), layout(*b))),
        "right_inverse": lambda a, b, size, reach: (library.right_inverse, (layout(*a),)),
    }
    for name, prepare in calls.items():
        batch = []
        while len(batch) < count:
            case = _draw(rng)
            if case[0] not in seen:
                seen.add(case[0])
                batch.append(prepare(*case))
        start = time.process_time()
        for function, operands in batch:
            function(*operands)
        seconds = (time.process_time() - start) / count
        answers = [function(*operands) for function, operands in batch[:200]]
        ends = [a if isinstance(a, int) else a(library.size(a) * 5 // 7) for a in answers]
        report[name] = seconds, sum(ends)
    return report


def _run(python, *arguments):
    # From an empty folder, so that each Python finds its own tensor_layouts.
    with tempfile.TemporaryDirectory() as folder:
        command = [python, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


def _compare(pythons, rounds, count):
    script, times = Path(__file__).resolve(), {}
    for seed in range(rounds):
        reports = [_run(p, "-P", script, "--worker", seed, "--count", count) for p in pythons]
        for name in reports[0]:
            (ours, our_sum), (theirs, their_sum) = (report[name] for report in reports)
            if our_sum != their_sum:
                sys.exit(f"the libraries disagree on {name}, so their times cannot be compared")
            times.setdefault(name, []).append((ours, theirs))
    with tempfile.TemporaryDirectory() as cache:
        for name, statement in _IMPORTS.items():
            # The first round writes each library's bytecode, as installing it would.
            code = _IMPORT.format(statement)
            runs = [[_run(p, "-c", code, cache) for p in pythons] for _ in range(rounds + 1)]
            times[name] = runs[1:]
    print(f"{'operation':16}{'ours, us':>12}{'Meta, us':>12}{'ratio':>8}{'target':>8}")
    met = True
    for name, pairs in times.items():
        ours, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
        target = 1.0 if name in _IMPORTS else SPEED_UP
        met &= theirs >= target * ours
        print(f"{name:16}{ours * 1e6:12.2f}{theirs * 1e6:12.2f}{theirs / ours:8.1f}{target:8.1f}")
    return met


def _closed_forms():
    from tensor_layouts import ComposedLayout, Layout, Swizzle, complement, cosize, slice_and_offset
    from tensor_layouts.analysis import is_bijective, is_contiguous, is_injective

    layouts = [
        form
        for side in (1 << 12, 1 << 20)
        for inner in (Layout((side, side), (side + pad, 1)) for pad in (0, 8))
        for form in (inner, *(ComposedLayout(Swizzle(3, 3, 3), inner, offset=k) for k in (0, 5)))
    ]
    questions = {
        "cosize": cosize,
        "slice a row": lambda layout: slice_and_offset((3, None), layout),
        "slice a column": lambda layout: slice_and_offset((None, 3), layout),
        "complement": lambda layout: complement(layout, 1 << 44),
        "is_injective": is_injective,
        "is_bijective": is_bijective,
        "is_contiguous": is_contiguous,
    }
    print(f"\n{'closed form':16}{'slowest, us':>12}{'target':>12}")
    met = True
    for name, question in questions.items():
        slowest = max(_seconds(question, layout) for layout in layouts)
        met &= slowest < INSTANT
        print(f"{name:16}{slowest * 1e6:12.0f}{INSTANT * 1e6:12.0f}")
    return met


def _seconds(function, operand, repeats=50):
    function(operand)  # the first call may import NumPy
    start = time.process_time()
    for _ in range(repeats):
        function(operand)
    return (time.process_time() - start) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument("python", nargs="?", type=Path, help="a Python that has Meta's library")
    who.add_argument("--worker", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=9, help="processes for each library")
    parser.add_argument("--count", type=int, default=2000, help="calls of each operation a round")
    options = parser.parse_args()
    if options.rounds < 1 or not 1 <= options.count <= 10_000:
        parser.error("--rounds must be positive, and --count from 1 to 10000")
    if options.worker is not None:
        print(json.dumps(_time_operations(options.worker, options.count)))
        return
    if not options.python.is_file():
        parser.error(f"{options.python} is not a file")
    faster = _compare([sys.executable, options.python.absolute()], options.rounds, options.count)
    sys.exit(0 if _closed_forms() and faster else 1)


if __name__ == "__main__":
    main()
