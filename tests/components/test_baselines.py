"""Each formula of the baselines against a slow, literal form."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from components.backbones.encoder import Encoder
from components.backbones.settings import Network, SpUNetSettings
from components.baselines import attmpti, capl, coseg, pifs, words
from components.baselines.cells import RADIUS, Cells, KernelPointBlock, kernel_points
from components.baselines.correlation import Layer, linear_attention
from components.baselines.episodes import EpisodeStream
from components.baselines.gw import Gw, count_base_words, register
from components.baselines.scenes import draw_features
from components.baselines.settings import Correlation, Distillation, Episodes, Propagation, Training
from components.baselines.training import DroppingUpdater
from components.data.scene import Scene
from components.data.support import Shot
from components.errors import BadInput
from components.training.loop import train
from components.training.settings import Optimiser

NETWORK = Network(voxel_size=0.1, backbone=SpUNetSettings(stem=4, stem_kernel=3, widths=(8, 8), depths=(1, 1)))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def rooms():
    """Return four floors of 20 x 20 points, one in each voxel, with stripes of the labels -1, 0, 1 and 2."""
    rng = np.random.default_rng(0)
    x, y = np.divmod(np.arange(400), 20)
    coord = np.column_stack([x * 0.1001, y * 0.1001, 0 * x]).astype(np.float32)
    normal = np.tile(np.float32([0, 0, 1]), (400, 1))
    scenes = [Scene(coord, rng.integers(256, size=(400, 3), dtype=np.uint8), normal) for _ in range(4)]
    return scenes, [(x // 5 - 1).astype(np.int16)] * 4


def unit(vector):
    return vector / vector.norm()


def cos(a, b):
    return unit(a) @ unit(b)


def test_label_propagation_equals_the_dense_inverse(monkeypatch):
    monkeypatch.setattr(attmpti, "ROWS", 16)
    settings = Propagation(neighbours=7, sigma=0.7)
    prototypes, query = [torch.randn(count, 5).double() for count in (4, 1, 6)], torch.randn(30, 5).double()
    nodes = torch.cat([*prototypes, query]).numpy()
    links = []
    for i, node in enumerate(nodes):
        others = sorted((((node - other) ** 2).sum(), j) for j, other in enumerate(nodes) if j != i)
        links += [(i, j, squared) for squared, j in others[:7]]
    variance = 0.7**2 * np.mean([squared for _, _, squared in links])
    graph, known = np.zeros((41, 41)), np.zeros((41, 3))
    for i, j, squared in links:
        graph[i, j] = math.exp(-squared / (2 * variance))
    graph = graph + graph.T
    root = np.diag(graph.sum(axis=1) ** -0.5)
    known[np.arange(11), [0] * 4 + [1] + [2] * 6] = 1
    expected = np.linalg.inv(np.eye(41) - 0.99 * root @ graph @ root) @ known

    np.testing.assert_allclose(attmpti.propagate(prototypes, query, settings), expected[11:], rtol=1e-7)


def test_label_propagation_has_the_gradient_of_its_values():
    inputs = [torch.randn(count, 3, dtype=torch.float64, requires_grad=True) for count in (2, 3, 6)]

    assert torch.autograd.gradcheck(lambda a, b, q: attmpti.propagate([a, b], q, Propagation(neighbours=4)), inputs)


def test_label_propagation_survives_equal_nodes_and_an_outlier():
    query = torch.cat([torch.zeros(300, 2), torch.full((1, 2), 1e4)])
    for rows in (query, query[:-1]):
        assert attmpti.propagate([torch.zeros(2, 2)] * 2, rows, Propagation(neighbours=5)).isfinite().all()


def test_a_graph_that_cannot_be_factored_is_refused():
    neighbour, known = torch.tensor([[1], [0]]), torch.eye(2)

    with pytest.raises(BadInput, match="alpha"):
        attmpti._solve(torch.full((2, 1), -0.6), neighbour, known)
    assert attmpti._solve(torch.full((2, 1), torch.nan), neighbour, known).isnan().any()


def test_points_that_no_label_reaches_take_their_nearest_prototypes():
    prototypes = [torch.randn(8, 2), torch.empty(0, 2), 5 + torch.randn(8, 2)]
    query, settings = torch.cat([torch.randn(3, 2), 20 + torch.randn(9, 2)]), Propagation(neighbours=4)
    shares = attmpti.class_shares(prototypes, query, settings)

    assert not attmpti.propagate(prototypes, query, settings)[3:].any()
    assert shares.argmax(dim=1).tolist() == [0] * 3 + [2] * 9
    assert_close(shares.sum(dim=1), torch.ones(12))


def test_many_prototypes_are_the_means_around_farthest_points():
    feat, seeds = torch.randn(50, 4), [0]
    while len(seeds) < 6:
        seeds.append(max(range(50), key=lambda row: min((feat[row] - feat[seed]).norm() for seed in seeds)))
    nearest = torch.cdist(feat, feat[seeds]).argmin(dim=1)

    assert_close(attmpti.many_prototypes(feat, 6), torch.stack([feat[nearest == k].mean(dim=0) for k in range(6)]))
    assert_close(attmpti.many_prototypes(feat, 50), feat)


def test_blocks_are_small_compact_and_cover_each_scene_once():
    square = torch.cartesian_prod(torch.arange(16), torch.arange(16), torch.arange(2))
    sites = torch.cat([functional.pad(square[torch.randperm(512)], (1, 0), value=scene) for scene in (0, 1)])
    parts = attmpti.blocks(sites, 130)

    assert sorted(torch.cat(parts).tolist()) == list(range(1024))
    assert [(sites[rows].amax(dim=0) - sites[rows].amin(dim=0)).tolist() for rows in parts] == [[0, 7, 7, 1]] * 8


def test_attention_stays_inside_a_block(rooms):
    model = attmpti.AttMpti(NETWORK, Propagation(block=100)).eval()
    voxels, _ = model.whole(rooms[0][0])
    rows = attmpti.blocks(voxels.sites, 100)[1]
    query, key, value = model.attention(model.backbone(voxels)[rows]).chunk(3, dim=1)

    assert_close(model.features(voxels)[rows, -128:-64], (query @ key.T / 8).softmax(dim=1) @ value)


def test_imprinting_weighs_shots_equally_and_keeps_the_base_classes():
    model, shots = pifs.CosineSegmentor(NETWORK, 2), [torch.randn(3, 8), 9 * torch.randn(40, 8)]
    before = model.prototypes.data.normal_().clone()
    model.imprint([shots])
    expected = unit(sum(unit(sum(unit(row) for row in feat)) for feat in shots))

    assert_close(model.prototypes.data, torch.cat([before, expected[None]]))


def test_distillation_covers_every_point_and_is_left_out_when_too_large():
    logits, teacher, target = torch.randn(9, 4), torch.randn(9, 4), torch.tensor([3, 3, *[-1] * 7])
    pairs = zip(teacher.softmax(dim=1), logits.softmax(dim=1), strict=True)
    expected = sum(-sum(t[c] * s[c].log() for c in range(4)) / 4 for t, s in pairs) / 9
    entropy = -logits[:2].softmax(dim=1)[:, 3].log().mean()

    assert_close(pifs.tuning_losses(logits, teacher, target, 10)["loss"], entropy + 10 * expected)
    assert_close(pifs.tuning_losses(logits, teacher, target, 10.1 / expected)["loss"], entropy)


def test_fine_tuning_moves_the_weights_and_not_the_norms_statistics(rooms):
    model = pifs.CosineSegmentor(NETWORK, 3)
    model.prototypes.data.normal_()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    tuning = Distillation(steps=2, batch_size=1, crop=100, optimiser=Optimiser(rate=0.01))
    train(pifs.tuning_task(model, *rooms, tuning, 0))
    moved = {name for name, tensor in model.state_dict().items() if not tensor.equal(before[name])}

    assert moved == {name for name, _ in model.named_parameters()}


def test_refinement_takes_its_softmax_over_the_points():
    feat, weights = torch.randn(40, 6).abs(), torch.cat([torch.randn(3, 6), -torch.ones(1, 6)])
    expected = []
    for weight in weights:
        seen = torch.stack([10 * cos(row, weight) for row in feat]).softmax(dim=0) @ feat
        trust = max(0, cos(seen, weight))
        expected.append(trust * seen + (1 - trust) * weight)

    assert_close(capl.refine(feat, weights), torch.stack(expected))
    assert_close(expected[-1], weights[-1])


def test_half_of_the_classes_in_a_mock_support_play_novel():
    weights, feat, target = torch.randn(7, 4), torch.randn(60, 4), torch.arange(60) % 6 - 1
    played = set()
    for _ in range(20):
        found = capl.rehearsed(weights, feat, target)
        novel = [label for label in range(7) if not torch.allclose(found[label], unit(weights[label]))]
        assert len(novel) == 2
        for label in novel:
            assert_close(found[label], torch.stack([unit(row) for row in feat[target == label]]).mean(dim=0))
        played.update(novel)

    assert played == set(range(5))


def test_k_means_finds_separate_clusters(monkeypatch):
    monkeypatch.setattr(words, "CHUNK", 64)
    clusters = 30 * torch.eye(5)[:, None] + 0.1 * torch.randn(5, 50, 5)
    centres = words.k_means(clusters.flatten(0, 1), 5, 20, np.random.default_rng(0))

    assert_close(centres[centres.argmax(dim=1).argsort()], clusters.mean(dim=1))
    assert_close(words.k_means(torch.ones(9, 2), 3, 5, np.random.default_rng(0)), torch.ones(3, 2))


def test_words_keep_the_leading_singular_values():
    left, right = (torch.linalg.qr(torch.randn(size, 4)).Q for size in (9, 6))
    centres = left * torch.tensor([60, 30, 6, 4]) @ right.T

    assert_close(words.leading_part(centres, 0.95), left * torch.tensor([60, 30, 6, 0]) @ right.T, atol=1e-4, rtol=0)


@pytest.mark.parametrize("share", [0.5, 0.9, 1])
def test_word_sets_grow_until_they_exceed_the_share(share):
    counts = torch.cat([torch.randint(20, (30, 6)), torch.tensor([[5, 0, 4, 1, 0, 0], [0] * 6])])
    for row, found in zip(counts.tolist(), words.word_sets(counts, share), strict=True):
        kept = []
        for word in sorted(range(6), key=lambda word: -row[word]):
            if row[word] and sum(row[other] for other in kept) <= share * sum(row):
                kept.append(word)
        assert found.nonzero().flatten().tolist() == sorted(kept)


@torch.no_grad()
def test_gw_counts_registers_and_boosts_by_the_nearest_word(rooms):
    scenes, labels = rooms
    model = Gw(NETWORK, 3, 6, torch.rand(5, 8)).eval()
    voxels, voxel = zip(*(model.whole(scene) for scene in scenes), strict=True)
    feat = [model.features(own)[rows] for own, rows in zip(voxels, voxel, strict=True)]
    early = torch.stack([model.backbone.with_early(own)[0][rows] for own, rows in zip(voxels, voxel, strict=True)])
    word = functional.cosine_similarity(early[:, :, None], model.words, dim=-1).argmax(dim=-1)
    assert len(word.unique()) > 1

    expected = [word[:, labels[0] == label].flatten().bincount(minlength=5) for label in range(3)]
    np.testing.assert_array_equal(count_base_words(model, scenes, labels, lambda done: None), np.stack(expected))

    model.novel, counts = register(model, scenes, [Shot(0, 3, np.arange(10)), Shot(2, 3, np.arange(90))])
    assert_close(model.novel[0], unit(feat[0][:10].mean(dim=0) + feat[2][:90].mean(dim=0)))
    assert_close(counts[0], torch.cat([word[0, :10], word[2, :90]]).bincount(minlength=5))

    sets = torch.rand(4, 5) < 0.5
    prototypes = [*(capl.refine(feat[1], model.base) + functional.normalize(model.base)), *model.novel]
    found = model.boosted(voxels[1], sets, 1.2)[voxel[1]]
    for row in range(0, 400, 17):
        logits = [10 * cos(feat[1][row], p) * (1.2 if sets[c, word[1, row]] else 1) for c, p in enumerate(prototypes)]
        assert_close(found[row], torch.stack(logits).softmax(dim=0))


@pytest.mark.parametrize("length", [2, 9])
def test_linear_attention_equals_its_quadratic_form(length):
    query, key, value = torch.randn(3, 2, length, 4, 5)
    weight = torch.einsum("bihd,bjhd->bhij", functional.elu(query) + 1, functional.elu(key) + 1)
    expected = torch.einsum("bhij,bjhd->bihd", weight / weight.sum(dim=-1, keepdim=True), value)

    assert_close(linear_attention(query, key, value), expected)


def test_calibration_changes_the_background_token_alone():
    layer, tokens, guide = Layer(8), torch.randn(5, 2, 8), torch.rand(5)
    layer.across_classes = torch.nn.Identity()
    plain, calibrated = layer(tokens, None), layer(tokens, guide)
    pair = torch.cat([plain[:, 0], guide[:, None].expand(5, 8)], dim=1)

    assert_close(calibrated[:, 1], plain[:, 1])
    assert_close(calibrated[:, 0], functional.layer_norm(pair, (16,))[:, :8])


def test_cells_pool_interpolate_and_convolve():
    voxels = torch.randint(12, (60, 3)).unique(dim=0)
    cells, rows = Cells(voxels, 4), torch.randn(len(voxels), 8)
    feat = cells.pool(rows)
    assert_close(feat, torch.stack([rows[(voxels // 4 == at).all(1)].mean(0) for at in (voxels // 4).unique(dim=0)]))

    distance, nearest = (voxels[:, None] / 4 - cells.centre).norm(dim=-1).topk(4, largest=False)
    weight, untied = functional.normalize(1 / (distance[:, :3] + 1e-8), p=1), distance.diff()[:, 2] > 1e-4
    assert_close(cells.spread(feat)[untied], (weight[..., None] * feat[nearest[:, :3]]).sum(dim=1)[untied])

    block = KernelPointBlock(8).eval()
    narrow, matrices, total = block.narrow(feat), block.kernel.weight.split(2, dim=1), torch.zeros(2)
    for offset, row in zip(cells.centre - cells.centre[9], narrow, strict=True):
        for point, matrix in zip(kernel_points(), matrices, strict=True):
            total = total + (offset.norm() <= RADIUS) * max(0, 1 - (offset - point).norm()) * (matrix @ row)
    assert_close(block(feat, cells)[9], feat[9] + block.widen(total[None])[0])


def test_local_prototypes_are_seeded_in_space_and_joined_by_feature():
    position, feat = torch.tensor([[0.0], [1], [8], [9]]), torch.tensor([[1.0], [10], [3], [12]])

    assert coseg.local_prototypes(position, feat, 2).tolist() == [[2], [11]]
    assert coseg.local_prototypes(position, feat, 6).tolist() == [[1], [10], [3], [12], [0], [0]]


def test_shots_share_the_prototypes_and_a_thin_object_still_has_one():
    model = coseg.CoSeg(NETWORK, 2, Correlation(width=4, prototypes=7))
    cells = Cells(functional.pad(torch.arange(12)[:, None], (0, 2)), 4)
    feat, marked = torch.randn(3, 4), torch.arange(12) == 5
    found = model.prototypes([(cells, feat, marked)] * 2, 2)
    padded = functional.pad(feat, (0, 0, 0, 1))

    assert_close(found, padded[torch.tensor([[0, 2, 3, 0, 2, 3, 3], [1, 3, 3, 1, 3, 3, 3]])])
    assert model.prototypes([(cells, feat, marked)] * 9, 9).shape == (2, 7, 4)


def test_base_prototypes_are_moving_averages_and_the_target_does_not_guide():
    model = coseg.CoSeg(NETWORK, 3, Correlation(width=4))
    first, second, query = torch.randn(3, 6, 4)
    assert model.guide(query) is None
    model.remember(first, torch.tensor([0, 0, 0, -1, -1, -1]))
    model.remember(second, torch.tensor([0, 0, 2, 2, 2, -1]))
    expected = [0.995 * first[:3].mean(dim=0) + 0.005 * second[:2].mean(dim=0), torch.zeros(4), second[2:5].mean(dim=0)]

    assert_close(model.base_prototypes, torch.stack(expected))
    assert_close(model.guide(query, without=0), torch.stack([cos(row, expected[2]) for row in query]))
    assert_close(model.guide(query), torch.stack([max(cos(row, expected[c]) for c in (0, 2)) for row in query]))


def test_the_likeliest_novel_class_wins_only_above_the_threshold():
    base, margins = torch.tensor([[0.0, 9]] * 3), torch.tensor([[-1, -0.1], [0.2, 0.1], [1, 3]])

    assert coseg.combine(base, margins, 0.5).argmax(dim=1).tolist() == [1, 2, 3]
    assert coseg.combine(base, margins, 0.9).argmax(dim=1).tolist() == [1, 1, 3]


def test_an_episode_has_its_classes_in_crops_of_distinct_scenes(rooms):
    settings = Episodes(shots=2, crop=40, min_points=50)
    episodes = EpisodeStream(*rooms, 3, 2, settings, 0.1, 0)
    for step in range(10):
        classes, batch = episodes.draw(step)
        assert len(set(classes)) == 2
        for label, places in zip(classes, ([0, 1, 4], [2, 3, 5]), strict=True):
            crops = [batch[place][0] for place in places]
            assert len({crop.scene[0] for crop in crops}) == 3
            assert all(label in crop.label and len(crop.label) <= 40 for crop in crops)

    with pytest.raises(BadInput, match=r"recipe\.episodes.*5 training scenes"):
        EpisodeStream(*rooms, 3, 2, replace(settings, shots=4), 0.1, 0)


@pytest.mark.parametrize(("most", "drawn"), [(150, 150), (999, 400)])
def test_features_are_drawn_once_each_from_their_own_class_in_every_scene(rooms, most, drawn):
    def features(voxels):
        return torch.cat([voxels.coord, voxels.feat], dim=1)

    found = draw_features(Encoder(NETWORK), features, *rooms, 4, most, np.random.default_rng(0), lambda done: None)

    assert [len(rows.unique(dim=0)) for rows in found] == [drawn] * 3 + [0]
    assert [(rows[:, 0] // 0.5).unique().tolist() for rows in found] == [[1], [2], [3], []]


def test_the_rate_drops_in_steps():
    parameter = torch.nn.Parameter(torch.zeros(()))
    training = Training(optimiser=Optimiser(method="sgd", rate=1, momentum=0), drops=(0.6, 0.8), drop=0.1)
    updater, moves = DroppingUpdater([parameter], training, 0.5), []
    for progress in (0, 0.59, 0.6, 0.7, 0.8):
        parameter.data.zero_()
        (-parameter).backward()
        updater.step(progress, torch.amp.GradScaler("cpu", enabled=False))
        moves.append(parameter.item())

    assert moves == pytest.approx([0.5, 0.5, 0.05, 0.05, 0.005])
