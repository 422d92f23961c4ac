"""Defines torch.ops.oarlock."""

from .. import _host_ops
from . import composites
from .op import Op


def register() -> None:
    signatures = _host_ops.signatures()
    for name in _host_ops.NAMES:
        Op(name, *signatures[name])
    composites.register()
