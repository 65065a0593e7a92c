"""The report's HTML. Every piece of text is escaped here, and nowhere else."""

import base64
import copy
import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources
from typing import Any, NamedTuple

_SCRIPTS = ("common", "tables", "print", "packed", "lookup", "zoom_plot", "zoom", "start")
_COLOURS = 64  # in a figure that must be small


@dataclass(frozen=True)
class Cell:
    text: str
    key: float | None = None  # what it sorts by; text sorts by itself
    wraps: bool = False
    anchor: str | None = None  # of the section that it leads to
    query: str | None = None  # that it looks up


class Column(NamedTuple):
    title: str
    meaning: str


class _Part(NamedTuple):
    html: str
    link: str = ""  # in the list of sections


def _asset(name: str) -> str:
    return resources.files("gwasbf.figures").joinpath("report", name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _data(name: str, value: Any) -> str:
    text = json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", r"\u003c")
    return f'<script id="{name}" type="application/json">{text}</script>'


def _link(text: str, anchor: str) -> str:
    return f'<a href="#{escape(anchor)}">{escape(text)}</a>'


def _cell(cell: Cell) -> str:
    key = "" if cell.key is None else f' class="number" data-key="{escape(repr(float(cell.key)))}"'
    tag = '<td class="note">' if cell.wraps else f"<td{key}>"
    text = escape(cell.text) if cell.anchor is None else _link(cell.text, cell.anchor)
    if cell.query is not None:
        text = f'<button data-query="{escape(cell.query)}">{text}</button>'
    return f"{tag}{text}</td>"


def _with_few_colours(png: bytes) -> bytes:
    """A third of the size. Pillow comes with Matplotlib."""
    from PIL import Image

    small, image = io.BytesIO(), Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE).save(small, "png")
    return small.getvalue()


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self._parts: list[_Part | Page] = []
        self._zooms: list[dict[str, Any]] = []
        self._columns: set[Column] = set()

    def _add(self, html: str, link: str = "") -> None:
        self._parts.append(_Part(html, link))

    def gap(self) -> "Page":
        """What is added to it, at any time, stands here."""
        gap = copy.copy(self)
        gap._parts = []
        self._parts.append(gap)
        return gap

    def section(self, heading: str, *, anchor: str | None = None, listed: bool = True) -> None:
        anchor = anchor or "-".join(heading.lower().split())
        link = _link(heading, anchor) if listed else ""
        self._add(f'<h2 id="{escape(anchor)}">{escape(heading)}</h2>', link)

    def heading(self, text: str) -> None:
        self._add(f"<h3>{escape(text)}</h3>")

    def paragraph(self, text: str, *, aside: bool = False) -> None:
        tag = '<p class="aside">' if aside else "<p>"
        self._add(f"{tag}{escape(text)}</p>")

    def pointer(self, text: str, heading: str, anchor: str) -> None:
        """A sentence that ends with a link to a section."""
        self._add(f'<p class="pointer">{escape(text)} {_link(heading, anchor)}.</p>')

    def points(self, texts: Iterable[str]) -> None:
        items = (f"<li>{escape(text)}</li>" for text in texts)
        self._add(f"""<ul class="points">{"".join(items)}</ul>""")

    def members(self, title: str, text: str, names: Iterable[str]) -> None:
        spans = ", ".join(f"<span>{escape(name)}</span>" for name in names)
        self._add(
            f'<div class="members"><h4>{escape(title)}</h4><p class="aside">{escape(text)}</p>'
            f"<p>{spans}</p></div>"
        )

    def facts(self, facts: dict[str, str]) -> None:
        items = (f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in facts.items())
        self._add(f"<dl>{''.join(items)}</dl>")

    def glossary(self, meanings: Iterable[tuple[str, str]]) -> None:
        for word, meaning in meanings:
            self._add(f'<p class="aside"><code>{escape(word)}</code>: {escape(meaning)}</p>')

    def image(self, png: bytes, description: str, *, few_colours: bool = False) -> None:
        data = base64.b64encode(_with_few_colours(png) if few_colours else png).decode()
        self._add(
            f'<figure><img alt="{escape(description)}" src="data:image/png;base64,{data}"></figure>'
        )

    def _table(self, columns: Sequence[Column], right: Sequence[bool], body: str, keys: int) -> str:
        self._columns.update(columns)
        head = "".join(
            f'<th scope="col" title="{escape(meaning)}"'
            + (' class="number">' if is_number else ">")
            + f"<button>{escape(title)}</button></th>"
            for (title, meaning), is_number in zip(columns, right, strict=True)
        )
        return (
            f'<div class="scroll" tabindex="0"><table data-keys="{keys}"><thead><tr>{head}</tr>'
            f"</thead><tbody>{body}</tbody></table></div>"
        )

    def table(
        self,
        columns: Sequence[Column],
        rows: Iterable[Sequence[Cell]],
        zooms: Sequence[dict[str, Any]] = (),
        keys: int = 1,
    ) -> None:
        """Sortable. With `zooms`, one for each row, a row shows its zoom below the table.

        On paper a wide table is cut into several, which all begin with its first `keys` columns.
        """
        rows = list(rows)
        numeric = [any(row[i].key is not None for row in rows) for i in range(len(columns))]
        body = "\n".join(
            (f'<tr tabindex="0" data-zoom="{number}">' if zooms else "<tr>")
            + "".join(map(_cell, row))
            + "</tr>"
            for number, row in enumerate(rows, len(self._zooms))
        )
        self._zooms += zooms
        zoom = '<div class="zoom"></div>' if zooms else ""
        self._add(f'<div class="table">{self._table(columns, numeric, body, keys)}{zoom}</div>')

    def lookup(self, kept: str, columns: Sequence[Column], about: Any, packed: str) -> None:
        """`report/lookup.js` fills the table from the packed rows."""
        table = self._table(columns, [False] * len(columns), "", 2)
        self._add(
            '<div id="lookup"><form role="search"><label for="query">SNP, gene, chrom:pos or '
            'chrom:start-end</label> <input id="query" type="search" list="names" '
            'autocomplete="off" autocapitalize="off" spellcheck="false"><datalist id="names">'
            "</datalist> <button>Look up</button></form>\n"
            f'<p class="aside">{escape(kept)}</p><p role="status"></p>'
            f'<div class="table" hidden>{table}<div class="meanings"></div></div></div>'
            + _data("lookup-data", about | {"packed": packed})
        )

    def _flattened(self) -> Iterator[_Part]:
        for part in self._parts:
            yield from part._flattened() if isinstance(part, Page) else [part]

    def _column_meanings(self) -> list[_Part]:
        last = Page("")
        if self._columns:
            last.section("What the columns mean")
            last.glossary(sorted(self._columns, key=lambda each: (each.title.lower(), each)))
        return list(last._flattened())

    def encode(self) -> bytes:
        style = _asset("report.css")
        script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
        parts = [*self._flattened(), *self._column_meanings()]
        policy = (
            f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
            f"script-src {_digest(script)}"
        )
        lines = [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<title>{escape(self.title)}</title><link rel="icon" href="data:,">',
            f"<style>{style}</style></head><body><main><h1>{escape(self.title)}</h1>",
            f"<nav>{''.join(part.link for part in parts)}</nav>",
            *(part.html for part in parts),
            f"</main>{_data('zooms', self._zooms)}",
            f"<script>{script}</script></body></html>\n",
        ]
        return "\n".join(lines).encode(errors="replace")
