"""A tradeoff in words: what robustness cost and bought."""

from functools import partial

from .._audit.tradeoff import Tradeoff
from .._text import counted
from . import charts
from .document import Chart, Document, Headline, Section, Table
from .wording import Words, shift_text


def tradeoff_document(result: Tradeoff) -> Document:
    """The best model against the plain one, then all of them."""
    plain = result.reports["plain"]
    best = result.reports[result.best]
    words = Words(plain.measure, plain.by, plain.group_name)
    headlines = [
        Headline(
            f"Worst case, {name}",
            words.risk(report.worst_case_risk),
            f"{words.risk(report.ordinary_risk)} on the observed mix",
            "warn" if name == result.best else "plain",
        )
        for name, report in result.reports.items()
        if name in ("plain", "reweighted", result.best)
    ]
    summary = (
        f"Every model is judged by its {words.noun} if only {words.mix} changes, within "
        f"{shift_text(plain.shift)}. "
    )
    cautions = list(plain.notes)
    if best is plain:
        summary += "None has a lower worst case than the plain fit."
    else:
        summary += (
            f"Against the plain fit, the best ({result.best}) changes the worst case by "
            f"{words.effect(best.worst_case_risk - plain.worst_case_risk)}, and the {words.noun} "
            f"on the observed mix by {words.effect(best.ordinary_risk - plain.ordinary_risk)}."
        )
        if best.worst_case_risk > plain.interval[0]:
            cautions.insert(
                0, "That gain lies inside the plain fit's interval, so it may be noise."
            )
    rows = [
        (name, *map(words.risk, (r.ordinary_risk, r.worst_case_risk)), words.span(*r.interval))
        for name, r in result.reports.items()
    ]
    section = Section(
        "All models",
        ["Lower is safer, and farther left is better if nothing changes."],
        Chart("Worst-case against ordinary risk", 4.2, partial(charts.frontier, result, words)),
        Table(("Training", "Observed mix", "Worst case", "Interval"), rows, text_rows=len(rows)),
        in_text=True,
    )
    subtitle = f"{counted(plain.rows, 'row')}, judged by {plain.validation}"
    return Document("The price of robustness", subtitle, headlines, [summary], cautions, [section])
