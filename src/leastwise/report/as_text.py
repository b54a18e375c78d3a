"""A document as text for a terminal or a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import assert_never

from leastwise.report.blocks import (
    Block,
    Facts,
    Heading,
    Notes,
    Panels,
    Paragraph,
    Placed,
    Table,
    display_width,
    layout,
    number_widths,
    one_line,
    pad,
    wrap,
)

# Only attributes and the terminal's own palette, so that any light or dark theme stays readable.
_ANSI = {"strong": "1", "faint": "2", "title": "1;36", "warning": "1;33"}
_PANEL_GAP = 4


def render(blocks: Sequence[Block], *, colour: bool, width: int) -> str:
    """The blocks, with a blank line between them."""
    page = _Page(colour, width)
    return "\n\n".join("\n".join(line.rstrip() for line in page.block(block)) for block in blocks)


@dataclass(frozen=True)
class _Page:
    colour: bool
    width: int

    def paint(self, text: str, tone: str) -> str:
        if not self.colour or tone == "plain" or not (core := text.strip(" ")):
            return text
        return text.replace(core, f"\x1b[{_ANSI[tone]}m{core}\x1b[0m", 1)

    def prose(self, text: str, tone: str = "plain", indent: int = 0) -> list[str]:
        return [" " * indent + self.paint(line, tone) for line in wrap(text, self.width - indent)]

    def block(self, block: Block) -> list[str]:
        match block:
            case Heading():
                return self.prose(block.text, "title")
            case Paragraph():
                return self.prose(block.text)
            case Facts():
                return self.facts(block)
            case Notes():
                return self.notes(block)
            case Panels():
                return self.panels(block)
            case Table():
                lines, width = self.grid(block)
                title = self.prose(block.title, "strong") if block.title else []
                footnotes = [line for note in block.footnotes for line in self.prose(note, "faint")]
                return [*title, *lines, self.paint("─" * width, "faint"), *footnotes]
        assert_never(block)

    def facts(self, facts: Facts) -> list[str]:
        indent = max((display_width(one_line(label)) for label, _ in facts.items), default=0) + 2
        lines = []
        for label, value in facts.items:
            first, *rest = self.prose(value, indent=indent)
            lines += [self.paint(pad(one_line(label), indent), "faint") + first[indent:], *rest]
        return lines

    def notes(self, notes: Notes) -> list[str]:
        lines = [self.paint("Notes", "strong")]
        for note in notes.notes:
            first, *rest = self.prose(note.message, indent=2)
            lines += [(self.paint("!", "warning") if note.warns else "•") + first[1:], *rest]
            lines += self.prose(note.remedy, "faint", indent=2) if note.remedy else []
        return lines

    def panels(self, panels: Panels) -> list[str]:
        shelves: list[list[tuple[list[str], int]]] = []
        for table in panels.tables:
            lines, width = self.grid(table)
            if not shelves or sum(w + _PANEL_GAP for _, w in shelves[-1]) + width > self.width:
                shelves.append([])
            shelves[-1].append((lines, width))
        page: list[str] = []
        for shelf in shelves:
            page += [""] if page else []
            for parts in zip_longest(*(lines for lines, _ in shelf)):
                filled = (part or " " * width for part, (_, width) in zip(parts, shelf, strict=True))
                page.append((" " * _PANEL_GAP).join(filled))
        return page

    def grid(self, table: Table) -> tuple[list[str], int]:
        """The header and body as lines of one width, and that width."""
        header, body = layout(table)
        aligned = _join_numbers(table, body, on_point=True)
        widths, gap = _column_widths(table, header + aligned), 2
        gaps = len(widths) - 1
        if sum(widths) + gap * gaps > self.width:
            # Lines that the terminal folds are worse than decimal points out of line.
            flush = _join_numbers(table, body, on_point=False)
            narrower = _column_widths(table, header + flush)
            if sum(narrower) + gap * gaps <= self.width:
                aligned, widths = flush, narrower
        elif gaps > 2 and sum(widths) + 3 * gaps <= min(self.width, 80):
            gap = 3
        total = sum(widths) + gap * gaps

        def room(cell: Placed) -> int:
            return sum(widths[cell.column : cell.column + cell.span]) + gap * (cell.span - 1)

        def line(row: list[Placed], tone: str = "") -> str:
            return (" " * gap).join(self.paint(pad(c.text, room(c), c.align), tone or c.tone) for c in row)

        def group(cell: Placed) -> str:
            """A heading set into a rule that shows which columns it covers."""
            spare = room(cell) - display_width(cell.text) - 2
            if cell.span == 1 or not cell.text or spare < 2:
                return line([cell], "strong")
            left, right = (self.paint("─" * size, "faint") for size in (spare // 2, spare - spare // 2))
            return f"{left} {self.paint(cell.text, 'strong')} {right}"

        rule = self.paint("─" * total, "faint")
        lines = [(" " * gap).join(map(group, row)) for row in header[:-1]]
        lines += [line(header[-1], "strong"), rule]
        for row, cells in zip(table.rows, aligned, strict=True):
            lines += [rule, line(cells)] if row.rule else [line(cells)]
        return lines, total


def _join_numbers(table: Table, body: list[list[Placed]], *, on_point: bool) -> list[list[Placed]]:
    wholes, fractions = number_widths(table, body)

    def joined(cell: Placed) -> Placed:
        at, span, align, tone, whole, fraction = cell
        if fraction is None:
            return cell
        text = whole.rjust(wholes[at]) + fraction.ljust(fractions[at]) if on_point else whole + fraction
        return Placed(at, span, align, tone, text, None)

    return [[joined(cell) for cell in row] for row in body]


def _column_widths(table: Table, rows: list[list[Placed]]) -> list[int]:
    widths = [0] * len(table.columns)
    spanning = []
    for row in rows:
        for cell in row:
            if cell.span == 1:
                widths[cell.column] = max(widths[cell.column], display_width(cell.text))
            else:
                spanning.append(cell)
    for cell in spanning:
        covered = sum(widths[cell.column : cell.column + cell.span]) + 2 * (cell.span - 1)
        for extra in range(display_width(cell.text) - covered):
            widths[cell.column + extra % cell.span] += 1
    return widths
