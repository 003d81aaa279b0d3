import pytest
import torch
import torch.nn.functional as F
from nmt_cli.pipeline.folder import Stage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

from nmt_env.toolkit.errors import InputError, TrainingError
from nmt_env.toolkit.models import folder
from nmt_env.toolkit.search.paths import Paths, hidden_states
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.training.checkpoint import Checkpoint
from nmt_env.toolkit.training.examples import BatchStream, training_examples
from nmt_env.toolkit.training.likelihood import pairs_nll
from nmt_env.toolkit.training.logs import Log
from nmt_env.toolkit.training.optimiser import Optimiser, orthogonalise
from tests.toys import tiny_network


def test_the_fused_loss_is_label_smoothed_cross_entropy():
    network, examples = tiny_network(), [([3, 2], [4, 4, 3, 2]), ([4, 3, 2], [2])]
    paths = Paths.of([[target] for _, target in examples], network.device)
    hidden = hidden_states(network, network.start([source for source, _ in examples]), paths)
    logits = F.linear(hidden[paths.mask], *network.output_layer())
    expected = F.cross_entropy(
        logits, paths.actions[paths.mask], label_smoothing=0.1, reduction="sum"
    )
    fused, parameters = pairs_nll(network, examples), list(network.parameters())
    torch.testing.assert_close(fused, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(2 * loss, parameters) for loss in (fused, expected))
    )


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e3])
def test_orthogonalising_evens_the_singular_values(shape, scale):
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(3, *shape), full_matrices=False)
    evened = u.mT @ orthogonalise(u * torch.logspace(0, -2, 8) * scale @ v) @ v.mT
    values = evened.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.58 and values.max() < 1.26
    torch.testing.assert_close(evened, values.diag_embed(), atol=1e-3, rtol=0)
    assert not orthogonalise(torch.zeros(1, *shape)).any()


def test_a_non_finite_loss_changes_no_weight():
    layer = torch.nn.Linear(2, 2)
    before, optimiser = layer.weight.clone(), Optimiser(layer, 0.1)
    (layer(torch.ones(2)).sum() * torch.nan).backward()
    with pytest.raises(TrainingError, match="not finite"):
        optimiser.step()
    assert torch.equal(layer.weight, before)


def test_relative_rates_move_each_tensor_by_a_share_of_its_size():
    weights = torch.nn.ParameterList(torch.full((3, 3), size) for size in (0.05, 2.0, 0.0))
    optimiser = Optimiser(weights, 0.1, muon=False, weight_decay=0.0, relative=True)
    sum(weight.sum() for weight in weights).backward()
    optimiser.step()
    assert [w[0, 0].item() for w in weights] == pytest.approx([0.045, 1.8, -0.001], rel=1e-4)


def test_an_epoch_holds_each_example_once_in_a_new_order():
    examples = [([n] * (1 + n % 7), [n] * (1 + n % 90)) for n in range(200)]
    stream = BatchStream(examples, 16, seed=0)
    first, second = (
        [e for step in range(stream.per_epoch) for e in stream[start + step]]
        for start in (0, stream.per_epoch)
    )
    assert sorted(first) == sorted(second) == examples
    assert first != second


def test_long_pairs_are_skipped_and_counted(reward, caplog):
    pairs = [Pair("A dog.", "Ein Hund."), Pair("dog " * 999, "Hund")]
    assert len(training_examples(reward.vocabulary, pairs)) == 1
    assert "skipped 1 pairs" in caplog.text


def test_a_write_that_fails_midway_gives_the_systems_error(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            Checkpoint(tmp_path / "a.pt").save({"weights": torch.ones(10**6)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    checkpoint = Checkpoint(tmp_path / "a.pt")
    checkpoint.save({"step": 1})

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(folder.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        checkpoint.save({"step": 2})
    assert checkpoint.load()["step"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.pt"]


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-100], lambda d: d[:2000] + b"x" + d[2001:], lambda d: b""]
)
def test_a_damaged_checkpoint_is_an_error(tmp_path, damage):
    checkpoint = Checkpoint(tmp_path / "a.pt")
    checkpoint.save({"weights": torch.ones(1000)})
    checkpoint.path.write_bytes(damage(checkpoint.path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        checkpoint.load()


def test_users_text_stays_text_in_tensorboard(tmp_path):
    log = Log(tmp_path)
    log.text("samples", "<script>alert(1)</script>\n\n![x](y.png)\u2028[a](b)", 0)
    log.close()
    (event,) = EventAccumulator(str(tmp_path)).Reload().Tensors("samples/text_summary")
    html = markdown_to_safe_html(event.tensor_proto.string_val[0])
    assert "&lt;script&gt;alert(1)" in html and "![x](y.png)" in html and "[a](b)" in html


def test_a_stage_guards_its_folder(tmp_path):
    with Stage(tmp_path, {"training": {"seed": 0}}) as stage:
        with pytest.raises(InputError, match="another command"):
            Stage(tmp_path, {"training": {"seed": 0}}, overwrite=True).__enter__()
        (tmp_path / "config.json").write_text("{}")
        stage.finish({"bleu": 1})
    with Stage(tmp_path, {"training": {"seed": 0}}) as stage:
        assert stage.results["bleu"] == 1
    with pytest.raises(InputError, match=r"other data or settings \(training.seed\)"):
        Stage(tmp_path, {"training": {"seed": 1}}).__enter__()
    (tmp_path / "notes.txt").write_text("mine")
    with Stage(tmp_path, {"training": {"seed": 1}}, overwrite=True) as stage:
        assert stage.results is None
    assert not (tmp_path / "config.json").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_stage_never_takes_over_a_strangers_folder(tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        Stage(tmp_path, {}, overwrite=True).__enter__()
