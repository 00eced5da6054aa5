"""What a GPU runs. Each test runs that code on CPU tensors, and on a GPU where there is one."""

import threading
import warnings
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from components.backbones.settings import Network, PTv3Settings, SpUNetSettings
from components.data.sample import Sample
from components.data.scene import Scene
from components.data.support import Shot
from components.fewshot.evidence import Features
from components.fewshot.finetune import finetune_task
from components.fewshot.online_teacher import OnlineTeacher
from components.fewshot.pseudo_labels import pseudo_label, support_prototypes
from components.fewshot.settings import Finetune, Labels
from components.fewshot.teacher import CachedTeacher
from components.inference.segmentor import Segmentor
from components.parts import build
from components.sparse import builtin, cpu, portable, spconv_check
from components.sparse.level import Level
from components.training.crops import Crops
from components.training.loop import train
from components.training.settings import Supervised
from components.training.supervised import supervised_task
from components.training.team import Team
from components.transfer import sent, staged
from components.vlm.builtin import BuiltInVLM
from components.vlm.settings import BuiltInSettings

needs_gpu = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
SPUNET = SpUNetSettings(stem=8, stem_kernel=3, widths=(8, 8), depths=(1, 1))
PTV3 = PTv3Settings(
    **{"encoder_widths": (16, 16), "encoder_depths": (4, 1), "encoder_heads": (1, 1)},
    **{"decoder_widths": (16,), "decoder_depths": (1,), "decoder_heads": (1,)},
    patch=32,
    drop_path=0,
    shuffle_orders=False,
)
BASE, POINTS = 2, 600


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    """On the CPU too, maps and convolutions are those of a GPU without spconv."""
    monkeypatch.setattr(spconv_check, "trusted", lambda device, dtype: False)
    monkeypatch.setattr(builtin, "routines", lambda device: portable)
    torch.manual_seed(0)
    return torch.device(request.param)


class Reads(TorchFunctionMode):
    """Notes each copy of a tensor to the host. For a CPU tensor, no operator is dispatched."""

    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.Tensor.tolist, torch.Tensor.cpu):
            self.seen.append(function)
        return function(*args, **(kwargs or {}))


class Operators(TorchDispatchMode):
    """Notes each operator whose result is a number on the host, or has a size that depends on the values."""

    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put_):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(operator.tags)
        if waits:
            self.seen.append(operator)
        return operator(*args, **(kwargs or {}))


@contextmanager
def waiting(device):
    """Yield a list that gets an item each time that the host waits for a GPU, or on the CPU would wait for one."""
    if device.type == "cpu":
        with Reads(seen := []), Operators(seen):
            yield seen
        return
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", ".*synchronizing CUDA operation")
            yield seen
    finally:
        torch.cuda.set_sync_debug_mode("default")


def waits(device, work):
    # A first call may copy tables to the device.
    work()
    with waiting(device) as seen:
        work()
    return len(seen)


def test_each_kind_of_wait_is_counted(device):
    x = torch.arange(4, device=device)
    kinds = x.tolist, x.cpu, x.nonzero, x.unique, x.bincount, lambda: x[x > 1], lambda: int(x[0]), lambda: bool(x.any())

    assert all(waits(device, kind) for kind in kinds)
    assert not waits(device, lambda: x[x].sort().values.cumsum(0))


@pytest.mark.parametrize("size", [1, 3, 5])
@pytest.mark.parametrize("count", [0, 1, 500])
def test_neighbours_are_those_of_the_compiled_kernel(device, size, count):
    keys, steps = torch.randperm(1000)[:count].sort().values, torch.arange(size) - 40 * torch.arange(size // 2)[:, None]

    found = portable.matches(keys.to(device), steps)

    torch.testing.assert_close(found, cpu.matches(keys, steps), check_device=False)


def test_a_map_waits_no_more_for_more_offsets(device):
    sites = (torch.rand(2, 9, 9, 9) < 0.4).nonzero().int().to(device)

    assert len({waits(device, lambda size=size: Level(sites).neighbours(size)) for size in (3, 5, 7)}) == 1


def labelling(classes, device):
    torch.manual_seed(0)
    feat, prototypes = torch.randn(300, 4, dtype=torch.float64), torch.randn(classes, 4, dtype=torch.float64)
    voxel, raw, given = torch.randint(300, (900,)), torch.randint(BASE + classes, (300,)), torch.randint(-1, 1, (900,))
    features, *rest = Features(feat.to(device), voxel.to(device)), raw.to(device), given.to(device)
    return partial(pseudo_label, features, *rest, prototypes.to(device), BASE, Labels(tau=0, delta=0.7))


def test_selection_and_infilling_wait_three_times_for_any_number_of_classes(device):
    few, many = (waits(device, labelling(classes, device)) for classes in (2, 45))

    # CUDA's own kernels may add waits that the CPU cannot show.
    assert few == many == (3 if device.type == "cpu" else few)
    torch.testing.assert_close(labelling(45, device)().target.cpu(), labelling(45, "cpu")().target)


def test_prototypes_never_wait(device):
    features = Features(torch.randn(50, 4, device=device), torch.randint(50, (90,), device=device))
    shots = [Shot(0, label, np.arange(label, 90, 9)) for label in range(9)]

    assert not waits(device, lambda: support_prototypes(shots, lambda _: features))


def test_arrays_are_copied_through_pinned_memory_without_a_wait(device):
    array = np.arange(12, dtype=np.int16).reshape(4, 3)
    array.flags.writeable = False

    joined = staged([array, array[:1]], device, torch.int64)

    assert joined.tolist() == [*array.tolist(), [0, 1, 2]]
    assert joined.is_pinned() == (device.type == "cuda")
    assert sent(array, device, torch.int64).tolist() == array.tolist()
    assert not waits(device, lambda: sent(array, device, torch.int64))


def rooms():
    rng = np.random.default_rng(0)
    coords = rng.random((4, POINTS, 3), np.float32) * np.float32([2, 2, 0.2])
    scenes = [Scene(coord, (coord * 127).astype(np.uint8), coord / 2) for coord in coords]
    return scenes, [np.where(coord[:, 0] < 1.4, coord[:, 1] > 1, -1).astype(np.int16) for coord in coords]


def tuning(device, backbone=SPUNET, classes=2, teacher="cached", **settings):
    torch.manual_seed(0)
    (scenes, given), network = rooms(), Network(voxel_size=0.1, backbone=backbone)
    shots = [Shot(0, BASE + number, np.flatnonzero(given[0] < 0)[number::classes]) for number in range(classes)]
    model, settings = Segmentor(network, BASE), Finetune(**{"epochs": 2, "batch_size": 2} | settings)
    model.add_classes(classes)
    if teacher == "cached":
        teacher = CachedTeacher([dict.fromkeys(["selected", "target"], np.full(POINTS, BASE, np.int16))] * 4)
    else:
        vlm = BuiltInVLM(BuiltInSettings(network=Network(voxel_size=0.1, backbone=SPUNET)), 8).to(device)
        teacher = OnlineTeacher(vlm, torch.randn(BASE + classes, 8).to(device), shots, scenes, Labels())
    crops = Crops(scenes, given, settings, 0.1, 0, build(settings.mix, shots, scenes))
    return finetune_task(model.to(device), crops, teacher, settings)


def curve(task, loaders=0):
    return train(task, team=Team(loaders=loaders))["curve/loss"]


@pytest.mark.parametrize("backbone", [SPUNET, PTV3], ids=["spunet", "ptv3"])
def test_a_training_step_waits_no_more_for_more_scenes_or_classes(device, backbone):
    def step(task):
        task.losses(0)["loss"].backward()

    few, many = (tuning(device, backbone, classes=count, batch_size=count) for count in (2, 8))

    assert waits(device, partial(step, few)) == waits(device, partial(step, many))


def test_the_online_teacher_leaves_its_targets_on_the_device(device):
    scenes, given = rooms()
    vlm = BuiltInVLM(BuiltInSettings(network=Network(voxel_size=0.1, backbone=SPUNET)), 8).to(device)
    shots, text = [Shot(0, BASE, np.arange(50))], torch.randn(BASE + 1, 8, device=device)
    ask = partial(OnlineTeacher(vlm, text, shots, scenes, Labels()).targets, Sample.of(scenes[1], given[1], 1))

    assert ask().device.type == device.type
    assert waits(device, ask) == waits(device, partial(vlm.encode, scenes[1])) + waits(device, labelling(1, device))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(("backbone", "teacher"), [(SPUNET, "online"), (PTV3, "cached")], ids=["spunet", "ptv3"])
def test_fine_tuning_follows_the_compiled_path(device, monkeypatch, backbone, teacher, precision):
    found = curve(tuning(device, backbone, teacher=teacher, precision=precision), loaders=2)
    monkeypatch.undo()

    expected = curve(tuning("cpu", backbone, teacher=teacher))
    np.testing.assert_allclose(found, expected, rtol=0.005 if precision == "float32" else 0.05, equal_nan=False)


@pytest.mark.parametrize("kind", ["pretrain", "finetune"])
def test_loaders_leave_the_training_thread_only_the_copy(device, monkeypatch, kind):
    threads = set()

    def noted(function):
        return lambda *arguments: threads.add(threading.current_thread().name) or function(*arguments)

    for owner, name in ((Crops, "augmented"), (Segmentor, "stage"), (CachedTeacher, "targets")):
        monkeypatch.setattr(owner, name, noted(getattr(owner, name)))
    model = Segmentor(Network(voxel_size=0.1, backbone=SPUNET), BASE).to(device)
    settings = Supervised(epochs=1, batch_size=2)
    pretraining = supervised_task(model, model, BASE, Crops(*rooms(), settings, 0.1, 0), settings)

    # A GPU gets a loader unasked.
    curve(pretraining if kind == "pretrain" else tuning(device), loaders=int(device.type == "cpu"))

    assert threads == {"loader_0"}
