from dataclasses import replace

import numpy as np
import pytest

from hitweave.errors import InputError
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.events.schema import CDC, SVD
from hitweave.finding.amplitudes import standard_amplitudes
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events

STRIPS = ("charge_u", "charge_v", "snr_u", "snr_v")


@pytest.fixture(scope="module")
def events(belle2):
    return simulate_events(belle2, "prompt", events=range(20), seed=4300)


def changed(events, names, factor, constant=0):
    hits, columns = events.hits, {}
    for name in names:
        own = hits["subdetector"] == (SVD if name in STRIPS else CDC)
        values = np.where(own, factor * hits[name] + constant, hits[name])
        columns[name] = values if name in STRIPS else np.rint(values).astype(np.int32)
    return replace(events, hits=hits.with_columns(**columns))


def figures(result, detector):
    overall = evaluate_events([result], detector).to_dict()["overall"]
    return overall["efficiency"]["value"], overall["purity"]["value"]


@pytest.mark.parametrize(
    ("names", "factor", "constant"),
    [
        (["adc"], 0, 0),
        (["adc"], 0, 4000),
        (["adc"], 10, 0),
        (["adc"], 0.1, 0),
        (["adc"], 1 / 256, 0),
        (["tot"], 0, 0),
        (["tot"], 10, 0),
        (["tot"], 0.1, 0),
        (["adc", "tot"], 0, -1),
        (["adc", "tot"], 0, 1),
        (STRIPS, 0, 1),
        (STRIPS, 0, np.nan),
        (STRIPS, 0.1, 0),
    ],
)
def test_weave_needs_no_amplitudes(belle2, events, names, factor, constant):
    given = changed(events, names, factor, constant)
    result = Reconstruction(belle2)(given)
    efficiency, purity = figures(result, belle2)
    assert efficiency > 0.92 and purity > 0.9
    for name in names:
        np.testing.assert_array_equal(np.sort(result.hits[name]), np.sort(given.hits[name]))


@pytest.mark.parametrize("model", ["baseline", "bat", "cat"])
def test_other_finders_need_no_adc(belle2, events, model):
    reconstruction, few = Reconstruction(belle2, model), events.slice(0, 10)
    usual, constant = (
        figures(reconstruction(given), belle2)[0] for given in (few, changed(few, ["adc"], 0))
    )
    assert constant > usual - 0.06 > 0.7


def test_wires_that_read_zero_keep_their_tracks(belle2, events):
    hits = events.hits
    unread = (hits["subdetector"] == CDC) & (hits["layer"] >= 30)
    given = replace(events, hits=hits.with_columns(adc=np.where(unread, 0, hits["adc"])))
    assert figures(Reconstruction(belle2)(given), belle2)[0] > 0.92


def test_wires_with_one_time_are_refused(belle2, events):
    with pytest.raises(InputError, match="the same 'tdc'"):
        Reconstruction(belle2)(changed(events.slice(0, 1), ["tdc"], 0, 4800))


def test_each_event_is_judged_alone(events):
    one, hits = events.hits.group == 3, events.hits
    scaled = changed(events, ["adc"], 10).hits["adc"]
    mixed = replace(events, hits=hits.with_columns(adc=np.where(one, scaled, hits["adc"])))
    adc = standard_amplitudes(mixed).hits["adc"]
    np.testing.assert_array_equal(adc[~one], standard_amplitudes(events).hits["adc"][~one])
    assert adc[one].sum() == pytest.approx(hits["adc"][one].sum(), rel=0.5)


def test_ordinary_amplitudes_stay(belle2, reference_data):
    path = reference_data / "belle2/geant4/displaced_high-hits.parquet"
    for batch in read_events(path, belle2, events=30):
        np.testing.assert_equal(standard_amplitudes(batch).hits.columns, batch.hits.columns)
