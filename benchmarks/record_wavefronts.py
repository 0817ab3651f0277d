"""Record Nsight Compute's shared-memory wavefront counters for seeded access patterns.

    python benchmarks/record_wavefronts.py tests/analysis/wavefronts/h100-seed3.jsonl --seed 3

Needs nvcc, ncu and an idle GPU of compute capability 9.0. The first line of the output
describes the recording; each other line is one instruction, its lanes' byte addresses and its
wavefronts. The tests hold the bank model to every recording in tests/analysis/wavefronts.

Each instruction runs once, in a warp that has the GPU to itself: when many warps store at once,
the store counter rises above what their patterns alone cost.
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
    kind: f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{kind}.sum" for kind in ("ld", "st")
}
LANES = range(32)


def mix(kind):
    """Instructions to draw from. Wide loads have the most intricate rule, so they come often."""
    matrices = [f"{kind}matrix_{n}{trans}" for n in (1, 2, 4) for trans in ("", "_trans")]
    narrow, wide = ([f"{kind}_{n}" for n in widths] for widths in ((1, 2, 4), (8, 16)))
    return matrices + 2 * narrow + (14 if kind == "ld" else 5) * wide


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
    is_matrix = "matrix" in instruction
    width = 16 if is_matrix else int(instruction.split("_")[1])
    slots = spread(rng, width)
    if rng.random() < (0.8 if instruction in ("ld_8", "ld_16") else 0.4):
        slots = share(rng, slots)
    active = LANES if is_matrix else active_lanes(rng)
    addresses = [slots[lane] * width % SHARED_BYTES if lane in active else -1 for lane in LANES]
    return {"instruction": instruction, "addresses": addresses}


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout


def measure(launches, seconds):
    """Nsight Compute's row for each launch that there was time for."""
    lines = (
        f"{entry['instruction']} {' '.join(map(str, entry['addresses']))}\n"
        for launch in launches
        for entry in launch
    )
    with tempfile.TemporaryDirectory() as folder:
        binary, listing = Path(folder, "record_wavefronts"), Path(folder, "patterns.txt")
        listing.write_text("".join(lines))
        source = Path(__file__).with_suffix(".cu")
        run("nvcc", "-arch=sm_90", f"-DSHARED_BYTES={SHARED_BYTES}", "-o", binary, source)
        report = run(
            *("ncu", "--csv", "--page=raw", "--print-units=base"),
            *("--clock-control=none", "--cache-control=none"),
            *(f"--metrics={','.join(COUNTERS.values())}", binary, listing, str(seconds)),
        )
    rows = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    return [row for row in rows if row["ID"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--launches", type=int, default=400, help="each of a load and a store")
    parser.add_argument("--seconds", type=int, default=600, help="stop early after this long")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    launches = [
        [pattern(rng, rng.choice(mix(kind))) for kind in COUNTERS] for _ in range(options.launches)
    ]
    recorded = [
        {**entry, "wavefronts": int(float(row[counter]))}
        for launch, row in zip(launches, measure(launches, options.seconds), strict=False)
        for entry, counter in zip(launch, COUNTERS.values(), strict=True)
    ]
    header = {
        "version": FORMAT_VERSION,
        "device": run("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()[0],
        "profiler": run("ncu", "--version").splitlines()[-1],
        "seed": options.seed,
        "counters": list(COUNTERS.values()),
    }
    lines = (json.dumps(entry, separators=(",", ":")) + "\n" for entry in (header, *recorded))
    options.output.write_text("".join(lines))
    print(f"{options.output}: {len(recorded)} patterns on {header['device']}")


if __name__ == "__main__":
    main()
