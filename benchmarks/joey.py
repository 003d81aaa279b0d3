"""Joey NMT, with our subwords and a network of about our size."""

import json
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import Finished, command
from nmt_env.toolkit.text.corpus import Corpus, sides
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary

BATCH_SIZES = (32, 64, 128)
VALIDATION_SENTENCES = 14_400  # trained on between two looks at dev


class Joey:
    def __init__(self, python: Path, folder: Path, corpus: Corpus, vocabulary: SubwordVocabulary):
        self._python, self._folder = python, folder
        for split, pairs in [("train", corpus.train), ("dev", corpus.dev)]:
            for code, lines in zip(("src", "trg"), sides(pairs), strict=True):
                (folder / f"{split}.{code}").write_text("\n".join(lines) + "\n", "utf-8")
        vocabulary.save(folder)
        pieces = vocabulary.pieces(list(range(4, vocabulary.size)))
        (folder / "pieces").write_text("\n".join(pieces), "utf-8")

    def tokens_per_second(self, architecture: str) -> tuple[float, int]:
        """Its logged speed after a warm-up at its best batch size, and its number of parameters."""
        speeds = []
        for size in BATCH_SIZES:
            settings = {"updates": 1536 // size, "logging_freq": 384 // size, "batch_size": size}
            settings["validation_freq"] = 10 * settings["updates"]
            with self._train(architecture, settings) as process:
                log = "".join(process.stderr or ())
            if process.returncode:
                raise RuntimeError(log[-2000:])
            logged = re.findall(r"Tokens per Sec: +(\d+)", log)[1:]
            speeds.append(statistics.mean(map(float, logged)))
        return max(speeds), int(re.findall(r"Total params: (\d+)", log)[0])

    def time_to_bleu(self, target: float, limit: float) -> tuple[float, float]:
        """Seconds of training, its decoding of dev left out, and the best greedy dev BLEU.

        It stops at the first evaluation that reaches `target` or is past `limit` seconds.
        """
        settings = {"batch_size": 64, "epochs": 100, "validation_freq": VALIDATION_SENTENCES // 64}
        settings["logging_freq"] = settings["validation_freq"]
        started, seconds, best, log = time.perf_counter(), 0.0, 0.0, ""
        with self._train("recurrent", settings) as process:
            for line in process.stderr or ():
                log += line
                if found := re.search(r"Generation took ([\d.]+)", line):
                    started += float(found[1])
                if found := re.search(r"Evaluation result.*bleu: +([\d.]+)", line):
                    seconds, best = time.perf_counter() - started, max(best, float(found[1]))
                if "Example #0" in line and (best >= target or seconds > limit):  # It has saved.
                    process.kill()
                    return seconds, best
        raise RuntimeError(log[-2000:])

    def translate(self, lines: list[str], batch_size: int) -> Finished:
        """With the model that `time_to_bleu` left, and a beam of 5."""
        path = self._folder / "joey.yaml"
        config = json.loads(path.read_text())
        config["testing"] |= {"beam_size": 5, "beam_alpha": 1.0, "batch_size": batch_size}
        path.write_text(json.dumps(config))
        text = "\n".join(lines)
        return command("-m", "joeynmt", "translate", path, text=text, python=self._python)

    def _train(self, architecture: str, settings: dict[str, Any]) -> subprocess.Popen[str]:
        folder = self._folder
        side = {"level": "bpe", "voc_file": str(folder / "pieces"), "max_length": 256}
        side |= {"tokenizer_type": "sentencepiece"}
        side |= {"tokenizer_cfg": {"model_file": str(folder / SubwordVocabulary.FILE)}}
        config = {
            "name": "speed",
            "joeynmt_version": "2.3.0",
            "model_dir": str(folder / "model"),
            "use_cuda": False,
            "data": {"train": str(folder / "train"), "dev": str(folder / "dev")}
            | {code: {"lang": code, **side} for code in ("src", "trg")},
            "testing": {"beam_size": 1, "max_output_length": 80, "eval_metrics": ["bleu"]},
            "training": {"overwrite": True, "label_smoothing": 0.1, "learning_rate": 2e-3}
            | {"early_stopping_metric": "bleu", "scheduling": "exponential"}
            | {"decrease_factor": 0.8, "clip_grad_norm": 1.0}
            | {"normalization": "tokens", "adam_betas": [0.9, 0.98], **settings},
            "model": {"tied_embeddings": True, "tied_softmax": True, **_network(architecture)},
        }
        (folder / "joey.yaml").write_text(json.dumps(config))
        arguments = [self._python, "-m", "joeynmt", "train", folder / "joey.yaml", "--skip-test"]
        return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)


def _network(architecture: str) -> dict[str, Any]:
    if architecture == "recurrent":
        shared = {"type": "recurrent", "rnn_type": "lstm", "hidden_size": 256, "dropout": 0.2}
        shared |= {"embeddings": {"embedding_dim": 256, "scale": True}, "num_layers": 2}
        return {
            "encoder": {**shared, "hidden_size": 192, "bidirectional": True},
            "decoder": {**shared, "attention": "luong", "input_feeding": False},
        }
    shared = {"type": "transformer", "hidden_size": 192, "ff_size": 384, "num_layers": 4}
    shared |= {"embeddings": {"embedding_dim": 192, "scale": True}, "num_heads": 4}
    shared |= {"dropout": 0.2, "layer_norm": "pre"}
    return {"encoder": shared, "decoder": shared}
