"""Typed cells as text, for columns that mix the two. No spelling here needs or proves a decimal mark."""

import math
import re
from datetime import timedelta
from decimal import Decimal


def as_text(cell: object) -> str:
    """1.5 is written as 15e-1, and a length of time as 26:30:00."""
    if isinstance(cell, float) and math.isfinite(cell):
        return _without_mark(Decimal(repr(float(cell))))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        sign = "-" if cell < timedelta(0) else ""
        return f"{sign}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    return str(cell)


def as_percent(fraction: float) -> str:
    """0.125 is written as 125e-1%."""
    return _without_mark(Decimal(repr(fraction)).scaleb(2)) + "%"


def as_label(text: str) -> str:
    """A percentage from `as_percent`, as people write it."""
    return f"{Decimal(text[:-1]):f}%" if re.fullmatch(r"-?\d+e-\d{1,3}%", text) else text


def _without_mark(number: Decimal) -> str:
    if number == number.to_integral_value():
        return str(int(number))
    sign, digits, exponent = number.as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
