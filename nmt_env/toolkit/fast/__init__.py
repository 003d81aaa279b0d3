"""Quicker routes to what plain code computes. Each is tested against its plain twin.

| fast path | plain twin | the twin is used |
|---|---|---|
| `kernels.linear` | `F.linear` | off x86 CPUs, or if torch's private oneDNN operators fail |
| `kernels.attend`, `kernels.dropout` | torch's own | off the CPU |
| `lstm.one_step` | `nn.LSTM` | off the CPU, with gradients, or for several steps |
| `log_probs.ChosenLogProbs` | `Network.log_probs`, indexed | by a `Scorer` with no shortcut |
| `hf_decoders` | `HuggingFaceNetwork` | if the two disagree when a model is loaded |
"""
