"""attMPTI (Zhao et al., 2021): many prototypes for each class, whose labels spread over a graph of the points."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from components.backbones.encoder import Encoder
from components.backbones.inputs import Voxels
from components.backbones.settings import Network
from components.baselines.early import early_and_late
from components.baselines.episodes import EpisodeStream
from components.baselines.settings import Propagation
from components.baselines.training import targets, updaters
from components.errors import BadInput
from components.nearest import distances_by_chunk
from components.prototypes import farthest_points, group_means
from components.training.loop import Losses, Task
from components.training.losses import cross_entropy

WAYS = 2
WIDTH = 64
DROPOUT = 0.1
ROWS = 256
"""Nodes whose distances to all others are held at once."""


class AttMpti(Encoder):
    def __init__(self, network: Network, settings: Propagation) -> None:
        super().__init__(network)
        self.settings = settings
        self.attention = nn.Linear(self.width, 3 * WIDTH, bias=False)
        hidden = nn.Linear(self.width, 2 * WIDTH), nn.BatchNorm1d(2 * WIDTH), nn.ReLU()
        self.metric = nn.Sequential(*hidden, nn.Linear(2 * WIDTH, WIDTH), nn.BatchNorm1d(WIDTH))

    def features(self, voxels: Voxels) -> Tensor:
        """Return (M, early channels + 128): the early features, attention over each block, and an MLP."""
        early, late = early_and_late(self.backbone, voxels)
        parts = blocks(voxels.sites, self.settings.block)
        order = torch.cat(parts)
        by_block = self.attention(late)[order].split([len(rows) for rows in parts])
        attended = torch.cat([self._attend(*rows[None, None].chunk(3, dim=-1)) for rows in by_block])
        return torch.cat([early, attended[order.argsort()], self.metric(late)], dim=1)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(query, key, value, dropout_p=DROPOUT * self.training)[0, 0]

    def probabilities(self, voxels: Voxels, prototypes: Sequence[Tensor]) -> Tensor:
        """Return (M, classes), given each class's (count, d) prototypes."""
        feat = self.features(voxels)
        scores = feat.new_empty(len(feat), len(prototypes))
        for rows in blocks(voxels.sites, self.settings.block):
            scores[rows] = class_shares(prototypes, feat[rows], self.settings)
        return scores


def blocks(sites: Tensor, most: int) -> list[Tensor]:
    """Return the rows of each block of (M, 4) sites. A scene is halved across its longer side until the parts fit."""

    def halved(rows: Tensor) -> list[Tensor]:
        if len(rows) <= most:
            return [rows]
        ground = sites[rows, 1:3]
        along = ground[:, (ground.amax(dim=0) - ground.amin(dim=0)).argmax()]
        return [block for half in rows[along.argsort(stable=True)].chunk(2) for block in halved(half)]

    scenes = torch.arange(len(sites), device=sites.device).split(torch.bincount(sites[:, 0]).tolist())
    return [block for rows in scenes for block in halved(rows)]


def many_prototypes(feat: Tensor, count: int) -> Tensor:
    """Return at most `count` prototypes of one class's (N, d) features."""
    return feat if len(feat) <= count else group_means(feat, farthest_points(feat, count)[1])


def propagate(prototypes: Sequence[Tensor], query: Tensor, settings: Propagation) -> Tensor:
    """Return the (M, classes) rows of Z = (I - αS)⁻¹ Y that belong to the (M, d) query points."""
    nodes = torch.cat([*prototypes, query])
    nodes = nodes - nodes.mean(dim=0)  # spares the squared distances a cancellation
    near, neighbour = _nearest_others(nodes, min(settings.neighbours, len(nodes) - 1))
    # Floored, so that an outlier keeps a link to divide by.
    weight = (-near / (2 * settings.sigma**2 * near.mean() + 1e-12)).clamp(min=-30).exp()
    scale = weight.sum(dim=1).index_add(0, neighbour.flatten(), weight.flatten()).rsqrt()
    links = -settings.alpha * weight * scale[:, None] * scale.index_select(0, neighbour.flatten()).view_as(weight)
    known = torch.block_diag(*(own.new_ones(len(own), 1) for own in prototypes))
    return _solve(links, neighbour, functional.pad(known, (0, 0, 0, len(query))))[len(known) :]


def _nearest_others(nodes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the (N, count) squared distances to each of (N, d) nodes' nearest others, and their rows."""
    length, found = nodes.square().sum(dim=1), []
    for start, squared in distances_by_chunk(nodes, nodes, length, ROWS):
        squared.diagonal(start).fill_(torch.inf)
        found.append(squared.topk(count, largest=False, sorted=False))
    near, neighbour = map(torch.cat, zip(*found, strict=True))
    return (near + length[:, None]).clamp(min=0), neighbour


def _solve(links: Tensor, neighbour: Tensor, known: Tensor) -> Tensor:
    """Solve (I + L + Lᵀ) Z = `known`, where row i of L has `links[i]` at `neighbour[i]`. It is positive definite."""
    with torch.no_grad():
        system = torch.eye(len(links), dtype=links.dtype, device=links.device).scatter_(1, neighbour, links)
        system.T.scatter_add_(1, neighbour, links)
        # LAPACK reads columns, so the transpose is factored where it lies.
        factor = system.T
        _, failed = torch.linalg.cholesky_ex(factor, out=(factor, neighbour.new_empty((), dtype=torch.int32)))
        # Links that are not finite come of a training that has diverged, which its loop reports.
        if failed and links.isfinite().all():
            raise BadInput("recipe.graph.alpha: the labels' spread has no solution in this precision. Lower it")

    def solved(right: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(factor, right, upper=False)
        return torch.linalg.solve_triangular(factor.T, half, upper=True)

    found = solved(known)
    if not links.requires_grad:
        return found
    # A correction by the residual is next to zero, and has the solution's gradient without that of the factoring.
    pulled = torch.einsum("nk,nkc->nc", links, found[neighbour])
    pulled = pulled.index_add(0, neighbour.flatten(), (links[..., None] * found[:, None]).flatten(0, 1))
    return found + solved(known - found - pulled)


def class_shares(prototypes: Sequence[Tensor], query: Tensor, settings: Propagation) -> Tensor:
    """Return Z's (M, classes) rows, scaled to sum to 1. A point that no label reaches takes its nearest prototype's."""
    scores = propagate(prototypes, query, settings)
    total = scores.sum(dim=1, keepdim=True)
    if (total > 0).all():
        return scores / total
    gaps = [functional.pad(torch.cdist(query, own), (0, 1), value=torch.inf).amin(dim=1) for own in prototypes]
    nearest = functional.one_hot(torch.stack(gaps).argmin(dim=0), len(prototypes))
    return torch.where(total > 0, scores / total, nearest)


def episode_task(model: AttMpti, episodes: EpisodeStream) -> Task:
    settings, training = model.settings, episodes.settings

    def losses(step: int) -> Losses:
        classes, batch = episodes.draw(step)
        sizes = [len(cells) for _, cells in batch]
        feats = model.features(model.collate(batch)).split(sizes)
        labels = targets(batch, model.device).split(sizes)
        # The background comes first, and then the episode's classes.
        members: list[list[Tensor]] = [[] for _ in range(len(classes) + 1)]
        for place, (feat, label) in enumerate(zip(feats[: -len(classes)], labels, strict=False)):
            way = place // training.shots
            members[0].append(feat[label != classes[way]])
            members[way + 1].append(feat[label == classes[way]])
        prototypes = [many_prototypes(torch.cat(own), settings.prototypes) for own in members]
        if not all(len(own) for own in prototypes[1:]):
            return {}
        starts = torch.tensor([0, *sizes]).cumsum(dim=0)
        queries = range(len(batch) - len(classes), len(batch))
        rows = torch.cat([starts[place] + torch.randperm(sizes[place])[: settings.block] for place in queries])
        label = torch.cat(labels)[rows]
        target = torch.stack([way * (label == value) for way, value in enumerate(classes, start=1)]).sum(dim=0)
        return {"loss": cross_entropy(propagate(prototypes, torch.cat(feats)[rows], settings), target)}

    return Task(model, updaters(model, training), losses, training.steps, episodes.seed, describe=episodes.describe)
