import random

import pytest
import torch
import torch.nn.functional as F
from jaxtyping import TypeCheckError
from torch import nn

from shapebook.attention import (
    KeyValueCache,
    MultiHeadAttention,
    attention_weights,
    merge_heads,
    split_heads,
)
from shapebook.device import choose_device
from shapebook.masks import causal_mask, decoder_mask, to_additive


@pytest.mark.parametrize("seed", range(10))
def test_split_gives_each_head_its_features_and_merge_undoes_it(seed):
    batch, length, heads, d_head = random.Random(seed).choices(range(1, 6), k=4)
    x = torch.randn(batch, length, heads * d_head)
    split = split_heads(x, heads)
    assert torch.equal(split, torch.stack(x.chunk(heads, dim=-1), dim=1))
    assert split.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
    assert torch.equal(merge_heads(split), x)


def test_weights_equal_pytorchs_attention():
    torch.manual_seed(0)
    q, k, v = torch.randn(2, 3, 4, 6), torch.randn(2, 3, 5, 6), torch.randn(2, 3, 5, 6)
    mask = causal_mask(4, past=1)
    expected = F.scaled_dot_product_attention(q, k, v, to_additive(mask))
    torch.testing.assert_close(attention_weights(q, k, mask) @ v, expected)


@pytest.mark.parametrize("cross", [False, True])
def test_module_equals_pytorchs(cross):
    torch.manual_seed(0)
    device = choose_device()
    ours = MultiHeadAttention(12, 3).to(device)
    theirs = nn.MultiheadAttention(12, 3, batch_first=True).to(device)
    projections = [ours.query, ours.key, ours.value]
    with torch.no_grad():
        theirs.in_proj_weight.copy_(torch.cat([p.weight for p in projections]))
        theirs.in_proj_bias.copy_(torch.cat([p.bias for p in projections]))
    theirs.out_proj.load_state_dict(ours.output.state_dict())
    x = torch.randn(2, 5, 12).to(device)
    context = torch.randn(2, 7, 12).to(device) if cross else None
    keys = x if context is None else context
    mask = (torch.rand(2, 5, keys.shape[1]) > 0.4).to(device)
    mask[..., 0] = True
    blocked = ~mask.repeat_interleave(3, dim=0)
    output, weights = theirs(x, keys, keys, attn_mask=blocked, average_attn_weights=False)
    torch.testing.assert_close(ours(x, context, mask), output)
    torch.testing.assert_close(ours.weights(x, context, mask), weights)


def test_a_cache_fed_in_chunks_equals_one_causal_pass():
    torch.manual_seed(0)
    attention, x, cache = MultiHeadAttention(8, 2), torch.randn(3, 6, 8), KeyValueCache()
    parts = [
        attention(part, mask=causal_mask(part.shape[1], cache.length)[None], cache=cache)
        for part in x.split([2, 1, 3], dim=1)
    ]
    torch.testing.assert_close(torch.cat(parts, 1), attention(x, mask=causal_mask(6)[None]))


def test_decoder_mask_equals_a_loop():
    rows = [[5, 6, 7, 0], [5, 0, 0, 0]]
    expected = [[[k <= q and row[k] != 0 for k in range(4)] for q in range(4)] for row in rows]
    assert decoder_mask(torch.tensor(rows)).tolist() == expected


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="d_model 10 does not divide into 4 heads"):
        MultiHeadAttention(10, 4)


@pytest.mark.parametrize("mask", [torch.ones(1, 3, 3), torch.ones(3, 3, dtype=torch.bool)])
def test_a_mask_of_the_wrong_dtype_or_rank_is_refused(mask):
    with pytest.raises(TypeCheckError):
        MultiHeadAttention(6, 3)(torch.zeros(2, 3, 6), mask=mask)
