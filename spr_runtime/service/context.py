"""The model and the settings that all request handlers share."""

import hashlib
from dataclasses import dataclass, field

from spr_runtime.limits import LIMITS, Limits
from spr_runtime.monitoring.monitor import Monitor
from spr_runtime.predictor import Predictor
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.tables.schema import ColumnMap


@dataclass(frozen=True)
class ServiceContext:
    """Immutable except for `monitor`, so the copy in a worker process gives the same results."""

    predictor: Predictor
    catalogue: Catalogue = field(default_factory=Catalogue)
    limits: Limits | None = None
    """The default limits. A request can override each one, but only tighten it for a set joint."""
    columns: ColumnMap = field(default_factory=dict)
    """The column name for each of the plant's table headings."""
    monitor: Monitor | None = None
    """Has a `Journal`, and therefore stays in the server process."""

    @property
    def limit_values(self) -> dict[str, float]:
        """The default limits that are set, by name."""
        return {name: value for name in LIMITS if (value := getattr(self.limits, name, None)) is not None}

    @property
    def fingerprint(self) -> str:
        """A short hash by which the page detects a link or a reply from another model or calibration."""
        provenance = self.predictor.provenance
        return hashlib.sha256(f"{provenance.sha256} {provenance.calibration}".encode()).hexdigest()[:8]
