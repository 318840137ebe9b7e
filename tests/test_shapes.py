import pytest
import torch
from jaxtyping import Float, TypeCheckError

from shapebook.shapes import checked, unchecked


@checked
def dot(a: Float[torch.Tensor, " n"], b: Float[torch.Tensor, " n"]):
    return (a * b).sum()


def test_checks_return_after_an_error_in_an_unchecked_block():
    with pytest.raises(ZeroDivisionError), unchecked():
        assert dot(torch.ones(3), torch.ones(1)) == 3
        raise ZeroDivisionError
    with pytest.raises(TypeCheckError):
        dot(torch.ones(3), torch.ones(1))


def test_works_under_vmap_and_compile():
    assert torch.vmap(dot)(torch.ones(2, 3), torch.ones(2, 3)).tolist() == [3, 3]
    assert torch.compile(dot, backend="eager")(torch.ones(3), torch.ones(3)) == 3
