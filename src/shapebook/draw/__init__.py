"""Pictures computed from real tensors.

Each function returns a `Picture`. A notebook shows it as an image, and stores with it the rounded
data that it draws, so that a test of the notebook fails when a picture is wrong. Every function
takes `alt`, which replaces the generated alt text.
"""

from shapebook.draw.broadcasting import align, broadcast
from shapebook.draw.contraction import einsum
from shapebook.draw.diagrams import Step, flow
from shapebook.draw.maps import attention, heatmap, mask
from shapebook.draw.picture import Picture, above, beside
from shapebook.draw.plots import bars, figure, lines, subplots
from shapebook.draw.strides import storage
from shapebook.draw.tensors import compare, heads, tensor

__all__ = [
    "Picture",
    "Step",
    "above",
    "align",
    "attention",
    "bars",
    "beside",
    "broadcast",
    "compare",
    "einsum",
    "figure",
    "flow",
    "heads",
    "heatmap",
    "lines",
    "mask",
    "storage",
    "subplots",
    "tensor",
]
