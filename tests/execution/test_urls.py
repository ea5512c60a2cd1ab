import gc
import gzip
import os
import shutil
import threading
from base64 import b64encode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat
from pathlib import Path
from typing import ClassVar

import fsspec
import pytest
from typer.testing import CliRunner

import hitweave
from hitweave import InputError
from hitweave.cli.main import app
from hitweave.execution import urls
from hitweave.execution.inputs import open_inputs
from hitweave.execution.urls import without_secrets


class Guarded(SimpleHTTPRequestHandler):
    """Wants the password or the token `sesame`, and fails on whatever is `broken-particles`."""

    answers: ClassVar = {}  # by the end of a path: what to do in turn, in place of serving it

    def do_GET(self):
        name = self.path.partition("?")[0]
        for end, answers in self.answers.items():
            if name.endswith(end) and (answer := next(answers, None)):
                return self.send_error(answer) if isinstance(answer, int) else answer(self)
        login = "Basic " + b64encode(b"ali:sesame").decode()
        if self.headers["Authorization"] != login and "token=sesame" not in self.path:
            self.send_error(403)
        elif "broken-particles" in self.path:
            self.send_error(500)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def host(here, monkeypatch):
    monkeypatch.setattr(urls, "WAITS", (0, 0, 0))
    monkeypatch.setattr(Guarded, "answers", {})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=os.getcwd())) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def memory(here):
    store = fsspec.filesystem("memory")
    yield store
    store.rm("/data", recursive=True)


def fitted(source, out=None, **options):
    return hitweave.reconstruct(source, out, **{"groups": "truth", "events": 2} | options)


def copies():
    for folder in ("b", "a/deep"):
        os.makedirs(folder)
        for file in Path().glob("flat-*"):
            shutil.copy(file, folder)


def test_patterns(here):
    copies()
    table = fitted("*/**/flat-*", events=range(1)).to_arrow()
    assert table["source"].to_pylist() == ["a/deep/flat-hits.csv.gz", "b/flat-hits.csv.gz"]
    assert "particles" in table.column_names
    os.rename("events.parquet", "run[1].parquet")
    assert fitted("run[1].parquet").n_events == 2
    with pytest.raises(InputError, match=r"^No file matches none\*\.csv\.$"):
        fitted("none*.csv")


def test_a_url_gives_what_its_file_does(host, memory, text):
    memory.put("flat-*", "/data/")
    expected = text(fitted("flat-hits.csv.gz"))
    assert "'particles'" in expected
    for url in [
        Path("flat-hits.csv.gz").absolute().as_uri(),
        f"file://{os.getcwd()}/fl?t-hits*",
        "memory://data/flat-hits.csv.gz",
        "memory://data/*.gz",
        f"http://{host}/flat-hits.csv.gz?token=sesame",
        f"http://ali:sesame@{host}/*-hits.csv.gz",
    ]:
        assert text(fitted(url)) == expected


def test_a_folder_of_events_at_a_url(host, memory, reference_data, text):
    os.mkdir("acts")
    for file in (reference_data / "acts").glob("event000000001-*"):
        shutil.copy(file, "acts")
    memory.put("acts", "/data/acts", recursive=True)
    local = open_inputs("acts", None, None).sources[0]
    for url in [
        "memory://data/acts",
        "memory://data/acts/event000000001",
        f"http://ali:sesame@{host}/acts/",
        f"http://{host}/acts/event000000001-measurements.csv.gz?token=sesame",
    ]:
        opened = open_inputs(url, None, None)
        (folder,) = opened.sources
        assert folder.name == "acts"
        for part, file in local.events[1].items():
            assert folder.events[1][part].read_bytes() == file.read_bytes()


def test_no_secret_reaches_the_output(host):
    copies()
    urls = [f"http://ali:sesame@{host}/b/flat-hits.csv.gz"]
    urls.append(f"http://{host}/flat-hits.csv.gz?token=sesame")
    command = ["reconstruct", *urls, "--groups=truth", "--events=0:1", "-o", "o.parquet", "--json"]
    printed = CliRunner().invoke(app, command, catch_exceptions=False).output
    table = fitted("o.parquet").to_arrow()
    assert table["source"].to_pylist() == [f"http://{host}/{f}flat-hits.csv.gz" for f in ("b/", "")]
    fitted("events.parquet", "groups.csv")
    grouped = fitted("events.parquet", groups=f"http://ali:sesame@{host}/groups.csv")
    assert grouped.metadata["options"]["groups"] == f"http://{host}/groups.csv"
    assert b"sesame" not in Path("o.parquet").read_bytes() + printed.encode()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("ali:sesame@{}/none.csv", "{}/none.csv cannot be read: it does not exist."),
        ("{}/flat-hits.csv.gz?t=sesame", "{}/flat-hits.csv.gz cannot be read: the server answered"),
        ("ali:sesame@{}/broken-hits.csv", "{}/broken-hits.csv cannot be read: the server answered"),
        ("{}/prose.csv?token=sesame", "{}/prose.csv: column 'event_id' is missing"),
        ("ali:sesame@{}/none*.csv", "{}/none*.csv."),
    ],
)
def test_nor_a_message(host, url, message):
    for name in ("prose.csv", "broken-hits.csv"):
        Path(name).write_text("some,words\n")
    with pytest.raises(InputError) as refused:
        fitted("http://" + url.format(host))
    assert "http://" + message.format(host) in str(refused.value)
    assert "sesame" not in str(refused.value)
    assert refused.value.__cause__ is None


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("ftp://ali:p@ss@host:21/a.csv", "ftp://host:21/a.csv"),
        ("ftp://ali:pa/s?s@host/a.csv", "ftp://host/a.csv"),
        ("https://host:80/a.csv?mail=a@b&key=1#c", "https://host:80/a.csv"),
        ("root://host//a?.root?authz=1", "root://host//a?.root"),
        ("simplecache::https://token@host/a.csv?1", "simplecache::https://host/a.csv"),
        ("data/a@b?c=1.csv", "data/a@b?c=1.csv"),
    ],
)
def test_what_is_shown_of_a_url(url, shown):
    assert without_secrets(url) == shown


def test_copies_go_with_their_inputs(memory):
    memory.put("events.parquet", "/data/")
    opened = open_inputs("memory://data/events.parquet", None, None)
    root = opened.downloads.root
    assert opened.sources[0].is_relative_to(root)
    del opened
    gc.collect()
    assert not root.exists()


@pytest.mark.parametrize("changed", [False, True])
def test_a_run_resumes_only_if_the_url_holds_the_same(memory, spy, changed):
    memory.put("events.parquet", "/data/")
    run = partial(hitweave.reconstruct, "memory://data/events.parquet", "o.parquet", model=spy.name)
    spy.doom(5)
    with pytest.raises(KeyboardInterrupt):
        run()
    spy.events()
    if changed:
        content = memory.cat("/data/events.parquet")
        memory.pipe("/data/events.parquet", content.replace(b"parquet-cpp", b"parquet-CPP"))
    assert (run().n_events, spy.events()) == (12, 12 if changed else 7)


def test_a_folder_is_listed_once(reference_data, monkeypatch):
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or iterdir(path))
    folder = reference_data / "acts"
    assert len(open_inputs([folder, f"{folder}/*-hits*"], None, None).sources) == 1
    assert listed.count(folder) == 1


def encoded(content, missing=0):
    def answer(handler):
        handler.send_response(200)
        handler.send_header("Content-Encoding", "gzip")
        handler.send_header("Content-Length", len(content) + missing)
        handler.end_headers()
        handler.wfile.write(content)

    return answer


def test_a_failure_that_passes_is_retried(host, text):
    cut_short = encoded(Path("flat-particles.csv.gz").read_bytes()[:99], missing=9)
    failures = {"/": [503], "hits.csv.gz": [503, 429, 502], "particles.csv.gz": [cut_short]}
    Guarded.answers |= {end: iter(answers) for end, answers in failures.items()}
    expected = text(hitweave.convert("flat-hits.csv.gz"))
    assert text(hitweave.convert(f"http://ali:sesame@{host}/*-hits.csv.gz")) == expected
    Guarded.answers["hits.csv.gz"] = repeat(503)
    with pytest.raises(InputError, match="the server answered 503"):
        hitweave.convert(f"http://ali:sesame@{host}/flat-hits.csv.gz")


def test_content_encoding(host, text):
    packed, expected = (
        Path("flat-hits.csv.gz").read_bytes(),
        text(hitweave.convert("flat-hits.csv.gz")),
    )
    for name, content in (("csv.gz", packed), ("csv.gz", gzip.compress(packed)), ("csv", packed)):
        Guarded.answers[f"hits.{name}"] = repeat(encoded(content))
        found = text(hitweave.convert(f"http://ali:sesame@{host}/flat-hits.{name}"))
        assert found.replace("hits.csv'", "hits.csv.gz'") == expected


def test_a_forbidden_file_does_not_pass_for_an_absent_one(host, caplog):
    Path("event1-hits.csv").write_text("hit_id,x,y,z\n1,32,0,0\n")
    url = f"http://{host}/event1-hits.csv?token=sesame"
    Guarded.answers["-cells.csv"] = repeat(403)
    with pytest.raises(InputError, match=r"/event1-cells\.csv belongs to the input, but access"):
        hitweave.convert(url)
    Guarded.answers |= {"-hits.csv": repeat(SimpleHTTPRequestHandler.do_GET), "": repeat(403)}
    assert hitweave.convert(url).n_hits == 1
    assert "read without" in caplog.text and "event1-cells.csv" in caplog.text
    assert "sesame" not in caplog.text
