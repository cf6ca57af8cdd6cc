"""Reads mlir-opt's command line. Any flag that is not known here names a pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from insitu.schedules.copy_choice import with_copy_op
from insitu.schedules.syntax import Nest, Pass, parse_bool, parse_count, parse_pipeline
from insitu.support.errors import Note, UsageError

SPLIT_MARKER = "// -----"
_NEWEST_BYTECODE = 6


@dataclass
class Settings:
    input: str = "-"
    output: str | None = None
    pipeline: Nest = Nest("builtin.module", ())  # noqa: RUF009 (a tuple)
    nests_implicitly: bool = True  # whether the passes came as flags, rather than with -p
    plugins: list[str] = field(default_factory=list)
    copy_op: str | None = None
    bindings: str | None = None
    split_marker: str = ""
    output_split_marker: str = SPLIT_MARKER
    verify_diagnostics: str = ""
    printing: dict[str, Any] = field(default_factory=dict)
    """Keywords of `Operation.print`."""
    bytecode_version: int | None = None
    dumped: set[tuple[str, str | None]] = field(default_factory=set)
    """When to print the IR: "Before" or "After", and the name of a pass or None for all."""
    tree_dir: str | None = None
    crash_reproducer: str | None = None
    generate_reproducer: str | None = None
    ignored: list[str] = field(default_factory=list)

    help: bool = False
    version: bool = False
    allow_unregistered: bool = False
    bytecode: bool = False
    verify_each: bool = True
    dump_pipeline: bool = False
    print_module_scope: bool = False
    show_dialects: bool = False
    list_passes: bool = False
    local_reproducer: bool = False
    run_reproducer: bool = False


# These two tables give the field of `Settings` that each flag sets.
_SWITCHES = {
    "h": "help",
    "help": "help",
    "version": "version",
    "allow-unregistered-dialect": "allow_unregistered",
    "emit-bytecode": "bytecode",
    "verify-each": "verify_each",
    "dump-pass-pipeline": "dump_pipeline",
    "mlir-print-ir-module-scope": "print_module_scope",
    "show-dialects": "show_dialects",
    "list-passes": "list_passes",
    "mlir-pass-pipeline-local-reproducer": "local_reproducer",
    "run-reproducer": "run_reproducer",
}
_TEXTS = {
    "bindings": "bindings",
    "mlir-print-ir-tree-dir": "tree_dir",
    "mlir-pass-pipeline-crash-reproducer": "crash_reproducer",
    "mlir-generate-reproducer": "generate_reproducer",
}
# These two give the keyword of `Operation.print`.
_PRINTING_SWITCHES = {
    "mlir-print-op-generic": "print_generic_op_form",
    "mlir-print-debuginfo": "enable_debug_info",
    "mlir-pretty-debuginfo": "pretty_debug_info",
    "mlir-print-local-scope": "use_local_scope",
    "mlir-print-skip-regions": "skip_regions",
    "mlir-use-nameloc-as-prefix": "use_name_loc_as_prefix",
}
_PRINTING_LIMITS = {
    "mlir-elide-elementsattrs-if-larger": "large_elements_limit",
    "mlir-elide-resource-strings-if-larger": "large_resource_limit",
}
_DUMPS = {"mlir-print-ir-before": "Before", "mlir-print-ir-after": "After"}
_VALUES_WITHOUT_EFFECT = {
    *("mlir-timing-display", "mlir-pass-statistics-display", "mlir-output-format"),
    *("mlir-print-elementsattrs-with-hex-if-larger", "mlir-diagnostic-verbosity-level"),
    *("log-actions-to", "log-mlir-actions-filter", "profile-actions-to"),
    *("remark-format", "remark-policy", "remarks-output-file", "remarks-filter"),
    *(f"remarks-filter-{kind}" for kind in ("analyse", "failed", "missed", "passed")),
}
_TAKE_A_VALUE = {
    *_TEXTS,
    *_VALUES_WITHOUT_EFFECT,
    *_PRINTING_LIMITS,
    "copy-op",
    *("o", "p", "pass-pipeline", "plugin", "output-split-marker", "emit-bytecode-version"),
    *_DUMPS,
}
# Accepted in silence, since insitu-opt behaves so in any case.
_ALWAYS_SO = {"mlir-disable-threading", "mlir-print-assume-verified", "color"}
# Accepted with a warning.
_WITHOUT_EFFECT = {
    *_VALUES_WITHOUT_EFFECT,
    "mlir-timing",
    "mlir-pass-statistics",
    "mlir-print-ir-after-change",
    "mlir-print-ir-after-failure",
    "mlir-print-op-on-diagnostic",
    "mlir-print-stacktrace-on-diagnostic",
    "mlir-print-unique-ssa-ids",
    "mlir-print-value-users",
    "mlir-disable-diagnostic-notes",
    "verify-roundtrip",
}


def parse_flags(arguments: Sequence[str]) -> Settings:
    settings = Settings()
    inputs, passes = [], []
    for name, value in _flags(arguments):
        if name is None:
            inputs.append(value)
        elif not _apply(settings, name, value):
            passes.append(Pass(name, value))
    if len(inputs) > 1:
        way_out = Note('name one input; quote pass options, as in --one-shot-bufferize="a b"')
        raise UsageError(f"more than one input: {', '.join(inputs)}", notes=[way_out])
    if inputs:
        settings.input = inputs[0]
    if settings.nests_implicitly:
        settings.pipeline = Nest("builtin.module", tuple(passes))
    elif passes:
        raise UsageError(
            f"--{passes[0].name} is not an option, and no pass can stand beside --pass-pipeline",
            notes=[Note("put every pass in the pipeline; --help lists the options")],
        )
    settings.pipeline = with_copy_op(settings.pipeline, settings.copy_op)
    return settings


def _flags(arguments: Sequence[str]) -> Iterator[tuple[str | None, str]]:
    """Each flag's name and value. An input has no name."""
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            yield from ((None, path) for path in remaining)
        elif argument == "-" or not argument.startswith("-"):
            yield None, argument
        else:
            name, equals, value = argument.removeprefix("-").removeprefix("-").partition("=")
            if name in _TAKE_A_VALUE and not equals:
                value = _value_after(argument, remaining)
            yield name, value


def _value_after(flag: str, remaining: Iterator[str]) -> str:
    """The next argument, which may be empty, as in `--output-split-marker ""`."""
    if (value := next(remaining, None)) is None:
        way_out = Note(f"write {flag} VALUE or {flag}=VALUE")
        raise UsageError(f"{flag} needs a value", notes=[way_out])
    return value


def _apply(settings: Settings, name: str, value: str) -> bool:
    """Takes the flag into `settings` if it is an option. False if it must be a pass."""
    if name in _SWITCHES:
        setattr(settings, _SWITCHES[name], parse_bool(name, value))
    elif name in _PRINTING_SWITCHES:
        settings.printing[_PRINTING_SWITCHES[name]] = parse_bool(name, value)
    elif name in _PRINTING_LIMITS:
        settings.printing[_PRINTING_LIMITS[name]] = parse_count(name, value)
    elif name in _WITHOUT_EFFECT:
        settings.ignored.append(name)
    elif name == "o":
        settings.output = value
    elif name in ("p", "pass-pipeline"):
        settings.pipeline, settings.nests_implicitly = parse_pipeline(value), False
    elif name == "copy-op":
        settings.copy_op = value
    elif name in _TEXTS:
        setattr(settings, _TEXTS[name], value or None)
    elif name == "plugin":
        settings.plugins.append(value)
    elif name == "split-input-file":
        settings.split_marker = value or SPLIT_MARKER
    elif name == "output-split-marker":
        settings.output_split_marker = value
    elif name == "verify-diagnostics":
        if value not in ("all", "only-expected"):
            value = "all" if parse_bool(name, value) else ""
        settings.verify_diagnostics = value
    elif name == "emit-bytecode-version":
        settings.bytecode_version = parse_count(name, value)
        if settings.bytecode_version > _NEWEST_BYTECODE:
            way_out = Note(f"give a version from 0 to {_NEWEST_BYTECODE}")
            raise UsageError(f"MLIR has no bytecode version {value}", notes=[way_out])
    elif name in _DUMPS:
        settings.dumped |= {(_DUMPS[name], each) for each in value.split(",")}
    elif when := _DUMPS.get(name.removesuffix("-all")):
        change = settings.dumped.add if parse_bool(name, value) else settings.dumped.discard
        change((when, None))
    else:
        return name in _ALWAYS_SO
    return True
