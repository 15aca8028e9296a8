"""Gather each kernel's TUNE lines, and tie references and rivals to the kernels that they name."""

import keyword
import re
from collections.abc import Iterator
from math import prod

from msgspec import Struct, field

from warplens.code.names import Name, same_arguments
from warplens.source.attach import Kernel, attach
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.items import Item, Role
from warplens.source.outline import ItemKind
from warplens.source.parameters import TuneParameter, parse_parameter
from warplens.source.table import Kind
from warplens.source.tuning.expressions import FUNCTIONS, Expression, parameter_value, parse_expression
from warplens.source.tuning.lines import (
    MODES,
    Condition,
    Given,
    KernelName,
    Mode,
    PythonName,
    Setting,
    Sizes,
    read_approval,
    read_arguments,
    read_launch,
    read_mode,
    read_other,
    read_sizes,
    unknown_word,
)

DEVICE_NAMES = ("cc", "sms", "smem_limit")
RESERVED = {"mode", "true", "false", *DEVICE_NAMES, *FUNCTIONS, *keyword.kwlist}


class Instance(Struct, frozen=True, eq=False):
    """One kernel that can be launched: a plain one, or one INSTANCE line of a template."""

    spec: "TuneSpec"
    name: str
    """With its template arguments only if there are several such lines."""
    arguments: str = ""
    """`<float, BX>`, as an INSTANCE or KERNEL line writes them."""


class Other(Struct, frozen=True):
    """A reference or a rival."""

    directive: Directive
    what: Instance | PythonName


class TuneSpec(Struct, eq=False):
    """What one kernel's TUNE lines say. It is not changed once `read_specs` has returned it."""

    kernel: Kernel
    parameters: dict[str, TuneParameter] = field(default_factory=dict)
    conditions: list[Condition] = field(default_factory=list)
    sizes: list[Sizes] = field(default_factory=list)
    launch: dict[str, Setting] = field(default_factory=dict)
    arguments: dict[str, Given] = field(default_factory=dict)
    modes: dict[str, Mode] = field(default_factory=dict)
    approvals: list[Condition] = field(default_factory=list)
    reference: Other | None = None
    rivals: list[Other] = field(default_factory=list)
    users: list["TuneSpec"] = field(default_factory=list)
    """Those that name this one as their reference or rival."""
    unread: dict[Directive, ValueError] = field(default_factory=dict)
    """The lines that were left out, with what is wrong with each."""

    @property
    def directives(self) -> list[Directive]:
        return self.kernel.of_kind(Kind.TUNE)

    def lines(self, name: str) -> list[Directive]:
        return [directive for directive in self.directives if directive.spec.name == name]

    @property
    def is_tuned(self) -> bool:
        """Whether it has rows of its own, and doesn't merely serve another kernel."""
        is_only_launched = self.directives == self.lines("TUNE-LAUNCH")
        return bool(self.lines("TUNE-REFERENCE")) or not (self.users or is_only_launched)

    @property
    def size_names(self) -> list[str]:
        return [name for sizes in self.sizes for name in sizes.names]

    @property
    def others(self) -> list[Other]:
        return [self.reference, *self.rivals] if self.reference else self.rivals

    @property
    def with_helpers(self) -> list["TuneSpec"]:
        return [self, *(other.what.spec for other in self.others if isinstance(other.what, Instance))]

    @property
    def combinations(self) -> int:
        """Of the parameters' values, before TUNE-WHERE."""
        return prod(len(each.values) for each in self.parameters.values())

    @property
    def mapped(self) -> set[str]:
        """The buffers that its tensor maps lie over."""
        return {each.tiling.buffer for each in self.arguments.values() if each.tiling}

    @property
    def words(self) -> dict[str, str]:
        """The bare words that stand for themselves in an expression, as in `T == float` or `mode == fp16`."""
        values = (parameter_value(value) for each in self.parameters.values() for value in each.values)
        return {word: word for word in (*MODES, *values) if isinstance(word, str)}

    def instances(self) -> list[Instance]:
        lines = list(dict.fromkeys(each.argument for each in self.kernel.of_kind(Kind.INSTANCE)))
        lines = [each for each in lines if self.parameters.keys() & re.findall(r"\w+", each)] or lines
        name = self.kernel.item.name
        if self.kernel.item.shape is None and (arguments := Name.parse(name).arguments):
            return [Instance(self, name, arguments)]
        if name.endswith(")"):  # Made by a macro, whose first argument is the name by custom.
            scope, _, call = name.partition("(")
            name = scope[: scope.rfind(":") + 1] + re.split("[,)]", call)[0]
        return [Instance(self, name + each * (len(lines) > 1), each) for each in lines] or [Instance(self, name)]

    def expressions(self) -> Iterator[tuple[Directive, Expression]]:
        """Those that may use parameters."""
        lines: list[Condition | Setting] = [*self.conditions, *self.approvals, *self.launch.values()]
        for each in lines:
            yield each.directive, each.expression
        for given in self.arguments.values():
            yield from ((given.directive, part) for part in given.expressions)


def role_for_tuning(item: Item) -> Role:
    """A macro from a header may make a function a kernel, which only the compile will tell."""
    return Role.KERNEL if item.shape is ItemKind.FUNCTION and item.may_hide_a_kernel else item.guess


def read_specs(document: Document) -> list[TuneSpec]:
    """One for each kernel of the file."""
    specs = [TuneSpec(kernel) for kernel in attach(document, role_for_tuning).kernels]
    by_name: dict[str, list[TuneSpec]] = {}
    for spec in specs:
        by_name.setdefault(Name.parse(spec.instances()[0].name).plain, []).append(spec)
    # A name is resolved to an instance, which depends on the parameters of a kernel that may come later.
    for naming in (False, True):
        for spec in specs:
            for directive in spec.directives:
                if (directive.spec.name in ("TUNE-REFERENCE", "TUNE-RIVAL")) is naming:
                    try:
                        _take(spec, directive, by_name)
                    except ValueError as error:
                        spec.unread[directive] = error
    return specs


def _take(spec: TuneSpec, directive: Directive, by_name: dict[str, list[TuneSpec]]) -> None:
    if directive.mistake:
        raise ValueError(directive.mistake.message)
    match directive.spec.name:
        case "TUNE":
            parameter = parse_parameter(directive)
            _claim(spec, parameter.name)
            if len(set(map(parameter_value, parameter.values))) < len(parameter.values):
                raise ValueError(f"{parameter.name} lists one number twice, in two spellings")
            spec.parameters[parameter.name] = parameter
        case "TUNE-WHERE":
            spec.conditions.append(Condition(directive, parse_expression(directive.argument)))
        case "TUNE-SIZE":
            sizes = read_sizes(directive)
            for index, name in enumerate(sizes.names):
                _claim(spec, name, sizes.names[:index])
            spec.sizes.append(sizes)
        case "TUNE-LAUNCH":
            for setting in read_launch(directive):
                _once(spec.launch.setdefault(setting.name, setting).directive, directive, setting.name)
        case "TUNE-ARGS":
            for given in read_arguments(directive):
                _once(spec.arguments.setdefault(given.name, given).directive, directive, given.name)
        case "TUNE-MODE":
            mode = read_mode(directive)
            _once(spec.modes.setdefault(mode.name, mode).directive, directive, f"the mode {mode.name}")
        case "TUNE-APPROVE":
            spec.approvals.append(read_approval(directive))
        case "TUNE-REFERENCE":
            _once(spec.lines("TUNE-REFERENCE")[0], directive, "a reference")
            spec.reference = _other(spec, directive, by_name)
        case _:
            rival = _other(spec, directive, by_name)
            for earlier in spec.rivals:
                if name_of_other(earlier) == name_of_other(rival):
                    _once(earlier.directive, directive, f"the rival {directive.argument}")
            spec.rivals.append(rival)


def name_of_other(other: Other) -> str:
    return other.what.name if isinstance(other.what, Instance) else str(other.what)


def _claim(spec: TuneSpec, name: str, beside: tuple[str, ...] = ()) -> None:
    if name in RESERVED:
        raise ValueError(f"'{name}' has a meaning of its own in expressions; choose another name")
    if name in spec.parameters or name in spec.size_names or name in beside:
        raise ValueError(f"{name} is a parameter or size of this kernel already; list all its values on one line")


def _once(first: Directive, directive: Directive, what: str) -> None:
    if first is not directive:
        raise ValueError(f"{what} is given on line {first.line} already")


def _other(spec: TuneSpec, directive: Directive, by_name: dict[str, list[TuneSpec]]) -> Other:
    named = read_other(directive)
    if isinstance(named, PythonName):
        return Other(directive, named)
    instance = _instance_named(named, by_name)
    if instance.spec is spec:
        raise ValueError(f"{directive.name} names this very kernel; name another one")
    if spec not in instance.spec.users:
        instance.spec.users.append(spec)
    return Other(directive, instance)


def _instance_named(named: KernelName, by_name: dict[str, list[TuneSpec]]) -> Instance:
    plain = named.name.rpartition("::")[2]
    found = [
        instance
        for spec in by_name.get(plain, ())
        for instance in spec.instances()
        if Name.parse(instance.name).answers_to(named.name)
    ]
    if not found:
        raise unknown_word(f"this file has no kernel named '{named.name}'", plain, tuple(by_name))
    if named.arguments:
        spelled = ((each, each.arguments or Name.parse(each.name).arguments) for each in found)
        if not (found := [each for each, arguments in spelled if same_arguments(arguments, named.arguments)]):
            raise ValueError(f"'{named.name}' has no line 'INSTANCE: {named.arguments}'; add it")
    # Of overloads, the one that says how to launch it is meant.
    found = [each for each in found if each.spec.launch] or found
    found = [each for each in found if each.name == named.name] or found
    if len(found) > 1:
        raise ValueError(f"'{named.name}' may be any of {', '.join(each.name for each in found[:8])}; name one")
    return found[0]
