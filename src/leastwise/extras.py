"""Optional packages."""

from collections.abc import Iterator
from contextlib import contextmanager

from leastwise.notes import LeastwiseError


class MissingExtra(LeastwiseError, ImportError):
    """An optional package is not installed."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of an optional package: if it fails, name the extra and how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{purpose} needs the package {error.name}, which comes with the {extra} extra. "
            f'In your clone of Leastwise, run: pip install ".[{extra}]"'
        ) from None
