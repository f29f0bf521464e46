"""The public interface of a model: from a joint to its predicted section and measures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from spr_runtime.checks import require_integer
from spr_runtime.errors import InputError, ModelError, OutOfRangeError
from spr_runtime.model.card import Case
from spr_runtime.model.loader import resolve_model_directory
from spr_runtime.model.network import Network
from spr_runtime.model.noises import sample_repeat_noise
from spr_runtime.model.pipeline import Model, raise_violations, require_results
from spr_runtime.model.result import NoiseRow, Result, read_record
from spr_runtime.model.screening import Screener, Screening, has_direct_measures
from spr_runtime.model.session import Device
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.storage import StrPath
from spr_runtime.threads import count_cores

MAX_REPEATS = 100_000
MAX_THREADS = 256
MAX_DEFAULT_CUDA_THREADS = 16
MAX_SEED = 2**63 - 1


class Predictor:
    """A verified model on its device. It is thread-safe.

    `model` is "scalar", "image" or the directory of an exported model. `calibration` is a file that `spr calibrate`
    wrote. `threads` is the number of cores that `predict_many`, `sample` and `screen` use: by default one with the
    network on the CPU, and up to 16 with it on CUDA.
    """

    def __init__(
        self,
        model: StrPath = "scalar",
        device: Device = "auto",
        threads: int | None = None,
        calibration: StrPath | None = None,
    ) -> None:
        if threads is not None:
            threads = require_integer("threads", threads, 1, MAX_THREADS)
        network = Network(resolve_model_directory(model), device)
        self.directory = network.directory
        self.card = network.card
        self.device: str = network.session.device
        """Where the network runs: "cpu" or "cuda"."""
        self.why_not_cuda = network.why_not_cuda
        """Why `device="auto"` selected the CPU."""
        self.threads = threads or (min(count_cores(), MAX_DEFAULT_CUDA_THREADS) if self.device == "cuda" else 1)
        self.model = Model(network, None, self.threads)
        if calibration is not None:
            from spr_runtime.calibration.loading import load_correction

            self.model = self.model.with_correction(load_correction(calibration, self.model))
        elif network.card.plant is not None:
            from spr_runtime.calibration.loading import build_tuned_correction

            self.model = self.model.with_correction(build_tuned_correction(self.model))
        self.provenance = self.model.provenance
        if self.device == "cuda" and self.threads > 1:
            self.model.enable_workers(owner=self)

    def check(self, joint: Joint) -> None:
        """Raise `OutOfRangeError` unless the model was trained for `joint`."""
        self.model.check(joint)

    def predict(self, joint: Joint) -> Result:
        """Predict `joint` at nominal conditions. The result is deterministic."""
        return self._check_and_predict([joint], [self.model.nominal_noise])[0]

    def predict_many(
        self, joints: Iterable[Joint], noise: Sequence[Sequence[float] | Mapping[str, float]] | None = None
    ) -> list[Result]:
        """Predict each joint, after checking all of them. `noise` may give each one's hidden conditions."""
        joints = _require_list(joints)
        rows = [self.model.nominal_noise] * len(joints) if noise is None else self.model.parse_noise(noise, len(joints))
        return self._check_and_predict(joints, rows)

    def try_predict_many(
        self, joints: Iterable[Joint], *, keep_outlines: bool = False
    ) -> list[Result | OutOfRangeError | ModelError]:
        """As `predict_many`, with the error in place of the result for each joint that cannot be predicted.

        With `keep_outlines`, `result.section` does not run the network again. That costs about 15 kB a result, and the
        section has no probabilities.
        """
        joints = _require_list(joints)
        encoded = self.model.encode_joints(joints, [self.model.nominal_noise] * len(joints))
        return self.model.predict_encoded(encoded, keep_outlines=keep_outlines)

    def sample(self, joint: Joint, repeats: int = 32, seed: int = 0) -> list[Result]:
        """Predict repeats of one recipe, with random friction, batch strength, thickness and head height."""
        self.check(joint)
        repeats = require_integer("repeats", repeats, 1, MAX_REPEATS)
        seed = require_integer("seed", seed, 0, MAX_SEED)
        rows = self.model.parse_noise(sample_repeat_noise(repeats, seed, self.card.noise), repeats)
        return self.model.predict_unchecked([joint] * repeats, rows, seed)

    @property
    def has_direct_measures(self) -> bool:
        """Whether `screen` gets its measures without decoding sections."""
        return has_direct_measures(self.model)

    def screen(self, stacks: Sequence[Joint], pairs: Sequence[tuple[Rivet, Die]]) -> Screening:
        """Evaluate each pair of rivet and die on each stack, as arrays. A joint that is out of range raises no error.

        With `has_direct_measures` this is far faster than `predict`, and its values differ slightly.
        """
        return self.create_screener(pairs).screen(stacks)

    def create_screener(self, pairs: Sequence[tuple[Rivet, Die]]) -> Screener:
        """Return an object for many calls of `screen` with the same pairs."""
        return Screener(self.model, pairs, self.threads)

    def replay(self, record: str | bytes | Mapping[str, Any]) -> Result:
        """Predict again what `Result.record` or `Result.to_json` recorded, with the same model and calibration."""
        stored = read_record(record)
        if stored.model_sha256 != self.card.sha256:
            raise ModelError(
                f"the record was made by the model {stored.model_sha256}, but this predictor has {self.card.sha256}",
                "record_model_mismatch",
                advice="replay it with Predictor(directory) of that model's archived directory. An earlier release's "
                "models are in its exported/, and in spr_runtime/models/ of its wheel",
                recorded=stored.model_sha256,
                actual=self.card.sha256,
            )
        calibration = self.provenance.calibration
        if stored.calibration != calibration:
            text = f"the record's calibration is {stored.calibration}, but this predictor has {calibration}"
            raise InputError(text, "record_calibration_mismatch", recorded=stored.calibration, actual=calibration)
        seed = None if stored.seed is None else require_integer("seed", stored.seed, 0, MAX_SEED)
        return self._check_and_predict([stored.joint], self.model.parse_noise([stored.noise], 1), seed)[0]

    def check_case(self, case: Case) -> float:
        """Run a stored case of the card, and return its largest deviation. Raise if that is too large."""
        return self.model.network.check_case(case)

    def _check_and_predict(self, joints: list[Joint], noise: list[NoiseRow], seed: int | None = None) -> list[Result]:
        encoded = self.model.encode_joints(joints, noise)
        raise_violations(encoded)
        return require_results(self.model.predict_encoded(encoded, seed))


def _require_list(joints: Iterable[Joint]) -> list[Joint]:
    if not isinstance(joints, Iterable):
        raise InputError(f"expected a list of joints, not {joints}", "wrong_type", actual=type(joints).__name__)
    return list(joints)
