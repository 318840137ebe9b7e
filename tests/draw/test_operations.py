"""Pictures of broadcasting, storage and einsum, held against what PyTorch does."""

import random
import re

import pytest
import torch

from shapebook import ShapebookError, draw

pytestmark = pytest.mark.filterwarnings("error")


def test_align_agrees_with_broadcast_shapes():
    rng = random.Random(0)
    for trial in range(300):
        shapes = [tuple(rng.choices([0, 1, 1, 2, 3], k=rng.randint(0, 4))) for _ in range(3)]
        picture = draw.align(dict(zip("abc", shapes, strict=True)))
        last = picture.text.splitlines()[-1].split()
        try:
            expected = torch.broadcast_tensors(*(torch.empty(shape) for shape in shapes))[0].shape
        except RuntimeError:
            assert last[0] == "error" and "✗" in last
        else:
            assert last == ["result", *map(str, expected)]
        assert trial % 50 or picture.png


def test_all_but_an_operands_own_elements_are_ghosts():
    a, b = torch.arange(4).view(4, 1), torch.arange(6).view(2, 1, 3)
    left, right = draw.broadcast(a, "*", b).text.split("\n=\n")[0].split("\n*\n")
    ghosts = [len(re.findall(r"\(\d+\)", text)) for text in (left, right)]
    assert ghosts == [24 - a.numel(), 24 - b.numel()]


def test_a_broadcast_that_fails_shows_the_clash():
    assert "clash on axis -1" in draw.broadcast(torch.ones(4, 3), "+", torch.ones(4)).alt


VIEWS = [
    lambda x: x,
    lambda x: x.permute(2, 0, 1),
    lambda x: x[1, 1:, ::2],
    lambda x: x[0, 0].expand(3, 4),
    lambda x: x.flatten()[:7].unfold(0, 3, 2),
    lambda x: x[1].diagonal(),
    lambda x: x[1, 2, 3],
    lambda x: x[:0],
]


@pytest.mark.parametrize("view", VIEWS)
def test_each_address_holds_the_value_that_the_view_reads(view):
    flat = 123 - torch.arange(24)
    y = view(flat.view(2, 3, 4))
    picture = draw.storage(y)
    pairs = [(int(v), int(a)) for v, a in re.findall(r"(\d+)@(\d+)", picture.text)]
    assert [value for value, _ in pairs] == y.flatten().tolist()
    assert all(value == 123 - address for value, address in pairs)
    assert picture.text.split("storage: ")[1].split() == [str(v) for v in flat.tolist()]
    assert picture.png


def test_long_storage_wraps_and_longer_is_refused():
    assert draw.storage(torch.arange(100).view(2, 5, 2, 5)).png
    with pytest.raises(ShapebookError, match="holds 1000"):
        draw.storage(torch.arange(1000)[:2])


@pytest.mark.parametrize(
    ("pattern", "shapes"),
    [
        ("ij,ji->i", [(2, 3), (3, 2)]),
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("ii->i", [(3, 3)]),
        ("i, j -> ij", [(2,), (3,)]),
        ("ij,ij->i", [(2, 3), (1, 3)]),
        ("...ij,...j->...i", [(2, 2, 3, 4), (2, 4)]),
        ("...i->i", [(2, 3)]),
        ("i,ij,j->", [(2,), (2, 3), (3,)]),
        (",i->i", [(), (3,)]),
        ("ij->i", [(2, 0)]),
    ],
)
def test_einsum_highlights_the_elements_that_have_a_gradient(pattern, shapes):
    operands = [torch.ones(shape, requires_grad=True) for shape in shapes]
    result = torch.einsum(pattern, *operands)
    at = (-1,) * result.ndim
    gradients = torch.autograd.grad(result[at], operands)
    picture = draw.einsum(pattern, *operands, at=at)
    drawn = re.findall(
        r"(?<![^ \n])1\*?(?![^ \n])",
        "\n".join(
            line
            for line in picture.text.split("→")[0].splitlines()
            if re.fullmatch(r"[ 1*]+", line)
        ),
    )
    expected = ["1*" if g else "1" for gradient in gradients for g in gradient.flatten().tolist()]
    assert drawn == expected
    assert picture.text.endswith(f"= {result[at].item():.0f}") and picture.png


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: draw.einsum("ij,jk", x), "has 2 operands"),
        (lambda x: draw.einsum("i", x), "does not fit"),
        (lambda x: draw.einsum("ij->i", x, at=(2,)), "not an index"),
        (lambda x: draw.einsum("i,j", *[x[0, 0].expand(10**6)] * 2), "too large"),
        (lambda x: draw.broadcast(x, "@", x), "one of"),
        (lambda x: draw.broadcast(x[0, 0].expand(10**6, 1), "+", x[0, 0].expand(10**6)), "align"),
        (lambda x: draw.align([x, x]), "named operands"),
        (lambda x: draw.align({"x": (2, -1)}), "whole numbers"),
        (lambda x: draw.align({"x": 3}), "whole numbers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ShapebookError, match=message):
        call(torch.ones(2, 3))
