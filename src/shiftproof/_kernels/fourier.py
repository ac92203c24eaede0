"""Random Fourier features of the Gaussian kernel (Rahimi and Recht, 2007)."""

import numpy as np

from .._typing import Floats


def fourier_basis(
    bandwidth: float, n_inputs: int, rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Frequencies Ω (inputs × rank) and phases b of φ(x) = √(2/rank)·cos(xΩ + b).

    The mean of φ(x)·φ(z) over draws is exp(−‖x−z‖²/bandwidth).
    """
    frequencies = rng.normal(scale=np.sqrt(2 / bandwidth), size=(n_inputs, rank))
    return frequencies, rng.uniform(0, 2 * np.pi, rank)
