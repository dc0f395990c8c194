"""A stand-in for the model that OASIS downloads to rank the Twitter feed."""

import json
import struct
from pathlib import Path

NOTE = "The feed recommender is a generated one-layer BERT, so feed order means nothing."
_REPOSITORY = "models--Twitter--twhin-bert-base"
_REVISION = "0" * 40
_WIDTH = 8


def install_recommender(hub_home: Path) -> None:
    """Writes it into a private model cache."""
    repository = hub_home / "hub" / _REPOSITORY
    snapshot = repository / "snapshots" / _REVISION
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(_REVISION)
    words = {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3}
    # Nothing splits a post, so each is one unknown word, and ranking costs next to nothing.
    tokenizer = {
        "added_tokens": [],
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "[UNK]"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
    }
    (snapshot / "tokenizer.json").write_text(json.dumps(tokenizer))
    loading = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}
    (snapshot / "tokenizer_config.json").write_text(json.dumps(loading))
    config = {
        "model_type": "bert",
        "vocab_size": len(words),
        "hidden_size": _WIDTH,
        "intermediate_size": _WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    (snapshot / "config.json").write_text(json.dumps(config))
    # One tensor is enough: transformers initialises the weights that a file lacks.
    bias = {"dtype": "F32", "shape": [_WIDTH], "data_offsets": [0, 4 * _WIDTH]}
    header = json.dumps({"__metadata__": {"format": "pt"}, "pooler.dense.bias": bias}).encode()
    weights = struct.pack("<Q", len(header)) + header + bytes(4 * _WIDTH)
    (snapshot / "model.safetensors").write_bytes(weights)
