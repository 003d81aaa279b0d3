"""Train a chat model to translate, with LoRA and TRL's GRPO, against a learned reward.

Needs the `trl` extra, and no references. Copy this file and change it.
"""

from argparse import ArgumentParser

import torch
from datasets import Dataset
from langcodes import Language
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from nmt_env import load_reward, trl_reward
from nmt_env.toolkit.models.hardware import default_device, fast_dtype
from nmt_env.toolkit.text.lines import read_lines

parser = ArgumentParser(description=__doc__)
parser.add_argument("model", help="a chat model's Hugging Face name or folder")
parser.add_argument("reward", help="a reward folder")
parser.add_argument("sources", help="a file of untranslated text, one sentence a line")
parser.add_argument("out", help="the folder for the LoRA adapter")
parser.add_argument("--steps", type=int, default=200, help="updates, each on 2 sources x 8 samples")
parser.add_argument("--max-tokens", type=int, default=128, help="of a translation")
parser.add_argument("--learning-rate", type=float, default=2e-4)
parser.add_argument("--dev-lines", type=int, default=48, help="sources kept back to report on")
args = parser.parse_args()

reward, device = load_reward(args.reward), default_device()
given, wanted = (Language.get(code).display_name() for code in reward.languages)
request = f"Translate from {given} into {wanted}. Write only the translation.\n\n"
dataset = Dataset.from_list(
    [
        {"prompt": [{"role": "user", "content": request + source}], "source": source}
        for source in filter(None, read_lines(args.sources))
    ]
).train_test_split(args.dev_lines, seed=0)
config = GRPOConfig(
    args.out,
    max_steps=args.steps,
    learning_rate=args.learning_rate,
    per_device_train_batch_size=16,
    num_generations=8,
    max_completion_length=args.max_tokens,
    per_device_eval_batch_size=16,
    num_generations_eval=1,
    temperature=0.7,
    beta=0.02,  # of the KL term to the model as it was given
    activation_checkpointing=False,
    use_cpu=device.type == "cpu",
    bf16=fast_dtype(device) == torch.bfloat16,  # TRL would emulate it, a hundred times slower.
    logging_steps=5,
    save_strategy="no",
    report_to="none",
)
trainer = GRPOTrainer(
    args.model,
    reward_funcs=trl_reward(reward),
    args=config,
    train_dataset=dataset["train"],
    eval_dataset=dataset["test"],
    peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
)
before = trainer.evaluate()["eval_reward"]
trainer.train()
trainer.save_model()
after = trainer.evaluate()["eval_reward"]
print(f"Mean reward of samples for {args.dev_lines} unseen sources: {before:.2f}, then {after:.2f}")
