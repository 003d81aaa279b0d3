"""Features: functions of finished texts, paid on the last step. Importing this imports no torch.

A new feature is a subclass of `Feature` in a file of its own, and one line in `KINDS`.
"""

from importlib import import_module
from typing import Any

from nmt_env.rewards.features.function import TextFunction as TextFunction
from nmt_env.rewards.features.function import call_checked as call_checked

# Each file here, and its class. The judges are networks that `learn_reward` can train.
JUDGES = {"adequacy": "Adequacy", "right_to_left": "RightToLeft"}
KINDS = {
    **JUDGES,
    "encoder": "EncoderFeature",
    "function": "Function",
    "guards": "Guards",
    "lexicon": "Lexicon",
    "original": "Original",
    "wording": "Wording",
}


def feature_class(kind: str) -> Any:
    name = KINDS[kind]
    return getattr(import_module(f"{__name__}.{kind}"), name)
