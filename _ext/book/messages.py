"""List every error message that a cell prints, for `_static/search.js` to match a query against."""

import html
import json
from collections.abc import Iterator
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

from book.cells import ERROR, printed

LENGTH = 400  # enough of a message to tell it from the others


def page_messages(app: Sphinx, page: str) -> Iterator[dict[str, str]]:
    page_title = app.env.titles[page].astext()
    for block in printed(app.env.get_doctree(page)):
        section: nodes.Element = block
        while not isinstance(section, nodes.section):
            section = section.parent
        title = html.escape(" › ".join(dict.fromkeys([page_title, section[0].astext()])))
        text = block.astext()
        starts = [match.start() for match in ERROR.finditer(text)]
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            message = text[start:end][:LENGTH].strip()
            yield {"page": page, "anchor": section["ids"][0], "title": title, "text": message}


def write_messages(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        found = [item for page in sorted(app.env.found_docs) for item in page_messages(app, page)]
        script = f"const PRINTED_MESSAGES = {json.dumps(found)};\n"
        Path(app.outdir, "_static", "messages.js").write_text(script, "utf-8")


def load_on_search_page(app: Sphinx, page: str, *_: object) -> None:
    if page == "search":
        app.add_js_file("messages.js")


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", load_on_search_page)
    app.connect("build-finished", write_messages)
