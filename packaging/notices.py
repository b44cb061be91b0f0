"""Prints the licence notices of the code that is linked into the static programs. Usage: notices.py TARGET"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTICE = re.compile(r"(^|/)(licen[cs]es/.*|(licen[cs]e|copying|copyright|notice|unlicense)[^/]*)$", re.IGNORECASE)
# Files that cover no linked code: xz's scripts, petgraph's logo, and the GPL that zstd offers beside the BSD licence.
UNRELATED = {
    "liblzma-sys": ("xz/build-aux/", "xz/COPYING.GPL", "xz/COPYING.LGPL"),
    "petgraph": ("assets/",),
    "zstd-sys": ("zstd/COPYING",),
}
INTRODUCTION = """\
The programs pxctl and pulumi-resource-pxctl contain code from the projects below. Each text
follows the list of the projects that it applies to. The unchanged source of a Rust crate is at
https://crates.io/crates/NAME/VERSION, and that of musl at https://musl.libc.org.

THIRD-PARTY-NOTICES-RUST.html has the notices of Rust's standard library. SQLite is in the public
domain.
"""


@dataclass
class Crate:
    name: str
    version: str
    licence: str
    authors: list[str]
    folder: Path


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--features", "pulumi"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_crates(target: str) -> list[Crate]:
    # Only `cargo tree` leaves out what the tests' features, build scripts and macros bring in.
    tree = cargo("tree", "--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version", "1", "--filter-platform", target))["packages"]
    return [
        Crate(it["name"], it["version"], it["license"], it["authors"], Path(it["manifest_path"]).parent)
        for it in packages
        if it["source"] and (it["name"], "v" + it["version"]) in linked
    ]


def standard_text(crate: Crate) -> str:
    """Returns the text of the licence that a crate names, for one that was published without it."""
    if "MIT" in re.split(" OR |/", crate.licence):
        holders = ", ".join(crate.authors) or f"The authors of {crate.name}"
        return (ROOT / "LICENSE-MIT").read_text().replace("2026 The pxctl authors", holders)
    common = Path("/usr/share/common-licenses") / crate.licence
    if not common.is_file():
        sys.exit(f"error: {crate.name} {crate.version} has no licence file, and {crate.licence} has no standard text")
    return common.read_text()


def notices(crate: Crate) -> list[str]:
    """Returns the crate's licence files, with those of any C library that it bundles."""
    texts = []
    for path in sorted(crate.folder.rglob("*")):
        name = path.relative_to(crate.folder).as_posix()
        is_unrelated = path.suffix == ".rs" or name.startswith(UNRELATED.get(crate.name, ()))
        if NOTICE.search(name) and path.is_file() and not is_unrelated:
            texts.append(path.read_text(encoding="utf-8", errors="replace"))
    return texts or [standard_text(crate)]


def main() -> None:
    projects_by_text: defaultdict[str, list[str]] = defaultdict(list)
    projects_by_text[Path("/usr/share/doc/musl/copyright").read_text(encoding="utf-8").strip()].append("musl (MIT)")
    for crate in linked_crates(sys.argv[1]):
        for text in dict.fromkeys(text.strip("\n") for text in notices(crate)):
            projects_by_text[text].append(f"{crate.name} {crate.version} ({crate.licence})")
    print(INTRODUCTION)
    for text, projects in projects_by_text.items():
        print("=" * 100, *projects, "-" * 100, text, "", sep="\n")


if __name__ == "__main__":
    main()
