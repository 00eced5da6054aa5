"""The experiment files of the GFS-VL paper: that they say what the paper says, and that they run."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from components.backbones.settings import PTv3Settings, SpUNetSettings
from components.data.settings import Augment
from components.errors import BadInput
from components.training.settings import Optimiser
from components.vlm.settings import RegionPLCSettings
from orchestrator.cli.app import app
from orchestrator.graph.step import walk
from orchestrator.search.study import result_settings
from tests import released
from tests.datasets import write_benchmark
from tests.orchestrator.test_baseline_recipes import TINY_RECIPES

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
ONE = "resources.workers=1"
# Each table's dataset, base and novel classes, training split, head rate, δ, pre-training crop and thinning.
SCANNET200 = "scannet200", 12, 45, "train", 0.001, 0.9, 102_400, None
TABLES = {
    "table2": SCANNET200,
    "table3": ("scannetpp", 12, 18, "train_grid1mm_chunk6x6_stride3x3", 0.007, 0.95, 204_800, 0.01),
    "table4": ("scannet", 13, 6, "train", 0.001, 0.95, 102_400, None),
    **{f"table5{part}": SCANNET200 for part in "abcdefg"},
}


@pytest.fixture
def table(study):
    return lambda name, *overrides: study(*overrides, file=EXPERIMENTS / "gfs_vl" / f"{name}.yaml")


@pytest.mark.parametrize("name", TABLES)
def test_every_row_of_a_table_follows_the_papers_protocol(table, name):
    dataset, base, novel, train, rate, delta, crop, thin = TABLES[name]
    found = table(name)

    for trial in found.trials:
        data, classes, support = trial.experiment.data, trial.experiment.classes, trial.experiment.support
        assert (data.kind, data.train, data.test, data.tune, data.hold_out) == (dataset, (train,), ("val",), (), 0)
        assert trial.pipeline.score is None
        assert (len(classes.base), len(classes.few_shot), classes.zero_shot) == (base, novel, ())
        assert support.lists
        assert trial.experiment.labels.teacher == "online"
        assert vars(trial.experiment.scoring) == {"passes": "several", "thin": thin, "absent": "zero"}
    sets = {(trial.experiment.support.shots, trial.experiment.support.seed) for trial in found.trials}
    assert sets == ({(5, 10)} if "5" in name else {(shots, seed) for shots in (1, 5) for seed in (10, 20, 30, 40, 50)})

    ours = found.trials[0].experiment
    pretrain, finetune = ours.pretrain, ours.finetune
    assert (ours.recipe.kind, ours.vlm) == ("gfs_vl", RegionPLCSettings())
    assert (ours.segmentor.voxel_size, ours.segmentor.backbone) == (0.02, PTv3Settings())
    assert (ours.labels.tau, ours.labels.delta) == (0.6, delta)
    assert (pretrain.epochs, pretrain.crop, pretrain.mix3d, pretrain.lovasz, pretrain.block_share) == (
        800,
        crop,
        0.8,
        1,
        0.1,
    )
    assert pretrain.optimiser == Optimiser(method="adamw", rate=0.006, schedule="one_cycle", weight_decay=0.05)
    assert (finetune.epochs, finetune.crop, finetune.mix3d, finetune.backbone_share) == (20, 102_400, 0, 0.1)
    assert finetune.optimiser == Optimiser(method="adam", rate=rate, schedule="constant")
    assert (finetune.mix.kind, finetune.mix.blocks) == ("novel_base", 2 if name == "table5g" else 3)
    for training in (pretrain, finetune):
        assert (training.batch_size, training.groups, training.precision) == (12, 4, "float16")
        assert training.augment == Augment()


def methods(*names):
    rows = {
        f"{name} {shots}-shot": {"recipe.kind": name.lower().replace("-", "_"), "support.shots": shots}
        for name in names
        for shots in (5, 1)
    }
    return rows | {"Fully supervised": {"recipe.kind": "fully_supervised"}}


NO_AI, NO_MIX, OPENSCENE = {"labels.infiller": None}, {"finetune.mix": None}, {"vlm.kind": "openscene"}
SCN = {"segmentor.backbone.kind": "spunet", "pretrain.epochs": 600} | {
    f"pretrain.optimiser.{name}": value
    for name, value in {"method": "sgd", "rate": 0.05, "nesterov": True, "weight_decay": 1e-4}.items()
}
# By name, all in which each row differs from GFS-VL with five shots.
ROWS = {
    "table2": methods("GFS-VL", "PIFS", "attMPTI", "COSeg", "GW"),
    "table3": methods("GFS-VL", "PIFS", "attMPTI", "COSeg", "GW"),
    "table4": methods("GFS-VL", "PIFS", "attMPTI", "CAPL", "GW"),
    "table5a": {
        "PS + AI + NB-Mix": {},
        "PS + NB-Mix": NO_AI,
        "PS + AI": NO_MIX,
        "PS": NO_AI | NO_MIX,
        "Raw labels": NO_AI | NO_MIX | {"labels.selector.kind": "raw"},
    },
    "table5b": {
        "Ours (RegionPLC)": {},
        "RegionPLC": {"recipe.kind": "vlm_alone"},
        "Ours (OpenScene)": OPENSCENE,
        "OpenScene": OPENSCENE | {"recipe.kind": "vlm_alone"},
    },
    "table5c": {f"delta {delta:.2f}": {"labels.delta": delta} for delta in (0.8, 0.85, 0.9, 0.95)},
    "table5d": {f"tau {tau}": {"labels.tau": tau} for tau in (0.5, 0.6, 0.7, 0.8)},
    "table5e": {f"{n} block{'s' * (n > 1)}": NO_AI | {"finetune.mix.blocks": n} for n in (1, 2, 3, 4)},
    "table5f": {"PTv3": {}, "SCN": SCN},
    "table5g": {
        "NB-Mix": NO_AI | {"finetune.mix.blocks": 2},
        "Instance Mix": NO_AI | {"finetune.mix.kind": "instance", "finetune.mix.blocks": 2},
        "Mix3D": NO_AI | {"finetune.mix.kind": "mix3d", "finetune.mix.blocks": 1},
    },
}


@pytest.mark.parametrize("name", TABLES)
def test_each_row_differs_from_gfs_vl_in_what_its_name_says_and_nothing_else(table, name):
    trials = table(name).trials
    ours = result_settings((table("scannet200").trials if "5" in name else trials)[0].experiment)

    assert {trial.variant for trial in trials} == set(ROWS[name])
    for trial in trials:
        found, expected = result_settings(trial.experiment), ours | ROWS[name][trial.variant]
        # Another part has settings of its own, and a null section has none.
        replaced = tuple(
            f"{field.removesuffix('.kind')}."
            for field, value in ROWS[name][trial.variant].items()
            if value is None or (field.endswith(".kind") and value != ours[field])
        )
        own = [field for field in expected if not field.startswith(replaced) and field not in ("name", "support.seed")]
        for field in (*own, *ROWS[name][trial.variant]):
            assert found[field] == expected[field], f"{trial.variant}: {field}"


def test_overrides_reach_rows_by_name_and_never_turn_one_method_into_another(table):
    aimed = table("table5c", "variants.delta 0.80.finetune.epochs=1").trials
    assert [trial.experiment.finetune.epochs for trial in aimed] == [20, 1, 20, 20]
    assert len({trial.experiment.recipe.kind for trial in table("table2", "recipe=gfs_vl").trials}) == 6
    scn = table("table5f", "pretrain.checkpoint=./ptv3.pth").trials[1].experiment
    assert (scn.segmentor.backbone, scn.pretrain.checkpoint) == (SpUNetSettings(), None)
    assert any("table5b.yaml" in str(problem) for problem in table("table5b", "vlm.checkpoint=a/b/c.pth").missing)
    with pytest.raises(BadInput, match=r"no variant 'GW'\. Did you mean 'GW "):
        table("table2", "variants.GW.support.shots=1")
    with pytest.raises(BadInput, match="`support_seeds` sets it"):
        table("table2", "support.seed=20")


def test_saving_memory_redoes_nothing(table):
    lean = table("scannet200", "segmentor.backbone.recompute=true")

    assert [step.id for step in lean.steps] == [step.id for step in table("scannet200").steps]


@pytest.mark.parametrize(
    "file", sorted(EXPERIMENTS.rglob("*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_every_file_passes_plan_with_no_data_at_hand(tmp_path, capfd, file):
    result = CliRunner().invoke(
        app, ["plan", str(file), "--workdir", str(tmp_path), "--store", str(tmp_path / "store")]
    )
    out = capfd.readouterr().out

    assert result.exit_code == 0
    assert "pretrain" in out
    assert ("Missing: " in out) == (file.stem not in ("sweep", "procedural"))


SHRUNK = [
    "segmentor.voxel_size=0.25",
    "segmentor.backbone={patch: 64, encoder_widths: [8, 16], encoder_depths: [1, 1], encoder_heads: [1, 2],"
    " decoder_widths: [8], decoder_depths: [1], decoder_heads: [1]}",
    *(f"{stage}={{epochs: 1, batch_size: 4, groups: 2, crop: 300}}" for stage in ("pretrain", "finetune")),
    "scoring.thin=0.2",
]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Return the overrides that shrink a file, and put small random data and weights in the place of the real ones."""
    folder = tmp_path_factory.mktemp("stand-ins")
    regionplc, openscene = released.regionplc(folder), released.openscene(folder)

    def overrides(found):
        root = folder / found.experiment.data.kind
        if not root.exists():
            write_benchmark(found.experiment.data.kind, root, points=8000)
        own = {}
        for trial in found.trials if found.is_comparison else ():
            experiment, changes = trial.experiment, own.setdefault(trial.variant, {})
            if (kind := experiment.recipe.kind) in TINY_RECIPES:
                changes["recipe"] = yaml.safe_load(f"{{kind: {kind}, {TINY_RECIPES[kind]}}}")
                for stage in {"training", "tuning"} & changes["recipe"].keys():
                    changes["recipe"][stage]["groups"] = 1
            if experiment.vlm.kind == "openscene":
                changes |= {name: yaml.safe_load(value) for name, value in (line.split("=") for line in openscene)}
            if experiment.segmentor.backbone.kind == "spunet":
                changes["segmentor.backbone"] = {"kind": "spunet", "stem": 8, "widths": [8, 8], "depths": [1, 1]}
        variants = [f"variants={yaml.safe_dump(own, default_flow_style=True)}", "support_seeds=[10]"] if own else []
        return [f"data.root={root}", *regionplc, *SHRUNK, *variants]

    return overrides


def assert_scored(scores, found):
    classes = found.trials[0].pipeline.classes
    assert len(scores["iou"]) == len(classes.base + classes.few_shot + classes.zero_shot)
    assert 0 < scores["miou_all"] <= 100


@pytest.mark.slow
@pytest.mark.parametrize("name", [*TABLES, "scannet200", "s3dis"])
def test_every_row_runs_to_the_end_when_shrunk(table, stand_ins, in_process, name):
    found = table(name, *stand_ins(table(name)), "support.min_points=20", "support.shots=1")

    for trial in found.trials:
        assert_scored(in_process(trial.pipeline.test).summary["scores"], found)


@pytest.mark.slow
def test_the_sample_runs_to_the_end_when_shrunk(table, samples, in_process):
    recipes = {trial.variant: trial.experiment.recipe.kind for trial in table("sample").trials}
    small = [
        f"variants.{name}.recipe={{{TINY_RECIPES[kind]}}}" for name, kind in recipes.items() if kind in TINY_RECIPES
    ]
    rooms = "{train: [Area_6/office_3, Area_6/office_6], vlm: [Area_6/office_2], tune: [], test: [Area_6/office_5]}"
    short = [f"{stage}.epochs=2" for stage in ("pretrain", "finetune", "vlm.training")]
    found = table(
        "sample", f"data={rooms}", f"data.root={samples}/s3dis", "support.shots=1", "support_seeds=1", *short, *small
    )

    for trial in found.trials:
        assert_scored(in_process(trial.pipeline.test).summary["scores"], found)


@pytest.mark.slow
def test_one_row_of_a_table_runs_with_one_command(table, stand_ins, workdir):
    overrides = stand_ins(table("table4"))

    out = workdir.call("run", EXPERIMENTS / "gfs_vl" / "table4.yaml", *overrides, "only=GFS-VL 5-shot", ONE).stdout

    (row,) = workdir.results("gfs_vl_table4")["trials"]
    assert (row["variant"], row["tune"]) == ("GFS-VL 5-shot", None)
    assert_scored(row["test"], table("table4"))
    assert "regionplc" in out


@pytest.fixture
def sweep(study, stand_ins, tiny):
    file = EXPERIMENTS / "sweep_scannet200.yaml"
    small = [f"{name}={yaml.safe_load(tiny.read_text())[name]}" for name in ("encode", "generator", "heads")]
    return file, [*stand_ins(study(file=file)), *small, "data.hold_out=1"]


def test_a_search_on_a_benchmark_tunes_on_training_places_and_says_what_has_seen_them(study, sweep):
    file, overrides = sweep
    found = study(*overrides, "pretrain.checkpoint=owner/weights/base.pth", file=file)
    pipeline, (final,) = found.trials[0].pipeline, found.variants[0].first_finals

    def held_out(target):
        return {step.settings["data"].hold_out for step in walk([target]) if step.name == "scenes"}

    assert found.missing == []
    assert len(found.trials) == 216
    assert pipeline.classes.base == found.experiment.data.benchmarks["gfs_vl"].base
    assert (held_out(pipeline.score), held_out(final.pipeline.test)) == ({1}, {0})
    assert sum("has seen the tune scenes" in notice for notice in found.notices) == 2


@pytest.mark.slow
def test_the_full_size_sweep_runs_when_shrunk_and_trains_its_choice_again_on_the_whole_split(study, sweep, workdir):
    file, overrides = sweep

    workdir.call("run", file, *overrides, "labels.tau=0.6", "labels.delta=0.9", "calibration.rho=1", ONE)

    results, computed = workdir.results("sweep_scannet200"), workdir.computed("sweep_scannet200")
    assert [trial["state"] for trial in results["trials"]] == ["finished"] * 8
    assert [computed.count(name) for name in ("pretrain", "finetune", "heads", "test")] == [2, 2, 3, 1]
    assert_scored(results["best"]["test"], study(file=file))


@pytest.mark.slow
def test_full_size_networks_fine_tune_on_a_real_scan_with_either_teacher(table, samples, in_process, tmp_path):
    scan = "scene0000_00"
    shutil.copytree(samples / "scannet" / "val" / scan, tmp_path / "train" / scan, copy_function=shutil.copyfile)
    one_step = "{epochs: 1, batch_size: 1, groups: 1, precision: float32}"
    overrides = [
        *(f"data={{dataset: scannet, root: {tmp_path}}}", "classes.few_shot=[sink, toilet]", "classes=gfs_vl"),
        *("support={lists: false, shots: 1}", f"finetune={one_step}", "labels.tau=-1"),
        f"pretrain.checkpoint={released.segmentor(tmp_path / 'base.pth', num_base=13)}",
        *released.regionplc(tmp_path, full_size=True),
    ]
    for teacher in ("cached", "online"):
        found = table("scannet200", *overrides, f"labels.teacher={teacher}")
        (finetune,) = [step for step in found.steps if step.name == "finetune"]
        tuned, base = in_process(finetune), in_process(finetune.inputs["base"].step)

        before, after = (in_process.store.read_blob(made.outputs["weights"][0]) for made in (base, tuned))
        ((step, loss),) = tuned.summary["curves"]["loss"]
        assert (step, np.isfinite(loss)) == (1, True)
        assert sum(array.size for array in after.values()) > 46_000_000
        for name in (
            "backbone.embedding.stem.conv.weight",
            "backbone.enc.enc4.block1.attn.qkv.weight",
            "seg_head.weight",
        ):
            assert 0 < np.abs(after[name] - before[name]).max() <= 0.0011
    assert [in_process.computed.count(name) for name in ("features", "finetune")] == [1, 2]
