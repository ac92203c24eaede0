"""A comparison of two tables in words."""

from collections.abc import Iterator, Sequence

from .._deployment.comparison import Comparison
from .document import Document, Section, Table
from .wording import percent

_SHOWN = 10


def comparison_document(result: Comparison) -> Document:
    """The verdict, then the columns, groups and classes that moved."""
    subtitle = f"{result.old_rows:,} old and {result.new_rows:,} new rows"
    sections = [*_columns(result), *_groups(result), *_class_mix(result)]
    return Document("Comparison", subtitle, [], list(_verdict(result)), [], sections)


def _verdict(result: Comparison) -> Iterator[str]:
    if result.matters:
        yield "The data has shifted, by enough to matter."
    elif result.shifted:
        yield "The data has shifted, but by too little to matter."
    else:
        yield "No shift was found."
    sampled = ""
    if result.tested_rows < result.old_rows + result.new_rows:
        sampled = f", of which {result.tested_rows:,} drawn at random"
    yield (
        f"Effect size {result.effect_size:.2f} (threshold {result.threshold:g}), "
        f"p = {result.pvalue:.3f} (level {result.level:g}), from an MMD test of "
        f"{result.old_rows:,} old and {result.new_rows:,} new rows{sampled}."
    )
    if not result.shifted and min(result.old_rows, result.new_rows) < 200:
        yield "So few rows can hide a shift that matters."


def _columns(result: Comparison) -> Iterator[Section]:
    if not result.shifted:
        return
    changed = [each for each in result.changes if each.pvalue <= result.level]
    rows = [(each.column, each.change, f"{each.effect_size:.2f}") for each in changed]
    table = Table(("column", "change", "effect size"), rows, (0, 1), _SHOWN) if rows else None
    texts = []
    if not changed:
        texts.append("No column changed clearly by itself: the shift is in how they go together.")
    numbers = ", ".join(str(each.row) for each in result.shifted_rows[:5])
    texts.append(
        f"The rows of NEW most typical of the shift, counting from 1, are {numbers}. The tables "
        f"are about mmd:{result.radius:.2g} apart in their standardised columns."
    )
    yield Section("Columns", table=table, in_text=True, findings=texts)


def _groups(result: Comparison) -> Iterator[Section]:
    if not result.groups:
        return
    rows = [(g.group, percent(g.old_share), percent(g.new_share)) for g in result.groups]
    table = Table((" × ".join(result.group_columns), "old", "new"), rows, text_rows=_SHOWN)
    if unseen := [group for group in result.groups if group.old_share == 0]:
        count = round(result.new_rows * sum(group.new_share for group in unseen))
        text = (
            f"Rows of NEW in groups that OLD lacks, such as {unseen[0].group!r}: {count:,}. No "
            "radius reaches those. Train on rows from them, or merge them with a known group."
        )
    else:
        text = f"The new mix of groups is covered by {_any_of(result.covering_shifts)}."
    yield Section("Groups", table=table, in_text=True, findings=[text])


def _class_mix(result: Comparison) -> Iterator[Section]:
    mix = result.class_mix
    if mix is None:
        return
    texts = [mix.reason]
    table = None
    if mix.estimated is not None and mix.margins is not None:
        rows = [
            (str(label), percent(share), f"{mix.estimated[label]:.1%} ± {mix.margins[label]:.1%}")
            for label, share in mix.observed.items()
        ]
        table = Table(("class", "old", "new, estimated"), rows, text_rows=len(rows))
        texts.append(f"That mix of classes is covered by {_any_of(result.class_shifts)}.")
    yield Section("Classes", table=table, in_text=True, findings=texts)


def _any_of(shifts: Sequence[str]) -> str:
    return f"{', '.join(shifts[:-1])} or {shifts[-1]}"
