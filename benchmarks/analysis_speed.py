"""Time the closed-form questions at two sizes, and the swizzle search.

    python benchmarks/analysis_speed.py

Each figure is the median CPU time of one call. Nothing in the package memoises these.
"""

import random
import statistics
import time
from functools import partial

from tensor_layouts import ComposedLayout, Layout, Swizzle
from tensor_layouts.analysis import (
    Access,
    contiguity,
    find_swizzle,
    is_bijective,
    is_injective,
    is_surjective,
)

QUESTIONS = [is_injective, is_surjective, is_bijective, contiguity]


def milliseconds(call, repeats=21):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def layouts(side):
    """Layouts of about ``side ** 2`` elements."""
    dense, padded = Layout((side, side), (side, 1)), Layout((side + 1, side), (side + 8, 1))
    n, rng = round(side ** (2 / 3)), random.Random(side)
    return {
        "dense": dense,
        "padded": padded,
        "interleaved": Layout((n, n, n), tuple(rng.sample(range(n**2, 4 * n**2), 3))),
        "swizzled dense": ComposedLayout(Swizzle(3, 3, 3), dense),
        "swizzled padded": ComposedLayout(Swizzle(3, 3, 3), padded),
    }


def searches(rows, columns):
    def along_rows(vector):
        threads = Layout((columns // vector, rows), (rows * vector, 1))
        return Access(Layout(threads, Layout(vector, rows)), vector=vector)

    def down_columns(vector):
        return Access(Layout((rows, columns)), vector=vector)

    for element_bytes, first, second in [(2, 8, 8), (4, 1, 1), (1, 1, 1), (4, 4, 1), (1, 8, 1)]:
        name = f"{element_bytes}-byte elements, vectors of {first} and {second}"
        yield name, [along_rows(first), down_columns(second)], element_bytes


def main():
    print(f"{'ms':<28}", *(f"{question.__name__:>14}" for question in QUESTIONS))
    for bits in (12, 20):
        for name, layout in layouts(1 << bits).items():
            times = (milliseconds(partial(question, layout)) for question in QUESTIONS)
            print(f"{f'2^{2 * bits} {name}':<28}", *(f"{ms:>14.3f}" for ms in times))
    for rows, columns in [(128, 128), (120, 120)]:
        tile = Layout((rows, columns), (columns, 1))
        for name, accesses, element_bytes in searches(rows, columns):
            search = partial(find_swizzle, tile, accesses, element_bytes=element_bytes)
            found = search()
            ways = max(report.max_ways for report in found.reports)
            took = milliseconds(search, repeats=5)
            print(
                f"find_swizzle {rows}x{columns}, {name}: {took:.1f} ms ({found.kind}, {ways}-way)"
            )


if __name__ == "__main__":
    main()
