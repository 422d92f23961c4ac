"""Lists the ops that PyTorch and Paddle get. Each has a gradient."""

from typing import Any, NamedTuple

from . import _core

NAMES = (
    "abs",
    "acos",
    "acosh",
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "add",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "avg_pool",
    "batch_norm",
    "ceil",
    "clip",
    "conv",
    "conv_transpose",
    "cos",
    "cosh",
    "div",
    "elu",
    "erf",
    "exp",
    "floor",
    "gelu",
    "global_avg_pool",
    "global_max_pool",
    "group_norm",
    "hard_sigmoid",
    "hard_swish",
    "instance_norm",
    "layer_norm",
    "leaky_relu",
    "log",
    "log_softmax",
    "matmul",
    "max",
    "max_pool",
    "min",
    "mish",
    "mul",
    "pow",
    "prelu",
    "relu",
    "relu6",
    "round",
    "scale",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sqrt",
    "sub",
    "swish",
    "tan",
    "tanh",
)


class Signature(NamedTuple):
    least: int  # This and `most` bound the number of tensors.
    most: int
    defaults: dict[str, Any]


def signatures() -> dict[str, Signature]:
    """Returns the signature of every registered op."""
    return {op[0]: Signature(*op[1:4]) for op in _core.Context({}, None).ops()}
