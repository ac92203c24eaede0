"""Robust losses for your own PyTorch training loop, and ways to judge the result."""

from .._errors import import_extra

import_extra("torch", extra="torch")
import_extra("array_api_compat", extra="torch")

from ._adversarial import PGD  # noqa: E402
from ._attack_curve import AttackCurve, attack_curve  # noqa: E402
from ._bandwidth import suggest_bandwidth, suggest_penalty  # noqa: E402
from ._certify import certify  # noqa: E402
from ._infer_groups import infer_groups  # noqa: E402
from ._kernel_dro import KernelDRO  # noqa: E402
from ._penalised import ARKS, WRM  # noqa: E402
from ._retrain import retrain_head  # noqa: E402
from ._robust_loss import RobustLoss  # noqa: E402

__all__ = [
    "ARKS",
    "PGD",
    "WRM",
    "AttackCurve",
    "KernelDRO",
    "RobustLoss",
    "attack_curve",
    "certify",
    "infer_groups",
    "retrain_head",
    "suggest_bandwidth",
    "suggest_penalty",
]
