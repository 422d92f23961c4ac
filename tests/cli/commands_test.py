"""Tests the commands, their flags and their exit codes."""

import re

import numpy as np
import onnx
import pytest

RELU = "g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }"


def test_with_no_model_the_built_in_network_runs(cli):
    out = cli("run", "--verify").stdout
    assert "reorders: 0" in out
    assert "output 'probabilities': f32[1,10]" in out
    assert "verify: ok" in out


@pytest.mark.parametrize("save", [np.array, np.asfortranarray, lambda x: x.astype(">f4")])
def test_run_reads_and_writes_npy(cli, save):
    x = np.arange(-2, 4, dtype=np.float32).reshape(2, 3)
    np.save(cli.folder / "x.npy", save(x))
    cli("run", cli.model(RELU), "x=x.npy", "--output_dir=out/new")
    np.testing.assert_array_equal(np.load(cli.folder / "out/new/0_y.npy"), np.maximum(x, 0))


def test_paths_are_relative_to_where_bazel_run_was_called(cli):
    (cli.folder / "here").mkdir()
    env = {"BUILD_WORKING_DIRECTORY": str(cli.folder / "here")}
    cli("run", "../" + cli.model(RELU), "--output_dir=.", env=env)
    assert (cli.folder / "here/0_y.npy").exists()


def test_a_missing_input_is_seeded_and_shapes_fills_its_dims(cli):
    out = cli("run", cli.model(RELU), "--shapes=N=5").stdout
    assert "seeded values, f32[5,3]" in out
    assert out == cli("run", cli.model(RELU), "--shapes=x=5x3").stdout


def test_names_stay_text(cli):
    name = '../"a"\n\x1b[2J'
    model = onnx.parser.parse_model((cli.folder / cli.model(RELU)).read_text())
    model.graph.node[0].output[0] = model.graph.output[0].name = name
    onnx.save(model, cli.folder / "m.onnx")
    assert "\x1b" not in cli("run", "m.onnx", "--output_dir=out").stdout
    assert [path.name for path in (cli.folder / "out").iterdir()] == ["0_..__a____2J.npy"]
    assert cli.json("explain", "m.onnx")["steps"][0]["name"] == name


def test_verify_names_the_first_step_that_differs(cli):
    # oneDNN's tanh and the native one differ in the last place. Taking the sine of a large multiple
    # magnifies that difference.
    model = cli.model("""g (float[4096] x) => (float[4096] y) <float k = {1e7}> {
        a = Tanh(x) m = Mul(a, k) b = Sin(m) y = Abs(b) }""")
    flags = ["--verify", "--passes_off=all"]
    assert "differs is 2, sin 'b'" in cli("run", model, *flags, code=1).stdout
    cli("run", model, *flags, "--use_onednn=false")


def test_verify_is_not_upset_by_ties_in_quantised_values(cli):
    # The scales put a tenth of the results on a rounding tie, which kernels may break either way.
    weights = ",".join(str(i * 7 % 5 - 2) for i in range(16 * 16))
    model = cli.model(f"""g (uint8[1,16,20,20] x) => (float[1,16,20,20] y)
        <int8[16,16,1,1] w = {{{weights}}}, float s = {{0.1}}, uint8 z = {{2}}> {{
        a = DequantizeLinear(x, s, z)
        b = DequantizeLinear(w, s)
        c = Conv(a, b)
        q = QuantizeLinear(c, s, z)
        y = DequantizeLinear(q, s, z) }}""")
    cli("run", model, "--output_dir=fused")
    cli("run", model, "--output_dir=unfused", "--use_onednn=false", "--passes_off=patterns")
    fused, unfused = (np.load(cli.folder / name / "0_y.npy") for name in ("fused", "unfused"))
    assert (fused != unfused).any()
    assert "verify: ok" in cli("run", model, "--verify").stdout


def test_verify_goes_on_from_the_same_random_draw(cli):
    model = cli.model("g (float[64] x) => (float[64] y) { r = RandomNormalLike(x) y = Add(x, r) }")
    assert "verify: ok" in cli("run", model, "--verify").stdout


def test_a_file_that_contradicts_the_shapes_flag_is_refused(cli):
    np.save(cli.folder / "x.npy", np.zeros((2, 3), np.float32))
    assert "--shapes" in cli("run", cli.model(RELU), "x=x.npy", "--shapes=x=7x3", code=2).stderr


@pytest.mark.parametrize("flag", ["--help", "--helpfull"])
def test_help_does_not_run_the_model(cli, flag):
    assert "probabilities" not in cli("run", flag).stdout


def test_explain_gives_reasons(cli):
    model = cli.model("""g (float[1,8,4,4] x) => (float[1,8,3,3] y) {
        p = MaxPool<kernel_shape=[2,2]>(x)
        y = Softplus(p) }""")
    steps = cli.json("explain", model, "--profile")["steps"]
    assert [step["op"] for step in steps] == ["reorder", "max_pool", "softplus", "reorder"]
    assert [step["backend"] for step in steps[1:3]] == ["onednn", "native"]
    assert all(step["kernel"] and step["median_ms"] > 0 for step in steps)
    text = cli("explain", model).stdout
    assert "because max_pool 'p' wants input 0 channels_last" in text
    assert "onednn/eltwise declined: " in text


def test_bench_gives_a_median(cli):
    figures = cli.json("bench", cli.model(RELU))
    assert 0 < figures["min_ms"] <= figures["median_ms"]


def test_ops_lists_kernels_and_dtypes(cli):
    ops = {op["op"]: op["kernels"] for op in cli.json("ops")["ops"]}
    assert [kernel["backend"] for kernel in ops["softmax"]] == [
        "tuned",
        "onednn",
        "native",
        "native",
    ]
    assert ops["softmax"][1] == {
        "backend": "onednn",
        "kernel": "softmax",
        "dtypes": ["f32", "bf16"],
    }


@pytest.mark.parametrize(
    ("flags", "env", "runs"),
    [
        ([], {}, True),
        (["--use_onednn=false"], {}, False),
        (["--nouse_mkldnn"], {}, False),
        ([], {"FLAGS_use_mkldnn": "0"}, False),
        (["--use_onednn"], {"FLAGS_use_mkldnn": "0"}, True),
    ],
)
def test_onednn_itself_reports_whether_a_primitive_ran(cli, flags, env, runs):
    out = cli("run", *flags, env={"ONEDNN_VERBOSE": "1", **env}).stdout
    assert ("primitive,exec" in out) == runs


def test_max_isa_caps_both_backends(cli):
    model = cli.model("g (float[64] x) => (float[64] y) { a = Relu(x) y = Softplus(a) }")
    steps = cli.json("explain", model, "--max_isa=sse41")["steps"]
    assert [step["implementation"] for step in steps] == ["jit:sse41", "highway:SSE4"]


@pytest.mark.parametrize(
    "flag",
    [
        "--nonsense",
        "--onednn_ops_off=rel",
        "--max_isa=neon",
        "--threads=-1",
        "--shapes=M=2",
        "--precision=f8",
    ],
)
def test_a_bad_flag_exits_with_1(cli, flag):
    assert flag.strip("-").split("=")[0] in cli("run", cli.model(RELU), flag, code=1).stderr


def test_all_that_is_unsupported_is_listed_at_once(cli):
    model = cli.model(
        "g (float[2,2] x) => (float y) { a = StringNormalizer(x) b = Relu(a) y = my.Own(b) }"
    )
    assert cli("run", model, code=3).stderr.split()[-2:] == ["StringNormalizer", "my.Own"]


def test_version_gives_the_version(cli):
    assert re.fullmatch(r"oarlock \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_run_makes_up_a_forgotten_input_only_on_request(cli):
    model = cli.model("""g (float[2] x, float[2] k, float[2] m, float d) => (float[2] y)
        <float d = {1}> { y = Sum(x, k, m, d) }""")
    np.save(cli.folder / "x.npy", np.float32([1, 2]))
    assert "input 'k', 'm':" in cli("run", model, "x=x.npy", "--output_dir=out", code=2).stderr
    assert not (cli.folder / "out").exists()
    assert "'k' was not given" in cli("run", model, "x=x.npy", "--seed_missing").stdout
    assert "'k' was not given" in cli("explain", model, "x=x.npy").stdout
    assert "[4, 7]" in cli("run", model, "x=x.npy", "k=x.npy", "m=x.npy").stdout


RANDOM = {
    "plain": "r = RandomUniformLike(x) y = Neg(x)",
    "as a shape": """u = RandomUniformLike(x) k = Less(u, x) i = NonZero(k) r = Cast<to = 1>(i)
        y = Neg(x)""",
    "in a branch": """c = Constant<value = bool {1}>() r, y = If(c) <
        then_branch = t () => (float[] a, float[] b) { a = RandomUniformLike(x) b = Neg(x) },
        else_branch = e () => (float[] a, float[] b) { a = Abs(x) b = Abs(x) }>""",
}


@pytest.mark.parametrize("body", RANDOM.values(), ids=RANDOM)
@pytest.mark.parametrize("order", ["ry", "yr"])
@pytest.mark.parametrize(
    ("signs", "verdict", "code"),
    [([-1], "unsupported", 0), ([1], "wrong", 1), ([-1, 1], "wrong", 1)],
)
def test_a_random_output_does_not_excuse_a_wrong_one(cli, body, order, signs, verdict, code):
    model = cli.model(f"g (float[2] x) => (float[] {order[0]}, float[] {order[1]}) {{ {body} }}")
    (cli.folder / model).rename(cli.folder / "model.onnx")
    x = np.float32([5, 6])
    for i, sign in enumerate(signs):
        (folder := cli.folder / f"test_data_set_{i}").mkdir()
        files = {
            "input_0": x,
            f"output_{order.index('r')}": x,
            f"output_{order.index('y')}": sign * x,
        }
        for name, value in files.items():
            onnx.save_tensor(onnx.numpy_helper.from_array(value), folder / f"{name}.pb")
    assert cli.json("check", ".", code=code)["cases"][0]["verdict"] == verdict
