"""Random translators of each Hugging Face family, saved as Transformers saves them."""

import io
import json

import sentencepiece
import torch
import transformers

BART = {
    **{
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 32)]
    },
    **{"d_model": 16, "max_position_embeddings": 300, "scale_embedding": True, "init_std": 0.1},
}
T5 = {
    "d_model": 16,
    "d_kv": 8,
    "d_ff": 32,
    "num_layers": 2,
    "num_heads": 2,
    "decoder_start_token_id": 0,
}


def build(family, folder, texts, tags=()):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=proto,
        vocab_size=150,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    pieces = [(model.id_to_piece(i), model.get_score(i)) for i in range(3, model.get_piece_size())]
    pieces += [(tag, 0.0) for tag in tags]
    spm, table = folder / "pieces.spm", folder / "table.json"
    spm.write_bytes(proto.getvalue())
    fairseq = [(name, 0.0) for name in ("<s>", "<pad>", "</s>", "<unk>")] + pieces
    if family in ("t5", "flan"):
        tokenizer = transformers.T5Tokenizer(
            vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *pieces], extra_ids=0
        )
        gated = (
            {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
            if family == "flan"
            else {}
        )
        return tokenizer, transformers.T5Config(vocab_size=len(tokenizer) + 3, **T5, **gated)
    if family == "marian":
        table.write_text(
            json.dumps(
                {name: i for i, name in enumerate(["</s>", "<unk>", *dict(pieces), "<pad>"])}
            )
        )
        tokenizer = transformers.MarianTokenizer(str(spm), str(spm), str(table))
        ids = {
            "pad_token_id": len(tokenizer) - 1,
            "decoder_start_token_id": len(tokenizer) - 1,
            "eos_token_id": 0,
        }
        return tokenizer, transformers.MarianConfig(vocab_size=len(tokenizer), **ids, **BART)
    if family == "m2m100":
        table.write_text(json.dumps({name: i for i, (name, _) in enumerate(fairseq)}))
        tokenizer = transformers.M2M100Tokenizer(str(table), str(spm))
        tokenizer.add_tokens(list(tokenizer.lang_token_to_id), special_tokens=True)
    elif family == "nllb":
        table = {
            name: i
            for i, (name, _) in enumerate([*fairseq, ("▁", 0)])
            if name != "▁" or i < len(fairseq)
        }
        tokenizer = transformers.NllbTokenizer(vocab=table, merges=[])
    else:
        kind = transformers.MBart50Tokenizer if family == "mbart50" else transformers.MBartTokenizer
        tokenizer = kind(vocab=fairseq[1:] if family == "mbart50" else fairseq)
    kind = transformers.MBartConfig if "mbart" in family else transformers.M2M100Config
    spare = {"m2m100": 8, "nllb": 2}.get(family, 0)  # as in the published models
    return tokenizer, kind(vocab_size=max(tokenizer.get_vocab().values()) + 1 + spare, **BART)


def save_tiny_translator(family, folder, texts, tags=()):
    tokenizer, config = build(family, folder, texts, tags)
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if family == "flan":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_()
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    return folder / "model"
