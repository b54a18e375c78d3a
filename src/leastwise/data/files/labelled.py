"""Stata, SPSS and SAS files, with their value labels and missing codes."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import pyreadstat

from leastwise.data.files.options import option, refuse_other_options
from leastwise.data.files.source import Source
from leastwise.data.files.table import Request, TableFile
from leastwise.notes import listing


class LabelledFile(TableFile):
    """A file from a statistics package. The wanted columns are read whole."""

    def __init__(self, source: Source, request: Request, kind: str) -> None:
        super().__init__(source, request)
        refuse_other_options(self._file, self.label, "a Stata, SPSS or SAS file", ["encoding", "missing", "labels"])
        self._kind = kind
        if kind == "xport" and source.size % 80:  # It has no row count, so its reader would just stop early.
            raise source.damaged(ValueError("it ends inside an 80-byte record"))
        _, about = self._load(metadataonly=True)
        self._stored: list[str] = about.column_names
        self._name_columns(self._stored)
        self.rows = about.number_rows if about.number_rows and about.number_rows > 0 else None
        label_sets = about.value_labels | self._catalog()
        self._labels: dict[str, Mapping[Any, str]] = {
            name: label_sets[key]
            for name, i in self._positions.items()
            if (key := about.variable_to_label.get(self._stored[i])) in label_sets
        }

    def _load(self, **options: Any) -> tuple[Any, Any]:
        if self._file.encoding and self._kind != "por":
            options["encoding"] = self._file.encoding
        try:
            with self._source.open() as stream:
                data, about = getattr(pyreadstat, f"read_{self._kind}")(stream, output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise self._source.damaged(error) from None
        return data, about

    def _catalog(self) -> dict[str, Any]:
        """SAS keeps its value labels in a catalog beside the data."""
        if self._kind == "sas7bdat" and isinstance(path := self._source.content, str):
            stem, folder = os.path.splitext(path)[0], os.path.dirname(path)
            for catalog in (f"{stem}.sas7bcat", os.path.join(folder, "formats.sas7bcat")):
                if os.path.isfile(catalog):
                    try:
                        return dict(pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels)
                    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
                        raise Source(catalog, catalog).damaged(error) from None
        return {}

    def _read(self, columns: list[str]) -> Iterator[pl.DataFrame]:
        stored = {name: self._stored[self._positions[name]] for name in columns}
        data, _ = self._load(usecols=list(stored.values()))
        yield pl.DataFrame([self._column(name, data.pop(key)) for name, key in stored.items()])

    def _column(self, name: str, values: Any) -> pl.Series:
        column = pl.Series(name, values, strict=False)
        if column.dtype == pl.String:
            column = column.str.strip_chars().replace("", None)
        elif column.dtype.is_float() or column.dtype == pl.Null:
            column = column.cast(pl.Float64).fill_nan(None)
        column = self._without_declared(column)
        # These formats store whole numbers as doubles, and a level should read 4, not 4.0.
        coded = name in self._request.as_text or name in self._labels
        if coded and column.dtype.is_float() and ((column == column.round()) & (column.abs() < 2**53)).all():
            column = column.cast(pl.Int64)
        if name in self._labels and self._file.labels != "codes" and not column.dtype.is_temporal():
            return self._without_declared(self._with_labels(column, self._labels[name]))
        return column

    def _with_labels(self, column: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
        name, codes = column.name, column.drop_nulls().unique().sort()
        labelled = [code for code in codes if code in labels]
        if not labelled:
            return column
        as_levels = name in self._request.as_text or self._file.labels == "levels" or column.dtype == pl.String
        if len(labelled) < len(codes) and not as_levels:
            self._note(
                "file_labels",
                f"{name!r} was read as numbers, since only some of its values have labels: "
                f"{listing([f'{code} is {labels[code]!r}' for code in labelled], 4)}.",
                f"If one means missing, say so, as in {option('missing', str(labelled[-1]))}. "
                "If they are categories, put the column in factor().",
                warns=True,
            )
            return column
        texts = [labels.get(code, str(code)) for code in codes]
        shared = Counter(texts)
        levels = [t if shared[t] == 1 else f"{t} ({code})" for t, code in zip(texts, codes, strict=True)]
        if not as_levels:
            remedy = f"For its numeric codes, say {option('labels', 'codes')}."
            self._note("file_labels", f"{name!r} was read as a factor, by its value labels.", remedy)
        return column.replace_strict(codes, levels, default=None, return_dtype=pl.Enum(levels))
