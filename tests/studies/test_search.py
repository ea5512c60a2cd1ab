import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app
from hitweave.evaluation.comparison import Measured
from hitweave.evaluation.search import LevelResult, beats, breaking_level
from hitweave.formats.read import read_events
from hitweave.pipeline.finders import load_finder
from hitweave.studies.search.halving import promise, successive_halving
from hitweave.studies.search.ladder import SHIPPED_LADDER, Ladder, Level, detector_of
from hitweave.studies.search.trials import LevelEvents, TrialRunner
from hitweave.training.budget import CpuBudget
from hitweave.training.learned.designs import design_of
from hitweave.training.learned.trainer import DesignTrainer

LADDER = """
kinds = ["unet"]
sizes = [0.25]
depths = [1]
events = 6

[[levels]]
name = "one"
detector = "redvid-2d"
tracks = [1, 1]

[[levels]]
name = "three"
detector = "circles.toml"
tracks = [3, 3]
reduced = { efficiency = 1.0 }
"""
CIRCLES = """
name = "circles"
[reduced]
dimension = 2
track_type = "linear"
efficiency = 0.5
barrel = { layers = 4, first = 1.0 }
"""
OPTIONS = {"minutes": 0.03, "designs": 3, "seed": 4}


class Lump:
    """All of an event's hits are one track."""

    def find(self, events, detector):
        return np.zeros(len(events.hits), int)


LUMP = f"{__name__}:Lump"


def ladder_in(folder, text=LADDER):
    (folder / "circles.toml").write_text(CIRCLES)
    (folder / "ladder.toml").write_text(text)
    return folder / "ladder.toml"


def halved(score, levels=4, overhead=0.0, kinds=("encreg",), **options):
    def result(number, choices, below, seconds):
        value = score(number, choices, len(below))
        if isinstance(value, LevelResult):
            return value
        failure = "It diverged." if value is None else None
        return LevelResult(score=value, failure=failure, cpu_seconds=seconds + overhead)

    steps = [Level(name=str(k), detector="redvid") for k in range(levels)]
    ladder = Ladder(levels=steps, kinds=kinds)
    return successive_halving(
        ladder, result, **{"seconds": 120, "designs": 12, "rounds": 1, "seed": 0} | options
    )


def test_the_better_half_climbs_and_each_level_has_twice_the_time():
    # Design 0 would win on every later level, but is the worst on the first.
    found = halved(lambda number, _, level: 1.0 if level and not number else number / 100)
    assert [len(visits) for _, visits in found] == [1] * 6 + [2] * 3 + [3] + [4] * 2
    assert [result.cpu_seconds for result in found[-1][1]] == pytest.approx(
        [8 / 12, 16 / 6, 32 / 3, 64 / 2]
    )


KINDS = ("encdec", "enccla", "encreg", "unet")


def test_a_kind_stays_until_a_level_separates_it():
    scores = {"encdec": 0.99, "enccla": 0.95, "encreg": 0.96, "unet": 0.7}
    found = halved(lambda number, choices, _: scores[choices["kind"]] + number / 1e4, kinds=KINDS)
    assert [choices["kind"] for choices, _ in found] == [*KINDS] * 3
    assert [len(visits) for _, visits in found][-4:] == [4, 4, 4, 1]
    assert max(len(visits) for _, visits in found[:-4]) < 4


@pytest.mark.parametrize("hope", [{"error": 0.05}, {"halfway": 0.4}])
def test_a_design_that_is_uncertain_or_still_learning_beats_one_just_ahead(hope):
    first = [LevelResult(score=0.8, **hope), *(LevelResult(score=s) for s in (0.82, 0.83, 0.7))]
    found = halved(lambda number, *_: first[number], levels=2, designs=4)
    assert [len(visits) for _, visits in found] == [2, 1, 2, 1]


def test_dropped_kinds_come_back_when_the_leaders_fail():
    scores = {"encdec": [0.99, 0.99, 0.58, 0.58], "encreg": [0.6, 0.6, 0.95, 0.95]}
    found = halved(lambda _, own, k: scores[own["kind"]][k], kinds=tuple(scores), designs=4)
    reached = [[result.score for result in visits] for _, visits in found]
    assert reached[1] == [0.6, None, 0.95, 0.95] and reached[3] == [0.6]
    assert [breaking_level(visits) for _, visits in found] == [2, None, 2, None]


def test_scoring_is_paid_for_by_later_levels():
    found = halved(lambda number, *_: number / 100, overhead=1.0)
    spent = sum(result.cpu_seconds for _, visits in found for result in visits)
    assert spent == pytest.approx(120 + 2)  # only that of the two finalists is over


def test_a_design_that_fails_is_dropped():
    found = halved(lambda number, _, level: None if (number, level) == (11, 1) else number / 100)
    assert [len(visits) for _, visits in found][-4:] == [3, 4, 4, 2]
    with pytest.raises(hitweave.InputError, match="No design could learn '0': It diverged"):
        halved(lambda *_: None)


def test_later_rounds_learn_from_earlier_ones_and_repeat_with_the_seed():
    def score(_, choices, level):
        return -abs(np.log(choices["learning_rate"] / 0.01))

    found = halved(score, rounds=3)
    misses = np.array([-visits[0].score for _, visits in found]).reshape(3, 12)
    assert np.median(misses[2]) < np.median(misses[0]) / 2
    assert found == halved(score, rounds=3) != halved(score, rounds=3, seed=1)


def test_the_budget_counts_cpu_time_from_the_first_step(monkeypatch):
    budget = CpuBudget(4.0)
    monkeypatch.setattr(time, "process_time", iter([10.0, 10.0, 11.0]).__next__)
    assert [budget.spent(), budget.spent()] == [0, 0.25]


def test_the_front_keeps_what_is_better_or_faster():
    good, quick, worse = (Measured(9, s, 0.0, ms) for s, ms in ((0.9, 5), (0.5, 1), (0.5, 5)))
    winners = [[beats(a, b) for b in (good, quick, worse)] for a in (good, quick, worse)]
    assert winners == [[False, False, True], [False, False, True], [False] * 3]


def shipped_level(k, events=30):
    level = Ladder.read(SHIPPED_LADDER).levels[k]
    return LevelEvents(level, detector_of(level, SHIPPED_LADDER), events, seed=1)


@pytest.mark.parametrize(("k", "noise"), [(0, 0), (1, 0), (2, 0), (3, 0.15), (4, 0.15)])
def test_the_shipped_levels_have_their_tracks_and_noise(k, noise):
    level = shipped_level(k)
    counts = level.ranking.particles.counts
    assert len(counts) == 30 and counts.min() >= 10 and counts.max() <= 30
    assert np.mean(level.ranking.hits["particle_id"] == 0) == pytest.approx(noise, rel=0.2)
    others = [
        level.final,
        level.samples(15).validation,
        next(level.samples(1).stream(0, 50, (9, 9))),
    ]
    assert not any(np.isin(events.hits["x"], level.ranking.hits["x"]).any() for events in others)


@pytest.mark.parametrize("kind", ["encdec", "enccla", "encreg", "unet"])
def test_a_design_takes_its_weights_to_the_next_level(kind, tmp_path, monkeypatch):
    runner = TrialRunner([shipped_level(0, events=2), shipped_level(2, events=2)], tmp_path, "")
    choices = {"kind": kind, "size": 0.5, "depth": 1, "learning_rate": 0.01}
    first = runner.train(0, choices, [], 0.1)
    monkeypatch.setattr(DesignTrainer, "learn", lambda *_: None)
    second = runner.train(0, choices, [first], 0.1)
    runner.train(1, choices, [], 0.1)
    learned, carried, untrained = (
        np.load(tmp_path / "visits" / f"{kind}-{name}.npz")
        for name in ("00-level1", "00-level2", "01-level1")
    )
    weights = [name for name in learned if name.endswith(("weight", "bias"))]
    assert second.steps == first.steps > 0
    assert all(np.array_equal(learned[name], carried[name]) for name in weights)
    assert not all(np.array_equal(learned[name], untrained[name]) for name in weights)
    if kind == "enccla":  # but bins belong to the level
        assert not np.array_equal(learned["classifier.edges"], carried["classifier.edges"])


def test_a_design_finds_the_same_in_memory_as_once_exported(tmp_path):
    level = shipped_level(0, events=4)
    trainer = DesignTrainer(design_of("unet", width=4, depth=1), level.samples(4))
    trainer.learn(0.3)
    trainer.export(tmp_path, "")
    finders = trainer.finder(), load_finder(tmp_path, level.detector)[0]
    ours, exported = (next(one.each(level.ranking.hits, level.detector)) for one in finders)
    assert finders[0].thresholds == finders[1].thresholds
    np.testing.assert_allclose(ours.logits, exported.logits, atol=1e-3)


def test_a_finalist_that_fails_its_export_is_reported(tmp_path, monkeypatch):
    runner = TrialRunner([shipped_level(0, events=2)], tmp_path, "")
    choices = {"kind": "unet", "size": 0.25, "depth": 1, "learning_rate": 0.01}
    result = runner.train(0, choices, [], 0.02)
    monkeypatch.setattr(DesignTrainer, "export", lambda *_: np.testing.assert_allclose(1, 2))
    trial = runner.finish(0, choices, [result])
    assert (trial.model, trial.visits[0].failure) == (None, "ONNX differs from torch.")


def test_a_given_model_may_refuse_any_level_but_the_top(tmp_path):
    levels = [replace(shipped_level(k, events=2), n_final=2) for k in (0, 2)]
    lines, helices = TrialRunner(levels, tmp_path, "").score_finder("unet").visits
    assert lines.score is None and "differ in" in lines.failure and helices.score > 0.5
    with pytest.raises(hitweave.InputError, match="differ in"):
        TrialRunner(levels[::-1], tmp_path, "").score_finder("unet")


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A search that was killed after two results, what it had left, and how it then ended."""
    ladder = ladder_in(tmp_path_factory.mktemp("search"))
    out = ladder.with_name("out")
    words = [f"--{name}={value}" for name, value in {**OPTIONS, "ladder": ladder}.items()]
    command = [sys.executable, "-m", "hitweave", "search", "-o", out, *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("unet-01" in line for line in process.stderr)
        process.kill()
    assert not (out / "search.json").exists()
    done = [path for path in out.glob("visits/u*") if path.with_suffix(".json").exists()]
    left = {path: path.stat().st_mtime_ns for path in done}
    found = hitweave.search(out, ladder=ladder, finders=[LUMP, "weave"], **OPTIONS)
    return ladder, out, left, found, ["search", "-o", str(out), *words]


def test_a_killed_search_resumes_and_repeats_no_visit(resumed):
    _, out, left, found, _ = resumed
    assert len(left) >= 4 and left == {path: path.stat().st_mtime_ns for path in left}
    designs = found.entrants[:3]
    assert [len(one.visits) for one in designs] == [2, 2, 1]
    assert promise(designs[2].visits[0]) == min(promise(one.visits[0]) for one in designs)
    assert all(one.visits[0].halfway is not None for one in designs)
    assert (
        found.best == designs[0].name and designs[0].visits[1].score >= designs[1].visits[1].score
    )
    assert all(one.visits[1].steps > one.visits[0].steps for one in designs[:2])
    assert json.loads((out / "search.json").read_text()) == found.to_dict()
    assert found.best in (out / "search.html").read_text() and "<svg" in found._repr_html_()
    assert (out / "search.png").read_bytes().startswith(b"\x89PNG")


def test_a_finalist_is_a_model_that_knows_its_detector(resumed, tmp_path):
    ladder, _, _, found, _ = resumed
    events = hitweave.simulate(
        tmp_path / "e.parquet", detector=ladder.with_name("circles.toml"), events=2
    )
    assert hitweave.reconstruct(events, model=found.entrants[0].model).n_events == 2
    assert found.entrants[2].model is None and found.entrants[2].final is None


def test_entered_finders_are_scored_on_every_level(resumed):
    lump, weave = resumed[3].entrants[3:]
    assert [result.score for result in lump.visits] == [1, 0]  # a third is no majority
    assert (lump.final.score, lump.final.events) == (0, 200)
    assert weave.final.score > 0.99
    finals = [one for one in resumed[3].entrants if one.final]
    assert max(finals, key=lambda one: (one.final.score, -one.final.ms_per_event)).on_front


def test_the_command_prints_a_finished_search_again(resumed):
    _, out, _, found, words = resumed
    printed = CliRunner().invoke(app, words).stdout
    assert f"--model {out / 'models' / found.best}" in printed
    final = found.entrants[0].final
    assert f"{final.score:.3f} {'±' if final.error else ''}" in printed


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"minutes": 1}, "minutes"),
        ({"seed": 5, "rounds": 2}, "rounds, seed"),
        ({"top_only": True}, "ladder"),
    ],
)
def test_other_options_do_not_resume(resumed, change, named):
    ladder, out, *_ = resumed
    with pytest.raises(hitweave.InputError, match=f"differs in: {named}"):
        hitweave.search(out, ladder=ladder, **OPTIONS | change)


def test_another_ladder_or_detector_does_not_resume(resumed, tmp_path):
    ladder = ladder_in(tmp_path, LADDER.replace("[3, 3]", "[3, 4]"))
    with pytest.raises(hitweave.InputError, match="differs in: ladder;"):
        hitweave.search(resumed[1], ladder=ladder, **OPTIONS)
    ladder_in(tmp_path).with_name("circles.toml").write_text(CIRCLES + "noise = 0.1")
    with pytest.raises(hitweave.InputError, match="differs in: detectors;"):
        hitweave.search(resumed[1], ladder=ladder, **OPTIONS)


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ('"unet"', '"weave"', {}, "kinds are among"),
        ("[3, 3]", "[4, 3]", {}, "tracks is a range"),
        ("[3, 3]", "[3, 3]\ndata = ['x.csv']", {}, "a level with data does not use"),
        ("depths", "depth", {}, "depth: there is no such key"),
        ("efficiency = 1.0", "noise = 2", {}, "level 'three': reduced.noise"),
        ("circles.toml", "belle2", {}, "need barrels or discs"),
        ("circles.toml", "trackml", {}, r"no \[reduced\] table"),
        ("circles.toml", "missing.toml", {}, "neither a TOML file"),
        ("", "", {"minutes": float("nan")}, "positive number of minutes"),
        ("", "", {"designs": 0}, "from 1 to 1,000 designs"),
        ("", "", {"seed": -1}, "seed cannot"),
        ("", "", {"finders": "no_such_module:Finder"}, "cannot be imported"),
    ],
)
def test_bad_input_leaves_no_folder(tmp_path, old, new, options, message):
    ladder = ladder_in(tmp_path, LADDER.replace(old, new))
    with pytest.raises(hitweave.InputError, match=message):
        hitweave.search(tmp_path / "out", ladder=ladder, **OPTIONS | options)
    assert not (tmp_path / "out").exists()


def test_a_level_reads_a_file_and_no_two_uses_share_a_particle(tmp_path):
    file = hitweave.simulate(tmp_path / "own.parquet", detector="redvid", events=24).path
    level = Level(name="own", detector="redvid", tracks=(5, 5), data=("own.parquet",))
    own = LevelEvents(level, detector_of(level, tmp_path), 4, 0, files=[file])
    samples = own.samples(2)
    uses = [own.ranking, own.final, samples.validation, next(samples.stream(0, 50, (5, 5)))]
    assert [set(events.particles.counts) for events in uses] == [{5}] * 4
    slopes = [set(events.particles["radial_coeff"]) for events in uses]
    assert len(set.union(*slopes)) == sum(map(len, slopes))
    assert set.union(*slopes) <= set(next(read_events(file, None)).particles["radial_coeff"])

    text = LADDER.replace("reduced = { efficiency = 1.0 }", 'data = ["own.parquet"]')
    text = text.replace("circles.toml", "redvid").replace("[3, 3]", "[100, 100]")
    with pytest.raises(hitweave.InputError, match="a search needs 8"):
        hitweave.search(tmp_path / "out", ladder=ladder_in(tmp_path, text), **OPTIONS)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_files_is_refused(tmp_path):
    with pytest.raises(hitweave.InputError, match="neither an empty folder"):
        hitweave.search(tmp_path, ladder=ladder_in(tmp_path), **OPTIONS)
