"""Tables of text, and their spelling in CSV, Markdown and LaTeX. In each, users' text stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

NOTHING = "–"
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?")
PAGE_ROWS = 40
LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # at the start of a row, the `\\` before it would take them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "≈": r"$\approx$",
    "λ": r"$\lambda$",  # which Unicode spells "lamda"
    "Λ": r"$\Lambda$",
}
GREEK = "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many of the first columns hold names. The others are set to the right."""
    bars: Sequence[int] = ()
    """The columns of percentages, which the page draws as bars."""


def stacked(heading: str, tables: Mapping[str, Table]) -> Table:
    """Return tables of one header as one, with their names in a first column."""
    first = next(iter(tables.values()))
    if len(tables) == 1:
        return first
    rows = [[name, *row] for name, table in tables.items() for row in table.rows]
    return replace(first, header=[heading, *first.header], rows=rows, labels=first.labels + 1, bars=())


def percent(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.1f}"


def share(part: float, whole: float) -> str:
    return percent(100 * part / whole if whole else None)


def as_csv(table: Table) -> str:
    def inert(text: str) -> str:
        """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(text) else text

    file = io.StringIO()
    csv.writer(file).writerows(map(inert, row) for row in (table.header, *table.rows))
    return file.getvalue()


def markdown_text(line: str) -> str:
    """Return a line that Markdown shows as it stands. By entities, as MLflow's lets a backslash escape too little."""
    return re.sub(r"[\\`*_\[\]<>|&~!#$:@]|(?<=www)\.", lambda match: f"&#{ord(match[0])};", line, flags=re.IGNORECASE)


def as_markdown(table: Table) -> str:
    header, *rows = ([markdown_text(" ".join(cell.split())) for cell in row] for row in (table.header, *table.rows))
    rule = ["---" if column < table.labels else "---:" for column in range(len(header))]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(table: Table) -> str:
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    kind, packages, rule = "tabular", "booktabs", r"\midrule"
    if len(rows) > PAGE_ROWS:
        kind, packages, rule = "longtable", "booktabs,longtable", r"\midrule\endhead"
    start = [rf"% Needs \usepackage[T1]{{fontenc}} \usepackage{{{packages}}}", rf"\begin{{{kind}}}{{{columns}}}"]
    return "\n".join([*start, r"\toprule", header, rule, *rows, r"\bottomrule", rf"\end{{{kind}}}", ""])


def _latex(text: str) -> str:
    def escaped(char: str) -> str:
        if char not in GREEK:
            return LATEX.get(char, char)
        name = unicodedata.name(char).split()[-1]
        return f"$\\{name.title() if char.isupper() else name.lower()}$"

    text = "".join(map(escaped, " ".join(unicodedata.normalize("NFC", text).split())))
    # Doubled, these would join into a dash or a quotation mark.
    return re.sub(r"([-,'])(?=\1)", r"\1{}", text)
