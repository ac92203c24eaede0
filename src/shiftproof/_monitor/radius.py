"""A radius, from what the user knows: a scenario, past periods, or unlabelled new data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._audit.jsonable import jsonable
from .._data.alignment import check_indexes
from .._data.groups import encode_columns
from .._data.labels import label_text, label_texts
from .._data.periods import make_periods
from .._errors import InputError, UnexplainedShiftError
from .._shifts.adversary import Adversary
from .._shifts.base import Reweighting, Shift
from .._shifts.text import as_shift
from .._typing import Floats
from .._validation import as_mix, check_number, check_weights
from .class_mix import estimate_class_mix

Mix = dict[Any, float]


@dataclass(frozen=True, repr=False)
class SuggestedRadius:
    """The smallest ``shift`` that allows the ``target`` mix, starting from the ``observed`` one.

    ``reason`` says where the target came from. ``history`` has the radius of each past period.
    """

    shift: Reweighting
    observed: Mix
    target: Mix
    reason: str
    history: dict[str, float] | None = None

    @property
    def radius(self) -> float:
        """The number in the shift's text form; for CVaR, the fraction."""
        return self.shift.size or 0.0

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types."""
        mixes = {"observed": self.observed, "target": self.target}
        named = {key: {label_text(k): v for k, v in mix.items()} for key, mix in mixes.items()}
        return dict(jsonable(vars(self) | named | {"radius": self.radius}))

    def __repr__(self) -> str:
        labels = list(self.observed)
        p, q = (np.array([mix[label] for label in labels]) for mix in (self.observed, self.target))
        most = int((q - p).argmax())
        largest = Adversary(self.shift, p).largest_shares()
        assert largest is not None
        return (
            f"{self.shift.name}:{self.radius:.4g} covers {self.reason}. At that radius "
            f"{label_text(labels[most])} can grow from {p[most]:.1%} to {largest[most]:.1%}."
        )


def suggest_radius(
    observed: Any,
    *,
    family: Shift | str = "kl",
    grow: Mapping[Any, float] | float | None = None,
    target: Any = None,
    period: Any = None,
    every: str | int = "auto",
    coverage: float = 1.0,
    probabilities: Any = None,
    new_probabilities: Any = None,
    labels: Any = None,
    X: Any = None,
    new_X: Any = None,
    sample_weight: Any = None,
) -> SuggestedRadius:
    """Find the radius that covers a change you can describe.

    Give one of ``grow``, ``target``, ``period`` and ``new_probabilities``.

    Parameters
    ----------
    observed : array-like or dict
        Each row's group or class (several columns are crossed), or a dict of shares or counts.
    family : str or Shift
        ``"kl"``, ``"chi2"``, ``"hellinger"``, ``"reverse-kl"``, ``"tv"``, ``"cvar"``, or a shift.
    grow : dict or float
        Factors on the shares of some groups: ``{"north": 2}`` takes north from 10% to 20%, and the
        others shrink in proportion. A number means that any one group may grow by that factor.
    target : dict or array-like
        A dict of some groups' new shares, or of all groups' counts; or the labels of new rows.
    period : array-like or int
        Each row's date or period; ``every`` is their length, as for `periods`. The radius covers
        the mixes of the share ``coverage`` of the periods, measured from the mix of all rows.
    probabilities, new_probabilities : array-like
        A model's ``predict_proba``, with the columns ``labels``, on held-out rows whose classes
        are ``observed`` and on unlabelled new rows. The new class mix is estimated by EM.
    X, new_X : array or frame, optional
        The features of both, which sharpen the check that only the class mix changed.
    sample_weight : array-like, optional
        Weights of the observed rows.

    Returns
    -------
    SuggestedRadius
        Pass its ``shift`` wherever a shift is taken.

    Raises
    ------
    UnexplainedShiftError
        If a change of class mix does not explain the unlabelled data.

    Examples
    --------
    >>> import shiftproof as sp
    >>> sp.suggest_radius({"north": 0.1, "south": 0.9}, grow={"north": 2})
    kl:0.0444 covers the scenario. At that radius north can grow from 10.0% to 20.0%.
    """
    sources = {"grow": grow, "target": target, "period": period}
    sources["new_probabilities"] = new_probabilities
    if len(given := [name for name, value in sources.items() if value is not None]) != 1:
        raise InputError(
            f"Pass exactly one of {', '.join(sources)}, but got {' and '.join(given) or 'none'}."
        )
    options = {"probabilities": probabilities, "labels": labels, "X": X, "new_X": new_X}
    _refuse_unused(given[0], "new_probabilities", [k for k, v in options.items() if v is not None])
    changed = {"every": every != "auto", "coverage": coverage != 1}
    _refuse_unused(given[0], "period", [name for name in changed if changed[name]])
    shift = _family(family)
    check_indexes(
        observed=observed,
        period=period,
        probabilities=probabilities,
        X=X,
        sample_weight=sample_weight,
    )
    if isinstance(observed, Mapping) and (period is not None or new_probabilities is not None):
        raise InputError(f"{given[0]}= needs the label of each row as observed, not a dict.")
    if period is not None:
        return _from_history(shift, observed, period, every, coverage, sample_weight)
    if new_probabilities is not None:
        if probabilities is None or sample_weight is not None:
            raise InputError("Pass new_probabilities= with probabilities=, and no sample_weight.")
        found = estimate_class_mix(
            observed, probabilities, new_probabilities, labels=labels, X=X, new_X=new_X
        )
        if found.estimated is None or found.margins is None:
            raise UnexplainedShiftError(found.reason)
        margin = 100 * max(found.margins.values())
        reason = f"the class mix estimated for the new rows (to within {margin:.1f} points)"
        return _covering(shift, found.observed, found.estimated, reason)

    mix = _mix(observed, sample_weight, "observed")
    if grow is None:
        return _covering(shift, mix, _target_mix(mix, target), "the target mix")
    if isinstance(grow, Mapping):
        _refuse_unknown(grow, mix, "grow")
        shares = {k: mix[k] * check_number(v, f"grow[{k!r}]") for k, v in grow.items()}
        return _covering(shift, mix, _completed(mix, shares, "grow"), "the scenario")
    factor = check_number(grow, "grow", low=1.0)
    grown = {label: min(share * factor, 1.0) for label, share in mix.items()}
    sizes = {k: _size(shift, [q, 1 - q], [mix[k], 1 - mix[k]]) for k, q in grown.items()}
    hardest = max(sizes, key=sizes.__getitem__)
    scenario = _completed(mix, {hardest: grown[hardest]}, "grow")
    return _covering(shift, mix, scenario, f"any one group growing {factor:g}-fold")


def _refuse_unused(source: str, owner: str, options: list[str]) -> None:
    if options and source != owner:
        raise InputError(f"{options[0]}= goes with {owner}=, not with {source}=. Omit it.")


def _family(family: Shift | str) -> Reweighting:
    bare = isinstance(family, str) and ":" not in family and family != "worst"
    shift = as_shift(f"{family}:1" if bare else family).as_reweighting("suggest_radius")
    if shift.size is None:
        raise InputError(f"family='{shift}' has no radius. Pass one that has, such as 'kl'.")
    return shift


def _mix(source: Any, weights: Any, name: str) -> Mix:
    """The positive shares, from a dict of shares or counts, or from each row's label."""
    if isinstance(source, Mapping):
        labels = list(source)
        shares = as_mix(list(source.values()), len(source), name)
    elif np.ndim(source) == 0 or len(source) == 0:
        raise InputError(f"{name}={source!r} is no mix. Pass a label per row, or a dict of shares.")
    else:
        groups = encode_columns(source, len(source), name)
        labels = groups.labels.tolist()
        shares = groups.shares(check_weights(weights, len(source)))
        # Shares or counts in a list would pass for labels, of groups with one row each.
        lone = name == "observed" and weights is None and len(labels) == len(source)
        numeric = all(isinstance(label, Real) for label in labels)
        if numeric and (lone or (max(labels) < 1 and abs(np.sum(np.asarray(source)) - 1) < 0.02)):
            raise InputError(
                f"{name} holds {labels[:5]}, which look like shares or counts. Pass those as a "
                "dict from group to share, such as value_counts().to_dict(), or pass one label per "
                "row."
            )
    return {label: share for label, share in zip(labels, shares.tolist(), strict=True) if share > 0}


def _target_mix(mix: Mix, target: Any) -> Mix:
    if isinstance(target, Mapping) and not mix.keys() <= target.keys():
        shares = {k: check_number(v, f"target[{k!r}]") for k, v in target.items()}
        if max(shares.values(), default=0) <= 1:
            _refuse_unknown(shares, mix, "target")
            return _completed(mix, shares, "target")
    shares = _mix(target, None, "target")
    _refuse_unknown(shares, mix, "target")
    return {label: shares.get(label, 0.0) for label in mix}


def _completed(mix: Mix, shares: Mix, name: str) -> Mix:
    """The mix that has these ``shares``. The other groups share the rest in their proportions."""
    left = 1 - sum(shares.values())
    rest = sum(v for k, v in mix.items() if k not in shares)
    if left < -1e-9 or (rest == 0 and left > 1e-9):
        raise InputError(
            f"{name} gives its groups {1 - left:.0%} of the data. Their shares must not exceed "
            "100%, and must reach it if every group is named."
        )
    return {k: shares[k] if k in shares else v * max(left, 0.0) / rest for k, v in mix.items()}


def _refuse_unknown(named: Mapping[Any, float], mix: Mix, name: str) -> None:
    if unknown := [label for label in named if label not in mix]:
        raise InputError(
            f"{name} has {unknown[:5]}, but the observed groups are {list(mix)[:10]}. No radius "
            "covers a group without data: merge it with a similar one, or collect some."
        )


def _size(shift: Reweighting, q: Any, p: Any) -> float:
    """A number that grows with the shift needed. CVaR's fraction falls instead."""
    distance = shift.distance(q, p)
    return -distance if shift.size_falls and distance < math.inf else distance


def _covering(
    shift: Reweighting, observed: Mix, target: Mix, reason: str, history: Mix | None = None
) -> SuggestedRadius:
    covering = shift.covering([target[label] for label in observed], list(observed.values()))
    return SuggestedRadius(covering, observed, target, reason, history)


def _from_history(
    shift: Reweighting, observed: Any, period: Any, every: str | int, coverage: float, weights: Any
) -> SuggestedRadius:
    coverage = check_number(coverage, "coverage", high=1.0)
    groups = encode_columns(observed, len(observed), "observed")
    spans = make_periods(period, len(observed), every=every, name="period")
    cell = spans.codes * len(groups) + groups.codes
    size = len(spans) * len(groups)
    table = np.bincount(cell, check_weights(weights, len(cell)), size).reshape(len(spans), -1)
    present = table.sum(axis=0) > 0
    rows = zip(label_texts(spans.labels), table[:, present], strict=True)
    mixes: dict[str, Floats] = {name: row / row.sum() for name, row in rows if row.any()}
    if len(mixes) < 2:
        raise InputError("All rows are in one period, so the mix never moved. Use shorter periods.")
    p = table.sum(axis=0)[present] / table.sum()
    labels = groups.labels[present].tolist()
    ranked = sorted(mixes, key=lambda name: _size(shift, mixes[name], p))
    count = max(math.ceil(coverage * len(ranked) - 1e-9), 1)
    farthest = ranked[count - 1]
    reason = f"the mixes of {count} of {len(ranked)} past periods, the farthest being {farthest}"
    before, after = (dict(zip(labels, x.tolist(), strict=True)) for x in (p, mixes[farthest]))
    history = {name: shift.distance(q, p) for name, q in mixes.items()}
    return _covering(shift, before, after, reason, history)
