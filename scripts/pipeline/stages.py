"""Training a translator or an agent, from folders to a folder. Commands and `run` share them."""

import gc
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agents.config import AgentConfig, TrainingConfig
from agents.training import resolve, train_agent
from irl.refitting import Refitter
from nmt_env import make_sb3_env
from nmt_env.rewards.folder import is_reward_folder, load_reward
from nmt_env.rewards.simple import METRICS
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import BuiltinNetwork
from nmt_env.toolkit.models.folder import fingerprint, load_network, save_network, write_json
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.config import PretrainConfig
from nmt_env.toolkit.training.pretraining import (
    new_network,
    pretrain,
    resolve_for,
    tune_length_penalty,
)

from ..options import import_function, read_features
from .folder import Stage

REFITTED = "refitted_weights.json"


@dataclass(frozen=True)
class Output:
    folder: Path
    overwrite: bool = False
    tensorboard: Path | None = None  # by default inside the folder
    name: str | None = None  # of its logs, if not the stage's own
    row: int = 0  # of the progress bar

    def part(self, name: str, row: int = 0) -> Output:
        """A stage of a run: it has a sub-folder, and logs beside the others."""
        return Output(self.folder / name, False, self.folder / "tensorboard", name, row)

    def stage(self, corpus: Corpus, inputs: dict[str, str | None], **settings: Any) -> Stage:
        """`inputs` are the MODELs that the stage reads."""
        for name in filter(None, inputs.values()):
            if Path(name).resolve().is_relative_to(self.folder.resolve()):
                raise InputError(f"the output folder must not hold its own input, {name}")
        gc.collect()  # An earlier stage's networks are large, and may sit in cycles.
        ranks.join()
        models = {key: name and fingerprint(name) for key, name in inputs.items()}
        described = {"pair": corpus.pair, "data": corpus.checksums(), **models, **settings}
        return Stage(self.folder, described, overwrite=self.overwrite, tensorboard=self.tensorboard)


def pretrain_stage(
    corpus: Corpus,
    config: PretrainConfig,
    out: Output,
    model: str | None = None,
    vocabulary: str | None = None,
) -> dict[str, Any]:
    if model:
        network = load_network(model, corpus.pair)
    elif vocabulary:
        owner = load_network(vocabulary, corpus.pair)
        if not isinstance(owner, BuiltinNetwork):
            raise InputError("--vocabulary takes a folder that `pretrain` wrote")
        network = new_network(corpus, config, owner.vocabulary)
    else:
        network = new_network(corpus, config)
    config = resolve_for(network, corpus, config)
    with out.stage(
        corpus, {"model": model, "vocabulary": vocabulary}, pretraining=asdict(config)
    ) as stage:
        if stage.results is not None:
            return stage.results
        workspace = stage.workspace(out.name or "pretraining", out.row)
        best = pretrain(network, corpus, config, workspace, judge_start=bool(model))
        ranks.from_writer(lambda: save_network(network, out.folder))
        return stage.finish({"history": best.history, "best_step": best.step})


def agent_stage(
    corpus: Corpus,
    config: TrainingConfig,
    agent: AgentConfig,
    out: Output,
    model: str,
    reward: str,
    features: Sequence[str] = (),
) -> dict[str, Any]:
    """`reward` is a MODEL, a metric's name, or MODULE:FUNCTION."""
    paid: Any = reward
    refit = None
    if ":" in reward and not Path(reward).exists():
        paid = import_function(reward)
    elif reward not in METRICS:
        paid = load_reward(reward, corpus.pair, read_features(list(features)))
    env = make_sb3_env(64, reward=paid, data=corpus, vocabulary=model, seed=config.seed)
    config, agent = resolve(env, corpus, config, agent)
    settings = {"training": asdict(config), "agent": asdict(agent), "features": features}
    with out.stage(corpus, {"model": model, "reward": reward}, **settings) as stage:
        if stage.results is not None:
            return stage.results
        if config.refits and corpus.held_out and is_reward_folder(reward):
            task = env.get_attr("task")[0]
            sources = task.vocabulary.encode([pair.source for pair in corpus.held_out], source=True)
            pairs = [
                p
                for p, s in zip(corpus.held_out, sources, strict=True)
                if len(s) <= task.max_length
            ]
            refitter = Refitter(paid, pairs, config.seed)
            refit = (refitter, refitter.pairs)
        workspace = stage.workspace(out.name or "policy")
        trained = train_agent(env, corpus, config, agent, refit=refit, workspace=workspace)

        def save() -> None:
            network = trained.network
            if not config.keep_last:
                network.length_penalty = tune_length_penalty(network, corpus.dev)
            if refit:
                write_json(out.folder / REFITTED, trained.weights)
            save_network(network, out.folder)

        ranks.from_writer(save)
        best = trained.best
        return stage.finish(
            {
                "history": best.history,
                "best_step": best.step,
                "stopped_early": trained.stopped_early,
                "verdict": trained.verdict,
            }
        )


def show(text: str) -> None:
    """Print a result, once however many processes there are."""
    if ranks.is_writer():
        print(text)
    ranks.leave()
