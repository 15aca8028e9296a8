"""Whether the ranks formed one world. A launcher that their library doesn't know starts N worlds of one."""

from warplens.process import Cancel
from warplens.runs.offers import WorldFault, collect, meet
from warplens.runs.python import ISOLATED
from warplens.runs.results import Test, TestVerdict
from warplens.runs.verdicts import judge
from warplens.runs.workers.mpi_world import TORCH
from warplens.runs.world import World, WorldSpec, open_world
from warplens.structs import replace


def check_size(world: World, more: str = "") -> bool:
    """Whether some rank's library has told its size. Raises WorldFault if that is not the launcher's."""
    spec = world.spec
    sizes = {(rank.answer or {}).get("world") for rank in world.ranks} - {None}
    if spec.launcher and (wrong := sizes - {spec.ranks}):
        command = " ".join(spec.launcher.command(len(world.ranks)))
        doubt = f"is the launcher ({command}) of another MPI than the library?"
        if spec.launcher.is_torchrun:
            doubt = "under torchrun, as under the launcher of another MPI, each rank is alone: use the launcher 'mpi'."
        found = f"asked for a world of size {spec.ranks}, but the ranks' library has one of size {wrong.pop()}"
        raise WorldFault(TestVerdict("failed", f"{found}; {doubt}{more}"))
    return bool(sizes)


class LibraryChecks:
    """A program can't be asked for its size, so each MPI library that it loaded is started in a world like its own."""

    def __init__(self, cancel: Cancel) -> None:
        self._cancel = cancel
        self._answered: dict[str, bool] = {}

    def confirm(self, spec: WorldSpec, libraries: set[str], seconds: float) -> bool:
        """Raises WorldFault if the size is wrong, and returns False if it stays unknown."""
        if TORCH in libraries and spec.launcher and spec.launcher.is_torchrun:
            # torch reads its size from torchrun. Some builds of it load an MPI that they never start.
            return libraries == {TORCH}
        for library in sorted(libraries - {TORCH} - self._answered.keys()):
            self._answered[library] = self._ask(spec, library, seconds)
        return any(map(self._answered.get, libraries))

    def _ask(self, spec: WorldSpec, library: str, seconds: float) -> bool:
        harness = replace(spec.harness, command=(*ISOLATED, "mpi_world"), options={"library": library})
        with open_world(replace(spec, harness=harness, fail_regex=None), self._cancel) as world:
            meet(world, seconds)
            collect(world, seconds)
            world.order("plan", ids=[library])
            world.gather(lambda _: seconds)
            if (verdict := judge(world, Test("", ""), seconds)).is_failure:
                reason = f"can't check the world's size in {library}: {verdict.reason}"
                raise WorldFault(replace(verdict, reason=reason))
            return check_size(world, f" The library is {library}")
