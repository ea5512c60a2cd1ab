"""Events from Pythia and ACTS, and the benchmark beside ACTS."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import hitweave
from hitweave.api import bench as bench_module
from hitweave.cli.bench_printing import print_benchmark
from hitweave.errors import InputError

FINDER = """
import numpy as np

class ByDirection:
    def find(self, events, detector):
        x, y, z = (events.hits[axis] for axis in "xyz")
        eta = np.arcsinh(z / np.hypot(x, y))
        return ((np.arctan2(y, x) + 4) // 0.3 * 1000 + (eta + 9) // 0.1).astype(int)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return hitweave.pileup(tmp_path_factory.mktemp("made") / "events", mean=3, seed=1)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """With a poor finder, so that its figures cannot be taken for ACTS's."""
    (tmp_path / "poor.py").write_text(FINDER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda *path, **rest: hitweave.bench(*path, model="poor:ByDirection", repeats=1, **rest)


@pytest.fixture
def no_new_process(monkeypatch):
    monkeypatch.setattr(bench_module, "start_up_and_memory", lambda *arguments: (1.0, 1.0))


def part(folder, name):
    return pd.read_csv(folder / f"event000000000-{name}.csv.gz")


def test_events_have_the_stated_errors_noise_and_field(folder):
    hits = part(folder, "hits").merge(part(folder, "truth"))
    assert (hits.particle_id == 0).mean() == pytest.approx(0.1, abs=0.03)
    assert hits.weight.sum() == pytest.approx(1) and not hits.weight[hits.particle_id == 0].any()
    barrel = hits.query("particle_id != 0 and volume_id == 8")
    assert (barrel.z - barrel.tz).std() == pytest.approx(0.0144, rel=0.15)
    # By the first layer a particle has turned through its path over its radius of curvature.
    first = barrel.query("layer_id == 2").merge(part(folder, "particles"), on="particle_id")
    turn = np.angle((first.tpx + 1j * first.tpy) / (first.px + 1j * first.py))
    path = np.hypot(first.tx - first.vx, first.ty - first.vy)
    tesla = -turn * first.q * np.hypot(first.px, first.py) / (0.2998e-3 * path)
    assert tesla.median() == pytest.approx(2, rel=0.05)


def test_both_sides_are_timed_and_graded(folder, bench, capsys):
    figures = bench(folder, field=2)
    ours, acts, fit = figures.hitweave, figures.acts, figures.fit
    assert acts.quality.score > 0.9 > ours.quality.score and acts.quality.fakes.value < 0.03
    assert acts.quality.efficiency["0"].total == (part(folder, "particles").nhits >= 3).sum()
    assert figures.ratio == pytest.approx(acts.seconds / ours.seconds)
    assert 11 <= fit.hits_per_track <= 13 and min(fit.hitweave_hits, fit.acts_hits) > 0.98
    assert fit.ratio == pytest.approx(fit.acts_us / fit.hitweave_us)
    assert 50 < figures.peak_memory_mb < 1000
    assert json.loads(json.dumps(figures.to_dict(), allow_nan=False))["why_no_acts"] is None
    print_benchmark(figures)
    said = capsys.readouterr().out
    assert f"{acts.quality.score:.4f}" in said and "includes its navigation" in said


@pytest.mark.parametrize("change", ["no modules", "wrong modules", "no truth", "no extra"])
def test_what_is_missing_is_left_out(folder, bench, no_new_process, monkeypatch, capsys, change):
    copy, hits = shutil.copytree(folder, "copy"), part(folder, "hits")
    if change == "no extra":
        monkeypatch.setitem(sys.modules, "acts", None)
    elif change == "no truth":
        copy = "plain"
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*truth*", "*particles*"))
    else:
        hits = hits.iloc[:, :4] if change == "no modules" else hits.assign(module_id=1)
        hits.to_csv(f"{copy}/event000000000-hits.csv.gz", index=False)
    figures = bench(copy)
    print_benchmark(figures)
    said = capsys.readouterr().out
    if change == "no truth":
        assert figures.acts.seconds > 0 and "score" not in said and figures.fit is None
    else:
        assert figures.acts is figures.ratio is figures.fit.acts_us is None
        assert ("pip install '.[bench]'" if change == "no extra" else "module_id") in said


def test_a_scan_makes_the_events_of_its_seed(folder, bench, no_new_process, tmp_path):
    scan = bench(pileup=[3], events=1, scan=tmp_path / "scan.pdf")
    assert scan.benchmarks[0].hits_per_event == len(part(folder, "hits"))
    assert scan.to_arrow()["pileup"].to_pylist() == [3]
    assert (tmp_path / "scan.pdf").read_bytes().startswith(b"%PDF")


def test_bad_requests_are_refused_before_any_work(folder, tmp_path, monkeypatch):
    new = tmp_path / "new"
    for call, message in [
        (lambda: hitweave.pileup(folder), "already holds events"),
        (lambda: hitweave.pileup(new, mean=float("nan")), "from 0 to 1000"),
        (lambda: hitweave.pileup(new, seed=-1), "a seed of 0 or more"),
        (lambda: hitweave.bench(pileup=[20, 2000], scan=tmp_path / "a.png"), "from 0 to 1000"),
        (lambda: hitweave.bench(pileup=[20, 40]), "needs --scan"),
        (lambda: hitweave.bench(scan=tmp_path / "scan.txt"), "must end in"),
        (lambda: hitweave.bench(folder, pileup=[20]), "make their own events"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    monkeypatch.setitem(sys.modules, "acts", None)
    for call in (lambda: hitweave.pileup(new), lambda: hitweave.bench(detector="trackml")):
        with pytest.raises(InputError, match=r"pip install '\.\[bench\]'"):
            call()
    assert not list(tmp_path.iterdir())
