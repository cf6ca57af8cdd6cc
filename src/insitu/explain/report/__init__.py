"""One self-contained HTML page on a plan. It has no scripts, and loads nothing."""
