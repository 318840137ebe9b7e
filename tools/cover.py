"""Draw the picture of the landing page and the README, from real tensors and the shipped model."""

from pathlib import Path

import torch

from shapebook import Translator, draw
from shapebook.draw import style
from shapebook.draw.scene import Line, Scene, column, label, row
from shapebook.translator.trace import record

COVER = Path(__file__).parents[1] / "_static" / "cover.png"
SENTENCE = "When does the session start?"


def panels() -> dict[str, draw.Picture]:
    """What the reader learns to do, each with its picture."""
    tens, ones = torch.arange(10, 60, 10)[:, None], torch.arange(3)
    x = torch.arange(12).view(4, 3)
    heads = torch.arange(24).view(3, 2, 4).transpose(0, 1)
    translator = Translator.load()
    steps = record(translator.model, translator.tokenizer, SENTENCE)
    return {
        "Predict every shape": draw.broadcast(tens, "+", ones, "row col"),
        "Split into heads": draw.heads(
            heads,
            "heads length d_head",
            d_model=8,
            heads=2,
            tokens="abc",
            title="3 tokens, 2 heads",
        ),
        "See where each element lives": draw.storage(x.t(), "row col", title="x.t()"),
        "Build a translator": draw.above(
            draw.attention(
                torch.tensor(steps["attention"]),
                steps["target"][1:],
                steps["source"],
                axes="target source",
                title="cross-attention",
            ),
            title=f"{SENTENCE}\n{translator.translate(SENTENCE)}",
        ),
    }


def card(heading: str, picture: draw.Picture, width: float) -> Scene:
    rule = Scene(width, 2).add(Line([(0, 1), (width, 1)], style.INK, 1.5))
    return column([column([label(heading, 16, font="bold"), rule], 4), picture._layout()], 12)


def main() -> None:
    pictures = panels()
    widths = [picture._layout().width for picture in pictures.values()]
    cards = [card(*item, max(widths[i % 2 :: 2])) for i, item in enumerate(pictures.items())]
    scene = column([row(pair, 36, width=2000) for pair in (cards[:2], cards[2:])], 28)
    draw.Picture(lambda: scene, text="", alt="").save(COVER)
    print(f"{COVER.name}: {COVER.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
