"""The translation task: its sentences, actions and reward, with no episode in progress."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nmt_env.rewards.features import TextFunction, call_checked
from nmt_env.rewards.folder import BUILT_IN, load_reward
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.errors import InputError, require_choice
from nmt_env.toolkit.models.folder import load_network
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.text.corpus import SYNTHETIC, Corpus, format_pair, load_corpus
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.metrics import sentence_scores, tokenizer_for
from nmt_env.toolkit.text.vocabulary import Tokens

logger = logging.getLogger(__name__)

METRICS = ("bleu", "chrf")


class Sentence(NamedTuple):
    source: str
    tokens: Tokens
    reference: str | None = None


class Task:
    """The options of `gym.make`, `gym.make_vec` and `make_sb3_env`.

    Args:
        reward: a reward folder, any other MODEL (which pays its log-probability), a
            `LearnedReward`, "bleu", "chrf", or a function from sources and translations to scores.
        data: what `load_corpus` reads, or a `Corpus`. By default the built-in synthetic corpus.
        pair: the languages, such as "en-de". By default those of the models.
        vocabulary: the MODEL whose tokens are the actions. By default the reward's.
        split: where sources are drawn from. By default `mono` if the corpus has it and the
            reward needs no reference, else `train`.
        max_length: the most tokens in a source, and the most actions in an episode.
        features: the user's own features that the reward was learned with.
    """

    def __init__(
        self,
        reward: str | Path | LearnedReward | TextFunction | None = None,
        data: str | Path | Corpus | None = None,
        pair: str | None = None,
        vocabulary: str | Path | None = None,
        split: str | None = None,
        max_length: int = 256,
        features: Mapping[str, TextFunction] | None = None,
    ) -> None:
        if data is not None and pair is not None and not isinstance(data, Corpus):
            data = load_corpus(data, pair)  # Bad text is refused before any model loads.
        if isinstance(data, Corpus):
            pair = pair or data.pair
        reward = BUILT_IN if reward is None else reward
        if isinstance(reward, str | Path) and reward not in METRICS:
            reward = load_reward(reward, pair, features)
        self.reward: str | LearnedReward | TextFunction = reward  # type: ignore[assignment]
        self.model: str | Path | None
        if vocabulary is None and isinstance(reward, LearnedReward):
            network, self.model = reward.network, reward.folder
        elif vocabulary is None and isinstance(data, Corpus) and data.name != SYNTHETIC:
            raise InputError("this reward has no vocabulary: pass vocabulary=MODEL for the actions")
        else:
            if pair is None and isinstance(reward, LearnedReward):
                pair = format_pair(reward.network.languages)
            model = Path(vocabulary or BUILT_IN)
            network = load_network(vocabulary or BUILT_IN, pair)
            self.model = model.resolve() if model.exists() else vocabulary
        self.vocabulary, self.pair = network.vocabulary, format_pair(network.languages)
        if not 2 <= max_length < self.vocabulary.max_tokens:
            raise InputError(f"max_length must be from 2 to {self.vocabulary.max_tokens - 1}")
        self.max_length, self._tokenize = max_length, tokenizer_for(network.languages[1])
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

    @property
    def needs_references(self) -> bool:
        return self.reward in METRICS

    @property
    def dense_reward(self) -> LearnedReward | None:
        """The reward if it pays every step, which needs its tokens to be the actions."""
        reward = self.reward
        if not isinstance(reward, LearnedReward):
            return None
        return reward if reward.vocabulary.fingerprint == self.vocabulary.fingerprint else None

    def step_scorer(self) -> Scorer | None:
        """The reward of every action in a state, short of `ending`. None if there is none."""
        return self.dense_reward.scorer() if self.dense_reward else None

    def sentence(self, source: str, reference: str | None = None) -> Sentence:
        if reference is None and self.needs_references:
            raise InputError(f"the {self.reward} reward needs a reference for each source")
        (tokens,) = self.vocabulary.encode([source], source=True)
        if len(tokens) > self.max_length:
            raise InputError(
                f"the source has {len(tokens)} tokens; max_length is {self.max_length}"
            )
        return Sentence(clean(source), tokens, reference and clean(reference))

    def ending(self, sentences: Sequence[Sentence], paths: Sequence[Tokens]) -> list[float]:
        """What is paid on the finished text: all of the reward, unless it pays every step."""
        sources, texts = [sentence.source for sentence in sentences], self.vocabulary.decode(paths)
        if self.dense_reward:
            return self.dense_reward.ending(sources, texts).tolist()
        if isinstance(self.reward, LearnedReward):
            return self.reward.score(sources, texts)
        if isinstance(self.reward, str):
            references = [sentence.reference or "" for sentence in sentences]
            return sentence_scores(self.reward, texts, references, self._tokenize)
        return call_checked("the reward function", self.reward, sources, texts).tolist()

    def score_episodes(
        self, sentences: Sequence[Sentence], paths: Sequence[Tokens]
    ) -> list[list[float]]:
        """What stepping would pay for each action of whole episodes, in one call."""
        if self.dense_reward is None:
            endings = zip(paths, self.ending(sentences, paths), strict=True)
            return [[0.0] * (len(path) - 1) + [end] for path, end in endings]
        eos = self.vocabulary.eos
        ended = [path if path[-1] == eos else [*path, eos] for path in paths]
        rewards = self.dense_reward.step_rewards(
            [sentence.source for sentence in sentences], [s.tokens for s in sentences], ended
        )
        # An episode that the length cap cut off is also paid for the end token.
        cuts = [len(path) - 1 for path in paths]
        return [[*row[:cut], sum(row[cut:])] for row, cut in zip(rewards, cuts, strict=True)]

    def set_weights(self, weights: Mapping[str, float]) -> None:
        """Pay with new sentence-level weights. The reward's folder does not change."""
        if not isinstance(self.reward, LearnedReward):
            raise InputError("only a learned reward has weights")
        self.reward = self.reward.with_weights(weights)

    def _usable_rows(self, corpus: Corpus, split: str | None) -> list[tuple[str, str | None]]:
        splits: dict[str, Sequence[tuple[str, str | None]]] = {
            "train": corpus.train,
            "dev": corpus.dev,
            **corpus.tests,
        }
        if corpus.mono and not self.needs_references:
            splits["mono"] = [(source, None) for source in corpus.mono]
        split = split or ("mono" if "mono" in splits else "train")
        require_choice("split", split, splits)

        def fits(source: str) -> bool:  # A token is at least a byte, so few lines need encoding.
            if len(source.encode()) + 32 <= self.max_length:
                return True
            return len(self.vocabulary.encode([source], source=True)[0]) <= self.max_length

        rows = [row for row in splits[split] if fits(row[0])]
        if skipped := len(splits[split]) - len(rows):
            logger.warning("%s: skipped %d sources over %d tokens", split, skipped, self.max_length)
        return rows
