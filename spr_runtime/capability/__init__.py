"""Process capability: how a joint's measures scatter in production, and how often they miss their limits."""

from spr_runtime.extras import require_extra

require_extra("tools", "computing a capability")
