"""One self-contained HTML page on a plan. It has no scripts, and loads nothing."""

from insitu.explain.report.page import render_report

__all__ = ["render_report"]
