"""Time and peak memory of every command and public function, at a typical input size and at ten times that size.

python benchmarks/timings.py [--train] [WORD ...]

Inputs are generated randomly. Every case runs in a new process, so a command's time includes Python's startup.
CPU time is reported beside wall-clock time, because it remains valid on a busy machine. Requires Linux or macOS.
`--train` adds the commands of spr-train. With WORD arguments, only cases whose title contains one of them run.
"""

import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

SPR_COMMAND = [sys.executable, "-c", "from spr_runtime.cli import main; main()"]
TRAIN_COMMAND = [sys.executable, "-c", "from spr_train.cli import main; main()"]
JOINT = "--top DP800:1.1 --bottom Al5182-O:2.3"
LIMITS = "--min-interlock 0.3 --min-thickness 0.2"
AXES = "--x rivet_length=4:{longest}:0.05 --y die_depth=1.3:2.2:0.1"
HEAD_HEIGHT_LIMITS = "--min-head-height -0.2 --max-head-height 0.4"
REFERENCE = "--reference line{scale}.json"
THREE_SHEETS = "--top DC04:0.8 --middle DP600:1.0 --bottom AlSi10MnMg-T7:3.0 --die 10x1.8 --force 55"
DATA_DIRECTORY = Path(__file__).parents[1].resolve() / "data"
STACKS_EXAMPLE = DATA_DIRECTORY.parent / "examples" / "stacks.csv"
LINE_EXAMPLE = DATA_DIRECTORY.parent / "examples" / "line"
SETUP = """
import time, spr_runtime as spr
p, limits = spr.Predictor(), spr.Limits(min_interlock_mm=0.3)
joints = [row.joint for row in spr.read_joints("joints{scale}.csv")]
result = p.predict(joints[0])
"""
START_TIMER = "start, cpu = time.perf_counter(), time.process_time()"
STOP_TIMER = "print(time.perf_counter() - start, time.process_time() - cpu)"
FUNCTION_CASES = {  # title: (timed statement, setup statement)
    "Predictor()": ("spr.Predictor()", ""),
    "read_joints, {rows} rows": ("spr.read_joints('joints{scale}.csv')", ""),
    "read_materials, {parts} rows": ("spr.read_materials('materials{scale}.csv')", ""),
    "read_rivets, {parts} rows": ("spr.read_rivets('rivets{scale}.csv')", ""),
    "read_dies, {parts} rows": ("spr.read_dies('dies{scale}.csv')", ""),
    "read_rivets, {drawings} outlines in CSV": ("spr.read_rivets('rivets-csv{scale}.csv')", ""),
    "read_rivets, {drawings} outlines in DXF": ("spr.read_rivets('rivets-dxf{scale}.csv')", ""),
    "screen, {stacks} stacks by 10 pairs": (
        "p.screen(joints[:{stacks}], pairs)",
        "pairs = [(joint.rivet, joint.die) for joint in joints[:10]]",
    ),
    "window": ("spr.window(joints[0], limits)", ""),
    "save_window": ("spr.save_window(w, 'w.png')", "w = spr.window(joints[0], limits)"),
    "save_plan and save_report, {stacks} stacks": (
        "spr.save_plan(s, 'plan.xlsx'); spr.save_report(s, 'plan.html')",
        "s = spr.select('stacks{scale}.csv', limits, [(joint.rivet, joint.die) for joint in joints[:30]])",
    ),
    "inspect_sections, {files} sections": ("spr.inspect_sections('sections{scale}.csv', limits)", ""),
    "predict_many, {rows} joints": ("p.predict_many(joints)", ""),
    "sample, {repeats} repeats": ("p.sample(joints[0], {repeats})", ""),
    "Limits.check and to_json, {rows} results": (
        "[(limits.check(r), r.to_json()) for r in rs]",
        "rs = p.predict_many(joints)",
    ),
    "compute_capability": ("spr.compute_capability(joints[0], limits)", ""),
    "optimize_tooling and save_die": (
        "spr.save_die(spr.optimize_tooling(joints[0], limits).pair[1], 'die.dxf')",
        "",
    ),
    "read_set_joints, {set_joints} joints": ("list(spr.read_set_joints('shift{scale}.csv'))", ""),
    "Monitor.judge with a journal, {set_joints} joints": (
        "[monitor.judge(joint) for joint in shift]",
        "monitor = spr.Monitor('line{scale}.json', limits, p, journal=spr.Journal('new{scale}.sqlite'))\n"
        "shift = [row.joint for row in spr.read_set_joints('shift{scale}.csv')]",
    ),
    "replay": ("p.replay(text)", "text = result.to_json()"),
    "section.mask and probabilities": ("s = result.section; s.mask, s.probabilities", ""),
    "save_picture": ("s = result.section; spr.save_picture(s, result.to_measurement(s), 'p.png')", ""),
    "read_section and measure, {pixels} megapixels": ("spr.measure(spr.read_section('cut{scale}.png'))", ""),
    "measure_sizes": ("spr.measure_sizes(s)", "s = spr.read_section('cut1.png')"),
    "save_mask, {pixels} megapixels": ("spr.save_mask(s, 'm.png')", "s = spr.read_section('cut{scale}.png')"),
}
SCALED_COMMANDS = {
    "spr predict, {rows} rows to CSV": "predict joints{scale}.csv --out out.csv",
    "spr predict, {rows} rows set to a force": "predict forced{scale}.csv --out out.csv",
    "spr predict, {rows} rows of XLSX, with a report": "predict joints{scale}.xlsx --out out.xlsx --report out.html",
    "spr measure, {pixels} megapixels with a picture": "measure cut{scale}.png --picture out.png",
    "spr measure, a directory of {files}": "measure cuts{scale}",
    "spr select, {stacks} stacks, with a report": f"select stacks{{scale}}.csv {LIMITS} --report out.html",
    "spr select, {stacks} stacks, choosing head heights": f"select stacks{{scale}}.csv {LIMITS} {HEAD_HEIGHT_LIMITS}",
    "spr window, {steps} by 10 cells with a picture": f"window {JOINT} {LIMITS} {AXES} --picture out.png",
    "spr capability, {rows} joints": f"capability joints{{scale}}.csv {LIMITS} --out out.csv",
    "spr optimize, {gun_stacks} stacks": f"optimize gun{{scale}}.csv {LIMITS} --out out.csv",
    "spr inspect, {files} sections with a report": f"inspect sections{{scale}}.csv {LIMITS} --report out.html",
    "spr calibrate, {measured} joints": "calibrate measured{scale}.csv --out site.json",
    "spr teach, {recipes} recipes of 20 joints": "teach good{scale}.csv --joints recipes{scale}.csv --out out.json",
    "spr monitor, {set_joints} joints with a report": (
        f"monitor shift{{scale}}.csv {REFERENCE} {LIMITS} --report out.html"
    ),
    "spr journal, {set_joints} records": "journal line{scale}.sqlite --out records{scale}.jsonl",
}
FIXED_SIZE_COMMANDS = {
    "spr predict, one joint": f"predict {JOINT}",
    "spr predict, one joint with a picture and a mask": f"predict {JOINT} --picture p.png --mask m.png",
    "spr window, three sheets set to a force": f"window {THREE_SHEETS} {LIMITS}",
    "spr optimize, one stack with a DXF": f"optimize {JOINT} {LIMITS} --dxf die.dxf",
    "spr optimize, three sheets set to a force": f"optimize {THREE_SHEETS.replace(' --die 10x1.8', '')} {LIMITS}",
    "spr materials": "materials",
    "spr doctor": "doctor",
}
TRAINING_COMMANDS = {
    "spr-train simulate, one joint": f"simulate {JOINT}",
    "spr-train simulate, one joint with a pull test": f"simulate {JOINT} --pull-test --picture out.png",
    "spr-train simulate, a table of 6 with a report": "simulate few1.csv --out out.csv --report out.html",
    "spr-train corpus, 4 runs": "corpus --out corpus --runs 4 --no-checks",
    "spr-train train, preset tiny": f"train --corpus {DATA_DIRECTORY} --preset tiny --out run",
    "spr-train export of that run": "export run --out model",
    "spr-train evaluate, without baselines": f"evaluate --corpus {DATA_DIRECTORY} --no-baselines --report out.html",
}
RECIPE_COLUMNS = ["top_material", "top_mm", "bottom_material", "bottom_mm", "rivet", "die", "head_height_mm"]
TYPICAL_SIZES = {
    "rows": 100,
    "repeats": 32,
    "pixels": 2,
    "files": 6,
    "stacks": 60,
    "gun_stacks": 2,
    "measured": 36,
    "parts": 100,
    "drawings": 5,
    "recipes": 10,
    "set_joints": 1000,
}


class Case(NamedTuple):
    title: str
    command: list[str]
    has_internal_timer: bool = False
    """Whether the process prints the duration of the call, which excludes its startup."""


def compute_sizes(scale: int) -> dict[str, float]:
    steps = 5 * scale
    scaled = {name: scale * size for name, size in TYPICAL_SIZES.items()}
    return {"scale": scale, "steps": steps, "longest": round(4 + 0.05 * (steps - 1), 2), **scaled}


def write_inputs(scale: int) -> None:
    write_joint_tables(scale)
    write_lab_tables(scale)
    write_part_tables(scale)
    write_line_tables(scale)


def write_joint_tables(scale: int) -> None:
    """Write the example's stacks with random thicknesses: without tools, with tools, and with the predicted force."""
    import spr_runtime as spr
    from spr_runtime.tables.writer import write_table

    with STACKS_EXAMPLE.open(encoding="utf-8") as file:
        example = list(csv.DictReader(file))
    rng = random.Random(0)
    stacks = []
    tools = []
    for number, row in enumerate(islice(cycle(example), scale * TYPICAL_SIZES["rows"])):
        sizes_mm = {
            name: round(float(row[name]) * rng.uniform(0.9, 1), 2) for name in row if "_mm" in name and row[name]
        }
        stacks.append([*(row | sizes_mm | {"id": number}).values()])
        length_mm = round(2 * sum(sizes_mm.values()) + 3) / 2
        tools.append([f"C5.3x{length_mm}H{rng.randint(4, 6)}", rng.choice(["9x1.6", "10x1.8", "10x2p1"])])
    header = [*example[0], "rivet", "die"]
    joints = [stack + pair for stack, pair in zip(stacks, tools, strict=True)]
    write_table(f"stacks{scale}.csv", [header[:-2], *stacks[: scale * TYPICAL_SIZES["stacks"]]])
    gun_stacks = [
        [number, "DP600", round(rng.uniform(1, 1.3), 2), "Al5754", round(rng.uniform(2, 2.4), 2)]
        for number in range(scale * TYPICAL_SIZES["gun_stacks"])
    ]
    write_table(f"gun{scale}.csv", [["id", *RECIPE_COLUMNS[:4]], *gun_stacks])
    write_table(f"few{scale}.csv", [header, *joints[: scale * TYPICAL_SIZES["files"]]])
    for suffix in ("csv", "xlsx"):
        write_table(f"joints{scale}.{suffix}", [header, *joints])
    results = spr.Predictor().predict_many(row.joint for row in spr.read_joints(f"joints{scale}.csv"))
    force_rows = [[*joint, round(result.peak_force_kn)] for joint, result in zip(joints, results, strict=True)]
    write_table(f"forced{scale}.csv", [[*header, "force_kn"], *force_rows])


def write_lab_tables(scale: int) -> None:
    """Write predicted sections and measures in the format of a lab's tables."""
    from latency import build_joint, generate_recipes

    import spr_runtime as spr
    from spr_runtime.tables.writer import write_table

    rows = list(islice(generate_recipes(), 50, 50 + scale * TYPICAL_SIZES["rows"]))
    predictor = spr.Predictor()
    site_noise = {"rivet_friction": 5}
    results = predictor.predict_many(map(build_joint, rows), [site_noise] * len(rows))
    defect_free = [(row, result) for row, result in zip(rows, results, strict=True) if not result.defects]
    measured = [
        [*row, result.geometry.interlock_mm, result.geometry.bottom_thickness_mm] for row, result in defect_free
    ]
    header = [*RECIPE_COLUMNS, "interlock_mm", "bottom_thickness_mm"]
    write_table(f"measured{scale}.csv", [header, *measured[: scale * TYPICAL_SIZES["measured"]]])

    pixel_mm = (90 / (scale * TYPICAL_SIZES["pixels"] * 1e6)) ** 0.5
    spr.save_mask(spr.Section.from_sides(defect_free[0][1].section.sides, pixel_mm), f"cut{scale}.png")
    Path(f"cuts{scale}").mkdir()
    sections = [[*RECIPE_COLUMNS, "file"]]
    for number, (row, result) in enumerate(defect_free[: scale * TYPICAL_SIZES["files"]]):
        file = f"cuts{scale}/{number}.png"
        spr.save_mask(spr.Section.from_sides(result.section.sides), file)
        sections.append([*row, file])
    write_table(f"sections{scale}.csv", sections)


def write_part_tables(scale: int) -> None:
    """Write tables of user-defined materials, rivets and dies."""
    import ezdxf

    import spr_runtime as spr
    from spr_runtime.recipe.profiles import build_rivet_outline
    from spr_runtime.tables.writer import write_table

    numbers = range(scale * TYPICAL_SIZES["parts"])
    materials = ([f"M{number}", 210, 0.3, 400 + number] for number in numbers)
    write_table(f"materials{scale}.csv", [["name", "modulus_gpa", "poisson", "uts_mpa"], *materials])
    rivets = ([f"R{number}", "H4", 5.3, 4 + number / 500] for number in numbers)
    write_table(f"rivets{scale}.csv", [["name", "hardness", "diameter_mm", "length_mm"], *rivets])
    dies = ([f"D{number}", 9 + number / 500, 1.8] for number in numbers)
    write_table(f"dies{scale}.csv", [["name", "diameter_mm", "depth_mm"], *dies])

    names = [f"R{number}" for number in range(scale * TYPICAL_SIZES["drawings"])]
    for number, name in enumerate(names):
        points = build_rivet_outline(spr.Rivet(length_mm=4 + number / 20)).tolist()
        write_table(f"{name}.csv", [["r", "z"], *points])
        drawing = ezdxf.new()
        drawing.modelspace().add_lwpolyline(points)
        drawing.saveas(f"{name}.dxf")
    for suffix in ("csv", "dxf"):
        outline_rows = ([name, "H4", f"{name}.{suffix}"] for name in names)
        write_table(f"rivets-{suffix}{scale}.csv", [["name", "hardness", "outline"], *outline_rows])


def write_line_tables(scale: int) -> None:
    """Write the simulated example line, with its two recipes replicated on a number of guns proportional to `scale`."""
    import spr_runtime as spr
    from spr_runtime.tables.writer import write_table

    guns = range(scale * TYPICAL_SIZES["recipes"] // 2)

    def replicate_per_gun(name: str, column: str) -> tuple[list[str], list[list[str]]]:
        with (LINE_EXAMPLE / name).open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        renamed = [row | {column: f"{row[column]} {gun}"} for row in rows for gun in guns]
        return list(rows[0]), [list(row.values()) for row in renamed]

    header, recipes = replicate_per_gun("joints.csv", "id")
    write_table(f"recipes{scale}.csv", [header, *recipes])
    header, good = replicate_per_gun("simulated_good.csv", "joint")
    write_table(f"good{scale}.csv", [header, *good])
    header, shift = replicate_per_gun("simulated_shift.csv", "joint")
    rows = enumerate(islice(cycle(shift), scale * TYPICAL_SIZES["set_joints"]))
    # The curve is the last cell. A fraction of a count makes each one unique, since a repeated curve is not evaluated.
    write_table(f"shift{scale}.csv", [header, *([*row[:-1], f"{row[-1]}.{index:07d}"] for index, row in rows)])
    spr.teach(f"good{scale}.csv", f"recipes{scale}.csv").save(f"line{scale}.json")
    with spr.Journal(f"line{scale}.sqlite") as journal:
        monitor = spr.Monitor(f"line{scale}.json", journal=journal)
        for row in spr.read_set_joints(f"shift{scale}.csv"):
            monitor.judge(row.joint)


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def measure_process(command: list[str]) -> ResourceUsage:
    with tempfile.TemporaryFile("w+") as output_file:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output_file, stderr=output_file).pid, 0)
        seconds = time.perf_counter() - start
        output_file.seek(0)
        output = output_file.read()
    if status:
        sys.exit(f"{command[3:]} failed: {output}")
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return ResourceUsage(seconds, usage.ru_utime + usage.ru_stime, peak_mb, output)


def generate_cases(include_training: bool) -> Iterator[Case]:
    for title, arguments in FIXED_SIZE_COMMANDS.items():
        yield Case(title, [*SPR_COMMAND, *arguments.split()])
    for title, arguments in SCALED_COMMANDS.items():
        for size in map(compute_sizes, (1, 10)):
            yield Case(title.format(**size), [*SPR_COMMAND, *arguments.format(**size).split()])
    for title, (statement, setup) in FUNCTION_CASES.items():
        for size in map(compute_sizes, (1, 10) if "{" in title else (1,)):
            code = "\n".join([SETUP, setup, START_TIMER, statement, STOP_TIMER])
            yield Case(title.format(**size), [sys.executable, "-c", code.format(**size)], has_internal_timer=True)
    if include_training:
        for title, arguments in TRAINING_COMMANDS.items():
            yield Case(title, [*TRAIN_COMMAND, *arguments.split()])


def measure_cold_start_ratios() -> tuple[float, float]:
    """Return the time of a cold prediction relative to that of its imports, as wall-clock and as CPU time."""
    imports = [sys.executable, "-c", "import numpy, onnxruntime, typer"]
    predict = [*SPR_COMMAND, "predict", *JOINT.split()]
    runs = [(measure_process(predict), measure_process(imports)) for _ in range(9)]
    wall_ratio = statistics.median(command.seconds / baseline.seconds for command, baseline in runs)
    return wall_ratio, statistics.median(command.cpu_seconds / baseline.cpu_seconds for command, baseline in runs)


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    keywords = [keyword for keyword in sys.argv[1:] if keyword != "--train"]
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        # Inputs are written by a separate process, because a child inherits its parent's peak memory.
        import_code = f"import sys; sys.path.append({str(DATA_DIRECTORY.parent / 'benchmarks')!r}); import timings"
        measure_process([sys.executable, "-c", f"{import_code}; timings.write_inputs(1); timings.write_inputs(10)"])
        if not keywords or "cold" in keywords:
            ratio = "{:.2f} times as long ({:.2f} in CPU)".format(*measure_cold_start_ratios())
            print(f"A cold `spr predict` takes {ratio} as importing numpy, onnxruntime and typer.")
        for case in generate_cases("--train" in sys.argv):
            if keywords and not any(keyword in case.title for keyword in keywords):
                continue
            seconds, cpu_seconds, peak_mb, output = measure_process(case.command)
            if case.has_internal_timer:
                seconds, cpu_seconds = map(float, output.split())
            print(f"{case.title:60}{seconds:9.3f} s{cpu_seconds:9.3f} s of CPU{peak_mb:7.0f} MB", flush=True)


if __name__ == "__main__":
    main()
