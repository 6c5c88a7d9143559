"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of Shampoo's preconditioner."""

from typing import Any

import torch

_MOMENTUM, _MEMORY = 0.9, 0.95
_NEW_BASES_EVERY = 80  # steps
_TINY = 1e-12

Tensor = Any
State = dict[str, Tensor]


def start(matrices: Tensor) -> State:
    """Return the optimiser's state for a stack of (layers, rows, columns) `matrices`."""
    state = {name: torch.zeros_like(matrices) for name in ("momentum", "energy")}
    for side, length in (("left", matrices.shape[1]), ("right", matrices.shape[2])):
        identity = torch.eye(length, device=matrices.device).repeat(len(matrices), 1, 1)
        state |= {f"{side}-gram": 0 * identity, side: identity}
    return state


def direction(state: State, gradient: Tensor, step: int) -> Tensor:
    """Update the `state` with the gradient of a `step` (from 1), and return the direction."""
    state["left-gram"].baddbmm_(gradient, gradient.mT, beta=_MEMORY, alpha=1 - _MEMORY)
    state["right-gram"].baddbmm_(gradient.mT, gradient, beta=_MEMORY, alpha=1 - _MEMORY)
    # The gradients turn quickly at first.
    if step % _NEW_BASES_EVERY == 0 or step & (step - 1) == 0:
        _refine_bases(state)
    left, right = state["left"], state["right"]
    state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
    state["energy"].lerp_((left.mT @ gradient @ right).square_(), 1 - _MEMORY)
    scaled = (left.mT @ state["momentum"] @ right) / (state["energy"].sqrt() + _TINY)
    return left @ scaled @ right.mT * ((1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step))


def _refine_bases(state: State) -> None:
    """Take one step of orthogonal iteration, which keeps each direction's energy meaningful."""
    for side, axis in (("left", 1), ("right", 2)):
        gram, basis = state[f"{side}-gram"], state[side]
        # The shift keeps the basis where there has been no gradient.
        shift = 1e-6 * gram.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None] + 1e-30
        pulled = gram @ basis + shift * basis
        order = (basis * pulled).sum(dim=1).argsort(dim=1, descending=True, stable=True)
        state["energy"] = state["energy"].take_along_dim(order.unsqueeze(3 - axis), axis)
        state[side] = torch.linalg.qr(pulled.take_along_dim(order[:, None], 2) / shift).Q
