"""The continuous punch stroke, and the unloading runs that branch from it.

The stroke never pauses for unloading, so its force does not oscillate, and unloading does not affect later states.
All values are at the reference shank diameter.
"""

import contextlib
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.section.curves import find_sorted_crossings
from spr_train.forming.accuracy import Accuracy
from spr_train.forming.layout import Layout
from spr_train.forming.mesh import HOLDER, NO_INDEX, PUNCH, RIVET, TOP_SHEET, Mesh, Records, extract_rings
from spr_train.forming.size_function import SizeFunction, is_pierced
from spr_train.forming.solver import MAX_RETRY_LEVEL, Load, SimulationError, Solver, State, build_divergence_error
from spr_train.jit import inline_kernel, kernel

FORMING_DAMPING = 2e-5
SETTLING_DAMPING = 5e-3
CLAMPING_DAMPING = 2e-2
CLAMPING_FRACTIONS = (0.25, 0.5, 0.75, 1.0)
CLAMPING_STEPS = 60  # per fraction
# Over a raised pip the holder bends the stack, which takes far more steps than compressing it.
BENDING_DAMPING = 1e-2  # with less, the holder gains enough momentum to indent a thin stack
BENDING_CHUNKS = 4  # between two readings of the holder's height
MAX_BENDING_READINGS = 120
SETTLED_HOLDER_TRAVEL_MM = 5e-4  # between two readings
MAX_FINAL_HOLDER_TRAVEL_MM = 4e-3  # a weak clamp may still creep this fast at the last reading
TIP_ZONE_MM = 0.3  # only this much of the rivet's height can touch the bent top sheet

START_RAMP_MM = 0.6  # the punch reaches its speed within this stroke; a sudden start would upset the leg
PIERCED_RAMP_MM = 0.3  # replaces START_RAMP_MM in the acceleration above the piercing speed
RETRACTION_MM = 0.2
RETRACTION_SPEED_FACTOR = 1.5  # relative to the piercing speed
REVERSAL_FRACTION = 0.4  # of the retraction steps
SETTLING_FRACTION = 0.2  # steps at rest, relative to the retraction steps
UNLOADING_CHUNKS = 4  # the mesh deforms little during unloading, so remeshing is this many times less frequent

HISTORY_MM = 0.8  # every state within this distance of the current stroke is stored
STAGE_INTERVAL_MM = 0.25  # of the states that are stored permanently
ROLLBACK_MM = 0.03  # after divergence; multiplied by the square of the retry level
RETRY_MARGIN_MM = 0.05  # the retry level applies until this far past the point of divergence
UNLOADING_RETRY_OFFSETS_MM = (0.01, 0.03, 0.06, 0.1)
FORCE_WINDOW_MM = 0.07  # half-width of the window over which the force is averaged
MIN_WINDOW_MM = 1e-9  # prevents division by zero at a stroke of 0
SHEET_SURFACE_HEAD_RADII = 1.55  # the radius at which the top sheet's height is measured
FOOT_HEIGHT_MM = 0.8  # the rounded end and the tip of an unbuckled leg lie within this height of its lowest point
HEAD_RIM_HEIGHT_MM = 0.7  # the leg's outer surface ends this far below the top of the head


class StrokeSample(NamedTuple):
    """Fast measurements on the loaded mesh, which control the stroke. Final results are measured on the outlines."""

    stroke_mm: float
    work_j: float
    head_height_mm: float
    rivet_height_mm: float
    bulge_mm: float


@inline_kernel
def _find_lowest_node(nodes: Records, body: int) -> int:
    lowest = NO_INDEX
    for index in range(len(nodes)):
        node = nodes[index]
        is_boundary = node.body == body and node.next_node != NO_INDEX
        if is_boundary and (lowest == NO_INDEX or node.position.imag < nodes[lowest].position.imag):
            lowest = index
    return lowest


@inline_kernel
def _measure_max_height(nodes: Records, body: int) -> float:
    height = -np.inf
    for index in range(len(nodes)):
        if nodes[index].body == body:
            height = max(height, nodes[index].position.imag)
    return height


@inline_kernel
def _measure_top_surface(nodes: Records, radius: float) -> float:
    """Return the height at `radius` of the top sheet's upper face, whose segments point towards the axis."""
    height = -np.inf
    for index in range(len(nodes)):
        node = nodes[index]
        if node.body == TOP_SHEET and node.next_node != NO_INDEX:
            start = node.position
            end = nodes[node.next_node].position
            if end.real <= radius < start.real:
                fraction = (start.real - radius) / (start.real - end.real)
                height = max(height, start.imag + fraction * (end.imag - start.imag))
    return height


@inline_kernel
def _measure_bulge(nodes: Records, foot: int, head_top: float) -> float:
    """Return the radial prominence in mm of the leg's outer surface, between the foot and the rim of the head."""
    min_height = nodes[foot].position.imag + FOOT_HEIGHT_MM
    min_radius = np.inf
    peak_radius = -np.inf
    rise = 0.0
    bulge = 0.0
    node = foot
    for _ in range(len(nodes)):
        point = nodes[node].position
        node = nodes[node].next_node
        if point.imag < min_height:
            continue
        if point.imag > head_top - HEAD_RIM_HEIGHT_MM:
            break
        min_radius = min(min_radius, point.real)
        if point.real - min_radius > rise:
            rise = point.real - min_radius
            peak_radius = point.real
        bulge = max(bulge, min(rise, peak_radius - point.real))
    return bulge


@kernel
def measure_rivet(nodes: Records, surface_radius: float) -> tuple[float, float, float]:
    """Return the head height above the top sheet at `surface_radius`, the rivet height and the leg bulge, in mm."""
    head_top = _measure_max_height(nodes, RIVET)
    foot = _find_lowest_node(nodes, RIVET)
    head_height = head_top - _measure_top_surface(nodes, surface_radius)
    rivet_height = head_top - nodes[foot].position.imag
    return head_height, rivet_height, _measure_bulge(nodes, foot, head_top)


def _measure_holder_height(state: State) -> float:
    nodes = state.mesh.nodes
    return float(nodes["position"].imag[nodes["body"] == HOLDER].min())


def _lower_rivet_to_sheet(state: State) -> State:
    """Close the gap that bending left under the rivet's tip, because the stroke is counted from first contact."""
    nodes = state.mesh.nodes.copy()
    top_sheet = extract_rings(state.mesh, TOP_SHEET)
    rivet = np.concatenate(extract_rings(state.mesh, RIVET))
    tip = rivet[rivet[:, 1] < rivet[:, 1].min() + TIP_ZONE_MM]
    gap_mm = min(height - find_sorted_crossings(top_sheet, radius)[-1] for radius, height in tip.tolist())
    nodes["position"][np.isin(nodes["body"], (PUNCH, RIVET))] -= 1j * max(gap_mm, 0.0)
    return state._replace(mesh=Mesh(nodes, state.mesh.triangles))


class Stroke:
    """Clamps the stack on construction, and then advances the punch on request."""

    def __init__(self, layout: Layout, accuracy: Accuracy) -> None:
        self._accuracy = accuracy
        self._surface_radius = SHEET_SURFACE_HEAD_RADII * layout.head_radius_mm
        self._forming_load = Load(layout.clamp_kn, FORMING_DAMPING, accuracy.steps_per_remesh)
        self._unloading_load = Load(layout.clamp_kn, SETTLING_DAMPING, UNLOADING_CHUNKS * accuracy.steps_per_remesh)
        self._retry_level = 0
        self._retry_end_mm = 0.0
        self._recent_states: deque[State] = deque()
        self.stages: list[State] = []
        self.readings: list[StrokeSample] = []
        self.solver = Solver(layout.tools, layout.bodies, layout.friction, SizeFunction(layout, accuracy), TOP_SHEET)
        clamped = self._clamp_stack(layout.clamp_kn)
        if layout.pip_rise_mm:
            clamped = _lower_rivet_to_sheet(self._bend_over_pip(clamped, layout.clamp_kn))
        self._record_state(clamped)

    @property
    def last_reading(self) -> StrokeSample:
        return self.readings[-1]

    def _clamp_stack(self, clamp_kn: float) -> State:
        state = self.solver.initial_state
        for fraction in CLAMPING_FRACTIONS:
            load = Load(fraction * clamp_kn, CLAMPING_DAMPING, CLAMPING_STEPS)
            state = self.solver.run_steps(state, np.zeros(CLAMPING_STEPS), load)
        return state

    def _bend_over_pip(self, state: State, clamp_kn: float) -> State:
        """Apply `clamp_kn` until the holder is at rest. A stiff stack may still be clear of the die's face then."""
        load = Load(clamp_kn, BENDING_DAMPING, CLAMPING_STEPS)
        for _ in range(MAX_BENDING_READINGS):
            previous_mm = _measure_holder_height(state)
            state = self.solver.run_steps(state, np.zeros(BENDING_CHUNKS * CLAMPING_STEPS), load)
            travel_mm = abs(previous_mm - _measure_holder_height(state))
            if travel_mm < SETTLED_HOLDER_TRAVEL_MM:
                break
        if travel_mm > MAX_FINAL_HOLDER_TRAVEL_MM:
            text = "the holder did not come to rest while it bent the stack over the die's pip"
            raise SimulationError(text, "holder_not_settled", travel_mm=travel_mm)
        return state

    def _record_state(self, state: State) -> None:
        self.readings.append(
            StrokeSample(state.stroke_mm, state.work_j, *measure_rivet(state.mesh.nodes, self._surface_radius))
        )
        self._recent_states.append(state)
        if self._recent_states[0].stroke_mm < state.stroke_mm - HISTORY_MM:
            self._recent_states.popleft()
        if state.stroke_mm >= STAGE_INTERVAL_MM * len(self.stages):
            self.stages.append(state)

    def _compute_speeds(self, state: State) -> Floats:
        """Return the punch travel in each step of the next chunk. Constant acceleration limits oscillations."""
        accuracy = self._accuracy
        target_speed = accuracy.step_mm * (accuracy.pierced_speed_factor if is_pierced(state) else 1.0)
        ramp_mm = START_RAMP_MM if state.punch_speed < accuracy.step_mm else PIERCED_RAMP_MM
        acceleration = accuracy.step_mm**2 / (2 * ramp_mm)
        ramp_speeds = state.punch_speed + acceleration * np.arange(1, accuracy.steps_per_remesh + 1)
        return np.minimum(ramp_speeds, target_speed)

    def advance_chunk(self) -> None:
        """Advance the punch by one chunk. On divergence, roll back and raise the retry level instead."""
        state = self._recent_states[-1]
        if state.stroke_mm > self._retry_end_mm:
            self._retry_level = 0
        speeds = self._compute_speeds(state)
        if next_state := self.solver.run_chunk(state, speeds, self._forming_load, self._retry_level):
            self._record_state(next_state)
            return
        if self._retry_level == MAX_RETRY_LEVEL:
            raise build_divergence_error(state)
        self._retry_level += 1
        self._retry_end_mm = max(self._retry_end_mm, state.stroke_mm + RETRY_MARGIN_MM)
        self._roll_back(state.stroke_mm - ROLLBACK_MM * self._retry_level**2)

    def _roll_back(self, stroke_mm: float) -> None:
        while len(self._recent_states) > 1 and self.last_reading.stroke_mm > stroke_mm:
            self._recent_states.pop()
            self.readings.pop()
        self.stages = [stage for stage in self.stages if stage.stroke_mm <= self.last_reading.stroke_mm]

    def compute_force_kn(self, strokes_mm: Floats) -> Floats:
        """Return the punch force at each of `strokes_mm`, shape (n,): the work over a window divided by its length."""
        recorded_strokes_mm = [reading.stroke_mm for reading in self.readings]
        work_j = [reading.work_j for reading in self.readings]
        window_mm = np.minimum(FORCE_WINDOW_MM, strokes_mm / 3)  # the force rises steeply at first
        before_mm = strokes_mm - window_mm
        after_mm = np.minimum(strokes_mm + window_mm, self.last_reading.stroke_mm)
        work_before_j = np.interp(before_mm, recorded_strokes_mm, work_j)
        work_after_j = np.interp(after_mm, recorded_strokes_mm, work_j)
        return np.asarray((work_after_j - work_before_j) / np.maximum(after_mm - before_mm, MIN_WINDOW_MM))

    def estimate_current_force_kn(self) -> float:
        """Return the mean force over at least the last 2 * FORCE_WINDOW_MM of stroke, or 0 if the stroke is shorter."""
        return self._estimate_force_kn(len(self.readings) - 1)

    def estimate_max_force_kn(self) -> float:
        """Return the highest value that `estimate_current_force_kn` has had."""
        return max(map(self._estimate_force_kn, range(len(self.readings))))

    def _estimate_force_kn(self, index: int) -> float:
        last = self.readings[index]
        for earlier_index in reversed(range(index)):
            reading = self.readings[earlier_index]
            if reading.stroke_mm <= last.stroke_mm - 2 * FORCE_WINDOW_MM:
                return (last.work_j - reading.work_j) / (last.stroke_mm - reading.stroke_mm)
        return 0.0

    def compute_loaded_state(self, stroke_mm: float) -> State:
        """Return the state at `stroke_mm`, which must have been passed, with the punch still moving."""
        candidates = [state for state in (*self.stages, *self._recent_states) if state.stroke_mm <= stroke_mm]
        state = max(candidates, key=lambda state: state.stroke_mm)
        distance_mm = stroke_mm - state.stroke_mm
        steps = math.ceil(distance_mm / max(state.punch_speed, self._accuracy.step_mm / 4))
        return self.solver.run_steps(state, np.full(steps, distance_mm / max(steps, 1)), self._forming_load)

    def unload_near(self, stroke_mm: float) -> tuple[float, State]:
        """Unload from `stroke_mm`, or from a shorter stroke on divergence. Return that stroke and the state."""
        for offset_mm in (0.0, *UNLOADING_RETRY_OFFSETS_MM):
            if offset_mm < stroke_mm:
                with contextlib.suppress(SimulationError):
                    return stroke_mm - offset_mm, self._unload_state(self.compute_loaded_state(stroke_mm - offset_mm))
        raise build_divergence_error(self._recent_states[-1])

    def _unload_state(self, loaded: State) -> State:
        """Return the state after the punch has reversed and retracted. The holder stays closed."""
        speed = RETRACTION_SPEED_FACTOR * self._accuracy.step_mm
        step_count = math.ceil(RETRACTION_MM / speed / (1 - REVERSAL_FRACTION / 2))
        reversal = np.minimum(1, np.arange(1, step_count + 1) / (REVERSAL_FRACTION * step_count))
        retraction_speeds = -speed * reversal
        settling_speeds = np.zeros(math.ceil(SETTLING_FRACTION * step_count))
        return self.solver.run_steps(loaded, np.concatenate([retraction_speeds, settling_speeds]), self._unloading_load)
