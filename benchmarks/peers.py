"""The other tools, each run as its users would run it."""

import subprocess
import sys
from pathlib import Path

PACKAGES = {
    "joey": ("torch==2.13.0", "joeynmt==2.3.0", "importlib_metadata", "sentencepiece==0.2.0"),
    "transformers": ("torch==2.13.0", "transformers==5.27.1"),
    "ctranslate2": ("ctranslate2==4.9.5", "tokenizers==0.23.3"),
}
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


def python_of(peer: str, folder: Path) -> Path:
    """The interpreter of a peer's own venv in `folder`, installed on first use."""
    venv = folder.resolve() / peer
    python, marker = venv / "bin" / "python", venv / "installed"
    if not marker.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[peer]], check=True)
        marker.touch()
    return python
