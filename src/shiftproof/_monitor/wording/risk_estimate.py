"""A risk that was estimated without labels, in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._audit.wording.verdict import NEXT_STEP
from ..._render.document import Document, Headline, Verdict
from ..._render.words import Words
from ..._text import counted

if TYPE_CHECKING:
    from ..risk_estimate import RiskEstimate

_SOURCES = {"confidence": "the model's confidence", "importance": "reweighted old rows"}


def risk_estimate_document(estimate: RiskEstimate) -> Document:
    """The estimate beside the measured figure, and what it assumes."""
    words = Words(estimate.measure, "sample", None)
    sentences = {
        "Assumption": estimate_caution(estimate),
        NEXT_STEP: "Label about 100 random new rows, and audit the model on them.",
    }
    conclusion = f"If its assumption holds, the {words.noun} is about {words.risk(estimate.risk)}"
    return Document(
        title="Estimate without labels",
        subtitle=counted(estimate.new_rows, "new row"),
        verdict=Verdict(conclusion, "plain", sentences),
        headlines=[estimate_headline(estimate)],
        cautions=[],
        brief=[],
        sections=tuple,
    )


def estimate_headline(estimate: RiskEstimate) -> Headline:
    """The estimate, and the risk on the old rows."""
    words = Words(estimate.measure, "sample", None)
    return Headline(
        f"Estimated {words.noun}",
        words.risk(estimate.risk),
        f"{words.risk(estimate.old_risk)} on old rows",
        "An estimate for the new rows that uses none of their labels.",
    )


def estimate_caution(estimate: RiskEstimate) -> str:
    """Where the estimate comes from, and when it is wrong."""
    return (
        f"The estimate comes from {_SOURCES[estimate.method]}. {estimate.assumption} Only new "
        "labels can check that."
    )
