import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from components.backbones.encoder import Encoder
from components.backbones.settings import Network, SpUNetSettings
from components.data.scene import Scene
from components.data.settings import Classes
from components.errors import Diverged
from components.inference.passes import label_scene
from components.training.crops import Crops
from components.training.loop import Task, train
from components.training.losses import lovasz_softmax
from components.training.metrics import confusion, scores
from components.training.optimisers import Updater, schedule
from components.training.settings import Optimiser, SceneTraining, Scoring
from components.training.team import Team
from components.training.weights import to_arrays, under


def regression(optimiser, skipped=()):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(), torch.nn.Linear(4, 1)
    )

    def losses(step):
        x = torch.randn(32, 3)
        return {} if step in skipped else {"loss": (model(x) - x.sum(1, keepdim=True)).square().mean()}

    return Task(model, [Updater(model.parameters(), optimiser)], losses, steps=40, seed=1)


def quiet(done, state):
    pass


@pytest.mark.parametrize("method", ["adam", "adamw", "sgd"])
@pytest.mark.parametrize("shape", ["constant", "one_cycle", "poly"])
def test_stopping_and_resuming_changes_no_bit(method, shape):
    optimiser = Optimiser(method=method, rate=0.05, schedule=shape, weight_decay=0.01)
    whole = train(regression(optimiser, skipped={0, 13}), quiet)
    state = None
    for end in (1, 13, 14, 40):
        state = train(regression(optimiser, skipped={0, 13}), quiet, state, end)

    np.testing.assert_equal(state, whole)
    assert whole["curve/loss"][-10:].mean() < whole["curve/loss"][1:6].mean()


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_learns_and_resumes_to_the_same_bits(precision):
    def task():
        return replace(regression(Optimiser(rate=0.05)), precision=precision, groups=2)

    whole = train(task(), quiet)

    np.testing.assert_equal(train(task(), quiet, train(task(), quiet, end=17)), whole)
    assert whole["curve/loss"][-10:].mean() < whole["curve/loss"][:5].mean()
    assert not np.array_equal(whole["curve/loss"], train(replace(task(), precision="float32"), quiet)["curve/loss"])


@pytest.mark.parametrize("method", ["sgd", "adam"])
def test_steps_that_overflow_float16_leave_no_trace(method):
    model = torch.nn.Linear(3, 1)
    updater = Updater(model.parameters(), Optimiser(method=method))
    before, x = to_arrays(model.state_dict()), torch.full((8, 3), 50.0)

    state = train(Task(model, [updater], lambda _: {"loss": model(x).float().sum()}, 2, 0, precision="float16"), quiet)

    assert state["scaler/scale"] == 65536 / 4
    np.testing.assert_equal(under("model/", state), before)
    assert not under("updater0/", state)


@pytest.mark.parametrize(
    ("method", "theirs"),
    [
        ("adam", partial(torch.optim.Adam, betas=(0.8, 0.999), fused=True)),
        ("adamw", partial(torch.optim.AdamW, betas=(0.8, 0.999), fused=True)),
        ("sgd", partial(torch.optim.SGD, momentum=0.8, nesterov=True)),
    ],
)
def test_updates_equal_those_of_torchs_optimisers_also_where_a_gradient_is_missing(method, theirs):
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(5, 3)) for _ in range(2)]
    others = deepcopy(ours)
    updater = Updater(ours, Optimiser(method=method, rate=0.1, momentum=0.8, nesterov=True, weight_decay=0.01))
    optimiser = theirs(others, lr=0.1, weight_decay=0.01)

    for step in range(6):
        for parameters in (ours, others):
            sum(parameter.sin().sum() for parameter in parameters[step % 3 == 0 :]).backward()
        updater.step(0, torch.amp.GradScaler("cpu", enabled=False))
        optimiser.step()
        optimiser.zero_grad()

    torch.testing.assert_close(ours, others, rtol=0, atol=0)


def test_in_float16_a_group_with_no_gradient_stays_while_another_learns():
    frozen, learning = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(learning.sum()).backward()
    for parameter in (frozen, learning):
        Updater([parameter], Optimiser(method="adam", rate=0.1, schedule="constant")).step(0, scaler)
    scaler.update()

    assert frozen.tolist() == [1, 1]
    assert learning.tolist() == pytest.approx([0.9, 0.9])


def test_in_float16_a_worker_with_nothing_to_learn_from_still_makes_the_teams_update():
    class Others(Team):
        def accumulate(self, model, own, add):
            for parameter in model.parameters():
                parameter.grad = torch.full_like(parameter, 65536.0)
            return [*map(add, own), {"loss": 1.0}]

    task = replace(regression(Optimiser(method="sgd", rate=0.5, schedule="constant"), {0}), precision="float16")
    before = to_arrays(task.model.state_dict())["0.bias"].copy()

    state = train(task, quiet, end=1, team=Others())

    assert (state["model/0.bias"] < before - 0.4).all()


def test_accumulating_groups_equals_one_batch_of_them_all():
    x = torch.randn(12, 3, generator=torch.Generator().manual_seed(0))

    def trained(groups):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 1)
        updater = Updater(model.parameters(), Optimiser(method="sgd", rate=0.05, nesterov=True))
        task = Task(
            model,
            [updater],
            lambda at: {"loss": (model(x.chunk(groups)[at % groups]) - 1).square().mean()},
            9,
            0,
            groups,
        )
        return train(task, quiet)

    for name in ("model/weight", "curve/loss"):
        np.testing.assert_allclose(trained(4)[name], trained(1)[name], rtol=1e-4)


def test_mix3d_overlays_crops_in_pairs_with_no_voxel_twice():
    rng = np.random.default_rng(0)
    scenes = [
        Scene(rng.random((400, 3), np.float32) + n, np.zeros((400, 3), np.uint8), np.zeros((400, 3), np.float32))
        for n in range(3)
    ]
    settings = SceneTraining(batch_size=6, groups=2, mix3d=1)

    pair, single = Crops(scenes, [np.full(400, n, np.int16) for n in range(3)], settings, 0.1, seed=0).batch(1)

    assert [len(set(crop.scene)) for crop, _ in (pair, single)] == [2, 1]
    np.testing.assert_array_equal(pair[0].label, pair[0].scene)
    assert len(np.unique(pair[1], axis=0)) == len(pair[1])
    middles = [pair[1][pair[0].scene == scene].mean(0) for scene in set(pair[0].scene)]
    np.testing.assert_allclose(*middles, atol=2.5)


def test_several_passes_see_every_point_and_sum_its_probabilities():
    coord = np.array([[0, 0, 0], [0.02, 0, 0], [0.04, 0, 0], [1, 0, 0]], np.float32)
    scene, passes = Scene(coord, np.array([[0] * 3, [255] * 3, [0] * 3, [0] * 3], np.uint8), coord), []

    def probabilities(voxels):
        """A point is its own colour. The lone one is mildly white beside a black point, and else surely black."""
        white = voxels.feat[0, 0].item() > 0
        passes.append(voxels.coord[0, 0].item())
        return torch.tensor([[0, 1.0], [1, 0]] if white else [[1, 0], [0.4, 0.6]])

    model = Encoder(Network(voxel_size=0.1, backbone=SpUNetSettings(widths=(4, 4), depths=(1, 1))))

    def labelled(**scoring):
        return label_scene(probabilities, model, scene, Scoring(**scoring)).label.tolist()

    assert labelled(passes="several") == [0, 1, 0, 0]
    assert passes == coord[:3, 0].tolist()
    assert labelled(passes="one") == [0, 0, 0, 1]
    assert labelled(passes="several", thin=0.03) == [1, 1, 0, 0]


def test_one_cycle_is_torchs_own():
    parameter = torch.nn.Parameter(torch.zeros(1))
    optimiser = torch.optim.AdamW([parameter])
    theirs = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 0.006, 4000, pct_start=0.05, div_factor=10, final_div_factor=1000
    )
    for step in range(3999):
        group = optimiser.param_groups[0]
        rate, momentum = schedule(Optimiser(rate=0.006, schedule="one_cycle"), step / 4000)
        assert (rate, momentum) == (pytest.approx(group["lr"], abs=5e-5), pytest.approx(group["betas"][0], abs=1e-3))
        optimiser.step()
        theirs.step()


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(Diverged, match="at step"):
        train(regression(Optimiser(method="sgd", rate=1e20)), quiet)


def test_a_class_with_no_true_point_is_not_measured_and_leaves_the_means():
    classes = Classes(base=("a", "b"), few_shot=("c",), zero_shot=("d",))
    matrix = confusion(np.array([0, 0, 2, 2, -1]), np.array([0, 1, 2, 2, 2]), 4)

    found = scores(matrix, classes, Scoring())

    assert found["iou"] == {"a": 50, "b": None, "c": 100, "d": None}
    assert (found["miou_base"], found["miou_novel"], found["miou_zero_shot"], found["miou_all"]) == (50, 100, None, 75)
    assert found["hm"] == pytest.approx(200 / 3)


def test_components_import_without_the_orchestrators_libraries():
    script = (
        "import pkgutil, sys, components\n"
        "blocked = 'ray mlflow fsspec pydantic yaml transformers huggingface_hub safetensors spconv rich cachetools'\n"
        "sys.modules.update(dict.fromkeys(blocked.split()))\n"
        "names = [found.name for found in pkgutil.walk_packages(components.__path__, 'components.')]\n"
        "print(len([__import__(name) for name in names]))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 40


def test_lovasz_ranks_errors_alike_in_float32_and_float64_even_where_they_tie():
    torch.manual_seed(0)
    logits, target = (3 * torch.randn(20, 5)).repeat(30, 1), torch.randint(-1, 5, (600,))
    found = []
    for dtype in (torch.float32, torch.float64):
        given = logits.to(dtype, copy=True).requires_grad_()
        found.append((loss := lovasz_softmax(given, target), *torch.autograd.grad(loss, given)))

    torch.testing.assert_close(*found, check_dtype=False, rtol=1e-3, atol=1e-7)
