"""The other tools, each run as its users would run it."""

import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

from nmt_env.text.corpus import Corpus
from nmt_env.text.vocabulary import SubwordVocabulary

JOEY = ("torch==2.13.0", "joeynmt==2.3.0", "importlib_metadata", "sentencepiece==0.2.0")
T5, PREFIX = "google-t5/t5-small", "translate English to German: "

# Both sort the lines by length, and decode 32 at a time.
GENERATE = f"""
import sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained("{T5}")
model = transformers.AutoModelForSeq2SeqLM.from_pretrained("{T5}")
lines = sys.stdin.read().splitlines()
order, outputs = sorted(set(lines), key=len), {{}}
for start in range(0, len(order), 32):
    batch = order[start : start + 32]
    inputs = tokenizer(["{PREFIX}" + line for line in batch], padding=True, return_tensors="pt")
    ids = model.generate(**inputs, num_beams=5, early_stopping=True, max_new_tokens=200)
    outputs.update(zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True)))
print("\\n".join(outputs[line] for line in lines))
"""
CTRANSLATE2 = f"""
import os, sys
sys.modules["torch"] = sys.modules["transformers"] = None  # Only its converters need them.
import ctranslate2, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1] + "/tokenizer.json")
threads = int(os.environ["OMP_NUM_THREADS"])
translator = ctranslate2.Translator(
    sys.argv[1], compute_type="float32", inter_threads=threads, intra_threads=1
)
pieces = [tokenizer.encode("{PREFIX}" + line).tokens for line in sys.stdin.read().splitlines()]
for result in translator.translate_batch(pieces, beam_size=5, max_batch_size=32):
    print(tokenizer.decode([tokenizer.token_to_id(piece) for piece in result.hypotheses[0]]))
"""


def joey_python(venv: Path) -> Path:
    """Joey NMT pins an old SentencePiece, so it gets a venv of its own."""
    python = venv.resolve() / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *JOEY], check=True)
    return python


def joey_tokens_per_second(
    python: Path, folder: Path, corpus: Corpus, vocabulary: SubwordVocabulary, architecture: str
) -> tuple[float, int]:
    """Joey NMT's logged training speed after a warm-up, and its number of parameters.

    It gets the same subwords, already split, and a network of about our size.
    """
    for split, pairs in [("train", corpus.train), ("dev", corpus.dev[:10])]:
        for code, texts in zip(("src", "trg"), zip(*pairs, strict=True), strict=True):
            lines = [" ".join(vocabulary.pieces(ids[:-1])) for ids in vocabulary.encode(texts)]
            (folder / f"{split}.{code}").write_text("\n".join(lines) + "\n", "utf-8")
    (folder / "pieces").write_text(
        "\n".join(vocabulary.pieces(list(range(4, vocabulary.size)))), "utf-8"
    )
    if architecture == "recurrent":
        shared = {"type": "recurrent", "rnn_type": "lstm", "hidden_size": 256, "dropout": 0.2}
        shared |= {"embeddings": {"embedding_dim": 256}, "num_layers": 2}
        encoder = {**shared, "hidden_size": 192, "bidirectional": True}
        decoder = {**shared, "attention": "luong", "input_feeding": False}
    else:
        encoder = {"type": "transformer", "hidden_size": 192, "ff_size": 384, "num_layers": 4}
        encoder |= {"embeddings": {"embedding_dim": 192, "scale": True}, "num_heads": 4}
        encoder = decoder = {**encoder, "dropout": 0.2, "layer_norm": "pre"}
    side = {"level": "word", "voc_file": str(folder / "pieces"), "max_length": 256}
    config = {
        "name": "speed",
        "joeynmt_version": "2.3.0",
        "model_dir": str(folder / architecture),
        "use_cuda": False,
        "data": {"train": str(folder / "train"), "dev": str(folder / "dev")}
        | {code: {"lang": code, **side} for code in ("src", "trg")},
        "testing": {"beam_size": 1, "max_output_length": 5, "eval_metrics": ["bleu"]},
        "training": {"batch_size": 64, "updates": 40, "logging_freq": 10, "overwrite": True}
        | {"label_smoothing": 0.1, "learning_rate": 1e-3, "early_stopping_metric": "loss"}
        | {"scheduling": "exponential"},
        "model": {
            "tied_embeddings": True,
            "tied_softmax": True,
            "encoder": encoder,
            "decoder": decoder,
        },
    }
    (folder / "joey.yaml").write_text(json.dumps(config))
    command = [python, "-m", "joeynmt", "train", folder / "joey.yaml", "--skip-test"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr[-2000:])
    speeds = re.findall(r"Tokens per Sec: +(\d+)", result.stderr)[1:]
    return statistics.mean(map(float, speeds)), int(
        re.findall(r"Total params: (\d+)", result.stderr)[0]
    )
