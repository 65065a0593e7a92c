"""What the manual names must exist: commands, options, pages, headings and source files."""

import ast
import inspect
import re
import shlex
import subprocess
import sys

import click
import pytest
from docs.manual import GUIDES, PAGES, ROOT, command_line, commands, examples, prose

import gwasbf
from gwasbf.results.columns import COLUMN_TYPES
from gwasbf.stats.estimates import Note

OPTIONS = {
    name for each in command_line.commands.values() for p in each.params for name in p.opts
} | {"--help", "--version"}
# These pages are mostly about other programs.
OF_PEERS = ("docs/reference/equivalents.md", "docs/performance.md", "docs/validation.md")
PEER_OPTIONS = {"--clump", "--glm", "--indep-pairwise", "--lmm", "--lmmInfOnly", "--reml"}
PEER_OPTIONS |= {"--assoc", "--linear", "--logistic", "--no-split", "--anno-file", "--mask-def"}


def spans(page):
    return re.findall(r"`([^`]+)`", prose(page))


def parse(line):
    """Raises click's error if a gwasbf command of this line has a wrong name, flag or argument."""
    for part in re.sub(r"<\(.*?\)", "PIPE", line).split(" | "):
        if not re.match(r"gwasbf [a-z]", part):
            continue
        name, *words = shlex.split(part.split(" > ")[0], comments=True)[1:]
        assert name in command_line.commands, line
        if words := [word for word in words if word[0] not in "$…" and word != "--help"]:
            command_line.commands[name].make_context(name, words)


@pytest.mark.parametrize("line", ["gwasbf assoc --phen x", "cat x | gwasbf loci --bfile x"])
def test_a_wrong_command_does_not_parse(line):
    with pytest.raises(click.UsageError):
        parse(line)


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse(page):
    for example in examples(page):
        for line in commands(example.code) if example.language == "sh" else []:
            parse(line)
    for span in spans(page):
        parse(span)


@pytest.mark.parametrize("page", [page for page in PAGES if page not in OF_PEERS])
def test_options_exist(page):
    named = {
        option
        for span in spans(page)
        if span.startswith("--")
        for option in re.findall(r"--[a-zA-Z][\w-]*", span)
    }
    assert named - PEER_OPTIONS <= OPTIONS


@pytest.mark.parametrize("page", PAGES)
def test_python_calls_use_real_keywords(page):
    code = "\n".join(example.code for example in examples(page) if example.language == "python")
    for call in ast.walk(ast.parse(code)):
        if isinstance(call, ast.Call) and re.fullmatch(r"gwasbf\.\w+", ast.unparse(call.func)):
            name = call.func.attr
            known = {parameter.name for parameter in command_line.commands[name].params}
            known |= set(inspect.signature(getattr(gwasbf, name)).parameters)
            assert {keyword.arg for keyword in call.keywords} - {None} <= known


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link within the project, as a path from its top and a heading's anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        path = ((ROOT / page).parent / name).resolve() if name else (ROOT / page).resolve()
        yield str(path.relative_to(ROOT.resolve())), anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for path, anchor in links(page):
        assert (ROOT / path).exists(), path
        assert not anchor or anchor in anchors(path), f"{path}#{anchor}"


def test_the_readme_lists_every_page_and_some_page_shows_every_figure():
    assert {page for page in PAGES if page.startswith("docs/")} <= dict(links("README.md")).keys()
    figures = {f"docs/figures/{path.name}" for path in ROOT.glob("docs/figures/*")}
    assert figures <= {path for page in PAGES for path, _ in links(page)}


def test_the_source_points_to_real_pages():
    source = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("gwasbf/**/*.py"))
    named = set(re.findall(r"docs/[\w/-]+\.md", source))
    assert named and named <= PAGES.keys()


def test_the_list_of_options_is_current():
    subprocess.run([sys.executable, ROOT / "scripts" / "write-reference", "--check"], check=True)


def test_the_reference_explains_every_column_and_note():
    reference = (page for page in PAGES if page.startswith("docs/reference/"))
    words = {word for page in reference for span in spans(page) for word in span.split()}
    assert set(COLUMN_TYPES) - words == set()
    assert {note.name.lower() for note in Note} - set(spans("docs/reference/notes.md")) == set()


def test_the_guides_stay_short():
    assert sum(len(PAGES[page].split()) for page in GUIDES) < 8000


def test_each_paper_that_is_cited_is_listed():
    name = r"[A-Z][\w'-]+"
    cited = rf"({name}(?:, {name})?(?: and {name})?(?: et al\.)?) \(?((?:19|20)\d\d[ab]?)[);,]"
    listed = set(re.findall(cited, prose("docs/methods/papers.md")))
    for page in (page for page in PAGES if page.startswith("docs/methods/")):
        assert set(re.findall(cited, prose(page))) - listed == set(), page


def test_the_architecture_names_real_files_and_classes():
    source = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("gwasbf/**/*.py"))
    for span in spans("docs/architecture.md"):
        if "/" in span:
            assert (ROOT / span).exists() or (ROOT / "gwasbf" / span).exists(), span
        elif re.fullmatch(r"\w+", span):
            assert re.search(rf"\b{span}\b", source), span
