"""Records what the backend takes of each graph, and what it leaves."""

import collections
import dataclasses
from collections.abc import Iterable


def _counted(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in collections.Counter(names).most_common())


@dataclasses.dataclass
class GraphReport:
    kind: str  # This is "inference", "forward" or "backward".
    # Each part is one program. Its list has the ops in it, but for views.
    parts: list[list[str]] = dataclasses.field(default_factory=list)
    # These are the ops that PyTorch runs, each with the reason.
    left: list[tuple[str, str]] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        taken = sum(map(len, self.parts))
        lines = [f"{self.kind} graph: Oarlock runs {taken} of {taken + len(self.left)} ops"]
        lines += [f"  part {i}: {_counted(ops)}" for i, ops in enumerate(self.parts, 1)]
        for reason in dict.fromkeys(reason for _, reason in self.left):
            ops = _counted(op for op, own in self.left if own == reason)
            lines.append(f"  left to PyTorch, since {reason}: {ops}")
        return "\n".join(lines)


@dataclasses.dataclass
class Report:
    """Has an entry for each graph. PyTorch starts a new one after code that it cannot trace."""

    graphs: list[GraphReport] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(map(str, self.graphs)) or "PyTorch has captured no graph"
