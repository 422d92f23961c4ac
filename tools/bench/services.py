"""Runs workloads as a service meets them, once through, beside ONNX Runtime and OpenVINO.

Nearly every call has a shape that its session has not seen. Each round starts fresh processes,
which take short turns. The time leaves out the first call, which counts with the loading.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import json
import pathlib
import pickle
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import oarlock
import service_worker
import timing
import workloads

ENGINES = {"oarlock": "Oarlock", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
WITH_PLUGIN = {"plugin": "ONNX Runtime with the plugin", "onnxruntime": "ONNX Runtime"}
TOLERANCE = 2e-3  # It is relative to the largest output of ONNX Runtime, which also rounds.
PARAMETERS = 134.5e6  # SmolLM2-135M reads each of these once for a token.
# For each decoder, these are llama.cpp's nearest format, and the bytes that a weight takes with its
# share of the scales. Oarlock keeps the f32 weights in the 16 bits that they were trained in.
DECODERS: dict[str, tuple[str, dict[str, float]]] = {
    "smollm": ("F32", {"Oarlock": 2, "llama.cpp": 4, "others": 4}),
    "smollm_int8": ("Q8_0", {"Oarlock": 1, "llama.cpp": 1.0625, "others": 1}),
    "smollm_int4": ("Q4_0", {"Oarlock": 0.625, "llama.cpp": 0.67, "others": 0.625}),
    "smollm_int4_a8": ("Q4_0", {"Oarlock": 0.625, "llama.cpp": 0.67, "others": 0.625}),
}


@dataclasses.dataclass
class Round:
    """What one engine did in one round."""

    first_ms: float
    ms: float = 0
    peak_mb: float = 0
    error: float = 0


def run_round(workload: workloads.Workload, engines: list[str], threads: int) -> dict[str, Round]:
    with tempfile.TemporaryDirectory() as folder:
        job = pathlib.Path(folder, "job")
        paths = [str(model) for model in workload.models]
        job.write_bytes(pickle.dumps((paths, workload.driver, workload.arguments)))
        rounds: dict[str, Round] = {}
        workers: dict[str, subprocess.Popen[str]] = {}

        def answer(engine: str) -> float:
            stdout = workers[engine].stdout
            line = stdout.readline() if stdout else ""
            time.sleep(timing.PAUSE_S)
            return float(line or sys.exit(f"{engine} failed"))

        with contextlib.ExitStack() as stack:
            for engine in engines:
                command = [
                    sys.executable,
                    "-B",
                    service_worker.__file__,
                    engine,
                    str(job),
                    str(threads),
                ]
                pipe = subprocess.PIPE
                worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
                workers[engine] = stack.enter_context(worker)
                rounds[engine] = Round(answer(engine))
            for _ in range(0, workload.calls, workload.turn):
                for engine, worker in workers.items():
                    print(workload.turn, file=worker.stdin, flush=True)
                    rounds[engine].ms += answer(engine)
            for engine, worker in workers.items():
                rounds[engine].peak_mb = timing.memory_mb(worker.pid, "VmHWM")
        results = {engine: pickle.loads(job.with_name(engine).read_bytes()) for engine in engines}
    for engine, own in results.items():
        rounds[engine].error = float(np.max([*map(timing.error, own, results["onnxruntime"])]))
    return rounds


def llama_cpp_rate(kind: str, threads: int) -> float:
    """Returns llama.cpp's tokens a second, with the lengths of the workload."""
    tools = [str(workloads.HERE.parent / "env"), "--with", "llama"]
    floats = workloads.exported("smollm_gguf") / "model.gguf"
    model = floats if kind == "F32" else floats.with_stem(kind)
    if not model.exists():
        subprocess.run(
            [*tools, "llama-quantize", floats, model, kind], check=True, capture_output=True
        )
    command = [*tools, "llama-bench", "-m", str(model)]
    command += f"-o json -t {threads} -p 0 -d 24 -n {workloads.TOKENS} -r 1".split()
    report = subprocess.run(command, check=True, capture_output=True, text=True)
    return float(json.loads(report.stdout)[0]["avg_ts"])


def read_rate(threads: int) -> float:
    """Returns the most bytes a second at which so many threads read memory that no cache holds."""
    parts = [np.ones(2**26 // threads, np.float64) for _ in range(threads)]
    times = []
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for _ in range(9):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return sum(part.nbytes for part in parts) / min(times)


def new_length_ms(threads: int) -> float:
    """Returns how much longer a step takes with a new cache length than with a known one."""
    workload = workloads.smollm(tokens=200)
    run = service_worker.load_oarlock(oarlock, str(workload.models[0]), threads)
    differences = []

    def twice(feed: service_worker.Feed) -> service_worker.Feed:
        start = time.perf_counter()
        results = run(feed)
        middle = time.perf_counter()
        again = run(feed)
        differences.append(2 * middle - start - time.perf_counter())
        return results | again

    list(getattr(service_worker, workload.driver)([twice], *workload.arguments))
    return statistics.median(differences) * 1e3


def report_decoding(workload: str, rates: list[dict[str, float]], threads: int) -> None:
    """Each round has the engines' tokens a second, and the memory's bytes a second."""
    median = {name: statistics.median(r[name] for r in rates) for name in rates[0]}
    memory = median.pop("memory")
    print(f"\nDecoding {workload}, in tokens a second. Memory is read at {memory / 1e9:.1f} GB/s.")
    for name, rate in median.items():
        sizes = DECODERS[workload][1]
        size = sizes.get(name, sizes["others"])
        share = rate * PARAMETERS * size / memory
        print(f"  {name}: {rate:.1f}, or {share:.0%} of the limit for {size} bytes a weight")
    fastest = max(median.keys() - {"Oarlock"}, key=median.__getitem__)
    print(
        f"  Lead over {fastest}: {statistics.median(r['Oarlock'] / r[fastest] for r in rates):.2f}"
    )
    if workload == "smollm":
        print(f"  A new cache length adds {new_length_ms(threads):.2f} ms to a step.")


def run_suite(names: list[str], arguments: argparse.Namespace) -> bool:
    """Prints a table, and returns whether all results were right."""
    print("\n| Workload | Calls, ms | Lead | First result, ms | Peak memory, MB | Error |")
    print("|---|---|---|---|---|---|")
    leads, right = [], True
    compared = list(WITH_PLUGIN if arguments.plugin else ENGINES)
    ours = compared[0]
    rates: dict[str, list[dict[str, float]]] = {}
    for name in names:
        workload = workloads.WORKLOADS[name]()
        rounds = []
        engines = [engine for engine in compared if engine not in workload.refused_by]
        for i in range(arguments.rounds):
            # Whoever loads first may find the file and the free memory cold, so that goes round.
            start = i % len(engines)
            rounds.append(run_round(workload, engines[start:] + engines[:start], arguments.threads))
            if name in DECODERS and not arguments.plugin:
                rate = {ENGINES[e]: workload.calls * 1e3 / r.ms for e, r in rounds[-1].items()}
                rate["llama.cpp"] = llama_cpp_rate(DECODERS[name][0], arguments.threads)
                rates.setdefault(name, []).append(rate | {"memory": read_rate(arguments.threads)})
        calls, first, peak = (
            ", ".join(f"{statistics.median(getattr(r[e], f) for r in rounds):.0f}" for e in engines)
            for f in ("ms", "first_ms", "peak_mb")
        )
        peers = engines[1:]
        leads.append(min(statistics.median(r[e].ms / r[ours].ms for r in rounds) for e in peers))
        error = np.max([r[ours].error for r in rounds])
        is_right = bool(np.isfinite(error) if workload.turns_on_rounding else error <= TOLERANCE)
        right &= is_right
        verdict = f"{error:.0e}" + ("" if is_right else " WRONG")
        print(f"| {name} | {calls} | {leads[-1]:.2f} | {first} | {peak} | {verdict} |", flush=True)
    print(f"| Geometric mean | | {statistics.geometric_mean(leads):.2f} | | | |")
    for name, own in rates.items():
        report_decoding(name, own, arguments.threads)
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*workloads.SUITES, *workloads.WORKLOADS]
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(known)}; default: all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--plugin", action="store_true", help="compare ONNX Runtime with and without"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(known):
        parser.error(f"there is no workload {min(unknown)!r}")

    print(f"Each cell lists {', '.join((WITH_PLUGIN if arguments.plugin else ENGINES).values())}.")
    words = arguments.workloads or list(workloads.SUITES)
    suites = [list(workloads.SUITES[word]) for word in words if word in workloads.SUITES]
    suites.append([word for word in words if word in workloads.WORKLOADS])
    results = [run_suite(names, arguments) for names in suites if names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
