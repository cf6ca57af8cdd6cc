"""Prints Markdown tables a row at a time, so that a long run shows its progress."""


def print_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---|" + "--:|" * (len(columns) - 1))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.2f}"
