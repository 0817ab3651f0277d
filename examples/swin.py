"""timm's Swin-T with its window copies replaced, beside the original: same results, less time.

Each of its 12 blocks cuts the image into 7 x 7 windows and puts them together again, which is a
permutation and a copy each way. Those two functions are all that changes.

Run it with: python examples/swin.py [--compile]
It needs a GPU, PyTorch and timm.
"""

import math
import operator
import statistics
import sys
import time

import timm
import torch
from timm.models import swin_transformer

import tensor_layouts.torch as tl

WARM_ROUNDS = 3


def window_partition(x, window):
    (_, _, width, channels), (rows, columns) = x.shape, window
    tiles = x.view(-1, rows, width // columns, columns * channels)
    return tl.contiguous(tiles.transpose(1, 2)).view(-1, rows, columns, channels)


def window_reverse(windows, window, height, width):
    channels, (rows, columns) = windows.shape[-1], window
    tiles = windows.view(-1, width // columns, rows, columns * channels)
    return tl.contiguous(tiles.transpose(1, 2)).view(-1, height, width, channels)


VERSIONS = {
    "timm": (swin_transformer.window_partition, swin_transformer.window_reverse),
    "ours": (window_partition, window_reverse),
}


def use(version):
    swin_transformer.window_partition, swin_transformer.window_reverse = VERSIONS[version]


def infer(model, images):
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        return model(images)


def train(model, images):
    model.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        logits = model(images)
    logits.float().logsumexp(1).mean().backward()
    return [logits.detach(), *(weight.grad for weight in model.parameters())]


def check(model, images):
    """The logits and every gradient, bit for bit."""
    results = []
    torch.use_deterministic_algorithms(True, warn_only=False)
    for version in VERSIONS:
        use(version)
        results.append(train(model, images))
    torch.use_deterministic_algorithms(False)
    if different := sum(not torch.equal(*pair) for pair in zip(*results, strict=True)):
        sys.exit(f"{different} of {len(results[0])} results differ.")
    print(f"The logits and all {len(results[0]) - 1} gradients are equal.")


def milliseconds(step, model, images):
    torch.cuda.synchronize()
    start = time.perf_counter()
    step(model, images)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


def compare(label, step, model, images, rounds):
    """The versions take turns to go first, so that a change of clock speed falls on both."""
    times, order = {name: [] for name in VERSIONS}, list(VERSIONS)
    for _ in range(WARM_ROUNDS + rounds):
        order.reverse()
        for name in order:
            use(name)
            times[name].append(milliseconds(step, model, images))
    theirs, ours = (each[WARM_ROUNDS:] for each in times.values())
    ratios = sorted(map(operator.truediv, ours, theirs))
    # With 95% confidence, the true median is within this many places of the middle.
    middle, places = rounds // 2, math.ceil(math.sqrt(rounds))
    print(
        f"{label}: timm {statistics.median(theirs):.2f} ms, ours {statistics.median(ours):.2f} ms; "
        f"ratio {ratios[middle]:.3f}, "
        f"from {ratios[middle - places]:.3f} to {ratios[middle + places]:.3f}"
    )


def main():
    torch.manual_seed(0)
    model = timm.create_model("swin_tiny_patch4_window7_224", drop_path_rate=0).cuda()
    images = torch.randn(128, 3, 224, 224, device="cuda")
    if "--compile" in sys.argv:
        # torch.compile notices the replaced functions, and keeps a graph for each version.
        compiled = torch.compile(model, fullgraph=True)
        compare("Compiled training step, batch 128", train, compiled, images, 25)
        return
    check(model, images)
    compare("Inference, batch 1", infer, model, images[:1], 401)
    compare("Training step, batch 1", train, model, images[:1], 121)
    compare("Inference, batch 128", infer, model, images, 25)
    compare("Training step, batch 128", train, model, images, 25)


if __name__ == "__main__":
    main()
