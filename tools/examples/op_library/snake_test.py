"""Tests the op of snake.c in every layout. Run pytest in the folder that has libsnake.so."""

from typing import Any

import numpy as np
from oarlock.testing import OpTest


class TestSnake(OpTest):
    op_libraries = ("libsnake.so",)
    op = "acme.Snake"
    attributes = {"alpha": 0.5}
    shapes = ((2, 17, 3, 5), (9000,), (), (0, 3))
    check_gradient = True

    def reference(self, *inputs: Any) -> Any:
        (x,) = inputs
        return x + (1 - np.cos(x))
