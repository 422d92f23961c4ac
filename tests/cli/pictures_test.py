"""Tests the reports that `explain --html` and `explain --trace` write."""

import html.parser
import json
import os

import onnx

GRAPHVIZ = {"PATH": os.path.dirname(os.path.abspath(os.environ["OARLOCK_DOT"]))}
NET = """g (float[1,16,8,8] x) => (float[1,16,4,4] y) {
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) y = Erf(p) }"""


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_the_page_draws_each_step_and_needs_nothing_else(cli):
    steps = cli.json("explain", cli.model(NET), "--html=plan.html", "--profile", env=GRAPHVIZ)[
        "steps"
    ]
    page = Page(cli.folder / "plan.html")
    assert page.attributes.count(("class", "node")) == len(steps) + 2
    assert {"reorder", "max_pool", "erf", "channels_last", "x", "y"} <= set(page.texts)
    assert any(text.startswith("onednn/pooling, ") and text.endswith(" ms") for text in page.texts)
    assert all(
        value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src"))
    )


def test_names_stay_text(cli):
    names = ['"]; a -> b <script>&lt;\\N', "</pre><img src=x>\\", "é\x00\n", "BADBYTES"]
    model = onnx.parser.parse_model((cli.folder / cli.model(NET)).read_text())
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = names[0]
    graph.output[0].name = graph.node[1].output[0] = names[1]
    graph.node[0].name, graph.node[1].name = names[2:]
    (cli.folder / "<b>.onnx").write_bytes(
        model.SerializeToString().replace(b"BYTES", b"\xff\xef\xbf\xbe\xc3")
    )
    cli("explain", "<b>.onnx", "--html=plan.html", "--trace=trace.json", "--profile", env=GRAPHVIZ)
    page = Page(cli.folder / "plan.html")
    assert not {"script", "img", "b"} & set(page.tags)
    assert {names[0], names[1], "<b>.onnx"} <= set(page.texts)
    assert json.loads((cli.folder / "trace.json").read_text())["traceEvents"]


def test_without_graphviz_an_old_page_stays(cli):
    (cli.folder / "plan.html").write_text("old")
    assert "Graphviz" in cli("explain", "--html=plan.html", env={"PATH": "/none"}, code=3).stderr
    assert (cli.folder / "plan.html").read_text() == "old"


def test_the_trace_has_the_steps_in_order_within_the_run(cli):
    steps = cli.json("explain", "--trace=trace.json")["steps"]
    run, *events = json.loads((cli.folder / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [step["op"] for step in steps]
    edges = [time for event in events for time in (event["ts"], event["ts"] + event["dur"])]
    assert [run["ts"], *edges, run["dur"]] == sorted([run["ts"], *edges, run["dur"]])
    assert "cannot write" in cli("explain", "--trace=none/trace.json", code=2).stderr
    assert "go with 'explain'" in cli("run", "--trace=trace.json", code=1).stderr
