"""Measures one level of Strassen's method, written as a model, against the plain product."""

import argparse
import statistics
import time

import numpy as np
import oarlock
import onnx.numpy_helper
import onnx.parser
import timing

SHAPES = [
    (128, 768, 3072),
    (196, 1024, 256),
    (784, 512, 128),
    (512, 1024, 1024),
    (2048, 2048, 2048),
]
ROUNDS = 30

# The quarters of x are a, b, c and d. The sums of the weights' quarters are made beforehand.
STRASSEN = """
    top, low = Split<axis = 0, num_outputs = 2>(x)
    a, b = Split<axis = 1, num_outputs = 2>(top)
    c, d = Split<axis = 1, num_outputs = 2>(low)
    s1 = Add(a, d)  s2 = Add(c, d)  s5 = Add(a, b)  s6 = Sub(c, a)  s7 = Sub(b, d)
    m1 = MatMul(s1, w1)  m2 = MatMul(s2, w2)  m3 = MatMul(a, w3)  m4 = MatMul(d, w4)
    m5 = MatMul(s5, w5)  m6 = MatMul(s6, w6)  m7 = MatMul(s7, w7)
    p = Add(m7, m1)  q = Add(p, m4)  y11 = Sub(q, m5)  y12 = Add(m3, m5)  y21 = Add(m2, m4)
    r = Add(m6, m1)  t = Add(r, m3)  y22 = Sub(t, m2)
    upper = Concat<axis = 1>(y11, y12)  lower = Concat<axis = 1>(y21, y22)
    y = Concat<axis = 0>(upper, lower)"""


def session(body: str, x: timing.Array, weights: list[timing.Array]) -> oarlock.Session:
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 18]>
        g (float{list(x.shape)} x) => (float[?, ?] y) {{ {body} }}""")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(w, f"w{i + 1}") for i, w in enumerate(weights)
    )
    return oarlock.Session(model.SerializeToString(), threads=2)


def measure(rows: int, depth: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, depth), np.float32)
    w = rng.standard_normal((depth, columns), np.float32)
    (e, f), (g, h) = (np.hsplit(half, 2) for half in np.vsplit(w, 2))
    both = (
        session("y = MatMul(x, w1)", x, [w]),
        session(STRASSEN, x, [e + h, e, f - h, g - e, h, e + f, g + h]),
    )
    exact = x.astype(float) @ w
    errors = [timing.error(np.asarray(s.run(None, {"x": x})[0]), exact) for s in both]

    def seconds(one: oarlock.Session) -> float:
        start = time.perf_counter()
        one.run(None, {"x": x})
        return time.perf_counter() - start

    lead = statistics.median(seconds(both[0]) / seconds(both[1]) for _ in range(ROUNDS))
    print(f"| {rows} x {depth} x {columns} | {lead:.2f} | {errors[0]:.0e}, {errors[1]:.0e} |")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(
        "| Rows x depth x columns | Strassen's lead | Errors without and with it |\n|---|---|---|"
    )
    for shape in SHAPES:
        measure(*shape)
