"""A fitted model against the naive rules that predicted the same held-out rows."""

import numpy as np

from .._audit.diagnostics import mean_if_positive
from .._audit.grade import CONSTANT, Grade, make_grade
from .._audit.intervals import critical_value
from .._audit.report import AuditReport
from .._model.decision import Decision
from .._typing import Floats
from .held_out import HeldOut


def grade_against_rules(
    held_out: HeldOut, report: AuditReport, risk: float, decision: Decision | None
) -> Grade | None:
    """The grade against the best naive rule. ``risk`` is the model's on the held-out rows.

    Where no rule beats a constant, it is the report's grade. That takes the best constant in
    hindsight, which is the harder one to beat.
    """
    measure = report.measure if report.classes is None else report.measure.over(report.classes)
    target = held_out.target
    shares = held_out.weights / held_out.weights.sum()
    plain = decision and Decision(decision.costs, np.zeros_like(decision.offsets))

    def losses(predictions: Floats, by: Decision | None) -> Floats:
        decides = by is not None and measure.reads == "labels"
        return measure.judge(by.decide(predictions) if by and decides else predictions, target)

    naive = {name: losses(each, plain) for name, each in held_out.naive.items()}
    rule = min(naive, key=lambda name: shares @ naive[name])
    naive_risk = float(shares @ naive[rule])
    constant = report.constant if held_out.is_reported else None
    if rule == CONSTANT or (constant is not None and constant.ordinary_risk <= naive_risk):
        return report.grade

    gains = naive[rule] - losses(held_out.predictions, decision)
    error = np.linalg.norm(shares * (gains - shares @ gains))
    clear = bool(naive_risk - risk > critical_value(report.confidence) * error)
    if decision is not None:
        return make_grade(rule, measure, (risk, naive_risk), None, clear=clear)
    ours = float(shares @ np.abs(target - held_out.predictions))
    theirs = float(shares @ np.abs(target - held_out.naive[rule]))
    mean = mean_if_positive(target, shares)
    return make_grade(
        rule, measure, (risk, naive_risk), (ours, theirs), clear=clear, mean_target=mean
    )
