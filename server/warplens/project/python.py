"""Choose a project's Python, which runs its tests and holds its packages."""

import os
import shutil
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from warplens.model import UserError
from warplens.process import Cancel, run

_HAS_MODULES = "import sys, importlib.util as u; sys.exit(0 if all(map(u.find_spec, sys.argv[1:])) else 3)"


class Python(Struct, frozen=True):
    path: str
    is_chosen: bool = False
    """Whether the project named it or has it as its environment, as against its just being on PATH."""

    def has(self, modules: tuple[str, ...], env: Mapping[str, str], cancel: Cancel) -> bool:
        is_ours = Path(self.path).parent == Path(sys.executable).parent and os.path.samefile(self.path, sys.executable)
        if is_ours and all(map(find_spec, modules)):
            return True
        try:
            done = run([self.path, "-c", _HAS_MODULES, *modules], timeout=60, env=env, cancel=cancel)
        except OSError as error:
            raise UserError(f"the Python {self.path} can't be run: {error.strerror}") from error
        return done.status == 0

    def activation(self, env: Mapping[str, str]) -> dict[str, str]:
        """The change to PATH that activating its environment would make, if it has one that is not on PATH yet."""
        programs, path = Path(self.path).parent, env.get("PATH", os.defpath)
        is_environment = any((programs.parent / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        wanted = is_environment and str(programs) not in path.split(os.pathsep)
        return {"PATH": f"{programs}{os.pathsep}{path}"} if wanted else {}


OURS = Python(sys.executable)


def project_python(setting: str | None, folder: Path) -> Python:
    if setting:
        found = shutil.which(setting)
        if found is None:
            raise UserError(f"the setting 'python' names {setting}, which is not a program")
        return Python(os.path.abspath(found), is_chosen=True)
    for environment in filter(None, (os.environ.get("VIRTUAL_ENV"), str(folder / ".venv"))):
        if found := shutil.which("python", path=os.path.join(environment, "bin")):
            return Python(os.path.abspath(found), is_chosen=True)
    found = shutil.which("python3") or shutil.which("python")
    return Python(os.path.abspath(found)) if found else OURS
