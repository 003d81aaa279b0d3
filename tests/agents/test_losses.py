import pytest
import torch

from agents import losses

MASK = torch.arange(4) < torch.tensor([[[4], [1], [2]]])


def test_leave_one_out_subtracts_the_mean_of_the_others():
    assert losses.leave_one_out(torch.tensor([[1.0, 2.0, 6.0]])).tolist() == [[-3, -1.5, 4.5]]


@pytest.mark.parametrize("baseline", [losses.leave_one_out, losses.group_normalised])
@pytest.mark.parametrize("count", [1, 4])
def test_equal_rewards_give_no_advantage(baseline, count):
    assert not baseline(torch.full((2, count), -7.0)).any()


def test_advantages_follow_the_backward_recursion():
    rewards, values = torch.randn(1, 3, 4) * MASK, torch.randn(1, 3, 4)
    advantages = losses.generalised_advantages(rewards, values, MASK, 0.8)
    for k, length in enumerate([4, 1, 2]):
        later, next_value = 0.0, 0.0
        for t in reversed(range(length)):
            later = rewards[0, k, t] + next_value - values[0, k, t] + 0.8 * later
            next_value = values[0, k, t]
            torch.testing.assert_close(advantages[0, k, t], later)
    assert not advantages[~MASK].any()


def test_ppo_is_the_policy_gradient_until_it_clips():
    log_probs, advantages = torch.randn(1, 3, 4, requires_grad=True), torch.rand(1, 3, 4) * MASK

    def gradient(loss):
        return torch.autograd.grad(loss, log_probs)[0]

    plain = gradient(losses.policy_gradient(log_probs, advantages))
    torch.testing.assert_close(
        gradient(losses.clipped_surrogate(log_probs, log_probs, advantages, MASK, 0.2)), plain
    )
    assert not gradient(
        losses.clipped_surrogate(log_probs, log_probs - 1, advantages, MASK, 0.2)
    ).any()


def test_risk_over_all_paths_is_the_expected_reward_and_ignores_repeats():
    log_probs, returns = torch.tensor([[0.25, 0.75, 0.75]]).log(), torch.tensor([[4.0, 8.0, 8.0]])
    risk = losses.expected_risk(log_probs, returns, torch.tensor([[True, True, False]]), 1.0)
    assert risk.item() == pytest.approx(-7)
