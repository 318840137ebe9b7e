"""Step through a translation: recorded decoding, with a slider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import torch

from shapebook.draw import style
from shapebook.draw.explore import markup

MOST_SENTENCES, MOST_TOKENS, MOST_CHOICES, MOST_CELLS = 8, 40, 16, 5000
SQUARE = "padding:2px;min-width:24px;font-size:11px"
FATES = {  # how a beam's state is written, and how its row looks
    "live": ("live", f"color:{style.INK}"),
    "finished": ("✓ finished", f"color:{style.RIGHT};font-weight:bold"),
    "dropped": ("✗ dropped", f"color:{style.MUTED}"),
}


def decoding(records: Mapping[str, Mapping[str, Any]]) -> markup.Explorable:
    """Picture recorded translations, with a slider that moves through the steps of each.

    `records` maps a sentence to its record. In a record, `source` holds S tokens and `target`
    holds T + 1, the first of them BOS. `mask` is (T, T) and `attention` is (T, S), with a row for
    each step. `next` lists each step's likeliest `(token, probability)` pairs. `beams`, if given,
    lists each step's `(tokens, score, state)`, where the state is `"live"`, `"finished"` or
    `"dropped"`. Where scripts do not run, every step of every sentence is shown at once.
    There may be 8 sentences, each of at most 40 tokens, with 5,000 cells in all their maps.

    >>> record = {
    ...     "source": ["Hi", "</s>"],
    ...     "target": ["<s>", "Salut", "</s>"],
    ...     "mask": [[True, False], [True, True]],
    ...     "attention": [[0.9, 0.1], [0.2, 0.8]],
    ...     "next": [[("Salut", 0.7), ("Bonjour", 0.2)], [("</s>", 0.9)]],
    ... }
    >>> decoding({"Hi": record})
    Hi: Hi </s> -> <s> Salut </s>
    step 1: mask 10; attention 0.9 0.1; next Salut 0.7, Bonjour 0.2
    step 2: mask 11; attention 0.2 0.8; next </s> 0.9
    """
    if not isinstance(records, Mapping) or not all(
        isinstance(r, Mapping) for r in records.values()
    ):
        raise TypeError("decoding takes a dictionary from each sentence to its record")
    if not 0 < len(records) <= MOST_SENTENCES:
        raise ValueError(f"decoding shows 1 to {MOST_SENTENCES} sentences, not {len(records)}")
    sentences = [_read(str(title), record) for title, record in records.items()]
    cells = sum(len(s.mask) * (len(s.mask) + len(s.source)) for s in sentences)
    if cells > MOST_CELLS:
        raise ValueError(f"these maps have {cells:,} cells; decoding shows at most {MOST_CELLS:,}")
    body = "".join(sentence.html() for sentence in sentences)
    text = "\n".join(line for sentence in sentences for line in sentence.lines())
    settings = f' data-accent="{style.BLUE}" data-outline="2px solid {style.INK}"'
    return markup.explorable("decoding", None, body, text, settings)


@dataclass(frozen=True)
class Sentence:
    title: str
    source: list[str]
    target: list[str]
    mask: list[list[bool]]
    attention: list[list[float]]
    likeliest: list[list[tuple[str, float]]]
    beams: list[list[tuple[list[str], float, str]]]

    @property
    def steps(self) -> int:
        return max(len(self.mask), len(self.beams))

    def lines(self) -> list[str]:
        lines = [f"{self.title}: {' '.join(self.source)} -> {' '.join(self.target)}"]
        for t in range(self.steps):
            parts = []
            if t < len(self.mask):
                parts = [
                    "mask " + "".join(str(int(allowed)) for allowed in self.mask[t]),
                    "attention " + " ".join(map(markup.number, self.attention[t])),
                    "next " + ", ".join(f"{k} {markup.number(p)}" for k, p in self.likeliest[t]),
                ]
            lines.append(f"step {t + 1}: {'; '.join(parts) or 'only other beams go on'}")
            for tokens, score, state in self.beams[t] if t < len(self.beams) else ():
                lines.append(f"  {state} {markup.number(score)} {' '.join(tokens)}")
        return lines

    def html(self) -> str:
        target = [_chip(token, "target", t) for t, token in enumerate(self.target)]
        tokens = markup.panel(
            "source", "", "".join(_chip(token, "source") for token in self.source)
        )
        tokens += "<br>" + markup.panel("tokens so far", "", "".join(target))
        maps = self._mask() + self._attention()
        steps = "".join(map(self._step, range(self.steps)))
        return (
            f'<div data-sentence="{escape(self.title)}" data-steps="{self.steps}">'
            f'<div style="font-weight:bold;font-size:15px">{escape(self.title)}</div>{tokens}'
            f"{markup.scroller(f'Every step of: {self.title}', f'<div>{maps}</div>{steps}')}</div>"
        )

    def _map(self, labels: Sequence[str], top: list[str], rows: list[list[str]]) -> str:
        body = [
            [markup.header(label, style.axis_colour("target"), "row"), *row]
            for label, row in zip(labels, rows, strict=True)
        ]
        marks = ["", *(f' data-since="{t + 1}"' for t in range(len(rows)))]
        return markup.table([[markup.header(""), *top], *body], marks)

    def _mask(self) -> str:
        on, off = f"{SQUARE};background:{style.TINTS[0]}", f"{SQUARE};background:{style.BLOCKED}"
        rows = [[markup.cell(*("T", on) if a else ("F", off)) for a in row] for row in self.mask]
        top = [markup.header(str(t), style.axis_colour("key")) for t in range(len(rows))]
        table = self._map(self.target[:-1], top, rows)
        return markup.panel("mask", "for each token read", table)

    def _attention(self) -> str:
        rows = [[_weight(weight) for weight in row] for row in self.attention]
        top = [markup.header(token, style.axis_colour("source")) for token in self.source]
        table = self._map(self.target[1:], top, rows)
        return markup.panel("cross-attention", "for each token written, in %", table)

    def _step(self, t: int) -> str:
        panels = []
        if t < len(self.likeliest):
            rows = [
                [
                    _plain(escape(token), "font-weight:bold" * (token == self.target[t + 1])),
                    _plain(f"{_bar(probability)} {probability:.2f}"),
                ]
                for token, probability in self.likeliest[t]
            ]
            panels.append(
                markup.panel(f"step {t + 1}", "likeliest next tokens", markup.table(rows))
            )
        if t < len(self.beams):
            rows = []
            for tokens, score, state in self.beams[t]:
                word, css = FATES[state]
                text = escape(" ".join(tokens))
                text = f"<s>{text}</s>" if state == "dropped" else text
                rows.append([_plain(word, css), _plain(f"{score:.2f}", css), _plain(text, css)])
            about = "with their scores" if panels else f"step {t + 1}: the winner has finished"
            panels.append(markup.panel("beams", about, markup.table(rows)))
        rule = f"border-top:1px solid {style.RULE}"
        return f'<div data-only="{t + 1}" style="{rule}">{"".join(panels)}</div>'


def _read(title: str, record: Mapping[str, Any]) -> Sentence:
    missing = {"source", "target", "mask", "attention", "next"} - set(record)
    if missing:
        raise ValueError(f"the record of {title!r} has no {', '.join(sorted(missing))}")
    source, target, beams = record["source"], record["target"], record.get("beams") or []
    steps = len(target) - 1
    longest = max(len(source), steps, len(beams))
    if steps < 1 or not len(source) or longest > MOST_TOKENS:
        raise ValueError(
            f"{title!r} has {len(source)} source tokens and {max(steps, len(beams))} steps; "
            f"decoding shows 1 to {MOST_TOKENS} of each"
        )
    tables = {}
    for key, shape in ("mask", (steps, steps)), ("attention", (steps, len(source))):
        tables[key] = torch.as_tensor(record[key], device="cpu")
        if tables[key].shape != shape:
            found = tuple(tables[key].shape)
            raise ValueError(f"the {key} of {title!r} has shape {found}; its tokens need {shape}")
    if len(record["next"]) != steps:
        raise ValueError(f"{title!r} has {steps} steps, but `next` has {len(record['next'])}")
    if any(len(choices) > MOST_CHOICES for choices in (*record["next"], *beams)):
        raise ValueError(f"decoding shows at most {MOST_CHOICES} next tokens or beams in a step")
    if unknown := {state for step in beams for _, _, state in step} - set(FATES):
        raise ValueError(f"a beam is live, finished or dropped, not {unknown.pop()!r}")
    if not ((tables["mask"] == 0) | (tables["mask"] == 1)).all():
        raise ValueError(f"the mask of {title!r} must be boolean, with True for “may attend”")
    return Sentence(
        title,
        [str(token) for token in source],
        [str(token) for token in target],
        tables["mask"].bool().tolist(),
        tables["attention"].tolist(),
        [[(str(token), float(p)) for token, p in step] for step in record["next"]],
        [[([str(t) for t in ts], float(score), state) for ts, score, state in s] for s in beams],
    )


def _chip(token: str, axis: str, since: int | None = None) -> str:
    fill = style.tint(style.axis_colour(axis))
    css = f"display:inline-block;padding:1px 6px;margin:2px 0;border-radius:4px;background:{fill}"
    mark = "" if since is None else f' data-since="{since}"'
    return f'<span style="{css};{markup.MONO};font-size:13px"{mark}>{escape(token)}</span> '


def _plain(content: str, css: str = "") -> str:
    look = f"border:0;padding:1px 10px 1px 0;text-align:left;background:{style.PAPER};{css}"
    return f'<td style="{look}">{content}</td>'


def _share(value: float) -> float:
    return min(value, 1.0) if value > 0 else 0.0


def _bar(probability: float) -> str:
    css = f"display:inline-block;height:10px;background:{style.BLUE}"
    return f'<span style="{css};width:{max(1, round(80 * _share(probability)))}px"></span>'


def _weight(weight: float) -> str:
    """White to blue. No text is legible on the middle tones, so the scale steps over them."""
    share = round(_share(weight), 2)
    dark = share >= 0.6
    depth = 0.88 + 0.3 * (share - 0.6) if dark else share
    channels = (round(255 + (channel - 255) * depth) for channel in bytes.fromhex(style.BLUE[1:]))
    css = f"{SQUARE};background:#{bytes(channels).hex()}" + f";color:{style.CELL}" * dark
    return markup.cell(markup.number(100 * weight, 0), css)
