import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from components.errors import BadInput, Diverged
from components.training.loop import train
from components.training.metrics import confusion
from components.vlm.table import look_up
from components.zeroshot import fixed
from components.zeroshot.adaptive import calibrate, confidence, kurtosis
from components.zeroshot.bank import draw_rows
from components.zeroshot.branch_training import TrainingRows, branches_task
from components.zeroshot.branches import Branches
from components.zeroshot.crossings import find_crossings
from components.zeroshot.fusion import Fusion
from components.zeroshot.generator import Generator
from components.zeroshot.generator_losses import consistency, contrast, discrepancy, feature_prototypes
from components.zeroshot.generator_training import check_growth, generator_task, synthetic_size
from components.zeroshot.opinions import Opinions
from components.zeroshot.readouts import READOUTS, favour_unseen, readout_task
from components.zeroshot.settings import (
    AdaptiveSettings,
    FixedSettings,
    GeneratorSettings,
    Heads,
    Optimiser,
    ReadoutTraining,
)

seeded = settings(derandomize=True, max_examples=20, deadline=None)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("classes", "tied", "expected"), [(13, 1, 11.083), (13, 2, 4.682), (19, 4, 3.017), (20, 1, 18.053), (20, 20, 1)]
)
def test_kurtosis_of_a_tie(classes, tied, expected):
    assert kurtosis((np.arange(classes) < tied)[None] / tied) == pytest.approx(expected, abs=1e-3)


def opinions(main, aux, energy=0.0):
    return Opinions(main, aux, np.zeros(len(main)) + energy, np.arange(main.shape[1]) < 3)


@pytest.mark.parametrize("measure", ["max", "entropy", "variance", "kurtosis"])
def test_every_confidence_runs_from_1_on_a_uniform_row_to_a_one_hot_rows_kurtosis(measure):
    rows = np.array([[0.2] * 5, [0.4, 0.3, 0.1, 0.1, 0.1], [1, 0, 0, 0, 0]])
    between = {"max": 0.25, "entropy": 1 - scipy.stats.entropy(rows[1]) / np.log(5), "variance": 0.1}

    found = confidence(measure, opinions(rows, rows))

    assert found[[0, 2]] == pytest.approx([1, 3.25])
    assert found[1] == pytest.approx(1 + 2.25 * between[measure] if measure in between else kurtosis(rows)[1])


def test_energy_is_taken_from_the_logits_against_the_training_rows():
    branches, feat = Branches(Heads(fusion_width=8), 5, torch.randn(5, 7), 3), 4 * torch.randn(500, 5)
    branches.remember(feat)
    energy = branches.head(feat).logsumexp(1).detach()

    found = confidence("energy", branches.opinions(feat[:9]))

    np.testing.assert_allclose(found, 1 + 2.25 * ((energy[:9] - energy.mean()) / energy.std()).sigmoid(), rtol=1e-5)


def test_a_fixed_bias_overturns_seen_classes_up_to_its_own_margin():
    main = np.array([[0.6, 0, 0, 0.4, 0], [0.75, 0, 0, 0, 0.25], [0.1, 0.9, 0, 0, 0]])

    assert fixed.calibrate(FixedSettings(bias=0.4), opinions(main, main[::-1])).argmax(1).tolist() == [3, 0, 1]


def test_calibration_is_equation_10_with_pearsons_kurtosis():
    main, aux = np.random.default_rng(0).dirichlet(np.ones(9), (2, 50))
    weight = 1.5 / scipy.stats.kurtosis(main, axis=1, fisher=False)[:, None] ** 0.7

    found = calibrate(AdaptiveSettings(beta=1.5, rho=0.7), opinions(main, aux))

    np.testing.assert_allclose(found, (main + weight * aux) / (1 + weight))


@seeded
@given(st.integers(0, 99), st.sampled_from(["kurtosis", "max", "entropy", "energy", "variance"]), st.integers(1, 300))
def test_crossings_give_the_confusion_of_calibrating_every_point(seed, measure, voxels):
    rng = np.random.default_rng(seed)
    found = opinions(*rng.dirichlet(np.full(6, 0.4), (2, voxels)).astype(np.float32), rng.normal(size=voxels))
    voxel, truth = rng.integers(voxels, size=900), rng.integers(-1, 6, 900).astype(np.int16)

    crossings = find_crossings(found.main.argmax(1), *found.disputed(), voxel, truth, measure)

    for beta, rho in [(0, 1), (1, 0), (1e9, 1), *rng.uniform(0, [12, 3], (5, 2))]:
        labels = calibrate(AdaptiveSettings(confidence=measure, beta=beta, rho=rho), found).argmax(1)
        np.testing.assert_array_equal(crossings.confusion(beta, rho), confusion(truth, labels[voxel], 6))


@pytest.mark.parametrize("points", [0, 1, 500])
def test_chunked_fusion_equals_unchunked_and_only_a_scenes_context_sways_a_point(points):
    feat = 3 * torch.randn(points, 5).double()
    frozen, by_scene = (
        Branches(Heads(fusion_width=8, context=context), 5, torch.randn(6, 7), 4).double()
        for context in ("frozen", "scene")
    )
    frozen.remember(torch.randn(50, 5).double())

    whole = by_scene.opinions(feat).aux

    assert whole.shape == (points, 6)
    np.testing.assert_allclose(by_scene.opinions(feat, chunk=7).aux, whole, atol=1e-12)
    np.testing.assert_allclose(frozen.opinions(feat[:9]).aux, frozen.opinions(feat).aux[:9], atol=1e-12)
    assert np.allclose(by_scene.opinions(feat[:9]).aux, whole[:9]) == (points <= 9)


@pytest.mark.parametrize("points", [1, 3, 40])
@pytest.mark.parametrize("attention", [("channel", "spatial"), ("channel",), ("spatial",), (), None])
def test_fusion_equals_the_equations_as_written(points, attention):
    fusion = Fusion(Heads(fusion_width=8, fusion=attention is not None, attention=attention or ()), 5, 7).double()
    feat, text = torch.randn(points, 5).double(), torch.randn(6, 7).double()

    def channel(layer, rows, guide, divisor):
        weights = (layer.query(guide).T @ layer.key(guide) / (divisor * 8**0.5)).softmax(-1)
        return rows + layer.value(rows) @ weights.T

    def spatial(layer, rows, others):
        return rows + (layer.query(rows) @ layer.key(others).T / 8**0.5).softmax(-1) @ layer.value(others)

    f0, t0 = fusion.point_in(feat), fusion.text_in(text)
    ff, tf = f0, t0
    if "channel" in (attention or ()):
        ff, tf = channel(fusion.point_channel, f0, t0, 1), channel(fusion.text_channel, t0, f0, points)
    if "spatial" in (attention or ()):
        ff, tf = spatial(fusion.point_spatial, ff, tf), spatial(fusion.text_spatial, tf, ff)
    if attention is not None:
        ff, tf = (out.norm(rows + out.mlp(rows)) for out, rows in ((fusion.point_out, ff), (fusion.text_out, tf)))
    expected = functional.cosine_similarity(ff[:, None], tf[None], dim=-1) / 0.1

    for chunks in ([feat], [feat, feat]):
        torch.testing.assert_close(fusion(feat, text, fusion.context(chunks, text)), expected)


def test_generator_losses_equal_their_definitions():
    real, fake, others = torch.randn(3, 6, 4).double()

    def kernel(a, b):
        return sum(torch.exp(-(torch.cdist(a, b) ** 2) / (2 * s)) for s in (2, 5, 10, 20, 40, 80)).mean()

    torch.testing.assert_close(
        discrepancy(real, fake), (kernel(real, real) + kernel(fake, fake) - 2 * kernel(real, fake)).sqrt()
    )
    positive = (functional.cosine_similarity(fake, real) / 0.5).exp()
    negative = (functional.cosine_similarity(fake[:, None], others[None], dim=-1) / 0.5).exp().sum(1)
    torch.testing.assert_close(contrast(fake, real, others, 0.5), -(positive / (positive + negative)).log().mean())
    assert contrast(fake, real, others[:0], 0.5) == 0
    assert consistency(3 * real + 1, real) == pytest.approx(0, abs=1e-9)
    assert consistency(fake, real) > 0.01


def test_prototypes_find_the_clusters():
    centres = 10 * torch.eye(3)
    found = feature_prototypes(centres.repeat(25, 1) + 0.1 * torch.randn(75, 3))

    torch.testing.assert_close(found[found.argmax(1).argsort()], centres, atol=0.1, rtol=0)


def toy_problem():
    """Features are a linear map of their class's embedding, so the last two classes can be told from their names."""
    text = functional.normalize(torch.randn(14, 4))
    label = torch.arange(14).repeat_interleave(60)
    return text, text[label] @ (3 * torch.randn(4, 8)) + 0.1 * torch.randn(len(label), 8), label


def test_each_generator_loss_reaches_what_it_should_train():
    text, feat, label = toy_problem()
    settings = GeneratorSettings(rows=16, noise=4, hidden=8)
    generator = Generator(settings, 4, 8)
    terms = generator_task(generator, feat[label < 12], label[label < 12], text, 12, settings, 0).losses(0)

    def reached(term):
        layers = {"G": generator.hidden.weight, "M": generator.mapper.weight}
        gradients = torch.autograd.grad(terms[term], list(layers.values()), retain_graph=True, allow_unused=True)
        return "".join(name for name, found in zip(layers, gradients, strict=True) if found is not None and found.any())

    assert [reached(term) for term in ("mmd", "contrast", "alignment", "consistency")] == ["GM", "GM", "M", "GM"]


def test_a_generator_that_drifts_out_of_the_discrepancys_reach_is_pulled_back():
    text, feat, label = toy_problem()
    settings = GeneratorSettings(steps=300, rows=16, noise=4, hidden=8, optimiser=Optimiser(rate=0.03, schedule="poly"))
    generator = Generator(settings, 4, 8)
    task = generator_task(generator, feat[label < 12], label[label < 12], text, 12, settings, 0)
    generator.output.weight.data *= 100

    train(task, lambda *_: None)

    assert synthetic_size(generator, text[:12]) < 4 * feat.norm(dim=1).mean()


def test_a_generator_that_has_drifted_far_off_is_refused():
    text, feat, _ = toy_problem()
    generator = Generator(GeneratorSettings(noise=4, hidden=8), 4, 8)
    before = synthetic_size(generator, text)
    check_growth(before, before, feat / 1000)
    generator.output.bias.data += 100

    with pytest.raises(Diverged, match="synthetic features grew"):
        check_growth(before, synthetic_size(generator, text), feat)


def test_each_branchs_loss_reaches_all_of_that_branch_and_nothing_else():
    text, feat, label = toy_problem()
    heads, generator = Heads(rows=64, fusion_width=8), Generator(GeneratorSettings(noise=4, hidden=8), 4, 8)
    branches = Branches(heads, 8, text, 12)
    terms = branches_task(branches, TrainingRows(feat[:720], label[:720], generator, text, 12, False), heads, 0).losses(
        0
    )
    named = dict(branches.named_parameters()) | dict(generator.named_parameters())

    for term in ("head", "fusion"):
        found = torch.autograd.grad(terms[term], list(named.values()), retain_graph=True, allow_unused=True)
        reached = {name for name, gradient in zip(named, found, strict=True) if gradient is not None and gradient.any()}
        assert reached == {name for name in named if name.startswith(f"{term}.")}
    torch.testing.assert_close(terms["loss"], 0.7 * terms["head"] + 0.3 * terms["fusion"])


@pytest.mark.parametrize("mapper", ["trained", "untrained", "none"])
def test_the_mapper_learns_only_when_it_is_meant_to(mapper):
    text, feat, label = toy_problem()
    settings = GeneratorSettings(steps=2, rows=16, noise=4, hidden=8, mapper=mapper)
    generator = Generator(settings, 4, 8)
    before = generator.mapper(text).detach()

    train(generator_task(generator, feat[:720], label[:720], text, 12, settings, 0), lambda *_: None)

    assert torch.equal(generator.mapper(text), before) == (mapper != "trained")
    assert before.any() == (mapper != "none")


@pytest.mark.parametrize("method", ["devise", "zslpc"])
def test_embedding_heads_name_seen_classes_and_reach_unseen_ones_with_a_bias(method):
    text, feat, label = toy_problem()
    seen, readout = label < 12, READOUTS[method](8, text, 12)
    train(readout_task(readout, feat[seen], label[seen], ReadoutTraining(steps=300, rows=64), 0), lambda *_: None)

    plain, biased = (favour_unseen(readout(feat), 12, rank) == label for rank in (0, 3))

    assert plain[seen].float().mean() > 0.8
    assert biased[~seen].float().mean() > 0.45


def test_the_best_unseen_class_wins_when_few_enough_seen_ones_outscore_it():
    scores = torch.tensor([[0.9, 0.8, 0.1, 0.2, 0.5], [0.1, 0.9, 0.2, 0.6, 0.3], [0.1, 0.2, 0.3, 0.4, 0.5]])

    assert [favour_unseen(scores, 3, rank).tolist() for rank in range(3)] == [[0, 1, 4], [0, 3, 4], [4, 3, 4]]


def test_classes_are_learnt_from_their_names_alone():
    text, feat, label = toy_problem()
    seen = label < 12
    making = GeneratorSettings(steps=300, rows=32, noise=4, hidden=16, optimiser=Optimiser(rate=0.03))
    generator = Generator(making, 4, 8)
    train(generator_task(generator, feat[seen], label[seen], text, 12, making, 0), lambda *_: None)
    heads = Heads(steps=150, rows=128, fusion_width=8, optimiser=Optimiser(rate=0.05))
    branches, rows = Branches(heads, 8, text, 12), TrainingRows(feat[seen], label[seen], generator, text, 12, False)
    train(branches_task(branches, rows, heads, 0), lambda *_: None)
    branches.remember(rows.draw(500)[0])

    right = calibrate(AdaptiveSettings(), branches.opinions(feat)).argmax(1) == label.numpy()

    assert right[seen].mean() > 0.8
    assert right[~seen].mean() > 0.45


def test_the_bank_keeps_rare_classes_and_no_unlabelled_point():
    label = np.repeat([-1, 0, 1, 2], [5000, 9000, 990, 10])

    rows = draw_rows(label, 1000, 20, np.random.default_rng(0))

    assert np.bincount(label[rows]).tolist() == [900, 99, 10]
    assert len(set(rows)) == len(rows)


def test_a_table_names_what_it_lacks(tmp_path):
    np.savez(tmp_path / "words.npz", names=["wall", "sofa"], vectors=np.eye(2))
    (tmp_path / "words.txt").write_text("wall 1 0")

    with pytest.raises(BadInput, match=r"no vector for 'sofas'\. Did you mean 'sofa'"):
        look_up(tmp_path / "words.npz", ["sofas"])
    with pytest.raises(BadInput, match=r"words\.txt is not an \.npz file"):
        look_up(tmp_path / "words.txt", ["wall"])
