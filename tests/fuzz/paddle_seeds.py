"""Writes the seeds of Paddle's fuzzer, in the format of the installed Paddle. It takes a folder."""

import json
import pathlib
import random
import subprocess
import sys
import tempfile

LARGEST = 65536
VARIANTS = 40
EDGES = [0, 0, 1, 2, 3, -1, -2, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]


def numbers_in(value):
    """Yields the container and the key of each number that is not the id of a value."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list) and key not in ("OA", "DA", "QA", "TT"):
            yield from numbers_in(item)
        elif type(item) in (int, float) and key != "%":
            yield value, key


def at_the_edges(text, rng):
    """Byte mutations seldom make a number longer, so this gives a few extreme values."""
    model = json.loads(text)
    for container, key in rng.choices(list(numbers_in(model["program"])), k=rng.randint(1, 3)):
        container[key] = type(container[key])(rng.choice(EDGES))
    return json.dumps(model, separators=(",", ":")).encode()


with tempfile.TemporaryDirectory() as cases:
    script = pathlib.Path(__file__).parents[1] / "hosts/paddle_cases.py"
    subprocess.run([sys.executable, "-B", script, cases], check=True)
    for path in sorted(pathlib.Path(cases).glob("*/model.*")):
        if path.suffix not in (".json", ".pdmodel"):
            continue
        models, rng = [path.read_bytes()], random.Random(0)
        if path.suffix == ".json":
            models += [at_the_edges(models[0], rng) for _ in range(VARIANTS)]
        for i, model in enumerate(models):
            seed = model + b"PARAMETERS" + path.with_suffix(".pdiparams").read_bytes()
            if len(seed) <= LARGEST:
                pathlib.Path(sys.argv[1], f"{path.parent.name}-{i}").write_bytes(seed)
