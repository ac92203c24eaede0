"""What may change: sets of distributions, and the worst case over each."""

from .anchor import Anchor
from .base import FAMILIES, Shift
from .covariate.conditional import ConditionalCVaR
from .covariate.marginal import MarginalCVaR
from .kernel.mmd import MMD
from .reweighting.polytopes import CVaR, TotalVariation, WorstGroup
from .reweighting.power import KL, ChiSquare, Hellinger, ReverseKL
from .reweighting.spectral import ExponentialSpectral, Extremile, Spectral
from .transport.moves import KernelSmoothing, Wasserstein
from .transport.outliers import OutlierWasserstein
from .transport.reweighted import MOT, Holistic
from .transport.sinkhorn import Sinkhorn
from .wrappers.bayesian import Bayesian
from .wrappers.composed import Composed
from .wrappers.satisficing import Satisficing
from .wrappers.trimmed import Trimmed

_BUILT_IN: list[type[Shift]] = [
    *(KL, ChiSquare, Hellinger, ReverseKL, TotalVariation, CVaR, WorstGroup),
    *(Extremile, ExponentialSpectral, Spectral, MarginalCVaR, ConditionalCVaR, MMD),
    *(Wasserstein, KernelSmoothing, Sinkhorn, OutlierWasserstein, MOT, Holistic),
    *(Trimmed, Bayesian, Satisficing, Anchor, Composed),
]
FAMILIES.update({family.name: family for family in _BUILT_IN})
