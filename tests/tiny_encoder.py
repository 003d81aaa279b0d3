"""A random BERT, saved as Hugging Face saves one. Its tokens are letters and whole words."""

import string

import torch
from transformers import BertConfig, BertModel, BertTokenizer

POSITIONS = 40


def save_tiny_encoder(folder, words=(), seed=0):
    letters = [*string.ascii_letters, *string.digits, *"äöüßÄÖÜ"]
    pieces = [*letters, *(f"##{letter}" for letter in letters), *string.punctuation, *"猫が寝る"]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces, *words])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=POSITIONS,
        initializer_range=0.1,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = BertModel(config)
    model.embeddings.position_embeddings.weight.data *= 0.2  # A word is much the same anywhere.
    model.save_pretrained(folder)
    return folder
