"""Latency and memory of the runtime on this PC: python benchmarks/latency.py [--flat] [--json]

Run it on an idle machine. Every part runs in a fresh process, so the memory figures never include torch.
"""

import argparse
import ctypes
import importlib.util
import json
import multiprocessing
import os
import platform
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

import spr_runtime as spr
from spr_runtime.model.features import Feeds, encode_inputs
from spr_runtime.model.loader import SHIPPED_MODELS, read_model, resolve_model_directory
from spr_runtime.model.session import Device, Session, Tensors, get_installed_wheels

Recipe = tuple[str, float, str, float, str, str, float]
Figures = dict[str, float | str]

STEELS = ("SPRC440", "SPFC590DP", "GI780DP", "SGAFC980Y", "DC01", "HC340LA")
ALLOYS = ("Al5052", "Al5754", "Al5083", "Al6016-T4", "Al6111-T4")
DIES = ("9.0x1.8p1.0", "9.0x1.4", "9.5x2.0p1.5", "10.0x1.6", "10.5x1.8p0.5")
BATCH, WARM_UP, FLAT_CALLS = 64, 20, 100_000


def generate_recipes() -> Iterator[Recipe]:
    """Yield varied joints, sound and failed, which are the same in every run."""
    rng = random.Random(0)
    while True:
        top_mm, bottom_mm = rng.uniform(0.8, 1.6), rng.uniform(1.5, 3.0)
        rivet = f"C5.3x{round(2 * (top_mm + bottom_mm + rng.uniform(1.5, 2.4))) / 2}H{rng.randint(3, 5)}"
        yield rng.choice(STEELS), top_mm, rng.choice(ALLOYS), bottom_mm, rivet, rng.choice(DIES), rng.uniform(-0.2, 0.3)


def build_joint(recipe: Recipe) -> spr.Joint:
    top, top_mm, bottom, bottom_mm, *tooling = recipe
    return spr.Joint(spr.Sheet(top, top_mm), spr.Sheet(bottom, bottom_mm), *tooling)  # type: ignore[arg-type]


def time_calls_ms[T](call: Callable[[T], object], arguments: Iterable[T]) -> list[float]:
    times = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append(1e3 * (time.perf_counter() - start))
    return times


def summarize_times(name: str, times: list[float]) -> Figures:
    return {f"{name}, median (ms)": float(np.median(times)), f"{name}, 99% (ms)": float(np.percentile(times, 99))}


def get_peak_mb() -> float:
    """Return the peak memory of this process, in millions of bytes."""
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS: two 32-bit fields, then the peak working set
        if not ctypes.windll.kernel32.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters)):
            raise ctypes.WinError()
        return counters[1] / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def time_single(model: str, device: Device, calls: int) -> Figures:
    """Time from building the `Joint` to its measures, and the network within each of those calls."""
    predictor = spr.Predictor(model, device)
    session, network_ms = predictor.model.network.session, []
    run = session.run

    def timed_run(feeds: Feeds) -> Tensors:
        start = time.perf_counter()
        outputs = run(feeds)
        network_ms.append(1e3 * (time.perf_counter() - start))
        return outputs

    session.run = timed_run  # type: ignore[method-assign]
    times = time_calls_ms(
        lambda recipe: predictor.predict(build_joint(recipe)), islice(generate_recipes(), WARM_UP + calls)
    )[WARM_UP:]
    outside = 100 * (1 - float(np.median(np.divide(network_ms[WARM_UP:], times))))
    return summarize_times("single", times) | {"not the network (%)": outside, "single, peak (MB)": get_peak_mb()}


def time_batches(model: str, device: Device, calls: int) -> Figures:
    """Time `predict_many` per joint. One thread and two alternate, so that a change in load affects both."""
    one, two = (spr.Predictor(model, device, threads) for threads in (1, 2))
    joints = map(build_joint, generate_recipes())
    batches = (list(islice(joints, BATCH)) for _ in range(1 + max(calls // BATCH, 1)))
    pairs = [[time_calls_ms(each.predict_many, [batch])[0] / BATCH for each in (one, two)] for batch in batches]
    one_thread_ms, two_threads_ms = np.array(pairs[1:]).T.tolist()
    return {
        **summarize_times(f"in batches of {BATCH}", one_thread_ms),
        **summarize_times("the same, threads=2", two_threads_ms),
        "threads=2 against 1 (times)": float(np.median(one_thread_ms) / np.median(two_threads_ms)),
        "batched, two predictors, peak (MB)": get_peak_mb(),
    }


def measure_kept_results(model: str, device: Device, count: int) -> Figures:
    results = spr.Predictor(model, device).predict_many(map(build_joint, islice(generate_recipes(), count)))
    return {f"{len(results):,} results kept, peak (MB)": get_peak_mb()}


def measure_memory_growth(model: str, device: Device, calls: int) -> Figures:
    predictor, joints = spr.Predictor(model, device), map(build_joint, generate_recipes())
    figures: Figures = {}
    for call_count, joint in enumerate(islice(joints, calls), 1):
        predictor.predict(joint)
        if call_count in (calls // 10, calls):
            figures[f"after {call_count:,} calls, peak (MB)"] = get_peak_mb()
    return figures


def time_paper_size(model: str, passes: int) -> Figures:
    """Time the network alone at the paper's size, on one CPU thread. Its weights are random, which costs the same."""
    import torch

    from spr_train.export.onnx_file import convert_to_onnx
    from spr_train.networks.generators import build_generator
    from spr_train.networks.inference import InferenceNetwork
    from spr_train.networks.spec import DEFAULT_SPEC
    from spr_train.networks.uncertainty import UncertaintyHead
    from spr_train.training.settings import load_settings

    torch.set_num_threads(1)
    card, _ = read_model(resolve_model_directory(model))
    settings = load_settings(card.kind, "paper")
    layout = DEFAULT_SPEC.adapt_to_model(card.kind, "paper")
    generator = build_generator(settings.sizes, layout, card.ranges).eval()
    joints = [build_joint(recipe) for recipe in islice(generate_recipes(), 1 + passes)]

    def build_inputs(batch: list[spr.Joint]) -> Feeds:
        return encode_inputs(batch, np.zeros((len(batch), len(layout.noise))), layout.inputs, layout.picture)

    def to_tensors(feeds: Feeds) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(value) for name, value in feeds.items()}

    each = [build_inputs([joint]) for joint in joints]
    graph = convert_to_onnx(
        InferenceNetwork(generator, UncertaintyHead(layout, generator.scaling)), to_tensors(build_inputs(joints[:2]))
    )
    session = Session(graph, ["logits"], "cpu", (1,))
    with torch.inference_mode():
        eager = time_calls_ms(lambda feeds: generator(**feeds), map(to_tensors, each))
    return {"onnxruntime": float(np.median(time_calls_ms(session.run, each)[1:])), "torch": float(np.median(eager[1:]))}


def run_in_new_process(part: Callable[..., Figures], *arguments: Any) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(part, *arguments).result()


def run_benchmark(model: str, device: Device, options: argparse.Namespace) -> Figures:
    try:
        figures = run_in_new_process(time_single, model, device, options.calls)
    except spr.DeviceError as error:
        return {"skipped": str(error)}
    figures |= run_in_new_process(time_batches, model, device, options.calls) | run_in_new_process(
        measure_kept_results, model, device, options.kept
    )
    if options.flat:
        figures |= run_in_new_process(measure_memory_growth, model, device, options.flat)
    if device == "cuda" or not options.paper_passes:
        return figures
    if not importlib.util.find_spec("torch"):
        return figures | {"paper size": 'skipped: it needs torch, from pip install ".[train]"'}
    try:
        paper = run_in_new_process(time_paper_size, model, options.paper_passes)
    except spr.SprError as error:
        return figures | {"paper size": f"failed: {error}"}
    for engine, time_ms in paper.items():
        figures[f"paper size in {engine}, median (ms)"] = time_ms
        figures[f"faster than that in {engine} (times)"] = float(time_ms) / float(figures["single, median (ms)"])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", nargs="+", default=SHIPPED_MODELS, help="names or directories; default: both shipped"
    )
    parser.add_argument("--device", nargs="+", default=("cpu", "cuda"), choices=("cpu", "cuda"))
    parser.add_argument("--calls", type=int, default=3000, help="joints to time, single and batched")
    parser.add_argument("--kept", type=int, default=10_000, help="results to keep for the memory figure")
    parser.add_argument("--flat", type=int, nargs="?", const=FLAT_CALLS, help=f"watch memory over {FLAT_CALLS} calls")
    parser.add_argument("--paper-passes", type=int, default=15, help="passes at the paper's size; 0 for none")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    if min(options.calls, options.kept) < 1 or min(options.paper_passes, options.flat or 0) < 0:
        parser.error("counts must be positive")
    machine: Figures = {
        "system": f"{platform.platform()}, {platform.processor() or platform.machine()}, {os.cpu_count()} CPUs",
        "versions": f"spr {spr.__version__}, Python {platform.python_version()}, numpy {np.__version__}",
    }
    report = {"machine": machine | get_installed_wheels()}
    try:
        for model in options.model:
            report |= {f"{model} on {device}": run_benchmark(model, device, options) for device in options.device}
    except spr.SprError as error:
        sys.exit(f"error: {error}")
    if options.json:
        print(json.dumps(report))
        return
    for title, figures in report.items():
        print(title)
        for name, value in figures.items():
            print(f"  {name}: {value}" if isinstance(value, str) else f"  {name:42}{value:9.2f}")


if __name__ == "__main__":
    main()
