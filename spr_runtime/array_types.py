"""Type aliases of numpy arrays, by data type."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Float32s = NDArray[np.float32]
Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]
