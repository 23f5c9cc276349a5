"""A table of text cells as LaTeX, Markdown or HTML, in which users' text stays text.

Each function takes the head, the parts of the body as lists of rows, and the notes that go below.
"""

import html
import re
import unicodedata
from collections.abc import Sequence

lazy from pylatexenc.latexencode import unicode_to_latex

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # After a line break, these would be read as its argument.
    "[": "{[}",
    "*": "{*}",
}
PLAIN_LATEX = re.compile(
    "(?![«»\u00b8ÐÞðþĄąĐđĘęĮįŉŊŋŲų\u0387\u038b\u038dΐ\u03a2])[\u00a1-\u017eΆ-ώ]"
    "|[\u2010\u2012-\u2015\u2018\u2019“”†‡•…‰\u2032″⁰⁴-⁹⁺⁻₀-₉€℃№™←-↔⇐⇒⇔∂∆∈∉∏∑\u2212√∝∞∩\u222a∫\u223c≃≈≠≡≤≥≪≫]"
)
"""The characters beyond ASCII that pdfLaTeX can set with no package."""
OTHER_CHARACTERS = r"\providecommand{\nmmrchar}[2]{\ifdefined\Umathchar#1\else#2\fi}%" + "\n"
"""XeLaTeX and LuaLaTeX set the character itself, and pdfLaTeX a stand-in."""


class Bold(str):
    """A cell that LaTeX sets in bold."""


def _latex_character(character: str) -> str:
    if character.isascii():
        return LATEX.get(character, character) if character.isprintable() else ""
    if PLAIN_LATEX.match(character):
        return unicode_to_latex(character, replacement_latex_protection="braces-all")
    letters = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    stand_in = letters if letters.isalpha() else f"{{[}}U+{ord(character):04X}]"
    return rf"\nmmrchar{{{character}}}{{{stand_in}}}"


def _latex_cell(cell: str) -> str:
    """A hyphen before a number is a minus sign, two hyphens are no dash, and a quote before a word opens."""
    if isinstance(cell, Bold):
        return rf"\textbf{{{_latex_cell(cell[:])}}}"
    signed = re.split(r"(?<![\w.])-(?=\d)", " ".join(cell.split()))
    text = "$-$".join("".join(map(_latex_character, part)) for part in signed)
    return re.sub(r"(?<![^ (])'(?=\w)", "`", re.sub("-(?=-)", "-{}", text))


def latex(head: list[str], parts: list[list[list[str]]], notes: Sequence[str] = ()) -> str:
    blocks = ["\n".join(" & ".join(map(_latex_cell, row)) + r" \\" for row in part) for part in [[head], *parts]]
    body = "\n\\hline\n".join(blocks)
    text = f"\\begin{{tabular}}{{l{'c' * (len(head) - 1)}}}\n\\hline\n{body}\n\\hline\n\\end{{tabular}}\n"
    if notes:
        below = "\n".join(map(_latex_cell, notes))
        text += f"\\par\\smallskip\\noindent\\parbox{{\\linewidth}}{{\\footnotesize\n{below}}}\n"
    return OTHER_CHARACTERS * (r"\nmmrchar" in text) + text


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def markdown(head: list[str], parts: list[list[list[str]]], notes: Sequence[str] = ()) -> str:
    def line(row: list[str]) -> str:
        return f"| {' | '.join(map(as_markdown, row))} |\n"

    rows = [line(head), "|---" + "|:-:" * (len(head) - 1) + "|\n", *(line(row) for part in parts for row in part)]
    return "".join(rows) + f"\nNotes: {as_markdown(' '.join(notes))}\n" * bool(notes)


def html_table(head: list[str], parts: list[list[list[str]]], notes: Sequence[str] = ()) -> str:
    def line(row: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>\n"

    bodies = "".join(f"<tbody>\n{''.join(line(row, 'td') for row in part)}</tbody>\n" for part in parts)
    foot = f'<tfoot><tr><td colspan="{len(head)}">{html.escape(" ".join(notes))}</td></tr></tfoot>\n' * bool(notes)
    return f"<table>\n<thead>{line(head, 'th')}</thead>\n{bodies}{foot}</table>\n"


FORMATS = {"latex": latex, "markdown": markdown, "html": html_table}
