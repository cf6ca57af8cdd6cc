"""Spells sizes, counts and users' own text for people to read."""

import re

UNITS = ("KiB", "MiB", "GiB", "TiB")


def size_text(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    power = min((size.bit_length() - 1) // 10, len(UNITS))
    return f"{size / 1024**power:.1f} {UNITS[power - 1]}"


def bytes_in(text: str) -> int | None:
    """For a size such as `4096` or `1.5MiB`."""
    units = ("B", *UNITS)
    found = re.fullmatch(rf"([0-9]{{1,20}})(?:\.([0-9]{{1,20}}))? ?({'|'.join(units)})?", text)
    if found is None:
        return None
    whole, fraction, unit = found[1], found[2] or "", found[3] or "B"
    return (int(whole + fraction) << 10 * units.index(unit)) // int("1" + "0" * len(fraction))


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
