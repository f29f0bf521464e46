"""The picture of Kim et al. 2021: a true section of each test stack, beside predictions for three noise draws."""

from collections.abc import Sequence
from dataclasses import replace

from spr_runtime import Predictor
from spr_runtime.outcome import Outcome
from spr_runtime.output.drawing.cross_section import View, draw_halves
from spr_runtime.output.drawing.figures import MARGIN, append_sentences, draw_heading
from spr_runtime.output.drawing.scene import FOREGROUND_COLOUR, MUTED_COLOUR, Scene, fit_font_size
from spr_runtime.quantities import QUANTITIES
from spr_runtime.section.geometry import measure_sides
from spr_runtime.section.outlines import Side
from spr_train.corpus.examples import Run
from spr_train.evaluation.accuracy import ACCURACY_MEASURES, group_by_stack

DRAW_COUNT = 3
MAX_STACKS = 12
COLUMN_WIDTH = 400
COLUMN_GAP = 24
HEADER_HEIGHT = 100
FONT_SIZE = 16
TRUE_TITLES = {"simulation": "Simulated section", "measurement": "Measured section"}


def build_noise_draws_scene(predictor: Predictor, test: Sequence[Run]) -> Scene:
    """Return one row for each of the first MAX_STACKS stacks of `test`, which must have outlines."""
    card = predictor.card
    title = f"Test sections beside {DRAW_COUNT} noise draws of the model {card.name}"
    scene = Scene(2 * MARGIN + (1 + DRAW_COUNT) * COLUMN_WIDTH - COLUMN_GAP, HEADER_HEIGHT, title)
    tuning = f", and tuned on {card.tuned_on}" if card.tuned_on else ""
    draw_heading(scene, title, f"It was trained on {card.trained_on}{tuning}. A prediction is not a measurement.")
    stacks = group_by_stack(test)
    for seed, (stack, rows) in enumerate(list(stacks.items())[:MAX_STACKS]):
        run = test[rows[0]]
        sides = [example.side for example in run.examples if example.side]
        cells: list[tuple[str, Sequence[Side], Outcome]] = [(TRUE_TITLES[run.basis], sides, measure_sides(sides))]
        for number, result in enumerate(predictor.sample(run.examples[0].joint, DRAW_COUNT, seed), start=1):
            cells.append((f"Predicted, draw {number}", result.section.sides, result))
        _append_row(scene, stack, cells)
    labels = ", ".join(QUANTITIES[name].label.lower() for name in ACCURACY_MEASURES)
    omitted = [f"{len(stacks) - MAX_STACKS} more stacks are not shown."] if len(stacks) > MAX_STACKS else []
    append_sentences(scene, [f"The lengths in mm are: {labels}.", *omitted], MUTED_COLOUR)
    return scene


def _append_row(scene: Scene, stack: str, cells: Sequence[tuple[str, Sequence[Side], Outcome]]) -> None:
    top = scene.height + 16
    scene.add_text(complex(MARGIN, top), stack, FOREGROUND_COLOUR, fit_font_size(stack, 20, scene.width - 2 * MARGIN))
    half_width = (COLUMN_WIDTH - COLUMN_GAP) / 2
    first_view = View.from_sides([side for _, sides, _ in cells for side in sides], 0j, half_width)
    for column, (title, sides, outcome) in enumerate(cells):
        x = MARGIN + column * COLUMN_WIDTH + half_width
        view = replace(first_view, origin=complex(x, top + 66))
        scene.add_text(complex(x, top + 30), title, MUTED_COLOUR, FONT_SIZE, "middle")
        draw_halves(scene, view, sides)
        values = map(outcome.value, ACCURACY_MEASURES)
        caption = ", ".join(outcome.defects) or ", ".join("none" if one is None else f"{one:.2f}" for one in values)
        scene.add_text(complex(x, view.bottom_y + 34), caption, FOREGROUND_COLOUR, FONT_SIZE, "middle")
        scene.height = view.bottom_y + 64
