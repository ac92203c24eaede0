"""``shiftproof demo``."""

from typing import TYPE_CHECKING

import click

from .terminal import echo, echo_paragraph, echo_table, note

if TYPE_CHECKING:
    import polars as pl

RADIUS = 0.5
SHIFT = f"kl:{RADIUS}"


@click.command(short_help="Show a model's life, and what guarding against a shift does.")
@click.option("--save", metavar="FILE.csv", help="Also write the patients' table, to try fit on.")
@click.option("--report", metavar="FILE.html", help="Also write the report of the sales model.")
def demo(save: str | None, report: str | None) -> None:
    """Fit, predict, audit and update on simulated daily sales, beside default LightGBM.

    Then guard against a named shift, on two real tables that scikit-learn bundles. It takes a few
    seconds and needs no network.
    """
    from .._outputs import check_replaceable
    from .._tables.locate import check_outputs
    from .._tables.writing import write_table
    from .demo_sales import show_sales

    check_outputs([save, report], [])
    check_replaceable(report, "page")
    digits, patients = _digits(), _patients()
    show_sales(report)
    echo_paragraph(
        f"If you can name what may change, a model can guard against it. Below, the shift {SHIFT} "
        "lets the mix of groups move. Three logistic models are judged on rows they never saw."
    )
    echo_paragraph(
        f"2. Is a handwritten digit odd or even? {len(digits):,} images, a tenth of each digit. "
        "Suppose that the mix of digits changes."
    )
    _compare(digits, "parity", "digit")
    echo_paragraph(
        f"3. Will a patient's diabetes progress fast? {len(patients):,} patients. "
        "Suppose that the mix of age groups and outcomes changes."
    )
    _compare(patients, "progression", "age_group")
    echo_paragraph(
        "A worst case holds only if nothing but the mix changes, and it costs accuracy now. "
        "Which training serves best depends on the data, so fit --shift compares them on yours."
    )
    echo_paragraph("To try fit on a file:")
    echo("\n  shiftproof demo --save patients.csv")
    roles = "--target progression --group age_group"
    echo(f"  shiftproof fit patients.csv {roles} --shift {SHIFT} -o patients.model")
    if save is not None:
        write_table([patients], save, marked_by="progression")
        note(f"Wrote {save}.")
    if report is not None:
        echo_paragraph(f"Open {report} to read the report of the sales model.")


def _digits() -> "pl.DataFrame":
    import numpy as np
    import polars as pl
    from sklearn.datasets import load_digits

    data = load_digits()
    parity = np.where(data.target % 2, "odd", "even")
    return pl.DataFrame(data.data, data.feature_names).with_columns(
        digit=data.target, parity=parity
    )


def _patients() -> "pl.DataFrame":
    import numpy as np
    import polars as pl
    from sklearn.datasets import load_diabetes

    data = load_diabetes(scaled=False)
    return pl.DataFrame(data.data, data.feature_names).with_columns(
        age_group=np.where(data.data[:, 0] < 50, "under 50", "50 or over"),
        progression=np.where(data.target > 200, "fast", "slow"),
    )


def _compare(table: "pl.DataFrame", target: str, group: str) -> None:
    from sklearn.pipeline import make_pipeline

    from .._estimators.linear.models import RobustClassifier
    from .._estimators.tradeoff import tradeoff
    from .._features.encoder import TableEncoder

    model = make_pipeline(TableEncoder(warn=False), RobustClassifier(SHIFT, alpha=0.01))
    X, y = table.drop(target, group), table[target].to_numpy()
    found = tradeoff(model, X, y, radii=[RADIUS], sample_group=table[[group]]).reports
    reports = {"robust" if name == SHIFT else name: report for name, report in found.items()}
    echo()
    echo_table(
        ["training", "error now", "worst-case error", "its 95% interval", "worst group"],
        [
            [
                name,
                f"{report.ordinary_risk:.1%}",
                f"{report.worst_case_risk:.1%}",
                "{:.1%} to {:.1%}".format(*report.interval),
                f"{max(report.groups['risk']):.1%}",
            ]
            for name, report in reports.items()
        ],
    )
    hardest = reports["plain"].groups.sort("risk").row(-1, named=True)
    best = min(reports, key=lambda name: reports[name].worst_case_risk)
    echo_paragraph(
        f'The change lets the plain model\'s worst group, "{hardest["group"]}", grow from '
        f"{hardest['share']:.0%} to {hardest['largest_share']:.0%} of the rows. "
        f"Here {best} training has the lowest worst case."
    )
