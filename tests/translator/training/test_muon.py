import torch

from shapebook.translator.training.muon import Muon


def test_equals_pytorchs_muon_to_the_precision_of_bfloat16():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(8, 24), (8, 24), (24, 8), (6, 9)]]
    ours, theirs = ([matrix.clone() for matrix in start] for _ in range(2))
    optimisers = [
        Muon(ours, lr=0.1, weight_decay=0.1),
        torch.optim.Muon(theirs, lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for a, b, before in zip(ours, theirs, start, strict=True):
        assert (a - b).norm() < 0.03 * (b - before).norm()
