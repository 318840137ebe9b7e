"""What every drawing function returns, and how pictures are set beside each other."""

import base64
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from shapebook.draw.scene import WIDTH, Scene, column, label, paragraph, row, titled
from shapebook.draw.style import MUTED
from shapebook.errors import ShapebookError


class Picture:
    """A picture with its data. The functions of `shapebook.draw` make these.

    A notebook shows the image, and stores `text` with it: the rounded data that was drawn, which
    nbval compares. `alt` is a sentence for readers who cannot see the image. The data is copied
    when the picture is made, and the image is rendered when it is first needed.

    >>> import torch
    >>> from shapebook import draw
    >>> picture = draw.tensor(torch.arange(3), "col", title="x")
    >>> print(picture.text)
    x: (3,) col
    0 1 2
    >>> picture.alt
    'x: a tensor of shape (3,) with axis col, holding 0, 1, 2.'
    >>> picture.png[1:4]
    b'PNG'
    """

    def __init__(self, layout: Callable[[], Scene], text: str, alt: str) -> None:
        self._layout = layout
        self.text = text
        self.alt = alt

    @cached_property
    def _image(self) -> tuple[bytes, int]:
        from shapebook.draw.render import render  # matplotlib is imported only to render

        return render(self._layout())

    @property
    def png(self) -> bytes:
        """The image, at twice the size at which a notebook shows it."""
        return self._image[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the image to a `.png` file."""
        if Path(path).suffix.lower() != ".png":
            raise ShapebookError(f"a picture is saved as PNG, so {str(path)!r} must end in .png")
        Path(path).write_bytes(self.png)

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        png, width = self._image
        data = {"image/png": base64.b64encode(png).decode(), "text/plain": self.text}
        return data, {"image/png": {"alt": self.alt, "width": width}}


def sentence(title: str | None, description: str) -> str:
    """Alt text from a title, if there is one, and a description."""
    start = f"{title.rstrip('.')}: {description[0]}" if title else description[0].upper()
    return f"{start}{description[1:]}."


def lines_of(*parts: str | None) -> str:
    """The parts that are not empty, one to a line."""
    return "\n".join(part for part in parts if part)


def _combine(
    items: Sequence[Picture | str],
    arrange: Callable[[], Scene],
    title: str | None,
    alt: str | None,
) -> Picture:
    for item in items:
        if not isinstance(item, Picture | str):
            kind = type(item).__name__
            raise ShapebookError(f"expected pictures and signs, not a {kind}; try draw.tensor(x)")
    pictures = [item for item in items if isinstance(item, Picture)]
    if not 1 <= len(pictures) <= 24:
        raise ShapebookError(f"can combine 1 to 24 pictures, not {len(pictures)}")
    text = lines_of(title, *(item if isinstance(item, str) else item.text for item in items))
    opening = [f"{title.rstrip('.')}."] if title else []
    alt = alt or " ".join([*opening, *(picture.alt for picture in pictures)])
    return Picture(lambda: titled(title, arrange(), 14), text, alt)


def _sign(text: str) -> Scene:
    return label(text, 20, MUTED) if len(text) <= 2 else paragraph(text, 12, MUTED, "mono", 170)


def beside(*items: Picture | str, title: str | None = None, alt: str | None = None) -> Picture:
    """Pictures from left to right, on further lines if they do not fit. A string is a sign.

    >>> import torch
    >>> from shapebook import draw
    >>> x = torch.arange(2)
    >>> beside(draw.tensor(x, title="x"), "→", draw.tensor(x[:, None], title="x[:, None]"))
    x: (2,)
    0 1
    →
    x[:, None]: (2, 1)
    0
    1
    """

    def arrange() -> Scene:
        # A sign stays with the picture after it, so that no line ends in one.
        units: list[list[Scene]] = [[]]
        for item in items:
            units[-1].append(_sign(item) if isinstance(item, str) else item._layout())
            if isinstance(item, Picture):
                units.append([])
        signs = [isinstance(item, str) for item in items]
        lines: list[list[tuple[Scene, bool]]] = [[]]
        for unit in units:
            wide = sum(scene.width + 18 for scene in [*unit, *(s for s, _ in lines[-1])])
            if unit and lines[-1] and wide - 18 > WIDTH:
                lines.append([])
            lines[-1].extend((scene, signs.pop(0)) for scene in unit)
        return column(map(_level, lines), 20)

    return _combine(items, arrange, title, alt)


def _level(line: list[tuple[Scene, bool]]) -> Scene:
    """One line of pictures, with its signs level with the middle of the shortest."""
    middle = min(scene.middle or scene.height / 2 for scene, sign in line if not sign)
    gap = 16 if any(sign for _, sign in line) else 26
    placed = [Scene().put(s, 0, max(0, middle - s.height / 2)) if sign else s for s, sign in line]
    return row(placed, gap, width=float("inf"))


def above(*items: Picture | str, title: str | None = None, alt: str | None = None) -> Picture:
    """Pictures from top to bottom. A string is a line of text between them.

    >>> import torch
    >>> from shapebook import draw
    >>> x = torch.arange(3)
    >>> above(draw.tensor(x), "↓ flip(0)", draw.tensor(x.flip(0)))
    (3,)
    0 1 2
    ↓ flip(0)
    (3,)
    2 1 0
    """

    def arrange() -> Scene:
        scenes = [paragraph(i, 12.5, MUTED) if isinstance(i, str) else i._layout() for i in items]
        return column(scenes, 16)

    return _combine(items, arrange, title, alt)
