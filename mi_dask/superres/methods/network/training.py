"""Training the network with torch, on a GPU where there is one."""

from collections.abc import Sequence
from dataclasses import astuple
from math import isqrt

import torch
from llvmlite import binding
from torch.nn import functional

from mi_dask.numeric import Array
from mi_dask.superres.methods.network import soap
from mi_dask.superres.methods.network.crops import BATCH
from mi_dask.superres.methods.network.layers import GAIN, SLOPE, Layers, bicubic_kernel
from mi_dask.superres.methods.network.soap import Tensor

Checkpoint = dict[str, Array]  # the layers and the optimiser's state

_RATE = 3e-3
_WARMING = 30  # steps, over which the rate rises
_HELD = 0.3  # of the run; then the rate falls to 0
_NAMES = ("first", "hidden", "last")


def first_checkpoint(layers: Layers) -> Checkpoint:
    checkpoint = dict(zip(_NAMES, astuple(layers), strict=True))
    for name in _NAMES:
        state = soap.start(torch.from_numpy(checkpoint[name]))
        checkpoint |= {f"{name}.{key}": value.numpy() for key, value in state.items()}
    return checkpoint


def train(
    checkpoint: Checkpoint, smalls: Array, larges: Array, steps: range, total: int, threads: int
) -> tuple[Checkpoint, float]:
    """Take some of the `total` steps, on crops from `draw_crops`. Also return their mean loss."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = {key: torch.tensor(value, device=device) for key, value in checkpoint.items()}
    matrices = [tensors[name].requires_grad_() for name in _NAMES]
    states = [
        {
            key.partition(".")[2]: value
            for key, value in tensors.items()
            if key.startswith(f"{name}.")
        }
        for name in _NAMES
    ]
    bicubic = torch.tensor(bicubic_kernel(isqrt(larges.shape[1])), device=device)
    batches = zip(
        *(torch.from_numpy(one).to(device).split(BATCH) for one in (smalls, larges)), strict=True
    )
    is_quick, loss_sum, usual = _has_bfloat16(device), 0.0, torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for step, (small, large) in zip(steps, batches, strict=True):
            missing = large - functional.conv2d(small, bicubic)
            errors = detail(matrices, small, is_quick) - missing
            # Each crop's own root counts flat and busy crops alike, as a mean of PSNRs does.
            loss = (errors.square().mean(dim=(1, 2, 3)) + 1e-8).sqrt().mean()
            rate = _RATE * min((step + 1) / _WARMING, 1, (1 - step / total) / (1 - _HELD))
            gradients = torch.autograd.grad(loss, matrices)
            with torch.no_grad():
                for matrix, state, gradient in zip(matrices, states, gradients, strict=True):
                    matrix.sub_(soap.direction(state, gradient, step + 1), alpha=rate)
                loss_sum += loss
    finally:
        torch.set_num_threads(usual)
    for name, state in zip(_NAMES, states, strict=True):
        tensors |= {f"{name}.{key}": value for key, value in state.items()}
    arrays = {key: value.detach().cpu().numpy() for key, value in tensors.items()}
    return arrays, float(loss_sum) / len(steps)


def detail(matrices: Sequence[Tensor], small: Tensor, in_bfloat16: bool = False) -> Tensor:
    """Return what the network adds to the bicubic enlargement of crops, in its channels."""
    (first,), hidden, (last,) = matrices
    taps = first[:, :-1] - first[:, :-1].mean(dim=1, keepdim=True)  # so brightness is ignored
    # This layer takes differences of pixels, for which bfloat16 has too few digits.
    maps = functional.conv2d(small, GAIN * taps.reshape(-1, 1, 5, 5), first[:, -1])
    dtype = torch.bfloat16 if in_bfloat16 else torch.float32
    maps = maps.to(dtype, memory_format=torch.channels_last)
    for matrix in (*hidden.to(dtype), last.to(dtype)):
        kernel = matrix[:, :-1].reshape(len(matrix), -1, 3, 3)
        maps = functional.conv2d(
            functional.leaky_relu(maps, SLOPE), kernel, matrix[:, -1], padding=1
        )
    return maps.float() / GAIN


def _has_bfloat16(device: str) -> bool:
    """Return whether the hardware multiplies in bfloat16. Emulating it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(binding.get_host_cpu_features().get("avx512bf16"))
