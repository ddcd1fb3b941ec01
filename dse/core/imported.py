"""What a problem made of a file that it was given."""

from dataclasses import dataclass
from typing import Any

from dse.core.section import Section


@dataclass(frozen=True)
class Imported:
    section: Section
    """For `dse check` and the report."""

    facts: dict[str, Any]
    """The same in full, as JSON data."""
