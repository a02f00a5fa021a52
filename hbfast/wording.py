"""Numbers as people read them."""


def readable(value: object, digits: int = 4) -> str:
    """A number to so many digits, or whole and with commas if it has more."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else str(value)


def counted(count: int, noun: str) -> str:
    """As in "1 unit" and "2,048 units"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
