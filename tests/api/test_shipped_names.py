"""A file or folder of the user's that has the name of something shipped."""

import inspect
import shutil
from pathlib import Path

import pytest

import hitweave
from hitweave.errors import InputError
from hitweave.execution.inputs import choose_setup, load_setup
from hitweave.execution.reco_config import from_anywhere
from hitweave.execution.shipped import named_model
from hitweave.finding.published.baseline import finder as baseline
from hitweave.finding.spirals import finder as spiral
from hitweave.formats.defaults import Setup
from hitweave.models.folder import is_flow, load_model


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def own_model(name, like="weave"):
    """Its hash, which is not that of the shipped model."""
    card = Path(shutil.copytree(load_model(like).folder, name), "card.json")
    card.write_text(card.read_text().replace('"seed": 0', '"seed": 7'))
    return load_model(Path(name)).hash


@pytest.mark.parametrize(
    "name", ["weave", "weave-cld", "flow", "bat", "flow-rules", baseline.NAME, spiral.NAME]
)
def test_a_model_that_could_be_either_is_refused(name):
    assert named_model(name) == name
    own_model(name)
    with pytest.raises(InputError, match=rf"write \./{name} for the folder, or shipped:{name}"):
        named_model(name)
    assert named_model(f"shipped:{name}") == from_anywhere(name) == name
    for folder in (f"./{name}", f"{name}/", Path(f"./{name}")):
        assert from_anywhere(named_model(folder)) == str(Path.cwd() / name)
        assert not is_flow(named_model(folder))


def test_each_spelling_runs_its_own_model():
    events, own = hitweave.simulate(events=1), own_model("weave")
    shipped = load_model("weave").hash
    assert own != shipped
    spellings = {None: shipped, "shipped:weave": shipped, "./weave": own, Path("./weave"): own}
    for model, expected in spellings.items():
        assert hitweave.reconstruct(events, model=model).metadata["model_hash"] == expected
    for command in (
        lambda: hitweave.reconstruct(events, model="weave"),
        lambda: hitweave.compare(detector="belle2", models="weave"),
        lambda: hitweave.train("weave", "out", start_from="weave"),
        lambda: hitweave.search("out", minutes=1, finders="weave"),
    ):
        with pytest.raises(InputError, match="both a shipped model and a folder"):
            command()


def test_the_default_model_takes_nothing_from_a_folder_of_its_name():
    own_model("weave", like="flow")
    assert not is_flow("weave")
    assert is_flow("./weave")


def test_a_folder_that_holds_no_model_is_no_rival():
    for name in ("weave", "trackml"):
        Path(name).mkdir()
    assert named_model("weave") == "weave"
    assert choose_setup("trackml", None).detector == "trackml"
    with pytest.raises(InputError, match=r"'\./trackml' is not a TOML file"):
        choose_setup("./trackml", None)
    with pytest.raises(InputError, match="The shipped models are"):
        named_model("shipped:mine")


def test_a_detector_that_could_be_either_is_refused():
    Path("belle2").write_text('name = "mine"\nfield = [0, 0, 1]')
    with pytest.raises(InputError, match="both a shipped detector and a file"):
        choose_setup("belle2", None)
    names = {None: "belle2", "shipped:belle2": "belle2", "./belle2": "mine", Path("belle2"): "mine"}
    assert {given: load_setup(choose_setup(given, None)).name for given in names} == names


def test_a_calibration_that_could_be_either_is_refused(belle2):
    Path("basf2").write_text(belle2.calibration.model_copy(update={"name": "mine"}).to_toml())
    with pytest.raises(InputError, match="both a shipped calibration and a file"):
        choose_setup(None, "basf2")
    implied = Setup("belle2", "basf2")
    for given, name in {None: "basf2", "shipped:basf2": "basf2", "./basf2": "mine"}.items():
        assert load_setup(choose_setup(None, given, implied)).calibration.name == name


@pytest.mark.parametrize("name", ["bench", "calibrate", "regress"])
def test_other_commands_refuse_a_named_model_and_keep_their_default(name):
    command = getattr(hitweave, name)
    default = inspect.signature(command).parameters["model"].default
    bare = named_model(default)
    own_model(bare)
    hitweave.simulate("events.parquet", events=1)
    assert named_model(default) == bare
    with pytest.raises(InputError, match="both a shipped model and a folder"):
        command("events.parquet", model=bare)
