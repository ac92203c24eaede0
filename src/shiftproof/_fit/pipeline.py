"""The pipeline that ``shiftproof fit`` saves."""

from typing import Any

from sklearn.pipeline import Pipeline

_FORWARDED = (
    "predict_interval predict_set report_ shuffled_report_ leaderboard_ forecast_ environments_ "
    "notes_ shift_ by_ update_ coverage_guarantee_ adapt_coverage shuffled_figures_"
)


class TablePipeline(Pipeline):
    """A pipeline of one step, which takes raw tables. It offers that step's figures as its own."""

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED.split():
            return getattr(self[-1], name)
        return object.__getattribute__(self, name)
