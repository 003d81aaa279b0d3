"""The translation task: its sentences, actions and reward, with no episode in progress."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmt_env.rewards.base import Actions, Reward
from nmt_env.rewards.features import TextFunction
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.rewards.simple import as_reward
from nmt_env.toolkit.errors import InputError, require_choice
from nmt_env.toolkit.models.folder import load_network
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.search.decoding import closed, length_cap
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.text.corpus import SYNTHETIC, Corpus, format_pair, load_corpus
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.vocabulary import Tokens

logger = logging.getLogger(__name__)


class Sentence(NamedTuple):
    source: str
    tokens: Tokens
    reference: str | None = None


class Task:
    """The options of `gym.make`, `gym.make_vec` and `make_sb3_env`.

    Args:
        reward: a reward folder, any other MODEL (which pays its log-probability), a `Reward`,
            "bleu", "chrf", or a function from sources and translations to scores.
        data: what `load_corpus` reads, or a `Corpus`. By default the built-in synthetic corpus.
        pair: the languages, such as "en-de". By default those of the models.
        vocabulary: the MODEL whose tokens are the actions. By default the reward's.
        split: where sources are drawn from. By default `mono` if the corpus has it and the
            reward needs no reference, else `train`.
        max_length: the most tokens in a source, and the most actions in any episode.
        features: the user's own features that the reward was learned with.
    """

    def __init__(
        self,
        reward: str | Path | Reward | TextFunction | None = None,
        data: str | Path | Corpus | None = None,
        pair: str | None = None,
        vocabulary: str | Path | None = None,
        split: str | None = None,
        max_length: int = 256,
        features: Mapping[str, TextFunction] | None = None,
    ) -> None:
        if data is not None and pair is not None and not isinstance(data, Corpus):
            data = load_corpus(data, pair)  # Bad text is refused before any model loads.
        name = data.name if isinstance(data, Corpus) else data
        real = name not in (None, SYNTHETIC)
        if reward is None and real:
            raise InputError(
                f"the built-in reward knows only synthetic text: pass reward= for {name}"
            )
        self.reward_name = BUILT_IN if reward is None else reward  # as it was given
        pair = pair or (data.pair if isinstance(data, Corpus) else None)
        self.reward = as_reward(self.reward_name, pair, features)
        actions, self.pair = self.reward.actions, pair or self.reward.pair
        if vocabulary is None and actions is None and real:
            raise InputError("this reward has no vocabulary: pass vocabulary=MODEL for the actions")
        if vocabulary is not None or actions is None:
            model = vocabulary or BUILT_IN
            network, path = load_network(model, self.pair), Path(model)
            actions = Actions(network.vocabulary, path.resolve() if path.exists() else model)
            self.pair = format_pair(network.languages)
            if pair is None and self.reward.needs_references:  # Only now is its language known.
                self.reward = as_reward(self.reward_name, self.pair)
        self.vocabulary, self.model = actions
        if not 2 <= max_length < self.vocabulary.max_tokens:
            raise InputError(f"max_length must be from 2 to {self.vocabulary.max_tokens - 1}")
        self.max_length = max_length
        if not isinstance(data, Corpus) and (data or self.pair in ("en-de", "de-en")):
            data = load_corpus(data, self.pair)
        self._rows = self._usable_rows(data, split) if isinstance(data, Corpus) else []

    def __len__(self) -> int:
        """The number of sentences to draw from."""
        return len(self._rows)

    def __getitem__(self, index: int) -> Sentence:
        return self.sentence(*self._rows[index])

    def source(self, index: int) -> str:
        return self._rows[index][0]

    def sentence(self, source: str, reference: str | None = None) -> Sentence:
        if reference is None and self.reward.needs_references:
            raise InputError("this reward needs a reference for each source")
        (tokens,) = self.vocabulary.encode([source], source=True)
        if len(tokens) > self.max_length:
            raise InputError(
                f"the source has {len(tokens)} tokens; max_length is {self.max_length}"
            )
        return Sentence(clean(source), tokens, reference and clean(reference))

    def cap(self, sentence: Sentence) -> int:
        """The most actions in this sentence's episode."""
        return length_cap(self.vocabulary, sentence.tokens, self.max_length)

    def step_scorer(self) -> Scorer | None:
        """The reward of every action in a state, short of `ending`. None if there is none."""
        return self.reward.step_scorer(self.vocabulary)

    def ending(self, sentences: Sequence[Sentence], paths: Sequence[Tokens]) -> np.ndarray:
        """What is paid on the finished text: all of the reward, unless it pays every step."""
        sources, texts = [sentence.source for sentence in sentences], self.vocabulary.decode(paths)
        if self.step_scorer():
            return self.reward.ending(sources, texts)
        return self.reward.total(sources, texts, [sentence.reference for sentence in sentences])

    def score_episodes(
        self, sentences: Sequence[Sentence], paths: Sequence[Tokens]
    ) -> list[list[float]]:
        """What stepping would pay for each action of whole episodes, in one call."""
        steps = [[0.0] * len(path) for path in paths]
        if scorer := self.step_scorer():
            whole = [closed(path, self.vocabulary.eos) for path in paths]
            steps = score_each_step(scorer, [sentence.tokens for sentence in sentences], whole)
        # The last action is also paid for an end token that the cap stood in for.
        rows = zip(paths, steps, self.ending(sentences, paths).tolist(), strict=True)
        return [[*row[: len(path) - 1], sum(row[len(path) - 1 :]) + end] for path, row, end in rows]

    def set_weights(self, weights: Mapping[str, float]) -> None:
        """Pay with new sentence-level weights. The reward's folder does not change."""
        self.reward = self.reward.with_weights(weights)

    def _usable_rows(self, corpus: Corpus, split: str | None) -> list[tuple[str, str | None]]:
        splits: dict[str, Sequence[tuple[str, str | None]]] = {
            "train": corpus.train,
            "dev": corpus.dev,
            **corpus.tests,
        }
        if corpus.mono and not self.reward.needs_references:
            splits["mono"] = [(source, None) for source in corpus.mono]
        split = split or ("mono" if "mono" in splits else "train")
        require_choice("split", split, splits)

        def fits(source: str) -> bool:  # A token is at least a byte, so few lines need encoding.
            if len(source.encode()) + 32 <= self.max_length:
                return True
            return len(self.vocabulary.encode([source], source=True)[0]) <= self.max_length

        given = [row for row in splits[split] if row[0]]
        rows = [row for row in given if fits(row[0])]
        if skipped := len(given) - len(rows):
            logger.warning("%s: skipped %d sources over %d tokens", split, skipped, self.max_length)
        return rows
