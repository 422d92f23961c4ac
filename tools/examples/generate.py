"""Answers a prompt with a language model from optimum, and prints the text as it comes.

    optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smollm
    python generate.py smollm "What is an oarlock?"

It needs transformers for the tokenizer. Decoding is greedy, so the tokens are those that
transformers' own `generate` gives without sampling.
"""

import argparse
import itertools
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np
import oarlock


def generate(session: oarlock.Session, prompt: Sequence[int]) -> Iterator[int]:
    """Yields the most likely next token, for ever. The keys and values stay inside Oarlock."""
    inputs = {value.name: value for value in session.get_inputs()}
    caches = [name for name in inputs if name.startswith("past_key_values")]
    state = session.new_state({name.replace("past_key_values", "present"): name for name in caches})
    # A cache is [batch, heads, length, size], and starts with a length of 0.
    shapes = {name: inputs[name].shape for name in caches}
    feed = {
        name: np.zeros((1, int(s[1] or 0), 0, int(s[3] or 0)), np.float32)
        for name, s in shapes.items()
    }
    tokens, length = list(prompt), 0
    while True:
        length += len(tokens)
        step = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length - len(tokens), length)[None],
        }
        wanted = {name: value for name, value in step.items() if name in inputs}
        (logits,) = session.run(["logits"], {**feed, **wanted}, state=state)
        feed, tokens = {}, [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    import transformers  # `generate` is of use without it.

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=pathlib.Path, help="what optimum wrote")
    parser.add_argument("prompt")
    parser.add_argument("--max-tokens", type=int, default=200)
    arguments = parser.parse_args()
    if not (arguments.folder / "model.onnx").exists():
        parser.error(f"{arguments.folder} has no model.onnx")

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.folder)
    chat = [{"role": "user", "content": arguments.prompt}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)
    # The streamer holds back a token that is only part of a character or of a word.
    streamer = transformers.TextStreamer(tokenizer, skip_special_tokens=True)
    tokens = generate(oarlock.Session(arguments.folder / "model.onnx"), prompt["input_ids"])
    for token in itertools.islice(tokens, arguments.max_tokens):
        if token == tokenizer.eos_token_id:
            break
        streamer.put(np.array([token]))
    streamer.end()


if __name__ == "__main__":
    main()
