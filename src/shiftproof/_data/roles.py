"""Which column of a table is what."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Roles:
    """The columns that the user named.

    The features are the time, the columns in ``keep`` and those without a role, but none in
    ``drop``. One of the ``groups`` may also be a rule or a cut of a column.
    """

    target: str | None = None
    groups: tuple[str, ...] = ()
    time: str | None = None
    unit: str | None = None
    weight: str | None = None
    exposure: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    def features(self, columns: list[str]) -> list[str]:
        """Those of the columns that are features."""
        named = {self.target, *self.groups, self.unit, self.weight, self.exposure}
        left_out = ((named - {self.time}) | set(self.drop)) - set(self.keep)
        return [name for name in columns if name not in left_out]

    def to_dict(self) -> dict[str, Any]:
        """The columns by which a report's rows were judged."""
        optional = {"exposure": self.exposure, "unit": self.unit}
        columns = {"target": self.target, "groups": self.groups, "weight": self.weight}
        return columns | {role: name for role, name in optional.items() if name is not None}
