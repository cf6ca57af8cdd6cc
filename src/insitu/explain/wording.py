"""Spells sizes, counts and users' own text for people to read."""

UNITS = ("KiB", "MiB", "GiB", "TiB")


def size_text(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    power = min((size.bit_length() - 1) // 10, len(UNITS))
    return f"{size / 1024**power:.1f} {UNITS[power - 1]}"


def exact_size_text(size: int) -> str:
    return size_text(size) if size < 1024 else f"{size_text(size)} ({size:,} bytes)"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def printable(text: str) -> str:
    """Escapes whatever could steer a terminal or reorder the text around it."""
    if text.isprintable():
        return text
    chars = text.replace("\t", " ")
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in chars)


def shortened(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
