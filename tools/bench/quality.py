"""Measures what quantised files lose on real text, on Oarlock and on ONNX Runtime."""

import argparse
import pathlib

import numpy as np
import oarlock
import onnxruntime
import published
import service_worker
import workloads
from numpy.typing import NDArray

PASSAGES = 16
PASSAGE_TOKENS = 128


def both(model: pathlib.Path) -> list[service_worker.Model]:
    return [
        service_worker.load_oarlock(oarlock, str(model), 2),
        service_worker.load_onnxruntime(onnxruntime, str(model), 2),
    ]


def losses(run: service_worker.Model) -> NDArray[np.float64]:
    """Returns each passage's mean negative log likelihood of a next token."""
    means = []
    for tokens in np.split(np.array(workloads.smollm_tokens(PASSAGES * PASSAGE_TOKENS)), PASSAGES):
        logits = run(dict(workloads.smollm_prompt(tokens.tolist())))["logits"][0, :-1].astype(
            np.float64
        )
        logits -= logits.max(-1, keepdims=True)
        chosen = logits[np.arange(len(logits)), tokens[1:]]
        means.append(np.mean(np.log(np.exp(logits).sum(-1)) - chosen))
    return np.array(means)


def embeddings(run: service_worker.Model) -> NDArray[np.float64]:
    """Returns the sentences' mean-pooled embeddings, at unit length."""
    sums = [
        (next(iter(run(dict(feed)).values())) * feed["attention_mask"][..., None]).sum(1)
        for feed in workloads.padded_batches()
    ]
    rows = np.concatenate(sums)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float64)


def difference(ours: NDArray[np.float64], theirs: NDArray[np.float64], digits: int) -> str:
    error = np.std(ours - theirs, ddof=1) / np.sqrt(len(ours))
    return f"{np.mean(ours - theirs):+.{digits}f} ± {error:.{digits}f}"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| File | Measure | Oarlock | ONNX Runtime | Difference, with its standard error |")
    print("|---|---|---|---|---|")
    for name in ("smollm", *workloads.QUANTISED_DECODERS):
        ours, theirs = map(losses, both(workloads.exported(name) / "model.onnx"))
        figures = f"{np.exp(ours.mean()):.2f} | {np.exp(theirs.mean()):.2f}"
        print(
            f"| {name} | Perplexity | {figures} | {difference(ours, theirs, 4)} in its logarithm |"
        )
    exact = embeddings(both(published.minilm().model)[1])
    ours, theirs = ((embeddings(run) * exact).sum(1) for run in both(published.quantised_minilm()))
    figures = f"{ours.mean():.5f} | {theirs.mean():.5f} | {difference(ours, theirs, 5)}"
    print(f"| minilm_int8 | Cosine to the f32 embeddings | {figures} |")


if __name__ == "__main__":
    main()
