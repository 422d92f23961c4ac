"""The engines of with_paddle.py."""

import functools
from collections.abc import Callable
from typing import Any

import paddle
import peers


def inference(model: str, threads: int) -> peers.Runner:
    config = paddle.inference.Config(model, model.removesuffix("json") + "pdiparams")
    config.enable_onednn()
    config.set_cpu_math_library_num_threads(threads)
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    source, result = (
        predictor.get_input_handle("x"),
        predictor.get_output_handle(predictor.get_output_names()[0]),
    )

    def run(x: Any) -> Any:
        source.copy_from_cpu(x)
        predictor.run()
        return result.copy_to_cpu()

    return lambda feed: functools.partial(run, feed["x"])


def dygraph(model: str, threads: int) -> peers.Runner:
    """A run is one step of training if the feed has labels, and then gives the loss."""
    paddle.base.core.set_num_threads(threads)
    paddle.seed(0)
    net = getattr(paddle.vision.models, model)()
    optimizer = paddle.optimizer.SGD(1e-6, net.parameters())

    def bind(feed: dict[str, Any]) -> Callable[[], Any]:
        x, trains = paddle.to_tensor(feed["x"]), "labels" in feed
        net.train() if trains else net.eval()

        def step() -> Any:
            loss = paddle.nn.functional.cross_entropy(net(x), paddle.to_tensor(feed["labels"]))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss.item()

        return step if trains else paddle.no_grad()(lambda: net(x).numpy())

    return bind


def dygraph_onednn(model: str, threads: int) -> peers.Runner:
    paddle.set_flags({"FLAGS_use_onednn": True})
    return dygraph(model, threads)


def enabled(model: str, threads: int) -> peers.Runner:
    import oarlock.paddle

    oarlock.paddle.enable()
    return dygraph(model, threads)
