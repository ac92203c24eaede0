"""An audit in words, for a reader who has never heard of a divergence."""

import math
from collections.abc import Iterator
from functools import partial

import polars as pl

from .._audit.intervals import SMALL_GROUP
from .._audit.report import AuditReport
from .._text import counted
from . import charts
from .document import Chart, Document, Headline, Section, Table
from .wording import Words, number, percent, quoted, shift_text

_MOST_CHARTED = 24


def audit_document(report: AuditReport) -> Document:
    """The summary first, then the groups, the mix, the radius and the comparisons."""
    words = Words(report.measure, report.by, report.group_name)
    level = f"{100 * report.confidence:g}%"
    subtitle = counted(report.rows, "row")
    if report.by != "sample":
        subtitle += f" in {counted(len(report.labels), 'group')}"
        subtitle += f" by {words.parts()}" if report.group_name or report.by == "class" else ""
    subtitle += f", judged by {report.validation}" if report.validation else ""
    headlines = [
        Headline(
            words.title,
            words.risk(report.ordinary_risk),
            f"{level} interval {words.span(*report.ordinary_interval)}",
        ),
        Headline(
            f"Worst case, {shift_text(report.shift)}",
            words.risk(report.worst_case_risk),
            f"{level} interval {words.span(*report.interval)}",
            "warn",
        ),
        Headline(
            "Sensitivity to the mix",
            words.change(report.sensitivity),
            "points, " * report.measure.is_rate + "worst case minus observed",
        ),
    ]
    sections = [] if report.by == "sample" else [*_groups(report, words), *_mix(report, words)]
    sections += [*_curve(report, words), *_scale(report, words), *_metrics(report, words)]
    summary = list(_summary(report, words))
    cautions = list(_cautions(report, words))
    return Document("Model audit", subtitle, headlines, summary, cautions, sections)


def _summary(report: AuditReport, words: Words) -> Iterator[str]:
    risks = report.ordinary_risk, report.worst_case_risk
    ordinary, worst = map(words.risk, risks)
    if root := report.measure.root_noun:
        ordinary, worst = (f"{number(risk)} ({root} {number(math.sqrt(risk))})" for risk in risks)
    if report.by != "sample" and len(report.labels) == 1:
        yield (
            f"The model's {words.noun} is {ordinary}. All rows are in one group, so no mix can "
            "change, and the worst case says nothing more. Add other groups, or shift by sample."
        )
        return
    yield (
        f"The model's {words.noun} is {ordinary}. If only {words.mix} changes, it can rise to "
        f"{worst}. That is for a change of the size {shift_text(report.shift)}, which "
        f"{_allowance(report, words)}."
    )
    if report.by != "sample":
        index = int(report.groups["low"].to_numpy().argmax())
        weakest = report.groups.row(index, named=True)
        if weakest["low"] > report.ordinary_risk:
            yield (
                f"The clearest weak spot is {words.name(report.labels[index])}: its {words.noun} "
                f"is {words.risk(weakest['risk'])} on {counted(weakest['rows'], 'row')}."
            )
        else:
            yield "No group does clearly worse than the data as a whole."
    if report.limit is not None and report.shift.has_curve:
        limit = words.risk(report.limit)
        shift = report.breaking_point(report.limit)
        if shift is None:
            yield f"No change of this mix takes the {words.noun} to the limit of {limit}."
        elif report.ordinary_risk >= report.limit:
            yield f"The limit of {limit} is reached already, without any shift."
        else:
            moved = report.curve([shift.size])["moved"][0]
            yield (
                f"The smallest shift that reaches the limit of {limit} is {shift_text(shift)}, "
                f"which replaces {percent(moved)} of the data with harder rows."
            )


def _allowance(report: AuditReport, words: Words) -> str:
    """What the radius allows, in shares of the data, as the end of a sentence."""
    if report.by == "sample":
        if not report.shift.reweights:
            return "moves weight most freely between rows with similar features"
        tenth = report.shift.as_reweighting("This figure").worst_case([1, 0], [0.1, 0.9]).risk
        return f"lets any tenth of the rows grow to {percent(tenth)} of the data"
    gain = (report.groups["worst_case_share"] - report.groups["share"]).to_numpy()
    index = int(gain.argmax())
    group = report.groups.row(index, named=True)
    name = words.name(report.labels[index])
    largest = group["largest_share"] or group["worst_case_share"]
    return f"lets {name} grow from {percent(group['share'])} to {percent(largest)} of the data"


def _cautions(report: AuditReport, words: Words) -> Iterator[str]:
    unchanged = (
        "new rows resemble those seen" if report.by == "sample" else "each group stays as it is"
    )
    yield (
        f"The worst case assumes that {unchanged}. If that fails, the {words.noun} can be higher: "
        "check it against later data."
    )
    constant = report.constant
    if constant and constant.worst_case_risk <= report.worst_case_risk > report.ordinary_risk:
        yield "A model that ignores its input has a worst case no higher than this one's."
    shuffled = report.shuffled_risk
    if shuffled is not None and report.sensitivity > 1e-9 * abs(report.ordinary_risk):
        by_class = report.worst_case_by.get("class") if report.by == "group_and_class" else None
        base = report.ordinary_risk if by_class is None else by_class
        noise = min(shuffled, report.worst_case_risk) - base
        if noise > 0.25 * report.sensitivity:
            yield (
                f"About {noise / report.sensitivity:.0%} of the sensitivity would appear by chance "
                "among groups of these sizes. Fewer, larger groups give a sharper figure."
            )
    if report.shift.needs_features and report.by == "sample":
        yield "The interval covers only the sampling error of this one reweighting of the rows."
    elif math.isinf(report.loss_ceiling):
        few = report.groups.filter(pl.col("rows") < SMALL_GROUP)["worst_case_share"].sum()
        if report.by == "sample" or few > 0.1:
            yield "This loss has no ceiling, so rare large misses can make the interval too short."
    yield from report.notes


def _groups(report: AuditReport, words: Words) -> Iterator[Section]:
    many = len(report.labels) > _MOST_CHARTED
    # Among many groups, the highest estimates are mostly small groups with bad luck.
    ranked = report.groups.sort("low" if many else "risk", descending=True, maintain_order=True)
    shown = ranked.head(15).sort("risk", descending=True) if many else ranked
    text = (
        f"Each dot is one group's {words.noun}. Its bar shows how sure that figure is: a small "
        "group has a long bar."
    )
    if many:
        text += f" Shown are the 15 of {len(ranked):,} groups that are most surely weak."
    draw = partial(charts.group_risks, report, shown, words)
    chart = Chart(f"{words.title} of each group", 1.1 + 0.25 * len(shown), draw)
    yield Section("Where the model is weak", [text], chart)
    rows = [
        (
            group["group"],
            f"{group['rows']:,}",
            words.risk(group["risk"]),
            words.span(group["low"], group["high"]),
            *(percent(group[key]) for key in ("share", "worst_case_share", "largest_share")),
        )
        for group in ranked.iter_rows(named=True)
    ]
    header = words.heading, "Rows", words.column, "Interval", "Share", "Worst mix", "Can reach"
    text = (
        "“Share” is a group's part of the data now, and “worst mix” its part in the worst case. "
        "“Can reach” is the most that the shift allows it, if it alone grows."
    )
    overview = Chart("All groups by size", 3.2, partial(charts.all_groups, report, words))
    table = Table(header, rows, text_rows=15 if many else _MOST_CHARTED)
    yield Section("All groups, weakest first", [text], overview if many else None, table, True)


def _mix(report: AuditReport, words: Words) -> Iterator[Section]:
    if len(report.labels) == 1:
        return
    gain = pl.col("worst_case_share") - pl.col("share")
    shown = report.groups.sort(gain, descending=True).select("group", "share", "worst_case_share")
    if len(shown) > 12:
        rest = shown.slice(8)
        others = [
            part.sum().with_columns(group=pl.lit(f"{len(part):,} more that {verb}"))
            for part, verb in ((rest.filter(gain > 0), "grow"), (rest.filter(gain <= 0), "do not"))
            if len(part)
        ]
        shown = pl.concat([shown.head(8), *others])
    moved = report.groups.select(gain.abs().sum() / 2).item()
    text = (
        f"The worst case takes {percent(moved)} of the data from groups that the model handles "
        f"well, and gives it to groups with a higher {words.noun}. Ask whether that could happen "
        "where the model will be used."
    )
    chart = Chart(
        "Observed and worst-case mix", 1.1 + 0.36 * len(shown), partial(charts.mixes, shown)
    )
    yield Section("What the worst case looks like", [text], chart)


def _curve(report: AuditReport, words: Words) -> Iterator[Section]:
    if not report.shift.has_curve:
        return
    text = (
        "The size of the shift is a choice: how different you believe the future mix can be. On "
        "the left nothing changes, and farther right the mix may move more. A flat curve means "
        "that the model hardly depends on the mix."
    )
    draw = partial(charts.radius_curve, report, words)
    yield Section(
        "If the shift is smaller or larger", [text], Chart("Worst case by size of shift", 3.2, draw)
    )


def _scale(report: AuditReport, words: Words) -> Iterator[Section]:
    ordinary = words.risk(report.ordinary_risk)
    rows: list[tuple[str, ...]] = [
        (f"This model, by {words.parts(by)}", ordinary, words.risk(risk))
        for by, risk in report.worst_case_by.items()
    ]
    texts = [f"In each worst case only the named mix changes, within {shift_text(report.shift)}."]
    if report.shuffled_risk is not None:
        what = "classes" if report.by == "class" else "groups"
        what += " shuffled" + " within each class" * (report.by == "group_and_class")
        rows.append((f"This model, {what}", ordinary, words.risk(report.shuffled_risk)))
        texts.append("Shuffled groups differ only by chance, so they show what noise alone gives.")
    if constant := report.constant:
        answer = "the class shares" if constant.prediction is None else quoted(constant.prediction)
        answer = number(constant.prediction) if report.classes is None else answer
        risks = map(words.risk, (constant.ordinary_risk, constant.worst_case_risk))
        rows.append((f"Always predicting {answer}", *risks))
    if len(rows) > 1:
        table = Table((words.title, "Observed mix", "Worst case"), rows)
        yield Section("For scale", [" ".join(texts)], table=table, in_text=True)


def _metrics(report: AuditReport, words: Words) -> Iterator[Section]:
    if report.metrics is None or report.classes is None:
        return
    with_auc = report.metrics["auc"].is_not_null().any()
    rows = [
        (
            group["group"],
            f"{group['rows']:,}",
            words.risk(group["risk"]),
            *(percent(group[key]) for key in ("recall", "false_positive_rate", "precision")),
            *["–" if group["auc"] is None else f"{group['auc']:.3f}"] * with_auc,
        )
        for group in report.metrics.sort("rows", descending=True, maintain_order=True).to_dicts()
    ]
    target = "each class in turn, averaged"
    if report.pos_label is not None:
        target = f"the class {quoted(report.pos_label)}"
    text = (
        "Recall is the share of a class's rows that the model finds. The false-positive rate is "
        "the share of other rows that it mistakes for that class. Precision is how often it is "
        "right when it names the class."
    )
    text += " AUC is 1 for a perfect ranking and 0.5 for a guess." * with_auc
    header = [report.group_name or "group", "Rows", words.column]
    header += ["Recall", "False positives", "Precision"] + ["AUC"] * with_auc
    yield Section(f"Finding {target}", [text], table=Table(header, rows), in_text=True)
