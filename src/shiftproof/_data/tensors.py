"""PyTorch tensors as input. PyTorch is imported only once one has been passed."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Floats


def is_tensor(value: Any) -> bool:
    """Whether ``value`` is a PyTorch tensor."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_host(value: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    if not is_tensor(value):
        return value
    # NumPy has no bfloat16.
    is_half = value.is_floating_point() and value.itemsize < 4
    return (value.float() if is_half else value).to_dense().numpy(force=True)


@dataclass(frozen=True)
class TensorMatrix:
    """A matrix that stays on its device, and is multiplied there in double precision.

    The other factor and the product are NumPy arrays.
    """

    tensor: Any

    __array_ufunc__ = None  # makes NumPy leave `array @ matrix` to this class

    @classmethod
    def of(cls, X: Any) -> "TensorMatrix | None":
        """``X`` without a copy, if it is a dense tensor that is a table of finite numbers."""
        if not is_tensor(X) or X.layout != sys.modules["torch"].strided:
            return None
        if X.ndim != 2 or not X.numel() or not X.is_floating_point():
            return None
        X = X.detach()
        return cls(X) if X.min().isfinite() and X.max().isfinite() else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def size(self) -> int:
        return int(self.tensor.numel())

    @property
    def dtype(self) -> type:
        """The NumPy type that holds its numbers."""
        return np.float64 if self.tensor.itemsize == 8 else np.float32

    @property
    def T(self) -> "TensorMatrix":
        return TensorMatrix(self.tensor.T)

    def astype(self, dtype: type, *, copy: bool = True) -> "TensorMatrix":
        wanted = getattr(sys.modules["torch"], np.dtype(dtype).name)
        return TensorMatrix(self.tensor.to(wanted, copy=copy))

    def toarray(self) -> Floats:
        """The matrix on the host."""
        array: Floats = to_host(self.tensor)
        return array

    def __getitem__(self, index: Any) -> "TensorMatrix":
        return TensorMatrix(self.tensor[index])

    def __mul__(self, other: "TensorMatrix") -> "TensorMatrix":
        return TensorMatrix(self.tensor * other.tensor)

    def __matmul__(self, right: Floats) -> Any:
        return to_host(self.tensor.double() @ self._sent(right))

    def __rmatmul__(self, left: Any) -> Any:
        return to_host(self._sent(left) @ self.tensor.double())

    def _sent(self, factor: Any) -> Any:
        import torch

        options: dict[str, Any] = {"dtype": torch.float64, "device": self.tensor.device}
        if not sparse.issparse(factor):
            return torch.tensor(np.ascontiguousarray(factor), **options)
        entries = factor.tocoo()
        index = torch.tensor(np.array(entries.coords))
        return torch.sparse_coo_tensor(
            index, entries.data, factor.shape, check_invariants=False, **options
        )
