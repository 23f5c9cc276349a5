"""Read Hydra's overrides as the axes of a grid."""

import re
from collections.abc import Sequence
from itertools import islice

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from nmmr.configs import GROUPS, Composer, translated
from nmmr.errors import DataError

MOST_RUNS = 200_000


def parse(lines: Sequence[str], composer: Composer | None = None) -> list[Override]:
    # Hydra's sort moves the values of a falling range of floats. A grid has no order, so it is left out.
    lines = [re.sub(r"=sort\((range\([^()]*\))[^()]*\)$", r"=\1", line) for line in lines]
    with translated():
        return OverridesParser.create(composer.loader if composer else None).parse_overrides(lines)


def choices(override: Override, composer: Composer) -> list[str]:
    """An override for each value."""
    key = override.key_or_group
    if override.is_interval_sweep() or (override.is_delete() and key in GROUPS):
        raise DataError(
            f"{override.input_line} is not a value, a list or a range. An interval needs hydra/sweeper=optuna."
        )
    swept = override.is_sweep_override()
    values = list(islice(override.sweep_string_iterator(), MOST_RUNS + 1)) if swept else []
    values = [value for value in values if not (key in GROUPS and value.startswith("_"))]  # what a glob finds
    for value in (values if swept else [override.get_value_element_as_str()]) if key in GROUPS else ():
        composer.check_name(key, value.strip("'\""))
    return [f"{override.get_key_element()}={value}" for value in values] if swept else [str(override.input_line)]
