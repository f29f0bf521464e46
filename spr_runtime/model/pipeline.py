"""Inference pipeline: validate and encode joints, run the network in batches, decode, and build the results."""

import weakref
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np

from spr_runtime.array_types import Float32s
from spr_runtime.errors import InputError, ModelError, OutOfRangeError, SprError
from spr_runtime.model.correction import Correction
from spr_runtime.model.decoding import DecodedJoint, Decoder, select_joint_classes
from spr_runtime.model.features import HEAD, build_feeds, compute_features, select_features
from spr_runtime.model.force_control import HeadHeightSolution, find_force_violation, solve_head_heights
from spr_runtime.model.network import Network
from spr_runtime.model.noises import INPUT_NOISES, MAX_REPEAT_DEVIATIONS
from spr_runtime.model.result import NoiseRow, Provenance, Result
from spr_runtime.model.session import Tensors
from spr_runtime.outcome import SIMULATED_STRENGTH
from spr_runtime.quantities import TENSION_STRENGTH
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.outlines import Side
from spr_runtime.section.rasterization import rasterize_sides
from spr_runtime.section.section import Section
from spr_runtime.threads import map_on_threads
from spr_runtime.version import __version__

if TYPE_CHECKING:
    from spr_runtime.model.worker_pool import WorkerPool

MIN_BATCH_SIZE = 8  # decoding is faster while the network does not evict its code from the CPU's caches
FORCE_BATCH_SIZE = 1024
MIN_JOINTS_FOR_WORKERS = 512  # fewer are decoded sooner than the workers start


@dataclass(slots=True)
class EncodedJoint:
    joint: Joint
    noise: NoiseRow
    network_joint: Joint
    """With the plant's tools, and at the solved head height if `joint` is set to a force."""
    condition: "array[float]"
    solution: HeadHeightSolution | None = None
    violation: OutOfRangeError | None = None


class Model:
    """A network, with or without a calibration's correction. It is thread-safe.

    Batches run on `thread_count` threads.
    """

    def __init__(self, network: Network, correction: Correction | None = None, thread_count: int = 1) -> None:
        self.network = network
        self.card = card = network.card
        self.correction = correction
        self.nominal_noise: NoiseRow = (0.0,) * len(card.noise)
        self.input_domain = card.input_domain
        strength_tests = correction.strength_tests if correction else {}
        tension_tests = strength_tests.get(TENSION_STRENGTH)
        strength_bases = {TENSION_STRENGTH: SIMULATED_STRENGTH} if TENSION_STRENGTH in card.measures else {}
        self.provenance = Provenance(
            model=card.name,
            sha256=card.sha256,
            basis=card.basis,
            tuned_on=card.tuned_on,
            calibration=correction.name if correction else None,
            device=network.session.device,
            versions={"spr": __version__, "onnxruntime": network.session.version, "numpy": np.__version__},
            noise_names=tuple(card.noise),
            crack_evidence=correction.crack_evidence if correction else (),
            grip_radius_mm=(tension_tests or card).grip_radius_mm,
            strength_bases=strength_bases | {name: tests.describe_basis() for name, tests in strength_tests.items()},
            has_brittle_tension_tests=bool(tension_tests and tension_tests.has_brittle_sheet),
        )
        self._thread_count = thread_count
        self._site_noise = [correction.site.get(name, 0.0) for name in card.noise] if correction else None
        self._decode_batch = Decoder(card, correction, str(network.directory)).decode_batch
        self._workers: WorkerPool[..., list[DecodedJoint | ModelError]] | None = None
        # The section of a single prediction is often requested right after it.
        self._latest: tuple[Joint, NoiseRow, Float32s, Side | None] | None = None

    def __reduce__(self) -> tuple[type["Model"], tuple[Any, ...]]:
        return Model, (self.network, self.correction, self._thread_count)

    def enable_workers(self, owner: object) -> None:
        """Decode large batches in `thread_count` worker processes, for as long as `owner` exists."""
        from spr_runtime.model.worker_pool import WorkerPool

        self._workers = WorkerPool(self._decode_batch, self._thread_count)
        weakref.finalize(owner, setattr, self, "_workers", None)  # results keep this model alive

    def prepare_workers(self, joint_count: int) -> None:
        """Start any worker processes in the background, if `joint_count` joints are enough to gain from them."""
        if self._workers and joint_count >= MIN_JOINTS_FOR_WORKERS:
            self._workers.start()

    def with_correction(self, correction: Correction | None) -> "Model":
        return Model(self.network, correction, self._thread_count)

    def check(self, joint: Joint) -> None:
        """Raise `OutOfRangeError` unless `joint` is in the model's input domain."""
        raise_violations(self.encode_joints([joint], [self.nominal_noise]))

    def parse_noise(self, noise: Any, row_count: int) -> list[NoiseRow]:
        """Validate `noise`, and return its rows in the card's order. A row may be a dict of some of the names."""
        names = self.card.noise
        text = f"noise needs a row of {len(names)} numbers, or a dict of any of {', '.join(names)}, for each joint"
        try:
            rows = np.array([self._order_noise(row) for row in noise], float)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(text, "invalid_noise", names=names) from error
        if rows.shape != (row_count, len(names)) and (row_count or rows.size):
            raise InputError(text, "invalid_noise", names=names)
        for name, column in zip(names, rows.T, strict=False):
            bound = MAX_REPEAT_DEVIATIONS + INPUT_NOISES[name].max_site_deviations
            if not (np.abs(column) <= bound).all():
                text = f"the noise {name} must be within {bound:g} of 0"
                raise InputError(text, "noise_out_of_bounds", name=name, bound=bound)
        return list(map(tuple, rows.tolist()))

    def _order_noise(self, noise: Mapping[str, float] | Sequence[float]) -> Sequence[float]:
        if not isinstance(noise, Mapping):
            return noise
        if noise.keys() - self.card.noise:
            raise ValueError("unknown noise")
        return [noise.get(name, 0.0) for name in self.card.noise]

    def adjust_joint(self, joint: Joint) -> Joint:
        """Return the joint that the network is given: `joint` with the plant's fitted tools."""
        return self.correction.adjust_joint(joint) if self.correction else joint

    def add_site_noise(self, noise: Sequence[NoiseRow]) -> Float32s:
        """Return the noise that the network is given, shape (rows, noises): `noise` plus the plant's conditions."""
        return np.asarray(noise if self._site_noise is None else np.add(noise, self._site_noise), np.float32)

    def encode_joints(
        self, joints: Sequence[Joint], noise: Sequence[NoiseRow], check_domain: bool = True
    ) -> list[EncodedJoint]:
        """Return the network's inputs for each joint or, with `check_domain`, its `violation` of the input domain."""
        self.prepare_workers(len(joints))
        encoded = [self._encode_joint(joint, row, check_domain) for joint, row in zip(joints, noise, strict=True)]
        set_to_force = [each for each in encoded if each.joint.force_kn is not None and not each.violation]
        for batch in batched(set_to_force, FORCE_BATCH_SIZE):
            self._solve_head_heights(batch, check_domain)
        return encoded

    def _encode_joint(self, joint: Joint, noise: NoiseRow, check_domain: bool) -> EncodedJoint:
        if not isinstance(joint, Joint):
            raise InputError(f"expected a Joint, not {joint!r}", "wrong_type", actual=type(joint).__name__)
        if check_domain and (violation := self.input_domain.find_missing_input(joint)):
            return EncodedJoint(joint, noise, joint, array("f"), violation=violation)
        values = compute_features(joint)
        if check_domain and (violation := self.input_domain.find_range_violation(joint, values)):
            return EncodedJoint(joint, noise, joint, array("f"), violation=violation)
        network_joint = self.adjust_joint(joint)
        if network_joint is not joint:
            values = compute_features(network_joint)
        return EncodedJoint(joint, noise, network_joint, array("f", select_features(values, self.card.inputs)))

    def _solve_head_heights(self, batch: Sequence[EncodedJoint], check_domain: bool) -> None:
        """Set each joint of `batch` to the head height that its force gives. Its range is that at nominal noise."""
        conditions = np.array([each.condition for each in batch], np.float32)
        forces_kn = np.array([each.network_joint.force_kn for each in batch], np.float32)
        noise = [each.noise for each in batch]
        solutions = nominal_solutions = solve_head_heights(
            self.network, conditions, self.add_site_noise(noise), forces_kn
        )
        if check_domain and noise != (nominal_noise := [self.nominal_noise] * len(batch)):
            nominal_solutions = solve_head_heights(
                self.network, conditions, self.add_site_noise(nominal_noise), forces_kn
            )
        head_index = self.card.inputs.index(HEAD)
        columns = (solutions.head_mm, solutions.slopes, nominal_solutions.min_force_kn, nominal_solutions.max_force_kn)
        for each, head_mm, slopes, min_kn, max_kn in zip(batch, *(column.tolist() for column in columns), strict=True):
            joint = each.network_joint
            assert joint.force_kn is not None
            if check_domain and (violation := find_force_violation(joint, min_kn, max_kn, self.card)):
                each.violation = violation
                continue
            each.solution = HeadHeightSolution(joint.force_kn, dict(zip(self.card.measures, slopes, strict=True)))
            each.network_joint = joint.with_head_height(head_mm)
            each.condition[head_index] = head_mm

    def predict_unchecked(
        self, joints: Sequence[Joint], noise: Sequence[NoiseRow], seed: int | None = None
    ) -> list[Result]:
        """Predict `joints`, each with its row of `noise`, without checking the input domain."""
        return require_results(self.predict_encoded(self.encode_joints(joints, noise, check_domain=False), seed))

    def predict_encoded(
        self, encoded: Sequence[EncodedJoint], seed: int | None = None, keep_outlines: bool = False
    ) -> list[Result | OutOfRangeError | ModelError]:
        """Return the result or the error of each joint. With `keep_outlines`, each result holds its section."""
        batch_size = max(self.network.session.batch_sizes[-1], MIN_BATCH_SIZE)
        if self._workers and len(encoded) < batch_size * self._thread_count:  # so that each worker gets a batch
            batch_size = MIN_BATCH_SIZE
        batches = list(batched([each for each in encoded if not each.violation], batch_size))
        predict_batch = partial(self._predict_batch, seed, keep_outlines, len(batches) > 1)
        outcomes = (
            outcome for batch in map_on_threads(predict_batch, batches, self._thread_count) for outcome in batch
        )
        return [each.violation or next(outcomes) for each in encoded]

    def _predict_batch(
        self, seed: int | None, keep_outlines: bool, use_workers: bool, batch: Sequence[EncodedJoint]
    ) -> list[Result | ModelError]:
        outputs = self._run_network(batch)
        is_single = len(batch) == 1
        decode_batch = self._workers if self._workers and use_workers else self._decode_batch
        joints, solutions = [each.joint for each in batch], [each.solution for each in batch]
        decoded = decode_batch(joints, outputs, solutions, keep_outlines or is_single)
        if is_single and isinstance(decoded[0], DecodedJoint):
            self._latest = (joints[0], batch[0].noise, outputs["logits"][0], decoded[0].side)
        return [
            row if isinstance(row, ModelError) else self._build_result(each, row, seed, keep_outlines)
            for each, row in zip(batch, decoded, strict=True)
        ]

    def _run_network(self, batch: Sequence[EncodedJoint]) -> Tensors:
        conditions = [each.condition for each in batch]
        noise = self.add_site_noise([each.noise for each in batch])
        feeds = build_feeds([each.network_joint for each in batch], conditions, noise, self.card.picture)
        return self.network.session.run(feeds)

    def _build_result(
        self, encoded: EncodedJoint, decoded: DecodedJoint, seed: int | None, keep_outlines: bool
    ) -> Result:
        return Result(
            decoded.geometry,
            decoded.defects,
            force_curve=decoded.force_curve,
            failure_mode=decoded.failure_mode,
            **decoded.process,
            plant_failure=decoded.plant_failure,
            joint=encoded.joint,
            noise=encoded.noise,
            seed=seed,
            provenance=self.provenance,
            half_widths=decoded.half_widths,
            defect_risks=decoded.risks,
            ends=decoded.ends,
            decode_section=partial(_build_section, decoded.side)
            if keep_outlines and decoded.side
            else self.decode_section,
        )

    def decode_section(self, joint: Joint, noise: NoiseRow) -> Section:
        """Return the section of `joint`, with any correction applied to its outlines."""
        grid = self.card.grid.scale_by(joint.rivet.scale)
        latest = self._latest
        if latest and latest[:2] == (joint, noise):
            logits, side = latest[2].copy(), latest[3]
        else:
            logits, side = self._run_network(self.encode_joints([joint], [noise], False))["logits"][0], None
        section = Section.from_logits(select_joint_classes(logits, joint), grid, side)
        if self.correction is None:
            return section
        sides = (side or self.correction.correct_outlines(joint, section.sides[0]),)
        return replace(section, sides=sides, make_mask=partial(rasterize_sides, sides, grid))


def raise_violations(encoded: Sequence[EncodedJoint]) -> None:
    """Raise the first violation of the input domain, if there is one."""
    for each in encoded:
        if each.violation:
            raise each.violation


def require_results(outcomes: Sequence[Result | SprError]) -> list[Result]:
    """Return `outcomes`, or raise the first error among them."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, SprError):
            raise outcome
        results.append(outcome)
    return results


def _build_section(side: Side, _joint: Joint, _noise: NoiseRow) -> Section:
    return Section.from_sides([side], origin="predicted")
