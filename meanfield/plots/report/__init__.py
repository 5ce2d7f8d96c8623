"""report.html: what was solved, the verdict, the film and the evidence of one run."""

from meanfield.plots.report.page import write_report

__all__ = ["write_report"]
