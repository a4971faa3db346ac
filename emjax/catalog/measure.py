"""Every metric of a language in a file."""

import json
import math
from dataclasses import dataclass

import numpy as np

from emjax import metrics
from emjax.readers.languages import Corpus, read_language
from emjax.readers.text import plain
from emjax.settings import Settings, choice, setting
from emjax.terminal import count, render, say


@dataclass(frozen=True, kw_only=True)
class Measure(Settings):
    json: bool = setting(False, "Print one JSON object, with null for what is undefined.")
    eos: str = setting("", "A symbol that ends a message. It and what follows are dropped.")
    meaning_distance: str = choice("hamming cosine", "TopSim's distance between meanings.")
    message_distance: str = choice("edit hamming", "TopSim's distance between messages.")
    topsim_rows: int = setting(
        20_000,
        "The most rows in TopSim, whose time grows with their square. A longer file is sampled, "
        "always alike. 0 means all.",
    )

    def report(self, path: str) -> str:
        corpus = read_language(path)
        what = f"{len(corpus.meanings[0])} attributes" if corpus.meanings else "no meanings"
        say(f"{path}: {corpus.format}, {count(len(corpus.messages), 'message')}, {what}")
        scores = self.scores(corpus)
        if self.json:
            return json.dumps({name: None if math.isnan(x) else x for name, x in scores.items()})
        rows = [[name, "undefined" if math.isnan(x) else f"{x:.4f}"] for name, x in scores.items()]
        return render(["metric", "value"], rows)

    def scores(self, corpus: Corpus) -> dict[str, float]:
        _, meanings, messages = corpus
        if end := plain(self.eos.strip()):
            if not any(end in message for message in messages):
                say(f"--eos={end} is in no message.")
            messages = [m[: m.index(end)] if end in m else m for m in messages]
        scores = {}
        if meanings:
            sample = np.arange(len(messages))
            if 0 < self.topsim_rows < len(messages):
                say(f"TopSim is taken on a sample of {self.topsim_rows:,} rows (--topsim_rows).")
                sample = np.random.RandomState(0).permutation(sample)[: self.topsim_rows]
            scores["topsim"] = metrics.topsim(
                [meanings[i] for i in sample],
                [messages[i] for i in sample],
                self.meaning_distance,
                self.message_distance,
            )
            for metric in (metrics.posdis, metrics.bosdis):
                scores[metric.__name__] = metric(meanings, messages)
        return scores | {
            "message_entropy": metrics.message_entropy(messages),
            "uniqueness": metrics.uniqueness(messages),
        }
