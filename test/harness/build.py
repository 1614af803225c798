"""Builds the extension and installs it in a private copy of PostgreSQL."""

import fcntl
import os
import shutil
import sys
import zlib
from pathlib import Path

from .server import CHECKOUT, run

EXTENSION = "mysql_shard_fdw"
SOURCE_DIRS = ["fdw", "routing", "pushdown", "merge"]
CLANG = "clang-22"  # as in sanitize.mk


def sanitizer() -> str:
    """The kind of sanitizer build that the Makefile is asked for, if any."""
    return os.environ.get("SANITIZE", "")


def sanitizer_prefix(directory: Path) -> list[str]:
    """What runs a server that can load that build."""
    if not sanitizer():
        return []
    runtime = f"libclang_rt.asan-{os.uname().machine}.so"
    preload = directory / "preload.so"
    run([CLANG, "-shared", "-o", preload, CHECKOUT / "test/sanitize/preload.c"])
    return [
        "env",
        f"LD_PRELOAD={run([CLANG, f'-print-file-name={runtime}'])}:{preload}",
        # PostgreSQL leaves memory to its exit, and measures its own stack.
        "ASAN_OPTIONS=detect_leaks=0:abort_on_error=1:detect_stack_use_after_return=0",
        "UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1",
    ]


class Build:
    """The extension as compiled for one PostgreSQL and one client library."""

    def __init__(self, pg_config: Path, mysql_config: Path) -> None:
        self.pg_config = pg_config
        self.mysql_config = mysql_config
        self.bindir = self.path("bindir")

    def path(self, name: str) -> Path:
        return Path(run([self.pg_config, f"--{name}"]))

    def copy_postgres(self, root: Path) -> None:
        """Mirror PostgreSQL under root, laid out as "make install DESTDIR" would.

        The server finds its libraries and extensions relative to its own
        executable, so that alone has to be a real copy.
        """
        for name in ["pkglibdir", "sharedir"]:
            source = self.path(name)
            shutil.copytree(
                source,
                root / source.relative_to("/"),
                copy_function=os.symlink,
                ignore=shutil.ignore_patterns(f"{EXTENSION}*", "bitcode", "man"),
                symlinks=True,
                dirs_exist_ok=True,
            )
        self.postgres(root).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.bindir / "postgres", self.postgres(root))
        if (self.bindir.parent / "conda-meta").exists():
            self._relocate_conda_build(root)

    def postgres(self, root: Path) -> Path:
        return root / self.bindir.relative_to("/") / "postgres"

    def install(self, root: Path, checkout: Path) -> None:
        command = ["make", "--silent", f"--jobs={os.cpu_count()}", f"DESTDIR={root}"]
        command += [f"PG_CONFIG={self.pg_config}", f"MYSQL_CONFIG={self.mysql_config}"]
        command.append("CC=gcc")  # conda-forge's PostgreSQL names its own compiler
        # The options and variables of a make that runs us are not meant for this one.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("MAKE")}
        with (checkout / "Makefile").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # other clusters share the objects
            warnings = run(
                [*command, "install"], cwd=self._directory(checkout), env=environment
            )
        if warnings:
            print(warnings, file=sys.stderr)

    def _relocate_conda_build(self, root: Path) -> None:
        """conda fixes the paths in the executable, and leaves room to do so again."""
        program = self.postgres(root).read_bytes()
        for name in ["pkglibdir", "sharedir"]:
            old = os.fsencode(self.path(name))
            new = os.fsencode(root) + old + b"\0"
            program = program.replace(old.ljust(len(new), b"\0"), new)
        self.postgres(root).write_bytes(program)

    def _directory(self, checkout: Path) -> Path:
        """The checkout for plain make's choice of tools, else a tree of links to it."""
        default = shutil.which("pg_config")
        if (
            default
            and not sanitizer()
            and run([default, "--bindir"]) == str(self.bindir)
            and str(self.mysql_config) == shutil.which("mysql_config")
        ):
            return checkout
        tools = f"{self.bindir} {self.mysql_config}{sanitizer()}".encode()
        directory = checkout / "build" / f"{zlib.crc32(tools):08x}"
        for link in directory.rglob("*"):
            if link.is_symlink():
                link.unlink()
        sources = [checkout / "Makefile", checkout / f"{EXTENSION}.control"]
        for name in SOURCE_DIRS:
            sources += (checkout / name).rglob("*.[ch]")
            sources += (checkout / name).rglob("*.sql")
        sources += (checkout / "test/sanitize").glob("*.[cm]*")
        for source in sources:
            link = directory / source.relative_to(checkout)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)
        # conda-forge built PostgreSQL 18 on a glibc that still had this header.
        shim = directory / "xlocale.h"
        if not shim.exists():
            shim.write_text("#include <locale.h>\n")
        return directory
