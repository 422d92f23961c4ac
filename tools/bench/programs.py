"""Writes programs with gradients, which no ONNX model can hold, for worker.cc to read."""

import json
import pathlib

import timing


class Program:
    """Builds a program. Its values are numbered in the order in which they are made."""

    def __init__(self) -> None:
        self.feed: dict[str, timing.Array] = {}
        self._nodes: list[dict[str, object]] = []
        self._values = 0

    def _append(self, node: dict[str, object], outputs: int) -> int:
        self._nodes.append(node)
        self._values += outputs
        return self._values - outputs

    def input(self, name: str, array: timing.Array) -> int:
        """Adds an input of f32 or i64, and puts its array in `feed`."""
        self.feed[name] = array
        return self._append({"input": name, "integer": array.dtype.kind == "i"}, 1)

    def add(self, op: str, *inputs: int, **attributes: object) -> int:
        """Adds an op and returns its first output. Further outputs have the next numbers."""
        node: dict[str, object] = {"op": op, "inputs": inputs, "attributes": attributes}
        return self._append(node, 3 if op == "batch_norm_training" else 1)

    def save(
        self, path: pathlib.Path, outputs: list[int], loss: int, parameters: list[int]
    ) -> pathlib.Path:
        """Writes the program, which gives `outputs` and then the gradient of each parameter."""
        text = {"nodes": self._nodes, "outputs": outputs, "loss": loss, "parameters": parameters}
        path.write_text(json.dumps(text))
        return path
