"""Kernel models: linear ones on features whose inner products are the kernel."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._data.tensors import to_host
from ..._kernels.factors import Nystrom, gram_product
from ..._kernels.kernels import Kernel, as_kernel
from ..._kernels.points import Points, as_generator, check_points
from ..._losses.base import Loss
from ..._shifts.base import Shift
from ..._solvers.linear.results import LinearFit
from ..._solvers.sample import Sample
from ..._typing import Floats
from ..._validation import check_count
from .base import RobustLinear
from .models import RobustClassifier, RobustRegressor
from .training_set import FEATURES, Summary


class RobustKernel(RobustLinear):
    """What the kernel classifier and regressor share. Their penalty is the kernel's norm."""

    kernel: Any
    max_rank: int
    kernel_: Kernel
    landmarks_: Floats

    l1_ratio = 0.0
    signs = None
    warm_start = False
    _takes_dask = False
    _takes_tensors = False

    def _with_features(self, rows: Sample) -> Sample:
        points = Points(check_points(rows.X, "X"))
        kernel = as_kernel(self.kernel).fit(points.coordinates, rows.weights)
        rank = check_count(self.max_rank, "max_rank")
        basis = Nystrom.sample(kernel, points, rank, as_generator(self.random_state))
        return replace(rows, X=basis.design(points.coordinates), inputs=rows.X, basis=basis)

    def _store(self, fit: LinearFit, summary: Summary, rows: Sample | None) -> None:
        super()._store(fit, summary, rows)
        assert rows is not None
        assert rows.basis is not None
        self.kernel_ = rows.basis.kernel
        self.landmarks_ = rows.basis.landmarks.coordinates
        self.dual_coef_ = rows.basis.coefficients(self.coef_.T).T
        del self.coef_

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "intercept_")
        X = validate_data(self, to_host(X), reset=False, **FEATURES)
        points = Points(check_points(X, "X"))
        sums = gram_product(self.kernel_, points, Points(self.landmarks_), self.dual_coef_.T)
        return np.asarray(sums + self.intercept_)


class RobustKernelClassifier(RobustKernel, RobustClassifier):
    """A nonlinear classifier that is best in the worst case.

    Its score is f(x) + intercept, where f is a weighted sum of the kernel between x and some
    training rows, the landmarks. The objective is that of `RobustClassifier`, with the penalty
    alpha/2·‖f‖² in the kernel's norm. Options and attributes that are not listed are as there.

    It takes every shift that a linear model does. One that compares rows, such as `MMD`, compares
    those of X. One that moves rows, such as `Wasserstein`, measures the move in the kernel's own
    distance, √(k(x, x) − 2·k(x, z) + k(z, z)).

    **The model, and so its file, holds the landmark rows.**

    Parameters
    ----------
    kernel : Kernel or callable, default Gaussian()
        A missing bandwidth is set by the median heuristic. Put the columns on a common scale.
    max_rank : int, default=1000
        The most landmarks. With no more rows than this the model is exact. Otherwise it is the
        best one on landmarks chosen by pivoted Cholesky, and needs 8·max_rank bytes per row.
    random_state : int or RandomState, default=0
        Seeds the choice of landmarks.

    Attributes
    ----------
    kernel_ : Kernel
        With its bandwidths set.
    landmarks_ : array of shape (rank, n_features)
    dual_coef_ : array of shape (1, rank) or (n_classes, rank)
        The weight of each landmark.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    >>> RobustKernelClassifier("kl:0.5").fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        kernel: Any = None,
        by: str = "auto",
        loss: Loss | str = "log_loss",
        alpha: float = 1e-4,
        max_rank: int = 1000,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.kernel = kernel
        self.by = by
        self.loss = loss
        self.alpha = alpha
        self.max_rank = max_rank
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state


class RobustKernelRegressor(RobustKernel, RobustRegressor):
    """A nonlinear regression that is best in the worst case.

    The kernel's options and attributes are those of `RobustKernelClassifier`, with ``dual_coef_``
    of shape (rank,), and the others those of `RobustRegressor`. **The model, and so its file, holds
    the landmark rows.**

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-3, 3, 100)[:, None]
    >>> model = RobustKernelRegressor().fit(x, np.sin(x[:, 0]), sample_group=x[:, 0] > 2)
    >>> model.predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        kernel: Any = None,
        by: str = "auto",
        loss: Loss | str = "squared_error",
        alpha: float | str = "auto",
        epsilon: float = 1.35,
        quantile: float = 0.5,
        power: float = 1.5,
        max_rank: int = 1000,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.kernel = kernel
        self.by = by
        self.loss = loss
        self.alpha = alpha
        self.epsilon = epsilon
        self.quantile = quantile
        self.power = power
        self.max_rank = max_rank
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
