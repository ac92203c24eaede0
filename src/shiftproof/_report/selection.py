"""A fitted table in words: its audit, and the comparison of models."""

from dataclasses import replace

from .._automatic.table_fit import TableFit
from .._data.labels import label_text
from .._selection.result import Selection
from .audit import audit_document
from .document import Document, Section, Table

_MOST_GROUPS = 10


def fit_document(result: TableFit) -> Document:
    """The audit of the model, then how it was chosen."""
    document = audit_document(result.report)
    return replace(
        document,
        title=f"Model for {result.columns['target']}",
        brief=[*document.brief, replace(selection_section(result.selection), findings=())],
        sections=lambda: [*document.sections(), selection_section(result.selection)],
    )


def selection_section(selection: Selection) -> Section:
    """What was compared, and what the choice cost and bought."""
    best = selection.best
    plain = selection.plain
    text = ("{:.1%}" if selection.is_rate else "{:.4g}").format
    paragraphs = [
        f"Of the ways to train below, {best.name} had the lowest worst case on "
        f"{selection.held_out_rows:,} validation rows. These figures chose the model, so they "
        "flatter it a little. Those above come from rows that had no part in the choice.",
        "A plain model takes the rows as they come, a reweighted one gives each group equal "
        "weight, and a robust one is trained against the worst mix.",
        *selection.notes,
    ]
    if worse := selection.worse_groups():
        changes = (f"{label_text(g)} ({text(a)} to {text(b)})" for g, a, b in worse[:_MOST_GROUPS])
        rest = f", and {len(worse) - _MOST_GROUPS} more" if worse[_MOST_GROUPS:] else ""
        paragraphs.append(
            f"Groups that do worse than with {plain.name}: {', '.join(changes)}{rest}."
        )
    rows = [
        (
            each.name + " (chosen)" * (each is best),
            text(each.ordinary_risk),
            text(each.worst_case_risk),
        )
        for each in selection.candidates
    ]
    table = Table(("Model", "Ordinary", "Worst case"), rows)
    return Section("How the model was chosen", paragraphs, tables=[table])
