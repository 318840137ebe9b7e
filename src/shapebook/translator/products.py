"""A linear layer's product, by the faster of the two libraries that PyTorch has on x86.

`addmm` calls MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it everywhere, and is
twice as fast there, but it is slower to start and compiles a kernel for each new shape.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_LEAST_WORK = 1_500_000  # multiplications, below which starting oneDNN costs more than it saves


def linear(
    x: Float[Tensor, "rows inputs"],
    weight: Float[Tensor, "inputs outputs"],
    bias: Float[Tensor, " outputs"] | None = None,
) -> Float[Tensor, "rows outputs"]:
    """`x @ weight + bias` on a CPU, without gradients."""
    rows = x.shape[0]
    if not (ONEDNN and rows * weight.numel() >= _LEAST_WORK and x.dtype == torch.float32):
        return torch.mm(x, weight) if bias is None else torch.addmm(bias, x, weight)
    # Round the rows up to four significant bits, so that few shapes are ever compiled.
    if spare := -rows % 2 ** max(0, rows.bit_length() - 4):
        x = F.pad(x, (0, 0, 0, spare))
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight.T, bias, "none", [], "")
    return product[:rows]
