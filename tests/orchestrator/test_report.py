"""The report, as a command, as files and in a browser."""

import csv
import io
import json
import math
import shutil
import time

import numpy as np
import pytest
import trimesh
import yaml
from markdown_it import MarkdownIt
from PIL import Image

from components.data.rooms.room import generate_room
from orchestrator.graph.key import Key
from orchestrator.graph.manifest import Manifest
from orchestrator.report.page.boards import Search
from orchestrator.report.page.camera import ceiling_cut
from orchestrator.report.page.effects import Effects
from orchestrator.report.page.runs import PARTS
from orchestrator.report.page.scales import Span
from orchestrator.report.page.tables import Table, as_csv, as_latex, as_markdown
from orchestrator.report.page.timeline import timeline_of
from orchestrator.report.page.write import write_report
from orchestrator.steps.shown import POINTS, SCENES
from orchestrator.store.store import Store
from tests.browser import browser

ODD = "<b>,=1+1 (é)&_"
ODD_LATEX = r"\textless{}b\textgreater{},=1+1 (é)\&\_"
FORMULA = "=A1</script><script>boom()//"
CANVASES = "[...document.querySelectorAll('canvas')].map(canvas => canvas.toDataURL())"
RENAMED_ROOMS = f"""
from dataclasses import dataclass
from components.data.settings import ProceduralSettings

@dataclass(frozen=True, kw_only=True)
class Renamed(ProceduralSettings):
    classes = tuple({{"table": {ODD!r}, "chair": {FORMULA!r}}}.get(name, name) for name in ProceduralSettings.classes)
"""


@pytest.fixture
def copied(swept, tmp_path):
    """The tiny search's work folder, with neither a report nor MLflow."""
    folder = swept.copy_to(tmp_path / "work")
    shutil.copytree(swept.path / "runs", folder.path / "runs", ignore=shutil.ignore_patterns("report"))
    folder.run, folder.store = folder.path / "runs" / "tiny", Store(str(folder.path / "store"))
    return folder


def rows_of(path):
    return list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))


def markdown_cells(text):
    """Return what a reader is shown of each cell, which must hold no markup."""
    cells = [token.children for token in MarkdownIt("js-default", {"html": True}).parse(text) if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    return ["".join(part.content for part in cell) for cell in cells]


def test_the_command_needs_no_torch_ray_or_mlflow_and_gives_the_runs_own_numbers(copied):
    imports = copied.call("report", "tiny", "--no-attach", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    best, report = copied.results()["best"], copied.run / "report"

    assert "jinja2" in imported
    assert not imported & {"torch", "ray", "mlflow"}
    assert {row[0]: row[2] for row in rows_of(report / "tables/iou.csv")[1:]} == {
        name: f"{value:.1f}" for name, value in best["test"]["iou"].items()
    }
    counts = np.array([row[2:] for row in rows_of(report / "tables/confusion.csv")[1:]], dtype=int)
    iou = 100 * counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())
    assert iou.tolist() == pytest.approx(list(best["test"]["iou"].values()))
    assert len(rows_of(report / "tables/trials.csv")) == 1 + 8
    for name in ("prediction", "pseudo-labels", "mix"):
        assert len(Image.open(report / f"{name}.png").getcolors(2**24)) > 500
    cloud = trimesh.load(report / "clouds/prediction-2-truth.ply")
    labels = cloud.metadata["_ply_raw"]["vertex"]["data"]["label"]
    assert len(cloud.vertices) == 6000
    assert np.median(cloud.vertices[labels == 1, 2]) - np.median(cloud.vertices[labels == 0, 2]) > 2  # ceiling, floor


def test_the_command_attaches_the_report_to_the_parent_run(swept, tmp_path):
    swept.call("report", "tiny")

    attached = swept.mlflow_runs()[0].download_artifacts(swept.first["mlflow_run_id"], "report/report.html", tmp_path)
    assert (tmp_path / attached).read_bytes() == (swept.path / "runs/tiny/report/report.html").read_bytes()


def test_a_replay_writes_nothing_and_a_change_leaves_no_stale_file(copied):
    results = copied.results()
    files = write_report(results, copied.store, copied.run)
    written = [path.stat().st_mtime_ns for path in files]
    steps = [step | {"cached": True, "seconds": 0.0} for step in results["steps"][::-1]]

    assert write_report(results | {"wall_seconds": 1, "steps": steps}, copied.store, copied.run) == files
    assert [path.stat().st_mtime_ns for path in files] == written

    page, *others = write_report(results | {"state": "interrupted", "best": None}, copied.store, copied.run)
    assert "The run was interrupted" in page.read_text()
    assert {path.suffix for path in others} == {".csv", ".md", ".tex"}
    assert set(others) < set(files)


def test_what_the_store_has_lost_is_named_and_comes_back(copied):
    results, blobs = copied.results(), copied.path / "store" / "blobs"
    blobs.rename(blobs.with_name("away"))
    page, *_ = write_report(results, copied.store, copied.run)
    assert "no longer has their results: show_labels, show_mix, show_scenes, test." in page.read_text()

    blobs.with_name("away").rename(blobs)
    write_report(results, copied.store, copied.run)
    assert "no longer has" not in page.read_text()


def test_two_runs_are_compared_by_their_settings_and_one_may_be_from_the_history(copied):
    (entry,) = [path for path in (copied.run / "history").iterdir() if path.name in copied.results()["identity"]]
    experiment = yaml.safe_load((copied.run / "experiment.yaml").read_text())
    experiment["finetune"]["epochs"] = 9
    (copied.run / "experiment.yaml").write_text(yaml.safe_dump(experiment))

    out = copied.call("report", "tiny", f"tiny/history/{entry.name[:6]}").stdout
    (report,) = (copied.path / "reports").iterdir()

    assert ["finetune.epochs", "9", "4"] in [line.split() for line in out.splitlines()]
    names = ["tiny", f"tiny@{entry.name[:8]}"]
    assert rows_of(report / "tables/settings.csv") == [["setting", *names], ["finetune.epochs", "9", "4"]]
    assert rows_of(report / "tables/iou.csv")[0] == ["class", "kind", *names]


def test_a_wrong_name_and_damaged_results_are_bad_input(copied):
    assert "Did you mean 'tiny'" in copied.call("report", "tinny", status=2).stderr
    (copied.run / "results.json").write_text("{")
    assert "results.json is damaged" in copied.call("report", "tiny", status=2).stderr
    (copied.run / "results.json").write_text(json.dumps(dict.fromkeys(PARTS, 1) | {"format": 1}))
    assert "does not hold a run's results" in copied.call("report", "tiny", status=2).stderr


def test_a_class_with_no_right_pseudo_label_is_called_dead(copied, study, in_process):
    in_process.store = copied.store
    pipeline = study("search=null", "labels.tau=1", "labels.infiller=null").trials[0].pipeline
    key = in_process(next(step for step in pipeline.exhibits() if step.name == "show_labels")).key
    results = copied.results()
    results["steps"].append(results["steps"][0] | {"name": key.name, "key": key.digest, "place": key.place})
    results["best"]["keys"]["show_labels"] = key.digest

    page, *_ = write_report(results, copied.store, copied.run)

    assert "No pseudo-label is right for table, bookcase." in page.read_text()
    name, state, _, _, recall, *later = rows_of(page.parent / "tables/pseudo-labels.csv")[1]
    assert (name, state, later) == ("table", "dead: lost in selection", ["–", "0.0", "–", "0.0", "–"])
    assert float(recall) > 0


def test_the_page_works_offline_and_one_drag_turns_every_view(copied):
    path, *_ = write_report(copied.results(), copied.store, copied.run)
    with browser() as visit:
        page = visit.page
        page.goto(path.as_uri())
        assert copied.results()["protocol"] in page.inner_text("#summary")
        assert page.locator(".effect").count() == 3
        assert page.locator("#panels figcaption").all_inner_texts() == ["colour", "truth", "prediction"]

        page.select_option(
            "#sheet", label=next(filter(lambda text: "pseudo" in text, page.inner_text("#sheet").split("\n")))
        )
        page.locator("canvas").first.hover()
        before, box = page.evaluate(CANVASES), page.locator("canvas").first.bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 20, box["y"] + 20)
        page.mouse.up()
        page.evaluate("new Promise(requestAnimationFrame)")
        assert [old != new for old, new in zip(before, page.evaluate(CANVASES), strict=True)] == [True] * 5

        page.click("#reset")
        assert page.evaluate(CANVASES) == before

        page.check("#mistakes")
        page.evaluate("new Promise(requestAnimationFrame)")
        colour, truth, *_, infilled = page.evaluate(CANVASES)
        assert [colour, truth] == before[:2]
        assert infilled != before[-1]
    assert (visit.requests, visit.errors) == ([path.as_uri()], [])


def test_odd_names_stay_text_and_a_failed_variant_is_shown(workdir, tiny, tmp_path):
    (tmp_path / "renamed.py").write_text(RENAMED_ROOMS)
    experiment = {
        "extends": str(tiny),
        "search": None,
        "recipe": "support_only",
        "data": {"dataset": "renamed:Renamed", "train": 4, "tune": 1, "test": 1, "points": 4000},
        "classes": {"base": ["floor", "wall", FORMULA], "few_shot": [ODD], "zero_shot": []},
        "support": {"shots": 1},
        "variants": {ODD: None, FORMULA: {"finetune.epochs": 1}, "diverges": {"finetune.optimiser.rate": 1e30}},
    }
    (tmp_path / "odd.yaml").write_text(yaml.safe_dump(experiment, sort_keys=False))
    workdir.call("run", tmp_path / "odd.yaml", status=1, env={"PYTHONPATH": str(tmp_path)})
    report = workdir.path / "runs/tiny/report"

    for name in ("iou", "ablation", "leaderboard", "mistakes"):
        assert {ODD, f"'{FORMULA}"} <= {cell for row in rows_of(report / f"tables/{name}.csv") for cell in row}
        assert {ODD, FORMULA} <= set(markdown_cells((report / f"tables/{name}.md").read_text()))
        assert ODD_LATEX in (report / f"tables/{name}.tex").read_text()
    with browser() as visit:
        page = visit.page
        page.goto((report / "report.html").as_uri())
        for place in (
            "#ablation td",
            "#classes th",
            "#classes td",
            "#classes option",
            ".matrix text",
            "#legend button",
        ):
            assert ODD in page.locator(place).all_text_contents(), place
        assert FORMULA in page.locator("#legend button").all_text_contents()
        assert f"prediction: {ODD}" in page.inner_text("#panels")
        assert "1 of 3 trials failed" in page.inner_text("#summary")
        assert page.locator("b").count() == page.locator(".cards > div").count()

        page.select_option("#classes select", index=1)
        assert [pane.is_visible() for pane in page.locator("#classes .pane").all()] == [False, True]
    assert visit.errors == []


def test_each_format_escapes_what_it_would_read_as_code():
    names = ["=1+1", " @x", "-a", "+1.0 ± 2", "-0.5", "[a] *b* | $c$\nd", r"τ 5% #\~^{--}"]
    table = Table(["name"], [[name] for name in names])

    assert [row[0] for row in csv.reader(io.StringIO(as_csv(table)))][1:] == [f"'{n}" for n in names[:4]] + names[4:]
    assert markdown_cells(as_markdown(table))[1:] == [" ".join(name.split()) for name in names]
    assert r"{[}a{]} {*}b{*} \textbar{} \$c\$ d \\" in as_latex(table)
    assert r"$\tau$ 5\% \#\textbackslash{}\textasciitilde{}\textasciicircum{}\{-{}-\} \\" in as_latex(table)


def test_maps_pair_the_settings_of_a_tier_whatever_their_axes():
    space = {"rate": {"loguniform": [1e-4, 1]}, "mix": {"choice": []}, "a": {"grid": [1, 2]}, "b": {"uniform": [0, 1]}}
    points = [(1e-4, None, 1, 0.0), (0.02, {"kind": "x"}, 1, 0.0), (0.02, {"kind": "x"}, 2, 0.5), (1, None, 2, 1.0)]
    ends = [("failed", None), ("finished", {"hm": 30.0}), ("finished", {"hm": 20.0}), ("pruned", None)]
    trials = [
        {"params": dict(zip(space, point, strict=True)), "state": state, "tune": tune}
        for point, (state, tune) in zip(points, ends, strict=True)
    ]
    described = {"space": space, "tiers": [["rate", "mix"], ["a", "b"]], "winner": trials[1]["params"]}
    effects = Effects(Search("search", "hm", trials, described))

    first, second = effects.maps()
    assert [(found.down, found.across) for found in (first, second)] == [("rate", "mix"), ("a", "b")]
    assert {
        (name, column): (cell.text, cell.chosen)
        for name, cells in first.rows
        for column, cell in zip(first.columns, cells, strict=True)
        if cell.text
    } == {
        ("0.0001 to 0.001", "null"): ("failed", False),
        ("0.01 to 0.1", "x"): ("30.0", True),
        ("0.1 to 1", "null"): ("pruned", False),
    }
    assert [plot.spread for plot in effects.plots()] == [0, 0, 10, 10]
    assert [name for _, name in effects.plots()[0].across] == ["0.0001", "0.001", "0.01", "0.1", "1"]


def test_the_timeline_leaves_out_pauses_and_counts_what_sharing_saved():
    def step(name, ended, took, uses):
        return {"name": name, "key": str(ended), "actor": "task", "ended": ended, "took": took, "uses": uses}

    line = timeline_of([step("score", 90_000, 20, 1), step("train", 1060, 60, 4), step("score", 1080, 40, 2)])

    assert [(name, [(bar.left, bar.width) for bar in bars]) for name, _, bars in line.lanes] == [
        ("train", [(0, 600)]),
        ("score", [(400, 400), (800, 200)]),
    ]
    assert (line.spent, line.unshared) == (120, 340)


def test_the_ceiling_is_cut_away_and_open_ground_is_not():
    for seed in range(4):
        coord, _, label, *_ = generate_room(np.random.default_rng(seed), 6000)
        hidden = coord[:, 2] > ceiling_cut(coord[:, 2])
        assert hidden[label == 1].mean() > 0.95
        assert hidden[label != 1].mean() < 0.2
    street = np.random.default_rng(0).exponential(1.5, 6000)
    assert ceiling_cut(street) == street.max()


def test_the_page_stays_under_15_mb_with_20_variants_200_classes_and_10000_trials(copied):
    """All is random, which nothing can compress and no two variants share."""
    rng, store, results = np.random.default_rng(0), copied.store, copied.results()
    names = [f"class number {number}" for number in range(200)]
    template, row = results["steps"][0], results["best"]

    def stored(name, outputs, summary=None):
        key = Key({"name": name, "number": len(results["steps"]), "settings": {"num_base": 12}}, {})
        blobs = {output: [store.put_blob(*shard) for shard in own.items()] for output, own in outputs.items()}
        store.put_manifest(Manifest(key, blobs, summary or {}, 1, "cpu", time.time()))
        results["steps"].append(template | {"name": name, "key": key.digest, "place": key.place})
        return key.digest

    def labels(*fields):
        return {field: rng.integers(-1, 200, POINTS, dtype=np.int16) for field in fields}

    def cloud(*fields):
        coord, color = rng.random((POINTS, 3), dtype=np.float32), rng.integers(256, size=(POINTS, 3), dtype=np.uint8)
        return {"coord": coord, "color": color} | labels(*fields)

    def trial():
        params = dict(zip("abcde", rng.random(5).tolist(), strict=True))
        return {"params": params, "state": "finished", "tune": row["tune"] | {"hm": 100 * rng.random()}}

    scenes, stages = [f"room {number}" for number in range(SCENES)], ("vlm", "selection", "infilling")
    counts = {kind: {stage: [500] * 188 for stage in stages} for kind in ("claimed", "correct")}
    audit = {"pseudo_labels": counts | {"true": [900] * 188, "scenes": 9, "of": 9}}
    shared = {
        "show_scenes": stored("show_scenes", {"samples": {scene: cloud("truth") for scene in scenes}}),
        "show_labels": stored("show_labels", {"samples": {scene: cloud("truth", *stages) for scene in scenes}}, audit),
    }
    search = results["searches"][0] | {"space": {name: {"uniform": [0, 1]} for name in "abcde"}, "paper": None}
    search |= {"tiers": [["a", "b"], ["c"], ["d", "e"]], "observed": []}
    results |= {"classes": {"base": names[:12], "few_shot": names[12:]}, "variants": [], "trials": [], "searches": []}
    for name in map("variant {}".format, range(20)):
        outputs = {"samples": {scene: labels("prediction") for scene in scenes}}
        outputs["confusion"] = {"": {"matrices": rng.integers(1000, size=(1, 200, 200)) ** 3}}
        keys = {"test": stored("test", outputs), "show_mix": stored("show_mix", {"samples": {"room": cloud("given")}})}
        scored = {"variant": name, "test": row["test"] | {"iou": {own: 100 * rng.random() for own in names}}}
        results["trials"].append(row | scored | {"keys": shared | keys})
        results["variants"].append(scored | {"runs": [{}], "test_interval": None, "difference": None})
        results["searches"].append(search | {"variant": name, "trials": [trial() for _ in range(500)]})
    results["steps"] += [template | {"key": str(number), "ended": number, "took": math.pi} for number in range(10_000)]

    page, *_ = write_report(json.loads(json.dumps(results)), store, copied.run)

    assert 5e6 < page.stat().st_size < 15e6
    assert len(rows_of(page.parent / "tables/trials.csv")) == 1 + 20 + 10_000


@pytest.mark.parametrize("low", [0.03, 1, 1.2, 250])
@pytest.mark.parametrize("times", [1.01, 2, 7.5, 9, 10, 11, 1e6])
def test_a_logarithmic_axis_has_ticks_whatever_its_range(low, times):
    ticks = Span(low, low * times, log=True).ticks

    assert len(ticks) >= 2
    assert all(low * 0.999 <= float(name) <= low * times * 1.001 for _, name in ticks)
