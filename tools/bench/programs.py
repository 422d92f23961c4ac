"""Writes programs with gradients, which no ONNX model can hold, for worker.cc to read."""

import json
import pathlib

import timing


class Program:
    """Values are numbers."""

    def __init__(self) -> None:
        self.feed: dict[str, timing.Array] = {}
        self._nodes: list[dict[str, object]] = []
        self._values = 0

    def _append(self, node: dict[str, object], outputs: int) -> int:
        self._nodes.append(node)
        self._values += outputs
        return self._values - outputs

    def input(self, name: str, array: timing.Array) -> int:
        """An input of f32 or i64."""
        self.feed[name] = array
        return self._append({"input": name, "integer": array.dtype.kind == "i"}, 1)

    def add(self, op: str, *inputs: int, **attributes: object) -> int:
        """The op's first output. Any others follow it."""
        node: dict[str, object] = {"op": op, "inputs": inputs, "attributes": attributes}
        return self._append(node, 3 if op == "batch_norm_training" else 1)

    def save(
        self, path: pathlib.Path, outputs: list[int], loss: int, parameters: list[int]
    ) -> pathlib.Path:
        """The gradients come after `outputs`."""
        text = {"nodes": self._nodes, "outputs": outputs, "loss": loss, "parameters": parameters}
        path.write_text(json.dumps(text))
        return path
