"""Reports the speed and the error of --precision=bf16, both against Oarlock's f32."""

import argparse

import models
import numpy as np
import timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("models", nargs="*", choices=models.NAMES, help="default: all")
    parser.add_argument("--rounds", type=int, default=15)
    arguments, flags = parser.parse_known_args()
    print("| Model | Times faster (quartiles) | Error |\n|---|---|---|")
    for name in arguments.models or models.NAMES:
        files = models.build(name)
        commands = [
            timing.oarlock(files.model, *flags, f"--precision={p}") for p in ("f32", "bf16")
        ]
        with timing.started(*commands) as engines:
            f32, bf16 = timing.interleave(engines, {"x": np.load(files.input)}, arguments.rounds)
            error = timing.error(engines[1].result(), engines[0].result())
        note = "" if error else " (it ran in f32)"
        print(f"| {name} | {timing.ratio(f32, bf16)} | {error:.1e}{note} |", flush=True)


if __name__ == "__main__":
    main()
