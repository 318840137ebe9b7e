"""BLEU and chrF on the two test splits, with beam 4, for the shipped model and for t5-small.

Run `python -m benchmarks.quality`, or name one of `shapebook` and `t5-small` to measure it alone.
"""

import argparse
from collections.abc import Callable

import torch

from benchmarks.record import RESULTS, save
from shapebook import Translator, results
from shapebook.translator.datasets import held_out
from shapebook.translator.scoring import score

System = tuple[torch.nn.Module, Callable[[list[str]], list[str]]]


def shapebook() -> System:
    translator = Translator.load()
    return translator.model, translator.translate_lines


def t5_small() -> System:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small").eval()

    def translate(lines: list[str]) -> list[str]:
        order, translations = sorted(set(lines), key=lambda line: (len(line), line)), {}
        for start in range(0, len(order), 24):
            batch = order[start : start + 24]
            prompts = [f"translate English to French: {line}" for line in batch]
            inputs = tokenizer(prompts, return_tensors="pt", padding=True)
            ids = model.generate(**inputs, num_beams=4, max_new_tokens=128, early_stopping=True)
            texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
            translations.update(zip(batch, texts, strict=True))
        return [translations[line] for line in lines]

    return model, translate


def main() -> None:
    systems = {"shapebook": shapebook, "t5-small": t5_small}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=systems)
    only = parser.parse_args().only
    measured = {}
    for name in [only] if only else systems:
        model, translate = systems[name]()
        measured[name] = {"parameters": sum(p.numel() for p in model.parameters())}
        for corpus in ("tatoeba", "europarl"):
            sources, references = map(list, zip(*held_out(corpus, "test"), strict=True))
            scores = score(translate(sources), references)
            measured[name][corpus] = {"bleu": round(scores.bleu, 1), "chrf": round(scores.chrf, 1)}
            print(f"{name} on {corpus}\n{scores}", flush=True)
    earlier = results.load("quality")["scores"] if (RESULTS / "quality.json").exists() else {}
    save("quality", {"scores": earlier | measured, "signature": scores.bleu_signature})


if __name__ == "__main__":
    main()
