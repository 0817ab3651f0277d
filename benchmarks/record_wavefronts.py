"""Record Nsight Compute's shared-memory wavefront counters for seeded access patterns.

    python benchmarks/record_wavefronts.py tests/analysis/wavefronts/h100.jsonl --seed 1

Needs nvcc, ncu and a GPU of compute capability 9.0 or later. The first line of the output
describes the recording; each other line is one instruction, its lanes' byte addresses and the
counters. The tests hold the bank model to every recording in tests/analysis/wavefronts.
"""

import argparse
import csv
import json
import random
import subprocess
import tempfile
from pathlib import Path

FORMAT_VERSION = 1
SHARED_BYTES = 32768
COUNTERS = {
    "load": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "store": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "all": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
}
LANES = range(32)
PLAIN = [f"{kind}_{width}" for kind in ("ld", "st") for width in (1, 2, 4, 8, 16)]
MATRIX = [
    f"{kind}matrix_{count}{trans}"
    for kind in ("ld", "st")
    for count in (1, 2, 4)
    for trans in ("", "_trans")
]
# Wide loads have the most intricate rule, so they get half of the patterns.
INSTRUCTIONS = 2 * PLAIN + MATRIX + 14 * ["ld_8", "ld_16"] + 2 * ["st_8", "st_16"]


def spread(rng, width):
    """The slot, in units of the access width, of each lane."""
    per_row = 128 // width
    family = rng.choice(["dense", "strided", "tiled", "linear", "random", "few banks"])
    if family == "dense":
        start, repeat = rng.choice([0, 0, rng.randrange(64)]), rng.choice([1, 1, 2, 4, 32])
        return [start + lane // repeat for lane in LANES]
    if family == "strided":
        stride = rng.choice([2, 3, 4, 6, 8, 12, 16, 17, 32, 33, per_row, per_row + 1])
        return [lane * stride for lane in LANES]
    if family == "tiled":
        across, pitch = rng.choice([2, 4, 8, 16]), per_row + rng.choice([0, 1, 2, 4])
        return [lane % across + lane // across * pitch for lane in LANES]
    if family == "linear":
        slots = [0]
        for _ in range(5):
            step = rng.randrange(4 * per_row)
            slots += [slot ^ step for slot in slots]
        return slots
    if family == "random":
        reach = rng.choice([2, per_row, 2 * per_row, 16 * per_row])
        return [rng.randrange(reach) for _ in LANES]
    return [rng.randrange(3) + per_row * rng.randrange(8) for _ in LANES]


def share(rng, slots):
    """Make lanes share addresses: by one rule for the warp, by several, or by a broken one."""
    distances = [0, 1, 1, 1, 2, 2, 2, 3, 4, 8, 16]
    region = rng.choice([32, 32, 32, 32, 16, 16, 8, 4])
    rule = [rng.choice(distances) for _ in range(32 // region)]
    shared = [slots[min(lane, lane ^ rule[lane // region])] for lane in LANES]
    if rng.random() < 0.15:
        shared[rng.choice(LANES)] += 1
    return shared


def active_lanes(rng):
    family = rng.choice(["all", "all", "all", "all", "first", "random", "quarters", "bit"])
    if family == "first":
        return range(rng.randint(1, 31))
    if family == "random":
        return rng.sample(LANES, rng.choice([1, 2, 3, 4, 8, 16, 28]))
    if family == "quarters":
        quarters = rng.sample(range(4), rng.randint(1, 3))
        return [lane for lane in LANES if lane // 8 in quarters]
    if family == "bit":
        mask, parity = rng.choice([1, 2, 3, 4]), rng.randrange(2)
        return [lane for lane in LANES if (lane & mask).bit_count() % 2 == parity]
    return LANES


def pattern(rng, instruction):
    is_matrix = instruction in MATRIX
    width = 16 if is_matrix else int(instruction.split("_")[1])
    slots = spread(rng, width)
    if rng.random() < (0.8 if instruction in ("ld_8", "ld_16") else 0.4):
        slots = share(rng, slots)
    active = LANES if is_matrix else active_lanes(rng)
    addresses = [slots[lane] * width % SHARED_BYTES if lane in active else -1 for lane in LANES]
    return {"instruction": instruction, "addresses": addresses}


def run(*command, stdin=None):
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def measure(patterns):
    """Nsight Compute's row for each pattern."""
    lines = "".join(f"{p['instruction']} {' '.join(map(str, p['addresses']))}\n" for p in patterns)
    with tempfile.TemporaryDirectory() as folder:
        binary, source = Path(folder, "patterns"), Path(__file__).with_suffix(".cu")
        run("nvcc", "-arch=native", f"-DSHARED_BYTES={SHARED_BYTES}", "-o", binary, source)
        report = run(
            *("ncu", "--csv", "--page=raw", "--clock-control=none", "--cache-control=none"),
            *(f"--metrics={','.join(COUNTERS.values())}", binary),
            stdin=lines,
        )
    rows = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    return [row for row in rows if row["ID"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=8 * len(INSTRUCTIONS))
    options = parser.parse_args()
    rng = random.Random(options.seed)
    patterns = [pattern(rng, INSTRUCTIONS[n % len(INSTRUCTIONS)]) for n in range(options.count)]
    for entry, row in zip(patterns, measure(patterns), strict=True):
        entry.update({name: int(float(row[metric])) for name, metric in COUNTERS.items()})
    header = {
        "version": FORMAT_VERSION,
        "device": run("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()[0],
        "profiler": run("ncu", "--version").splitlines()[-1],
        "seed": options.seed,
        "counters": COUNTERS,
    }
    lines = (json.dumps(entry, separators=(",", ":")) + "\n" for entry in (header, *patterns))
    options.output.write_text("".join(lines))
    print(f"{options.output}: {len(patterns)} patterns on {header['device']}")


if __name__ == "__main__":
    main()
