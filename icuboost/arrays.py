"""Aliases of the array types that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]

# What `to_state` returns and `from_state` takes: JSON values and numeric arrays, in dictionaries and lists.
type State = dict[str, Any]
