"""Plain Markdown, dressed: call-outs, and axis names in the colours that the pictures use."""

import re
import runpy
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

from tools import ROOT

# Run as a file: importing it would bring in the whole of `draw`, and torch, for a few colours.
STYLE = runpy.run_path(str(ROOT / "src" / "shapebook" / "draw" / "style.py"))
AXIS = re.compile(rf"(?<![\w.])({'|'.join(STYLE['AXIS_COLOURS'])})(?![\w.(\[=])")
SHAPE = re.compile(r"\([\w\s,.*+/-]+\)")
CALLOUT = re.compile(r"Trap|Rule|Predict|Exercise|Hint|Note")
HUES = ("BLUE", "ORANGE", "GREEN", "PURPLE", "OCHRE", "INDIGO")


def mark_callouts(doctree: nodes.document) -> None:
    for quote in doctree.findall(nodes.block_quote):
        if quote.next_node(nodes.strong) and (kind := CALLOUT.match(quote.astext())):
            quote["classes"] += ["callout", f"callout-{kind[0].lower()}"]


def colour_axes(doctree: nodes.document) -> None:
    for code in list(doctree.findall(nodes.literal)):
        text = code.astext()
        if AXIS.fullmatch(text) or SHAPE.fullmatch(text):
            code[:] = [
                nodes.inline(part, part, classes=[f"axis-{part}"]) if i % 2 else nodes.Text(part)
                for i, part in enumerate(AXIS.split(text))
                if part
            ]


def dress_prose(app: Sphinx, doctree: nodes.document) -> None:
    if page := doctree.next_node(nodes.section):
        page["classes"].append(f"page-{Path(app.env.docname).name}")
    mark_callouts(doctree)
    colour_axes(doctree)


def write_colours(app: Sphinx, error: Exception | None) -> None:
    """On a dark page, each colour gives way to its tint."""
    if error is not None:
        return
    colours = {hue.lower(): STYLE[hue] for hue in HUES}
    colours |= {f"axis-{name}": colour for name, colour in STYLE["AXIS_COLOURS"].items()}
    light = "".join(f"--{name}:{colour};" for name, colour in colours.items())
    dark = "".join(f"--{name}:{STYLE['tint'](colour)};" for name, colour in colours.items())
    rules = [f"html{{{light}}}", f'@media screen{{html[data-theme="dark"]{{{dark}}}}}']
    rules += [f".axis-{name}{{color:var(--axis-{name})}}" for name in STYLE["AXIS_COLOURS"]]
    Path(app.outdir, "_static", "colours.css").write_text("\n".join(rules), "utf-8")


def setup(app: Sphinx) -> None:
    app.add_css_file("colours.css")
    app.connect("doctree-read", dress_prose)
    app.connect("build-finished", write_colours)
