"""One call into PyTorch, under one name however it was spelt."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from torch import Tensor

from shapebook.debug import places
from shapebook.debug.axes import Axis
from shapebook.debug.facts import Facts, Memory
from shapebook.debug.findings import Finding, Step
from shapebook.debug.places import Place


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMPARISONS = names("eq ne lt le gt ge isclose allclose")
LOGICAL = names("and or xor")
BROADCASTING = (
    COMPARISONS
    | LOGICAL
    | names("""add sub rsub mul div rdiv floor_divide remainder fmod pow maximum minimum fmax fmin
        where masked_fill lerp addcmul addcdiv atan2 hypot logaddexp xlogy clamp copysign""")
)
CASTS = names("""to type type_as float double half bfloat16 long int bool byte cpu cuda
    clone detach data contiguous""")
ELEMENTWISE = names("""not neg abs exp expm1 log log1p log2 sqrt rsqrt square reciprocal sign
    sin cos tanh sigmoid log_sigmoid softplus relu gelu silu round floor ceil clamp_min clamp_max
    nan_to_num dropout""")
REDUCTIONS = names("""sum nansum mean nanmean prod max min amax amin argmax argmin median nanmedian
    mode std var std_mean var_mean aminmax norm vector_norm logsumexp any all count_nonzero
    quantile""")
RESHAPES = names("view reshape view_as reshape_as flatten unflatten ravel")
PRODUCTS = names("matmul mm bmm einsum")
RECURRENT = names("lstm gru rnn_tanh rnn_relu")
PAIRED_LOSSES = names("""mse_loss l1_loss smooth_l1_loss huber_loss kl_div poisson_nll_loss
    hinge_embedding_loss margin_ranking_loss""")

# Calls that only ask about a tensor. They are most of all calls, and are passed straight on.
QUERIES = names("""shape size dim ndim dtype device numel len stride requires_grad grad grad_fn
    is_leaf is_cuda is_nested is_sparse is_floating_point is_complex is_contiguous layout
    _set_grad_enabled repr format hash tolist numpy item __bool__""")

_SPELLINGS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "true_divide": "div",
    "truediv": "div",
    "rtruediv": "rdiv",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "clip": "clamp",
    "invert": "not",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "swapaxes": "transpose",
    "swapdims": "transpose",
    "moveaxis": "movedim",
    "concat": "cat",
    "concatenate": "cat",
    "broadcast_to": "expand",
    "expand_as": "expand",
    "tile": "repeat",
    "scaled_dot_product_attention": "sdpa",
    "multi_head_attention_forward": "mha",
}
_AUGMENTED = names("iadd isub imul idiv itruediv ifloordiv imod ipow iand ior ixor")
_NOT_WRITES = names("requires_grad_ detach_ share_memory_ rename_")


def spelling(func: Callable[..., Any]) -> tuple[str, bool]:
    """The one name of an operation, and whether this form of it works in place.

    >>> spelling(Tensor.__iand__), spelling(Tensor.logical_and)
    (('and', True), ('and', False))
    """
    name: str = getattr(func, "__name__", "")
    if name in ("__get__", "__set__"):
        attribute = getattr(getattr(func, "__self__", None), "__name__", "")
        return (attribute if name == "__get__" else f"set_{attribute}"), False
    if name == "__bool__" or name in _NOT_WRITES:
        return name, False
    in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
    name = name.strip("_") if name != "_set_grad_enabled" else name
    if name in _AUGMENTED:
        name, in_place = name[1:], True
    for prefix in ("linalg_", "special_", "logical_", "bitwise_"):
        name = name.removeprefix(prefix)
    return _SPELLINGS.get(name, name), in_place


class Call:
    """A finished or failed call, with what is known of its operands and, in `out`, its result."""

    out: Facts

    def __init__(
        self,
        name: str,
        in_place: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        memory: Memory,
        frame: FrameType,
        home: str,
    ) -> None:
        self.name, self.in_place, self.args, self.kwargs = name, in_place, args, kwargs
        self.memory, self.home = memory, home
        self.frame = places.caller(frame)
        self.place = Place.of(self.frame)
        self.result: Any = None
        self.pairs: list[tuple[Axis, Axis]] = []  # joined once the rules have seen them apart
        self.tensors: list[Tensor] = []
        values = args
        if kwargs:  # keywords come in any order, but the tensor that is worked on must be first
            keys = sorted(kwargs, key=lambda key: key not in ("condition", "input", "query"))
            values = (*args, *[kwargs[key] for key in keys if key != "out"])
        for value in values:
            if isinstance(value, Tensor):
                self.tensors.append(value)
            elif type(value) in (list, tuple):
                self.tensors += [item for item in value if isinstance(item, Tensor)]
        written = self.tensors[0] if in_place and self.tensors else kwargs.get("out")
        self.target = written if isinstance(written, Tensor) else None
        self.operands = [memory[tensor] for tensor in self.tensors]
        if name in ("max", "min") and len(self.tensors) == 2:
            self.name = f"{name}imum"

    def arg(self, position: int, *keywords: str, default: Any = None) -> Any:
        """An argument, whether it was passed by position or under one of `keywords`."""
        if position < len(self.args):
            return self.args[position]
        return next((self.kwargs[key] for key in keywords if key in self.kwargs), default)

    @property
    def index(self) -> tuple[Any, ...]:
        """What stands between the brackets of `x[...]`."""
        return self.args[1] if isinstance(self.args[1], tuple) else (self.args[1],)

    def sizes(self) -> tuple[int, ...]:
        """The numbers after the tensor, given one by one, as a sequence, or as another's shape."""
        given = self.arg(1, "shape", "size", "dims", "other")
        if isinstance(given, Tensor) and given.ndim:
            return tuple(given.shape)
        return tuple(map(int, given if isinstance(given, tuple | list) else self.args[1:]))

    @property
    def source(self) -> Facts:
        """The facts of the first tensor operand."""
        return self.operands[0]

    @property
    def in_library(self) -> bool:
        """Whether an installed package made the call, rather than the reader's own code."""
        return places.reader(self.frame, self.home) is not self.frame

    def finding(
        self, rule: str, problem: str, fix: str, chapter: int, earlier: Step | None = None
    ) -> Finding:
        """A finding at the reader's line. It also names the line of `earlier`, if that differs."""
        place = Place.of(places.reader(self.frame, self.home))
        related = [("Inside", self.place)] if place != self.place else []
        if earlier is not None and earlier.place.key not in (place.key, self.place.key):
            related.append((f"The {earlier.name} is at", earlier.place))
        return Finding(rule, problem, fix, chapter, place, related)
