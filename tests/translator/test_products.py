import pytest
import torch

from shapebook.translator import products


@torch.inference_mode()
@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("rows", [1, 15, 17, 128, 333])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("biased", [False, True])
def test_either_library_gives_the_product(monkeypatch, onednn, rows, transposed, biased):
    if onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    monkeypatch.setattr(products, "ONEDNN", onednn)
    monkeypatch.setattr(products, "_LEAST_WORK", 0)
    with torch.device("cpu"):
        torch.manual_seed(rows)
        x, bias = torch.randn(rows, 24), torch.randn(40) if biased else None
        weight = torch.randn(40, 24).T if transposed else torch.randn(24, 40)
    expected = x.double() @ weight.double() + (bias if biased else 0)
    torch.testing.assert_close(products.linear(x, weight, bias), expected.float())
