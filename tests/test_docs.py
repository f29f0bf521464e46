"""The manual against the code: links, public names, options, settings and Python examples."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest
from runtime.helpers import ROOT
from typer.main import get_command

import spr_runtime as spr
from spr_runtime.cli import COMMANDS
from spr_runtime.cli.common import create_app
from spr_runtime.quantities import DEFECTS, LIMITS, QUANTITIES
from spr_train.cli.app import app as train_app
from spr_train.training.settings import Settings

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def read_page(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def find_code_blocks(path: Path, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", read_page(path), re.DOTALL)


def read_prose(path: Path) -> str:
    return re.sub(r"```.*?```", "", read_page(path), flags=re.DOTALL)


def find_code_spans(text: str) -> list[str]:
    return re.findall("`([^`\n]+)`", text)


def list_anchors(path: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", read_prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_api_entries() -> list[tuple[str, list[str]]]:
    """Return the name and the parameters of each entry in the first column of the API reference."""
    first_cells = re.findall(r"^\| (`.*?) \|", read_page(DOCS / "api.md"), re.MULTILINE)
    entries = [span.partition("(") for span in find_code_spans(" ".join(first_cells))]
    return [(name, re.findall(r"\w+", parameters)) for name, _, parameters in entries]


def list_command_options() -> dict[str, set[str]]:
    runtime_app = create_app("")
    for name in COMMANDS:
        runtime_app.command()(getattr(import_module(f"spr_runtime.cli.{name}"), name))
    return {
        f"{program} {name}": {option for parameter in command.params for option in parameter.opts}
        for program, app in (("spr", runtime_app), ("spr-train", train_app))
        for name, command in get_command(app).commands.items()
    }


def test_links_resolve():
    broken_links = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
            file_name, _, anchor = link.partition("#")
            target = page.parent / file_name if file_name else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.name}: {link}")
    assert not broken_links


def test_readme_links_every_page():
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read_page(PAGES[0])]


def test_api_reference_lists_every_public_name():
    assert not set(spr.__all__) - {name for name, _ in list_api_entries()}


def test_api_reference_matches_signatures():
    for name, documented in list_api_entries():
        is_exported = name.partition(".")[0] in spr.__all__
        target = pkgutil.resolve_name(f"spr_runtime{':' if is_exported else '.'}{name}")
        if documented:
            parameters = inspect.signature(target).parameters
            assert set(documented) <= set(parameters), name
            positional = [key for key in documented if parameters[key].kind is not inspect.Parameter.KEYWORD_ONLY]
            assert positional == [key for key in parameters if key != "self"][: len(positional)], name


def test_example_commands_use_existing_options():
    options = list_command_options()
    script = "".join(block for page in PAGES for block in find_code_blocks(page, "sh"))
    examples = re.findall(r"(?:^|bin/)(spr(?:-train)? \w+)(.*)", script, re.MULTILINE)
    assert examples
    for command, arguments in examples:
        assert set(re.findall(r"--[\w-]+", arguments)) <= options[command], command + arguments


@pytest.mark.parametrize(
    ("page_name", "names"),
    [("measures.md", [*QUANTITIES, *DEFECTS]), ("predicting.md", LIMITS), ("training.md", Settings.model_fields)],
    ids=["measures", "limits", "settings"],
)
def test_page_lists_every_name(page_name, names):
    assert not set(names) - set(find_code_spans(read_prose(DOCS / page_name)))


def test_embedding_example_prints_verdict(capsys):
    (code,) = find_code_blocks(DOCS / "embedding.md", "python")
    exec(code, {})
    assert capsys.readouterr().out.split()[0] in spr.Verdict
