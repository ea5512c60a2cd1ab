import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from hitweave.errors import InputError
from hitweave.execution.inputs import trained_for
from hitweave.finding.weave.hit_led.links import FEATURES
from hitweave.models.folder import load_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(load_model("weave").folder, tmp_path / "copy")


def test_a_copy_has_the_same_hash_until_its_card_changes(folder):
    assert load_model(folder).hash == load_model("weave").hash
    card = folder / "card.json"
    card.write_text(card.read_text().replace('"keep": 0.0', '"keep": 0.1'))
    assert load_model(folder).hash != load_model("weave").hash


def test_an_unknown_name_lists_the_shipped_models():
    with pytest.raises(InputError, match=r"'weaver' is neither.*weave"):
        load_model("weaver")


@pytest.mark.parametrize("name", ["links.onnx", "card.json"])
@pytest.mark.parametrize("missing", [True, False])
def test_a_missing_or_cut_file_is_named(folder, name, missing):
    path = folder / name
    path.unlink() if missing else path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=name):
        load_model(folder)


def change_card(folder, change):
    card = json.loads((folder / "card.json").read_text())
    change(card)
    (folder / "card.json").write_text(json.dumps(card))


@pytest.mark.parametrize("name", ["../../x", "/x", "a/b", "..\\x", "C:x", "..", "", "x\n"])
def test_a_card_names_nothing_outside_its_folder(folder, name):
    change_card(folder, lambda card: card.update(files={name: "0"}))
    with pytest.raises(InputError, match=r"(?s)files.*only a plain name"):
        load_model(folder)
    change_card(folder, lambda c: c.update(files={}, networks={name: c["networks"]["links"]}))
    with pytest.raises(InputError, match=r"(?s)networks.*only a plain name"):
        load_model(folder)


@pytest.mark.parametrize("key", ["wire_layers", "sensors", "calibration"])
@pytest.mark.parametrize("name", ["../table.csv", "/table.csv", "unlisted.csv"])
def test_nor_does_the_description_that_it_carries(folder, key, name):
    (folder / "detector.toml").write_text(f'name = "x"\nfield = [0, 0, 1]\n{key} = "{name}"')
    change_card(folder, lambda card: card.update(files={"detector.toml": "0"}))
    with pytest.raises(InputError, match="not a file of that model"):
        trained_for(folder)


def test_a_cards_detector_is_never_read_as_a_path(folder, tmp_path):
    (path := tmp_path / "other.toml").write_text('name = "x"\nfield = [0, 0, 1]')
    change_card(folder, lambda card: card.update(detector=str(path)))
    with pytest.raises(InputError, match="not shipped"):
        trained_for(folder)


def test_other_features_are_refused(belle2):
    model, newer = load_model("weave"), FEATURES["links"].model_copy(update={"version": 99})
    with pytest.raises(InputError, match="other features"):
        model.require({"links": newer}, belle2)
    with pytest.raises(InputError, match="no 'other' network"):
        model.require({"other": newer}, belle2)


def test_other_layers_are_refused_but_another_alignment_is_not(belle2):
    model, layers = load_model("weave"), belle2.wire_layers.copy()
    layers["radius"] += 0.3
    model.require(FEATURES, replace(belle2, wire_layers=layers))
    layers["n_wires"][-1] += 1
    with pytest.raises(InputError, match="layers"):
        model.require(FEATURES, replace(belle2, wire_layers=layers))


def test_shipped_files_hold_no_paths():
    for path in load_model("weave").folder.iterdir():
        assert b"site-packages" not in path.read_bytes()
        assert b'.py"' not in path.read_bytes()


def test_using_a_model_does_not_import_torch():
    code = "import sys, hitweave.finding.weave.hit_led.links; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
