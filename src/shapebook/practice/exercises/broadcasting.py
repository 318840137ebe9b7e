"""Chapter 1: broadcasting."""

import torch
from jaxtyping import Float
from torch import Tensor

from shapebook.practice.declare import Prediction, exercise

result_shapes = Prediction(
    {
        "(4, 1) + (3,)": (
            lambda: (torch.ones(4, 1) + torch.ones(3)).shape,
            {
                "error": "The 3 lines up with the 1, not with the 4, and a size of 1 stretches.",
                (4, 1): "The result takes the larger size on every axis, from either side.",
            },
        ),
        "(4, 3) + (4,)": (
            lambda: (torch.ones(4, 3) + torch.ones(4)).shape,
            {(4, 3): "You lined the shapes up from the left. From the right, 4 meets 3."},
        ),
    }
)


@exercise(
    "fix",
    starter="return x - x.mean(dim=1)",
    mistakes={
        "The means have shape `(row,)`, so they line up with the columns: keep the axis that "
        "you reduce.": lambda x: x - x.mean(1),
        "You subtracted the mean of each column: `dim` names the axis that disappears.": lambda x: (
            x - x.mean(0)
        ),
        "You subtracted one mean, that of the whole matrix: give `mean` a `dim`.": (
            lambda x: x - x.mean()
        ),
    },
)
def centre_rows(x: Float[Tensor, "row col"]) -> Float[Tensor, "row col"]:
    return x - x.mean(dim=1, keepdim=True)
