"""An evaluation as tables on the terminal."""

from hitweave.evaluation.reportable import Reportable
from hitweave.reporting.terminal import print_report


def print_evaluation(evaluation: Reportable, *, binned: bool = True) -> None:
    print_report(evaluation, details=binned)
