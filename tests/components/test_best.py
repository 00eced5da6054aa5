"""The parts of the best preset, on scenes whose right answer is known."""

import numpy as np
import pytest
import torch
from torch import nn

from components.data.support import Shot
from components.fewshot.loss import fine_tuning_loss
from components.fewshot.probe_teacher import ProbeTeacher
from components.fewshot.settings import CrossEntropySettings, Probing
from components.fewshot.sight import Sight
from components.fewshot.votes import missing_shares
from components.sparse.level import Level
from components.training.loop import Task, train
from components.training.losses import lovasz_softmax
from components.training.optimisers import Updater, orthogonalised
from components.training.settings import Optimiser
from components.zeroshot.novelty import Familiar

needs_gpu = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
FLOOR, WALL, TABLE, BOARD, JUNK = range(5)
SIDE = 10
# A scene is a row of squares, each of one class, with a point in each voxel.
SQUARES = torch.tensor([FLOOR, TABLE, FLOOR, WALL, BOARD, WALL, JUNK, WALL])
TRUTH = SQUARES.repeat_interleave(SIDE * SIDE)
SITES = torch.cartesian_prod(*map(torch.arange, (1, SIDE * len(SQUARES), SIDE, 1))).int()
# What the VLM takes each class for. It is unsure of boards, and calls the junk a table.
NAMED = torch.tensor([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0.6, 0, 0.5], [0, 0, 1, 0]])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def traits_of(truth, seed):
    return 3 * torch.eye(5)[truth] + 0.5 * torch.randn(len(truth), 5, generator=torch.Generator().manual_seed(seed))


def sight(seed, device="cpu", vlm=True, erased=None):
    given = TRUTH.masked_fill(TRUTH > WALL, -1)
    given = given if erased is None else given.masked_fill(erased, -1)
    cosines = NAMED[TRUTH] + 0.2 * torch.randn(len(TRUTH), 4, generator=torch.Generator().manual_seed(99 + seed))
    own = (traits_of(TRUTH, seed), cosines, SITES, torch.arange(len(TRUTH)), given)
    traits, cosines, sites, voxel, given = (part.to(device) for part in own)
    return Sight(traits, cosines if vlm else None, Level(sites), voxel, given)


def taught(sights, marked=(TABLE, BOARD), **settings):
    """Return the labels of the last scene. The shots are in the first."""
    shots = [Shot(0, label, np.flatnonzero(label == TRUTH)) for label in marked]
    teacher = ProbeTeacher(sights.__getitem__, range(len(sights)), shots, 2, 4, Probing(smoothing=1, **settings), 0)
    return teacher.targets(len(sights) - 1).cpu()


def share(label, true, found):
    return (label[true == TRUTH] == found).float().mean().item()


@pytest.mark.parametrize("vlm", [True, False])
def test_novel_classes_are_found_and_what_is_of_no_class_is_left_alone(device, vlm):
    label = taught([sight(seed, device, vlm) for seed in range(3)], rounds=1)

    assert min(share(label, TABLE, TABLE), share(label, BOARD, BOARD), share(label, JUNK, -1)) > 0.95
    assert torch.equal(label[TRUTH <= WALL], TRUTH[TRUTH <= WALL])


def test_each_setting_does_its_part():
    sights = [sight(seed) for seed in range(2)]

    assert share(taught(sights, rounds=0), BOARD, BOARD) > 0.95
    assert share(taught(sights, rounds=0, missing=False), BOARD, BOARD) < 0.5
    assert share(taught(sights, rounds=0, check=False), JUNK, TABLE) > 0.95


def test_a_class_with_no_shot_is_taught_by_its_name():
    assert share(taught([sight(seed) for seed in range(2)], marked=[TABLE], rounds=1), BOARD, BOARD) > 0.95


def test_a_name_does_not_take_what_the_vlm_calls_something_else(monkeypatch):
    monkeypatch.setitem(globals(), "NAMED", torch.cat([NAMED[:3], torch.tensor([[0, 0, 0, 1], [0, 0.6, 0, 0.2]])]))
    sights = [sight(seed) for seed in range(2)]
    for own in sights:
        own.traits[TRUTH == JUNK, WALL] += 2  # it is more like a wall than like a board

    label = taught(sights, marked=[], rounds=1)

    assert min(share(label, TABLE, TABLE), share(label, BOARD, BOARD)) > 0.95
    assert share(label, JUNK, -1) > 0.9
    assert share(taught(sights, marked=[], rounds=1, check=False), JUNK, -1) < 0.5


def test_an_example_file_may_leave_objects_of_its_class_unmarked():
    sights = [sight(0, vlm=False), sight(1, vlm=False, erased=TRUTH >= 0)]
    shot = Shot(1, TABLE, np.flatnonzero(TRUTH == TABLE)[:30])

    label = ProbeTeacher(sights.__getitem__, [0, 1], [shot], 2, 3, Probing(rounds=1), 0).targets(0)

    assert share(label, TABLE, TABLE) > 0.9


GAPS = {
    "points": torch.rand(len(TRUTH), generator=torch.Generator().manual_seed(0)) < 0.3,
    "one object": SITES[:, 1] // SIDE == 3,
    "one class": TRUTH == WALL,
    "everything": TRUTH >= 0,
}


@pytest.mark.parametrize("vlm", [True, False])
@pytest.mark.parametrize("gap", GAPS)
def test_a_base_point_with_no_label_is_not_given_a_novel_class(gap, vlm):
    label = taught([sight(0, vlm=vlm), sight(1, vlm=vlm), sight(2, vlm=vlm, erased=GAPS[gap])], rounds=1)

    assert (label[GAPS[gap] & (TRUTH <= WALL)] > WALL).float().mean() < 0.05
    assert share(label, TABLE, TABLE) > 0.9


def test_an_object_that_was_cut_out_claims_only_what_is_like_it():
    rows = torch.where(TRUTH == TABLE)[0]
    whole = sight(0, vlm=False)
    cut_out = Sight(whole.traits[rows], None, Level(SITES[rows]), torch.arange(len(rows)), whole.given[rows])
    sights = [sight(1, vlm=False), cut_out]

    label = ProbeTeacher(
        sights.__getitem__, [0, 1], [Shot(1, TABLE, np.arange(len(rows)))], 2, 3, Probing(), 0
    ).targets(0)

    assert share(label, TABLE, TABLE) > 0.9
    assert max(share(label, BOARD, TABLE), share(label, JUNK, TABLE)) < 0.1


def test_the_share_of_missing_labels_is_measured_for_each_class():
    erased = GAPS["points"] & (TRUTH == WALL)

    found = missing_shares(sight(0, erased=erased), (10 * NAMED[TRUTH]).softmax(dim=1), 2)

    assert found.tolist() == pytest.approx([0, 0.3], abs=0.04)


def test_what_looks_like_no_seen_class_gets_the_zero_shot_class_that_its_names_prefer(device):
    known = TRUTH[TRUTH < JUNK]
    familiar = Familiar.fit(traits_of(known, 0).to(device), known.to(device), 4, smoothing=1)
    familiar.bar.fill_(4)
    traits, named = traits_of(TRUTH, 1).to(device), torch.tensor([[1e-4, 3e-4]], device=device).expand(len(TRUTH), 2)

    before = nn.functional.normalize(torch.cat([traits[:, :4].softmax(dim=1), named], dim=1), p=1)

    scores = familiar.shift(before, traits[:, :4], traits, Level(SITES.to(device))).cpu()

    assert share(scores.argmax(dim=1), JUNK, 5) > 0.95
    assert (scores.argmax(dim=1) == TRUTH)[TRUTH < JUNK].float().mean() > 0.93
    torch.testing.assert_close(scores.sum(dim=1), torch.ones(len(TRUTH)))


def test_a_trait_that_never_varies_and_a_class_with_no_rows_leave_the_distances_finite():
    traits = torch.cat([traits_of(TRUTH, 0), torch.ones(len(TRUTH), 1)], dim=1)
    familiar = Familiar.fit(traits, TRUTH, 6, smoothing=0)

    assert familiar.strangeness(traits, torch.randn(len(TRUTH), 6), Level(SITES)).isfinite().all()


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.linspace(1, 9, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)

    found = left.T @ orthogonalised(matrix) @ right.T

    torch.testing.assert_close(found, found.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < found.diag().min() <= found.diag().max() < 1.3


def test_muon_follows_torchs_own_on_kernels_and_adamw_elsewhere_and_resumes_to_the_same_bits(device):
    def start():
        torch.manual_seed(0)
        return nn.ParameterList([torch.randn(4, 2, 2, 2, 3), torch.randn(4, 5)]).to(device)

    def task():
        model, optimiser = start(), Optimiser(method="muon", rate=0.05, weight_decay=0.1)
        updaters = [Updater(model.parameters(), optimiser)]
        return Task(model, updaters, lambda _: {"loss": sum(own.sin().sum() for own in model)}, 6, 0)

    first, other = start()
    kernel = nn.Parameter(first.detach().flatten(1).clone())
    shared = {"lr": 0.05, "weight_decay": 0.1}
    theirs = (
        torch.optim.Muon([kernel], momentum=0.9, adjust_lr_fn="match_rms_adamw", **shared),
        torch.optim.AdamW([other], **shared),
    )
    for _ in range(6):
        (kernel.sin().sum() + other.sin().sum()).backward()
        for optimiser in theirs:
            optimiser.step()
            optimiser.zero_grad()

    whole = train(task(), lambda *_: None)

    # torch's works in bfloat16. The kernel moves by about 0.06 in all.
    np.testing.assert_allclose(whole["model/0"].reshape(4, -1), kernel.detach().cpu(), atol=0.006)
    np.testing.assert_allclose(whole["model/1"], other.detach().cpu(), atol=1e-5)
    np.testing.assert_equal(train(task(), lambda *_: None, train(task(), lambda *_: None, end=2)), whole)


def test_the_balanced_loss_weighs_each_class_by_its_share_and_adds_lovasz():
    logits, target = (
        torch.randn(12, 3, generator=torch.Generator().manual_seed(0)),
        torch.tensor([0] * 8 + [2, 2, -1, -1]),
    )
    weight = torch.tensor([0.81, 1, 0.21]) ** -0.5
    expected = nn.functional.cross_entropy(logits, target, weight, ignore_index=-1) + 2 * lovasz_softmax(logits, target)

    found = fine_tuning_loss(CrossEntropySettings(balance=0.5, lovasz=2), logits, target, target == 2)

    torch.testing.assert_close(found, expected)
