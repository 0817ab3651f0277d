"""Shared-memory wavefronts of the square transposes, by Nsight Compute. Needs a GPU and ncu.

python benchmarks/transpose_wavefronts.py
"""

import csv
import subprocess
import sys

from tensor_layouts.bench.run import rig_for
from tensor_layouts.bench.suite import builtin_cases
from tensor_layouts.cuda import copy

CASES = [case for case in builtin_cases() if case.name.startswith("transpose_")]
METRICS = [
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
]


def launch_each():
    rig = rig_for(CASES)
    for case in CASES:
        copy(*rig.views(case))


def profile():
    options = ["--csv", "--page=raw", "--print-units=base", "--clock-control=none", "-k", "copy"]
    command = ["ncu", *options, "--metrics", ",".join(METRICS), sys.executable, __file__, "launch"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    _units, *rows = csv.DictReader(line for line in lines if line.startswith('"'))
    for case, row in zip(CASES, rows, strict=True):
        print(
            f"{case.name}: {case.elements * case.src.itemsize // 128} rows of 128 bytes, each way"
        )
        for metric in METRICS:
            print(f"  {metric} {row.get(metric)}")


if __name__ == "__main__":
    launch_each() if sys.argv[1:] == ["launch"] else profile()
