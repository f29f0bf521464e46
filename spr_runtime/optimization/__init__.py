"""Tool design: the die, the rivet and the head heights with the largest margin on the stacks of one gun."""

from spr_runtime.extras import require_extra

require_extra("tools", "designing a die")
