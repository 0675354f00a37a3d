"""Plain-text tables."""

from collections.abc import Collection, Sequence

from layerkit._common.printing import printable


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right_aligned: Collection[str] = ()) -> str:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        columns = zip(header, cells, widths, strict=True)
        return "  ".join(c.rjust(w) if title in right_aligned else c.ljust(w) for title, c, w in columns).rstrip()

    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    return "\n".join([line(header), rule, *map(line, rows), rule])
