"""A table of text cells as LaTeX, Markdown or HTML, in which users' text stays text.

Each function takes the head, and the parts of the body as lists of rows.
"""

import html
import re

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, these would be read as its argument.
    "[": "{[}",
    "*": "{*}",
}


def latex(head: list[str], parts: list[list[list[str]]]) -> str:
    minus = lambda cell: re.sub(r"(?<![\w.])-(?=\d)", "$-$", cell)
    line = lambda row: (
        " & ".join(minus(" ".join(cell.split()).translate(str.maketrans(LATEX))) for cell in row) + r" \\"
    )
    body = "\n\\hline\n".join("\n".join(map(line, part)) for part in [[head], *parts])
    return f"\\begin{{tabular}}{{l{'c' * (len(head) - 1)}}}\n\\hline\n{body}\n\\hline\n\\end{{tabular}}\n"


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def markdown(head: list[str], parts: list[list[list[str]]]) -> str:
    line = lambda row: f"| {' | '.join(map(as_markdown, row))} |\n"
    return "".join(
        [line(head), "|---" + "|:-:" * (len(head) - 1) + "|\n", *(line(row) for part in parts for row in part)]
    )


def html_table(head: list[str], parts: list[list[list[str]]]) -> str:
    line = lambda row, tag: "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>\n"
    bodies = "".join(f"<tbody>\n{''.join(line(row, 'td') for row in part)}</tbody>\n" for part in parts)
    return f"<table>\n<thead>{line(head, 'th')}</thead>\n{bodies}</table>\n"


FORMATS = {"latex": latex, "markdown": markdown, "html": html_table}
