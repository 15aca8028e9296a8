"""All that can reject a candidate with no GPU, and for the others, the calls that the worker is to make."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from itertools import chain

from msgspec import Struct

from warplens.analysis.inputs import Request
from warplens.devices import Device
from warplens.lazy import cached_property
from warplens.model import Code, Diagnostic, Note
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.tuning.expressions import Names
from warplens.source.tuning.lines import WRITTEN, PythonName
from warplens.source.tuning.space import Config, LineError, empty_space, first_config
from warplens.source.tuning.spec import Instance, TuneSpec, name_of_other
from warplens.structs import replace
from warplens.tune.arguments import Scope, Unlaunchable, bind, function_of, launch_shape
from warplens.tune.building import Built, KernelCode, Order
from warplens.tune.compilers import Compilers
from warplens.tune.formats import too_narrow
from warplens.tune.limits import Shape, beyond_device, beyond_kernel
from warplens.tune.planning import Entrant, RowPlan, order_for
from warplens.tune.results import Candidate, Standing
from warplens.tune.signatures import Slot
from warplens.tune.worker.messages import Argument, Call, Launch, PythonCall

NO_REFERENCE = "there is no TUNE-REFERENCE, and nothing is approved without one"


class Workshop(Struct, frozen=True):
    """What the rows of one file share."""

    document: Document
    request: Request
    device: Device
    compilers: Compilers
    diagnostics: list[Diagnostic]

    def error(self, error: LineError) -> None:
        self.diagnostics.append(self.document.error(error.directive.span, Code.BAD_DIRECTIVE, str(error)))


class Screened(Struct, frozen=True):
    candidate: Candidate
    """Planned or rejected."""
    call: Call | None = None
    code: KernelCode | None = None
    """Like `call`, there even for one that is rejected, if it got that far."""
    blamed: Directive | None = None
    errors: tuple[Diagnostic, ...] = ()
    """The compiler's."""
    is_broken: bool = False
    """It has no code, or its lines don't fit its code."""


class Screen:
    """For one row."""

    def __init__(self, row: RowPlan, openers: Iterable[Entrant], shop: Workshop) -> None:
        """The arguments of the first of `openers` that compiles state the problem that all must solve."""
        self.row, self._openers, self._shop = row, iter(openers), shop
        self._base: tuple[Config, Scope] | None = None
        self._spec, self._folder = row.instance.spec, shop.document.path.parent

    def _names(self, spec: TuneSpec, config: Config) -> Names:
        return {**spec.words, **self.row.names, **config.values}

    def _order(self, instance: Instance, config: Config) -> Order:
        return order_for(instance, config, self._spec)

    def _built(self, instance: Instance, config: Config) -> Built:
        built = self._shop.compilers.result(self._order(instance, config), self._shop.request)
        for name, warning in built.redefined.items():
            parameter = instance.spec.parameters.get(name) or self._spec.parameters[name]
            place = f"{warning.path.name}:{warning.span.line}"
            message = f"{place} redefines {name}; put its default between '#ifndef {name}' and '#endif'"
            error = self._shop.document.error(parameter.directive.span, Code.BAD_DIRECTIVE, message)
            self._shop.diagnostics.append(replace(error, notes=(Note(warning.path, warning.span, "here"),)))
            return Built(None, message)
        return built

    def _scope(self, spec: TuneSpec, config: Config, code: KernelCode) -> Scope:
        return Scope(spec, self._names(spec, config), code.slots, self._reference_slots)

    def start_reference(self) -> None:
        """Raises LineError."""
        if self._spec.reference and isinstance(reference := self._spec.reference.what, Instance):
            self._shop.compilers.start([self._order(reference, self._reference_config(reference))], self._shop.request)

    def start(self, entry: Entrant) -> Future[Built] | None:
        """Its compile, if it needs one."""
        if isinstance(entry.what, Instance) and self.can_launch(entry):
            return self._shop.compilers.start([self._order(entry.what, entry.config)], self._shop.request)[0]
        return None

    def can_launch(self, entry: Entrant) -> bool:
        """As far as can be told with no compile."""
        return isinstance(entry.what, Instance) and isinstance(self._shape(entry.what.spec, entry), Shape)

    def _shape(self, spec: TuneSpec, entry: Entrant) -> Shape | Screened:
        try:
            shape = launch_shape(spec, self._names(spec, entry.config))
        except Unlaunchable as error:
            return _rejected(entry, str(error), blamed=error.directive)
        return _rejected(entry, problem) if (problem := beyond_device(shape, self._shop.device)) else shape

    def _find_base(self, *last_resort: Entrant) -> Scope | None:
        for entry in () if self._base else chain(self._openers, last_resort):
            is_own = entry.what is self.row.instance and self.can_launch(entry)
            if is_own and (code := self._built(self.row.instance, entry.config).code):
                self._base = entry.config, self._scope(self._spec, entry.config, code)
                break
        return self._base[1] if self._base else None

    def screen(self, entry: Entrant) -> Screened:
        """Waits for its compile."""
        try:
            found = (
                self._library(entry, entry.what)
                if isinstance(entry.what, PythonName)
                else self._kernel(entry, entry.what)
            )
        except LineError as error:
            if not isinstance(error, Unlaunchable):
                self._shop.error(error)
            return replace(_rejected(entry, str(error), error.directive), is_broken=not isinstance(error, Unlaunchable))
        if found.candidate.status is Standing.PLANNED and not self._spec.reference:
            return replace(found, candidate=replace(found.candidate, status=Standing.REJECTED, reason=NO_REFERENCE))
        return found

    def _library(self, entry: Entrant, hook: PythonName) -> Screened:
        if not (base := self._find_base()):
            return self._without_base(entry)
        call = self._python(hook, base, entry.directive)
        return Screened(Candidate(entry.id, entry.config, Standing.PLANNED, is_library=True), call)

    def _without_base(self, entry: Entrant) -> Screened:
        return _rejected(entry, f"its arguments are those of '{self.row.instance.name}', which has no working code")

    def _kernel(self, entry: Entrant, instance: Instance) -> Screened:
        spec = instance.spec
        if isinstance(shape := self._shape(spec, entry), Screened):
            return shape
        built = self._built(instance, entry.config)
        if not (code := built.code):
            return replace(_rejected(entry, built.rejection), errors=built.errors, is_broken=True)
        if not (base := self._find_base(entry)):
            return self._without_base(entry)
        own = self._scope(spec, entry.config, code)
        call = _launch(code, shape, self._bind(own, own if spec is self._spec else base, entry.directive))
        reason = (
            built.rejection
            or beyond_kernel(shape, code.bounds, code.resources, self._shop.device)
            or (None if self._is_lifted(own) else too_narrow(code.formats, self.row.mode.name))
        )
        status = Standing.REJECTED if reason else Standing.PLANNED
        return Screened(Candidate(entry.id, entry.config, status, reason or "", resources=code.resources), call, code)

    def _is_lifted(self, own: Scope) -> bool:
        for approval in (each for each in own.spec.approvals if each.mode == self.row.mode.name):
            try:
                if approval.expression.holds(own.names):
                    return True
            except ValueError as error:
                raise LineError(approval.directive, str(error)) from None
        return False

    def _bind(self, own: Scope, main: Scope, blamed: Directive) -> tuple[Argument, ...]:
        return bind(own, main, self.row.size, self._folder, blamed)

    def _python(self, hook: PythonName, scope: Scope, blamed: Directive) -> PythonCall:
        # A Python function is no configuration, so it gets no parameters.
        function = function_of(hook, self._folder, self.row.names, self._spec)
        return PythonCall(function, tuple(each for each in self._bind(scope, scope, blamed) if each.is_data))

    def reference_for(self, screened: Screened) -> Call:
        """For a candidate that is planned. Raises LineError."""
        reference = self._spec.reference
        assert reference and self._base
        if isinstance(reference.what, Instance):
            return self._reference_launch
        # It gets the numbers as this candidate does, which matters if their type is a parameter.
        call = self._python(reference.what, self._base[1], reference.directive)
        return replace(call, arguments=tuple(_retyped(each, screened.call) for each in call.arguments))

    def _reference_config(self, instance: Instance) -> Config:
        spec = instance.spec
        if config := first_config(spec, spec.conditions, self.row.names):
            return config
        raise empty_space(spec, spec.conditions, self.row.names, f" for {self.row.key.title}")

    @cached_property
    def _reference_code(self) -> tuple[Config, KernelCode]:
        reference = self._spec.reference
        assert reference and isinstance(reference.what, Instance) and self._base
        instance, spec, base_config = reference.what, reference.what.spec, self._base[0]
        config, name = self._reference_config(instance), name_of_other(reference)
        # With the file's own defaults if it can be: a candidate's values might make the reference as wrong as it is.
        borrows = any(
            each.names & (self._spec.parameters.keys() - spec.parameters.keys()) for _, each in spec.expressions()
        )
        built = self._built(instance, config)
        if borrows or not built.code:
            config = Config(tuple((dict(base_config.texts) | dict(config.texts)).items()))
            built = self._built(instance, config)
        if not (code := built.code):
            self._shop.diagnostics.extend(built.errors)
            raise LineError(reference.directive, f"the reference '{name}' can't be used: {built.rejection}")
        return config, code

    def _reference_slots(self) -> Sequence[Slot]:
        is_kernel = self._spec.reference and isinstance(self._spec.reference.what, Instance)
        return self._reference_code[1].slots if is_kernel else ()

    @cached_property
    def _reference_launch(self) -> Launch:
        reference = self._spec.reference
        assert reference and isinstance(reference.what, Instance) and self._base
        (config, code), spec, name = self._reference_code, reference.what.spec, name_of_other(reference)
        own = self._scope(spec, config, code)
        # It has no say on a variable that it never touches, such as a candidate's own counter.
        slots = [replace(each, size=0) if each.is_writable and not each.is_reached else each for each in own.slots]
        shape = launch_shape(spec, own.names)
        arguments = self._bind(replace(own, slots=slots), self._base[1], reference.directive)
        device = self._shop.device
        problem = beyond_device(shape, device) or beyond_kernel(shape, code.bounds, code.resources, device)
        if problem:
            raise LineError(reference.directive, f"the reference '{name}' can't be launched: {problem}")
        taken = {each.name for each in arguments}
        for given in self._spec.arguments.values():
            if given.kind in WRITTEN and given.kind != "zeros" and given.name not in taken:
                raise LineError(reference.directive, f"the reference '{name}' has no parameter '{given.name}' to write")
        if narrow := too_narrow(code.formats, self.row.mode.name):
            message = f"the reference '{name}' {narrow}"
            self._shop.diagnostics.append(
                self._shop.document.warning(reference.directive.span, Code.WEAK_REFERENCE, message)
            )
        return _launch(code, shape, arguments)


def _retyped(argument: Argument, call: Call | None) -> Argument:
    own = next((each for each in (call.arguments if call else ()) if each.name == argument.name), None)
    is_same_data = own and (own.kind, own.bounds, own.values) == (argument.kind, argument.bounds, argument.values)
    return replace(argument, scalar=own.scalar) if own and is_same_data and argument.by_address else argument


def _launch(code: KernelCode, shape: Shape, arguments: tuple[Argument, ...]) -> Launch:
    launch = Launch(code.cubin, code.relocatable, code.symbol, shape.grid, shape.block, shape.smem, arguments)
    return replace(
        launch, cluster=shape.cluster, own_cluster=code.bounds.cluster, is_cooperative=code.bounds.syncs_grid
    )


def _rejected(entry: Entrant, reason: str, blamed: Directive | None = None) -> Screened:
    is_library = isinstance(entry.what, PythonName)
    return Screened(Candidate(entry.id, entry.config, Standing.REJECTED, reason, is_library=is_library), blamed=blamed)
