"""For each exercise: another right answer, and wrong ones by words of their diagnosis."""

ANSWERS = {
    "result_shapes": (
        {"(4, 1) + (3,)": [4, 3], "(4, 3) + (4,)": RuntimeError},
        {
            "a size of 1 stretches": {"(4, 1) + (3,)": "error"},
            "from either side": {"(4, 1) + (3,)": (4, 1)},
            "from the left": {"(4, 3) + (4,)": (4, 3)},
        },
    ),
    "centre_rows": (
        lambda x: (x.T - x.sum(1) / x.shape[1]).T,
        {
            "line up with the columns": lambda x: -x.mean(-1) + x,
            "mean of each column": lambda x: x - x.mean(dim=0, keepdim=True),
            "whole matrix": lambda x: x - x.sum() / x.numel(),
        },
    ),
}
