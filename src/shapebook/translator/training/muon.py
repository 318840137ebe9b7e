"""Muon, the optimiser for the model's matrices.

`torch.optim.Muon` always orthogonalises in bfloat16, which a processor without bfloat16
instructions multiplies about ten times more slowly than float32. This is the same update, with
`adjust_lr_fn="match_rms_adamw"`, in float32 and for all matrices of one shape at once.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from jaxtyping import Float
from torch import Tensor


def orthogonalise(x: Float[Tensor, "batch row col"]) -> Float[Tensor, "batch row col"]:
    """Push every singular value towards 1, by five Newton-Schulz steps."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # takes no closure
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                by_shape[matrix.shape].append(matrix)
            for shape, matrices in by_shape.items():
                directions = torch.stack([self._direction(m, group["momentum"]) for m in matrices])
                rate = group["lr"] * 0.2 * max(shape) ** 0.5  # moves as far as AdamW would
                for matrix, update in zip(matrices, orthogonalise(directions), strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)

    def _direction(
        self, matrix: Float[Tensor, "row col"], momentum: float
    ) -> Float[Tensor, "row col"]:
        """The gradient with Nesterov momentum."""
        assert matrix.grad is not None
        if "average" not in self.state[matrix]:
            self.state[matrix]["average"] = torch.zeros_like(matrix)
        average = self.state[matrix]["average"].lerp_(matrix.grad, 1 - momentum)
        return matrix.grad.lerp(average, momentum)
