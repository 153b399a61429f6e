"""MkDocs hooks that lay the site out as the repository is, so that the same links work in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
USED_AS_THEY_ARE = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE-WEIGHTS.md",
    "docs/**/*.md",
    "docs/site.css",
    "docs/images/**/*.jpg",
    "benchmarks/ingredients/*.png",
)
LISTINGS = ("examples/*.py", "examples/*/pyproject.toml", "weights/manifest.toml", "LICENSE")


class Listing(File):
    """A source file, shown as a page with its text in a code block."""

    def is_documentation_page(self) -> bool:
        """Have MkDocs render the file, although it is not Markdown."""
        return True


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Replace the files of docs/ with those of the repository that the manual uses. Keep the theme's."""
    site = Files([file for file in files if file.src_dir != config.docs_dir])
    for path in _find(USED_AS_THEY_ARE):
        site.append(File(path, str(ROOT), config.site_dir, config.use_directory_urls))
    for path in _find(LISTINGS):
        text = (ROOT / path).read_text(encoding="utf-8")
        language = Path(path).suffix.removeprefix(".")
        site.append(Listing.generated(config, path, content=f"# {path}\n\n```{language}\n{text}```\n"))
    return site


def _find(patterns: tuple[str, ...]) -> list[str]:
    """Return the paths that match any of these patterns, from the top of the repository."""
    paths = []
    for pattern in patterns:
        paths += sorted(file.relative_to(ROOT).as_posix() for file in ROOT.glob(pattern))
    return paths
