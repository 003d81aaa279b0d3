"""The other tools, each run as its users would run it."""

import subprocess
import sys
from pathlib import Path

PACKAGES = {
    "joey": ("torch==2.16.0", "joeynmt==2.3.0", "importlib_metadata", "sentencepiece==0.2.0"),
    "0.3.0": ("torch==2.16.0", f"git+file://{Path(__file__).resolve().parents[1]}@c4643aa"),
    "sentence-transformers": ("torch==2.16.0", "sentence-transformers"),
    "ctranslate2": ("ctranslate2==4.9.6", "tokenizers==0.23.3"),
}
T5, PREFIX = "google-t5/t5-small", "translate English to German: "

SENTENCE_TRANSFORMERS = """
import sys, sentence_transformers
model = sentence_transformers.SentenceTransformer(sys.argv[1])
x, y = (model.encode(open(name, encoding="utf-8").read().splitlines()) for name in sys.argv[2:])
print(*model.similarity_pairwise(x, y).tolist(), sep="\\n")
"""
# It sorts the lines by length, and decodes 32 at a time.
CTRANSLATE2 = f"""
import os, sys
import ctranslate2, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1] + "/tokenizer.json")
threads = int(os.environ["OMP_NUM_THREADS"])
translator = ctranslate2.Translator(
    sys.argv[1], compute_type=sys.argv[2], inter_threads=threads, intra_threads=1
)
pieces = [tokenizer.encode("{PREFIX}" + line).tokens for line in sys.stdin.read().splitlines()]
for result in translator.translate_batch(pieces, beam_size=5, max_batch_size=32):
    print(tokenizer.decode([tokenizer.token_to_id(piece) for piece in result.hypotheses[0]]))
"""
# Reads a table of pairs, trains for one pass at the given rate, and saves. The embeddings are
# frozen, batches are of like length, and AdamW is fused.
FINE_TUNE = f"""
import sys, transformers
table, rate, out = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained("{T5}")
model = transformers.AutoModelForSeq2SeqLM.from_pretrained("{T5}")
model.shared.weight.requires_grad_(False)
pairs = [line.rstrip("\\n").split("\\t") for line in open(table, encoding="utf-8")]
settings = transformers.Seq2SeqTrainingArguments(
    out, num_train_epochs=1, learning_rate=float(rate), per_device_train_batch_size=16,
    train_sampling_strategy="group_by_length", optim="adamw_torch_fused", save_strategy="no",
)
transformers.Seq2SeqTrainer(
    model, settings, transformers.DataCollatorForSeq2Seq(tokenizer, model),
    [tokenizer("{PREFIX}" + x, text_target=y) for x, y in pairs],
).train()
model.save_pretrained(out)
tokenizer.save_pretrained(out)
"""
# Each prints tokens for each second, on the built-in reward, with one pass over each rollout.
_RL = """
import time, gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from agents import AgentConfig, SentencePPO, TranslationPolicy
from nmt_env import make_sb3_env
stock = dict(n_steps=32, n_epochs=1, gamma=1.0, learning_rate=1e-5, seed=0)
model = {}
before, started = model.learn(4000).num_timesteps, time.process_time()
model.learn({}, reset_num_timesteps=False)
print((model.num_timesteps - before) / (time.process_time() - started))
"""
STOCK_PPO = _RL.format("PPO(TranslationPolicy, make_sb3_env(64), batch_size=512, **stock)", 20_000)
DUMMY_PPO = _RL.format(
    "PPO(TranslationPolicy, DummyVecEnv([lambda: gymnasium.make('Translate-v0')] * 16),"
    " batch_size=256, **stock)",
    4000,
)
SENTENCE_PPO = _RL.format(
    "SentencePPO(TranslationPolicy, make_sb3_env(), AgentConfig("
    "update_epochs=1, kl=0.0, learning_rate=1e-5, batch_size=64), seed=0)",
    100_000,
)


def python_of(peer: str, folder: Path) -> Path:
    """The interpreter of a peer's own venv in `folder`, installed on first use."""
    venv = folder.resolve() / peer
    python, marker = venv / "bin" / "python", venv / "installed"
    if not marker.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[peer]], check=True)
        marker.touch()
    return python
