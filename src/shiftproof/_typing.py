"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
# Floats for regression, and class codes 0, 1, … for classification.
Targets: TypeAlias = NDArray[Any]
# A dense array or a SciPy sparse matrix, one row per sample.
Matrix: TypeAlias = Any
# An array of any library that follows the array API standard, and that library's namespace.
Array: TypeAlias = Any
Namespace: TypeAlias = Any
