"""Defines attention and rms_norm, whose fused kernels have no gradient.

Each is one op of ONNX unless it is being differentiated, and is then made of the other ops.
"""

import functools
import json
import math
from collections.abc import Sequence

import torch
from torch.utils.dlpack import to_dlpack

from .. import _core
from .._torch_context import context, dlpack_type
from . import dtypes
from .library import LIBRARY
from .op import unpack_dual

_ops = torch.ops.oarlock


@functools.lru_cache(64)
def _session(
    within: _core.Context, op: str, attributes: str, types: Sequence[tuple[torch.dtype, int]]
) -> _core.Session:
    program = _core.Program(within)
    inputs = [
        program.input(str(i), (*dlpack_type(dtype), [-1] * rank))
        for i, (dtype, rank) in enumerate(types)
    ]
    program.output("y", program.add_onnx(op, json.loads(attributes), inputs, 1)[0])
    return _core.Session(program)


def _result(tensors: Sequence[torch.Tensor], op: str, _attributes: str) -> torch.Tensor:
    last = tensors[2 if op == "Attention" else 0].shape[-1]
    return tensors[0].new_empty([*tensors[0].shape[:-1], last])


def _run(tensors: Sequence[torch.Tensor], op: str, attributes: str) -> torch.Tensor:
    session = _session(context(), op, attributes, tuple((t.dtype, t.dim()) for t in tensors))
    result = _result(tensors, op, attributes)
    session.run([*map(to_dlpack, tensors)], None, [to_dlpack(result)], None)
    return result


def _is_differentiated(tensors: Sequence[torch.Tensor]) -> bool:
    return any(
        (t.requires_grad and torch.is_grad_enabled()) or unpack_dual(t)[1] is not None
        for t in tensors
    )


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
) -> torch.Tensor:
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -math.inf)
    # ONNX would pad a mask that has one column.
    masks = [] if mask is None else [mask.to(query.dtype).expand(*mask.shape[:-1], key.shape[-2])]
    tensors = [query, key, value, *masks]
    is_plain = query.dim() == 4 and query.shape[:2] == key.shape[:2] == value.shape[:2]
    if is_plain and not _is_differentiated(tensors):
        attributes = {"is_causal": int(is_causal), **({} if scale is None else {"scale": scale})}
        return _ops._onnx(tensors, "Attention", json.dumps(attributes))
    if is_causal:
        masks.append(query.new_full((query.shape[-2], key.shape[-2]), -math.inf).triu(1))
    scores = _ops.matmul(
        _ops.mul(query, query.shape[-1] ** -0.5 if scale is None else scale), key, transpose_y=True
    )
    if not masks:
        return _ops.matmul(_ops.softmax(scores, -1), value)
    # A query that may see no key gives zeros.
    bias = functools.reduce(_ops.add, masks)
    is_blind = bias.isneginf().all(-1, keepdim=True)
    weights = _ops.softmax(_ops.add(scores, bias.masked_fill(is_blind, 0)), -1)
    return _ops.matmul(weights, value).masked_fill(is_blind, 0)


def _rms_norm(x: torch.Tensor, scale: torch.Tensor, *, epsilon: float = 1e-5) -> torch.Tensor:
    dtype = torch.promote_types(x.dtype, torch.float32)
    wide, scale = x.to(dtype), scale.to(dtype)
    axes = list(range(-max(scale.dim(), 1), 0))
    if not _is_differentiated([x, scale]):
        attributes = json.dumps({"axis": axes[0], "epsilon": epsilon})
        return _ops._onnx([wide, scale], "RMSNormalization", attributes).to(x.dtype)
    deviation = _ops.sqrt(_ops.add(_ops.mul(wide, wide).mean(axes, keepdim=True), epsilon))
    return _ops.mul(_ops.div(wide, deviation), scale).to(x.dtype)


def register() -> None:
    LIBRARY.define("_onnx(Tensor[] tensors, str op, str attributes) -> Tensor")
    LIBRARY.impl("_onnx", _run, "CPU")
    torch.library.register_fake("oarlock::_onnx", _result, lib=LIBRARY)
    LIBRARY.define(
        "attention(Tensor query, Tensor key, Tensor value, Tensor? mask=None, *, "
        "bool is_causal=False, float? scale=None) -> Tensor"
    )
    LIBRARY.impl("attention", _attention, "CompositeImplicitAutograd")
    dtypes.define_autocast("attention")
    LIBRARY.define("rms_norm(Tensor x, Tensor scale, *, float epsilon=1e-05) -> Tensor")
    LIBRARY.impl("rms_norm", _rms_norm, "CompositeImplicitAutograd")
