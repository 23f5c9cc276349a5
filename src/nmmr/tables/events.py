"""Which rows of an event column saw the event, and which were censored."""

import re
from typing import Any

import numpy as np

from nmmr.errors import DataError
from nmmr.tables.column import Column, spelt
from nmmr.tables.labelled import YES

ANSWERS = dict.fromkeys([*YES, "1"], True) | dict.fromkeys(["no", "n", "false", "nein", "non", "0"], False)
"""Values that say only whether the column's name holds."""
EVENTS = {"dead", "died", "death", "deceased", "expired", "event", "failed", "failure", "uncensored"}
EVENTS |= {"relapse", "relapsed", "recurrence", "recurred", "progression", "progressed"}
NO_EVENTS = {"alive", "living", "survived", "survivor", "censor", "censored", "censoring", "lost"}
CENSORING_NAME = re.compile(
    r"(?<!un)(?<!un )(?<!not )(?<!non )(?<!non)(?:cnsr|censor|\bcens\b|\balive|\bliving|\bsurvived|\bsurvivor)|\bfree\b"
)


def events(name: str, column: Column) -> tuple[Any, str]:
    """Whether each row saw the event, and a note that says how that was read."""
    values = np.unique(column.values).tolist()
    labels = [column.labels[int(value)] if column.labels else column.names.get(value, "") for value in values]
    event = _event_value(name, values, labels, numeric=column.labels is None)
    seen = column.values == event
    label = labels[values.index(event)] if event in values else ""
    shown = repr(label) if label else spelt(event)
    note = f"In {name!r}, {shown} is the event: {seen.sum():,} rows have it, and {(~seen).sum():,} are censored."
    return seen, note


def _event_value(name: str, values: list[float], labels: list[str], *, numeric: bool) -> float:
    meanings = [_meaning(label) for label in labels]
    is_flag = numeric and set(values) <= {0, 1}
    if is_flag and set(meanings) != {True, False}:  # one label alone cannot overrule the codes
        for value, label, meaning in zip(values, labels, meanings, strict=True):
            if meaning is not None and meaning != value:
                raise DataError(
                    f"Column {name!r} must hold 1 where the event was seen, but its {spelt(value)} is labelled "
                    f"{label!r}. Recode or relabel it."
                )
        event = 1.0
    elif len(values) <= 2 and meanings.count(True) == 1:
        event = values[meanings.index(True)]
    elif len(values) == 2 and meanings.count(False) == 1:
        event = values[meanings.index(None)]
    else:
        raise DataError(
            f"Column {name!r} must hold 1 or yes where the event was seen, and 0 or no where it was censored."
        )
    explained = any(
        label.casefold() not in ANSWERS and meaning is not None for label, meaning in zip(labels, meanings, strict=True)
    )
    if not explained and CENSORING_NAME.search(" ".join(_words(name))):
        raise DataError(
            f"By its name, {name!r} marks the censored rows, but an event column must hold 1 or yes where the event "
            "was seen. Give a column that is its opposite or, if it does mark events, rename it."
        )
    return event


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _meaning(label: str) -> bool | None:
    """Whether a label such as "1:DECEASED", "Alive with disease" or "No event" says that the event was seen."""
    match _words(label):
        case ["no" | "not", word, *_]:
            meaning = _meaning(word)
            return None if meaning is None else not meaning
        case [_, *_, "free"]:
            return False
        case [word, *_] if word in EVENTS | NO_EVENTS:
            return word in EVENTS
        case [word]:
            return ANSWERS.get(word)
        case _:
            return ANSWERS.get(label)
