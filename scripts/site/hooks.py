"""Makes the README the site's home page, so that its text exists once, and adapts the pages."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

README = Path(__file__).resolve().parents[2] / "README.md"
# The site holds only docs/, so a link to any other file of the checkout becomes plain text.
OUTSIDE = re.compile(r"\[([^\]]+)\]\((?:LICENSE|\.\./tests/[^)]*)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    text = README.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=text))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    # In a table's code, a repository's viewer needs a bar escaped, and MkDocs would show that.
    markdown = re.sub(r"`[^`\n]+`", lambda code: code[0].replace("\\|", "|"), markdown)
    return OUTSIDE.sub(r"\1", markdown)
