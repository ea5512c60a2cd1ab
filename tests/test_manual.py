"""The manual's examples. CONTRIBUTING.md says how they are marked."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import hitweave
from hitweave.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8").replace("\\\n", " ")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
MARKED = re.compile(r"^<!-- (?:run|save as (\S+)) -->\n```(\w+)\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^ *(hitweave [a-z].*)|`(hitweave [a-z][^`]*)`", re.M)
PROGRAM = get_command(app)


def arguments(line):
    """Training gets only the time that it insists on."""
    return shlex.split(re.sub(r"--minutes \S+", "--minutes 0.01", line), comments=True)[1:]


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "<!--" in text])
def test_marked_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    blocks, names = MARKED.findall(PAGES[page]), {}
    assert len(blocks) == PAGES[page].count("<!--")
    for file, language, code in blocks:
        if file:
            Path(file).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for words in map(arguments, code.splitlines()):
                assert not PROGRAM.main(words, standalone_mode=False), words
                assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


def test_every_command_and_option_that_a_page_shows_exists():
    wrong, n_commands = [], 0
    for page, text in PAGES.items():
        prose_removed = re.sub(r"^hitweave (?!.* -).*", "", text, flags=re.M)
        for line in map("".join, COMMAND.findall(prose_removed)):
            name, n_commands = line.split()[1], n_commands + 1
            parameters = PROGRAM.commands[name].params if name in PROGRAM.commands else []
            known = {"--help", *(option for one in parameters for option in one.opts)}
            if not parameters or {*re.findall(r"(?<=[ \[])--?[a-z][\w-]*", line)} - known:
                wrong.append(f"{page}: {line}")
    assert n_commands > 50 and not wrong


def test_the_reference_names_every_command_and_function():
    assert [name for name in PROGRAM.commands if f"`{name}" not in PAGES["commands.md"]] == []
    assert [name for name in hitweave.__all__ if f"{name}`" not in PAGES["api.md"]] == []


def test_the_readme_links_to_files_that_exist():
    links = re.findall(r"\]\(([^)#:]+)[)#]", PAGES["README.md"])
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_the_citation_has_this_version():
    assert f"\nversion: {hitweave.__version__}\n" in (ROOT / "CITATION.cff").read_text()
