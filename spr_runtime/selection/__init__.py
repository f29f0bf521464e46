"""Tool selection: the fewest pairs of rivet and die that join a list of stacks, and one stack's process window."""

from spr_runtime.extras import require_extra

require_extra("tools", "selecting tooling")
