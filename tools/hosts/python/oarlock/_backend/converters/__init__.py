"""Turns ATen's ops into Oarlock's.

A converter takes a Builder and then the op's arguments, in the order of its schema. It may raise
Declined. Its result is cast to the dtype that was traced.
"""

from . import elementwise, gradients, indexing, network, reductions, shapes
from .table import find

__all__ = ["elementwise", "find", "gradients", "indexing", "network", "reductions", "shapes"]
