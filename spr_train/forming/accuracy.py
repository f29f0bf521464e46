"""Presets of mesh size and punch speed, which trade accuracy against run time."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """Target edge lengths and the punch travel per time step. Lengths are in mm, at the reference shank diameter."""

    sheet_mm: float
    """Edge length in the sheets, above the die cavity."""
    leg_mm: float
    head_mm: float
    """Edge length in the rivet head, which deforms little."""
    tip_mm: float
    """Edge length in the sheets, at the rivet tip."""
    rivet_tip_mm: float
    tip_zone_mm: float
    """Distance from the tip within which the tip's edge lengths apply."""
    size_gradient: float
    """Increase in edge length per mm of distance beyond the tip zone."""
    outer_size_gradient: float
    """Increase in edge length per mm of distance outside the die cavity."""
    pip_mm: float
    """Edge length at the die's pip and beside the rim of the rivet head."""
    die_edge_mm: float
    crack_mm: float
    """Edge length where steel fractures."""
    step_mm: float
    """Punch travel per time step."""
    steps_per_remesh: int
    pierced_size_factor: float
    """Multiplies the edge lengths at the tip after piercing, when the result is less sensitive to them."""
    pierced_speed_factor: float
    """Multiplies `step_mm` after piercing."""

    def reduce_speed(self, factor: int) -> "Accuracy":
        """Return a preset with the same mesh sizes and a punch speed divided by `factor`."""
        return replace(self, step_mm=self.step_mm / factor, steps_per_remesh=self.steps_per_remesh * factor)


ACCURACIES = {
    "test": Accuracy(
        sheet_mm=0.30,
        leg_mm=0.24,
        head_mm=0.45,
        tip_mm=0.09,
        rivet_tip_mm=0.09,
        tip_zone_mm=0.05,
        size_gradient=0.30,
        outer_size_gradient=0.45,
        pip_mm=0.12,
        die_edge_mm=0.3,
        crack_mm=0.07,
        step_mm=8e-4,
        steps_per_remesh=48,
        pierced_size_factor=1.0,
        pierced_speed_factor=1.0,
    ),
    "draft": Accuracy(
        sheet_mm=0.26,
        leg_mm=0.16,
        head_mm=0.4,
        tip_mm=0.025,
        rivet_tip_mm=0.028,
        tip_zone_mm=0.04,
        size_gradient=0.18,
        outer_size_gradient=0.3,
        pip_mm=0.07,
        die_edge_mm=0.2,
        crack_mm=0.035,
        step_mm=4.5e-4,
        steps_per_remesh=50,
        pierced_size_factor=1.4,
        pierced_speed_factor=2.0,
    ),
    "production": Accuracy(
        sheet_mm=0.14,
        leg_mm=0.11,
        head_mm=0.22,
        tip_mm=0.018,
        rivet_tip_mm=0.018,
        tip_zone_mm=0.10,
        size_gradient=0.13,
        outer_size_gradient=0.24,
        pip_mm=0.056,
        die_edge_mm=0.14,
        crack_mm=0.035,
        step_mm=2.4e-4,
        steps_per_remesh=76,
        pierced_size_factor=1.5,
        pierced_speed_factor=1.5,
    ),
    "fine": Accuracy(
        sheet_mm=0.06,
        leg_mm=0.06,
        head_mm=0.12,
        tip_mm=0.015,
        rivet_tip_mm=0.015,
        tip_zone_mm=0.22,
        size_gradient=0.08,
        outer_size_gradient=0.1,
        pip_mm=0.024,
        die_edge_mm=0.06,
        crack_mm=0.035,
        step_mm=8e-5,
        steps_per_remesh=144,
        pierced_size_factor=1.0,
        pierced_speed_factor=1.0,
    ),
}
