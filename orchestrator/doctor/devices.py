"""The GPUs, and sparse convolution on each device that steps would use."""

from collections import Counter

import torch
from torch.nn import functional

from components.sparse import spconv_backend, spconv_check
from components.sparse.layers import SubmanifoldConv
from components.sparse.level import Level
from components.sparse.spconv_trial import TOLERANCE
from orchestrator.doctor.finding import Finding
from orchestrator.engine.cluster import local_node


def check(offered: int | None) -> list[Finding]:
    """`offered` is the number of GPUs that Ray has on this node, or None before Ray has started."""
    torch.set_num_threads(1)
    offered = int(local_node()["GPU"]) if offered is None else offered
    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [torch.device("cuda", index) for index in range(min(offered, usable))]
    # GPUs of one model give the same finding.
    return [_gpus(offered, usable, gpus), *dict.fromkeys(map(sparse, gpus or [torch.device("cpu")]))]


def _gpus(offered: int, usable: int, gpus: list[torch.device]) -> Finding:
    counts = f"Ray offers {offered}, and torch {torch.__version__} can use {usable}"
    if offered > usable:
        fix = (
            f"Check with nvidia-smi that the GPUs are visible, and that the driver supports CUDA {torch.version.cuda}"
            if torch.version.cuda
            else "Install a CUDA build of torch, or hide the GPUs from Ray"
        )
        return Finding("GPU", "problem", counts, fix)
    if offered < usable:
        return Finding("GPU", "warning", counts, f"To use them all, start Ray there with --num-gpus={usable}")
    models = Counter(
        f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB)" for gpu in map(torch.cuda.get_device_properties, gpus)
    )
    return Finding("GPU", "ok", ", ".join(f"{count} × {model}" for model, count in models.items()) or "none")


def sparse(device: torch.device) -> Finding:
    on_gpu = device.type == "cuda"
    where = torch.cuda.get_device_name(device) if on_gpu else "the CPU"
    # Training on a GPU may use either type, and each has its own verdict.
    objections = {
        str(dtype).removeprefix("torch."): reason
        for dtype in (torch.float32, torch.float16)
        if on_gpu and (reason := spconv_check.objection(device, dtype))
    }
    backend = f"{spconv_backend.installed() if on_gpu and 'float32' not in objections else 'built-in'} on {where}"
    if not _agrees_with_dense(device):
        fix = "Install torch, numba and spconv again, at the versions in constraints.txt"
        return Finding("sparse", "problem", f"{backend} differs from torch's dense convolution", fix)
    if objections:
        detail = f"built-in on {where} for {' and '.join(objections)}: {next(iter(objections.values()))}"
        fix = "To use spconv, run `pip install '.[triton]'`, on a node with a C compiler. See docs/sparse.md"
        return Finding("sparse", "warning", detail, fix)
    return Finding("sparse", "ok", f"{backend} agrees with torch's dense convolution, forward and backward")


def _agrees_with_dense(device: torch.device) -> bool:
    torch.manual_seed(0)
    occupied = (torch.rand(1, 8, 8, 8) < 0.4).to(device)
    grid = torch.randn(1, 8, 8, 8, 16, device=device, requires_grad=True)
    layer = SubmanifoldConv(16, 16).to(device)
    found = layer(grid[occupied], Level(occupied.nonzero().int()))
    dense = functional.conv3d((grid * occupied[..., None]).movedim(4, 1), layer.weight.movedim(4, 1), padding=1)
    results = [
        (out, *torch.autograd.grad(out.square().sum(), (grid, layer.weight)))
        for out in (found, dense.movedim(1, 4)[occupied])
    ]
    return all((a - b).abs().max() <= TOLERANCE * b.abs().max() for a, b in zip(*results, strict=True))
