"""Check and time training on this machine: the preparation of a corpus, and CUDA graph steps against eager steps.

    python benchmarks/training.py [--corpus data] [--model scalar] [--device auto] [--steps 100]

Both kinds of step start from the same weights and get the same batches. The exit status is 1 if their losses disagree.
On a CPU both are eager, so that only the comparison itself is tested.
"""

import argparse
import copy
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:  # the worker processes import this file, and must not wait for torch
    import torch

    from spr_train.networks.base import Generator
    from spr_train.training.data import DecoderDataset, LocatorLabels
    from spr_train.training.settings import Settings

MAX_RELATIVE_DIFFERENCE = 0.02
UNTIMED_STEPS = 5  # the warm-up and the capture

Tick = Callable[[], None]


class Comparison(NamedTuple):
    eager_ms: float
    graph_ms: float
    relative_difference: float
    """The largest, over the kinds of loss, of the mean absolute difference over the mean eager loss."""


@contextmanager
def print_duration(label: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{label:44}{time.perf_counter() - start:8.1f} s", flush=True)


def compare_steps(run_steps: Callable[[bool, Tick], "torch.Tensor"], device: "torch.device") -> Comparison:
    """`run_steps(use_graph, tick)` calls `tick` after each step, and returns the losses, shape (steps, kinds)."""
    import torch

    def time_steps(use_graph: bool) -> tuple[np.ndarray, float]:
        times: list[float] = []

        def tick() -> None:
            if device.type == "cuda":
                torch.cuda.synchronize()
            times.append(time.perf_counter())

        torch.manual_seed(0)
        losses = run_steps(use_graph, tick).cpu().numpy()
        return losses, 1e3 * float(np.median(np.diff(times[UNTIMED_STEPS - 1 :])))

    eager_ms, graph_ms = (time_steps(use_graph)[1] for use_graph in (False, True))
    # The fastest reductions on a GPU are not deterministic, and training amplifies their rounding errors.
    torch.use_deterministic_algorithms(True)
    try:
        eager, graph = (time_steps(use_graph)[0] for use_graph in (False, True))
    finally:
        torch.use_deterministic_algorithms(False)
    return Comparison(eager_ms, graph_ms, float(np.max(np.abs(graph - eager).mean(0) / eager.mean(0))))


def compare_all_steps(
    generator: "Generator",
    features: "torch.Tensor",
    labels: "LocatorLabels",
    data: "DecoderDataset",
    settings: "Settings",
    step_count: int,
) -> dict[str, Comparison]:
    """Compare `step_count` steps of each kind, through a whole schedule of the learning rate."""
    import torch

    from spr_train.training.gan import Gan
    from spr_train.training.locator_fit import train_locator
    from spr_train.training.static_step import CaptureWarning

    def run_locator(use_graph: bool, tick: Tick) -> torch.Tensor:
        locator = copy.deepcopy(generator.locator)
        losses = train_locator(locator, features, labels, settings, step_count, lambda fraction: tick(), use_graph)
        return losses[:, None]

    def run_decoder(use_graph: bool, tick: Tick, adversarial_from: float) -> torch.Tensor:
        changes = {"samples": step_count * settings.batch, "adversarial_from": adversarial_from}
        gan = Gan(copy.deepcopy(generator), settings.model_copy(update=changes), features.device, use_graph)
        losses = []
        for step in range(step_count):
            losses.append(torch.stack(list(gan.train_step(data.get_batch(step), step).values())))
            tick()
        return torch.stack(losses)

    with warnings.catch_warnings(action="error", category=CaptureWarning):
        return {
            "locator": compare_steps(run_locator, features.device),
            "decoder": compare_steps(partial(run_decoder, adversarial_from=1), features.device),
            "decoder and discriminator": compare_steps(partial(run_decoder, adversarial_from=0), features.device),
        }


def main(arguments: Sequence[str] | None = None) -> int:
    """Print the timings, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path, default=Path(__file__).parents[1] / "data")
    parser.add_argument("--model", choices=("scalar", "image"), default="scalar")
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--steps", type=int, default=100, help=f"of each kind; more than {UNTIMED_STEPS}")
    options = parser.parse_args(arguments)
    if options.steps <= UNTIMED_STEPS:
        parser.error(f"--steps is {options.steps}; expected more than {UNTIMED_STEPS}")

    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # deterministic algorithms require it
    import torch

    from spr_train.networks.generators import build_generator
    from spr_train.training.corpus_loading import create_worker_pool, load_corpus, pause_garbage_collection
    from spr_train.training.data import DecoderDataset, LocatorDataset
    from spr_train.training.initialization import create_progress, prepare_features
    from spr_train.training.loop import resolve_torch_device
    from spr_train.training.settings import load_settings

    device = resolve_torch_device(options.device)
    settings = load_settings(options.model, options.preset)
    settings = settings.model_copy(update={"samples": options.steps * settings.batch})
    with create_worker_pool(options.corpus) as pool:
        device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
        print(f"{options.model} on {device_name}, torch {torch.__version__}, {pool.worker_count} workers")
        with pause_garbage_collection():
            with print_duration("Read the corpus and fit its tools"):
                corpus = load_corpus(options.corpus, pool)
            with print_duration("Compute the ranges, labels and features"):
                progress = create_progress(settings, options.corpus, corpus, None, None)
                examples = progress.select_supported(corpus.train)
                locator_data = LocatorDataset(corpus, examples, settings, progress.layout, device)
                torch.manual_seed(settings.seed)
                generator = build_generator(settings.sizes, progress.layout, progress.ranges).to(device)
                features = prepare_features(generator, locator_data, {})
        with print_duration("Render the decoder's targets and pictures"):
            data = DecoderDataset(corpus, examples, settings, progress.layout, device, pool)
            data.get_batch(0)
        generator.locator.centre.copy_(locator_data.labels.values.nanmean(0).nan_to_num())
        comparisons = compare_all_steps(generator, features, locator_data.labels, data, settings, options.steps)

    print(f"{'Step, with its batch':28}{'eager ms':>10}{'graph ms':>10}{'loss difference':>18}")
    for name, (eager_ms, graph_ms, difference) in comparisons.items():
        print(f"{name:28}{eager_ms:10.2f}{graph_ms:10.2f}{difference:18.3%}")
    agree = all(comparison.relative_difference <= MAX_RELATIVE_DIFFERENCE for comparison in comparisons.values())
    print(f"The losses {'agree' if agree else 'DO NOT agree'} within {MAX_RELATIVE_DIFFERENCE:.0%}.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
