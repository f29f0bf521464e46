"""Two primitives that vectorised element blocks need and numba lacks: aligned memory and a packed addition."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from spr_train.jit import kernel

CACHE_LINE_BYTES = 64


@kernel
def allocate_aligned(byte_count: int) -> NDArray[np.uint8]:
    """Return `byte_count` bytes that start on a cache line, so that no SIMD vector spans two lines."""
    memory = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    padding = CACHE_LINE_BYTES - np.int64(memory.ctypes.data) % CACHE_LINE_BYTES
    return memory[padding : padding + byte_count]


def _type_add_vector(typing_context: Any, target: Any, index: Any, source: Any, lane: Any) -> Any:
    """Compile `target[index] += source[lane]` for complex64 to one 2-wide addition. Numba would emit two."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def get_pointer(argument_index: int) -> Any:
            array = context.make_array(signature.args[argument_index])(context, builder, arguments[argument_index])
            offset = context.cast(
                builder, arguments[argument_index + 1], signature.args[argument_index + 1], numba.intp
            )
            pair = ir.VectorType(ir.FloatType(), 2)
            return builder.bitcast(builder.gep(array.data, [offset]), pair.as_pointer())

        target_pointer = get_pointer(0)
        source_pointer = get_pointer(2)
        total = builder.fadd(builder.load(target_pointer, align=4), builder.load(source_pointer, align=4))
        builder.store(total, target_pointer, align=4)

    return numba.void(target, index, source, lane), generate_code


add_vector: Any = intrinsic(_type_add_vector)
