"""The experiment of Kim et al. 2021 on the simulated example sections, with the commands of docs/training.md.

    python benchmarks/paper.py [DIRECTORY] [--model KIND] [--hold-out MATERIAL] [--seed N]
    python benchmarks/paper.py --full-size 12000 --rate 1e-4 --device cuda

For each held-out material and kind of model it runs `spr-train import`, `train`, `export` and `evaluate`. A second call
resumes its runs. These accuracies are against a simulator, and the paper's are against micrographs.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

SECTIONS = Path(__file__).parents[1] / "examples" / "sections" / "sections.csv"
KINDS = ("scalar", "image")
MATERIALS = ("Al5754", "SPFC590DP")
COLUMNS = ("interlock_mm", "effective_length_mm", "bottom_thickness_mm", "mean")
PUBLISHED_ACCURACY = {
    ("scalar", "Al5754"): 89.60,
    ("scalar", "SPFC590DP"): 94.30,
    ("image", "Al5754"): 88.80,
    ("image", "SPFC590DP"): 95.63,
}


def run_command(*arguments: object) -> tuple[str, float]:
    """Run `spr-train`, and return its standard output and its CPU time in seconds, which is 0 on Windows."""
    start = os.times()
    command = [sys.executable, "-c", "from spr_train.cli import main; main()", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"spr-train {arguments[0]} failed:\n{process.stderr}")
    end = os.times()
    return process.stdout, end.children_user + end.children_system - start.children_user - start.children_system


def print_row(title: str, values: dict[str, float], note: str = "") -> None:
    print(f"{title:40}", *(f"{values[name]:20.2f}" for name in COLUMNS), note, flush=True)


def run_experiment(kind: str, corpus: Path, directory: Path, options: argparse.Namespace) -> tuple[dict, float]:
    """Train, export and evaluate in `directory`. Return the accuracy table, and the CPU seconds of training."""
    directory.mkdir(parents=True, exist_ok=True)
    config, run, model = (directory / name for name in ("settings.toml", "run", "model"))
    settings = {"seed": options.seed, "samples": options.full_size, "learning_rate": options.rate}
    config.write_text("".join(f"{name} = {value}\n" for name, value in settings.items() if value is not None))
    preset = "paper" if options.full_size else "sections"
    training = ("--preset", preset, "--config", config, "--device", options.device)
    _, cpu_seconds = run_command("train", "--model", kind, "--corpus", corpus, *training, "--out", run)
    run_command("export", run, "--out", model)
    picture = directory / "draws.png"
    scores, _ = run_command(
        "evaluate", "--model", model, "--corpus", corpus, "--picture", picture, "--no-baselines", "--json"
    )
    return json.loads(scores)["accuracy"], cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path, default=Path("runs/paper"), help="where to store the runs")
    parser.add_argument("--model", choices=KINDS, help="by default both")
    parser.add_argument("--hold-out", choices=MATERIALS, help="by default one after the other")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--full-size", type=int, metavar="SAMPLES", help="use the preset paper, which needs a GPU")
    parser.add_argument("--rate", type=float, help="override the preset's learning rate")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="for training")
    options = parser.parse_args()
    print(f"{'accuracy in %, on simulated sections':40}", *(f"{name:>20}" for name in COLUMNS))
    for material in [options.hold_out] if options.hold_out else MATERIALS:
        directory = options.directory / f"without-{material}"
        corpus = directory / "corpus"
        run_command("import", SECTIONS, "--out", corpus, "--hold-out", material)
        for kind in [options.model] if options.model else KINDS:
            name = f"{kind}-{'paper' if options.full_size else 'sections'}-{options.seed}"
            table, cpu_seconds = run_experiment(kind, corpus, directory / name, options)
            note = f"({cpu_seconds:.0f} CPU s; the paper, on real joints: {PUBLISHED_ACCURACY[kind, material]})"
            print_row(f"{kind}, without {material}", table["accuracy_percent"], note)
            coverage = {name: 100 * fraction for name, fraction in table["coverage"].items()}
            print_row("  within the 90% intervals", coverage | {"mean": sum(coverage.values()) / len(coverage)})
        print_row(f"nearest stack, without {material}", table["nearest_stack_percent"])


if __name__ == "__main__":
    main()
