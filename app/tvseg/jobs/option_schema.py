"""An operation's options as a flat mapping with help text, for command-line flags and OpenAPI."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pydantic.fields import FieldInfo

from tvseg.core.params import Params
from tvseg.jobs.registry import Operation


@dataclass(frozen=True)
class Declaration:
    """One model's declaration of an option. It applies under `selector=entry`, or always."""

    model: type[Params]
    field: FieldInfo
    selector: str | None = None
    entry: str | None = None


@dataclass
class Option:
    paragraphs: list[str]
    """The help text, in Markdown."""

    choices: list[str] = field(default_factory=list)
    """The entry names, if the option is a selector such as `method`."""

    declarations: list[Declaration] = field(default_factory=list)

    @property
    def is_boolean(self) -> bool:
        return any(each.field.annotation in (bool, bool | None) for each in self.declarations)


def list_options(operation: Operation) -> dict[str, Option]:
    options = {name: _describe_selector(operation, name) for name in operation.choices}
    for name, declarations in _collect_declarations(operation).items():
        options[name] = Option(_format_help(operation, declarations), declarations=declarations)
    return options


def get_default_entry(operation: Operation, selector: str) -> str:
    """Return the name of the registry entry that applies when `selector` is not given."""
    job = operation.parse_job({})
    return getattr(getattr(job, "segment", job), selector).name


def _describe_selector(operation: Operation, selector: str) -> Option:
    registry = operation.choices[selector]
    if selector == "smoother" and "method" in operation.choices:
        methods = operation.choices["method"]
        default = _format_defaults({name: method.smoother for name, method in methods.items()})
    else:
        default = get_default_entry(operation, selector)
    summaries = [f"`{name}`: {entry.summary}" for name, entry in registry.items()]
    return Option([f"Default: {default}.", *summaries], choices=list(registry))


def _collect_declarations(operation: Operation) -> dict[str, list[Declaration]]:
    models: list[tuple[type[Params], str | None, str | None]] = [
        (entry.params, selector, name)
        for selector, registry in operation.choices.items()
        for name, entry in registry.items()
    ]
    declarations = defaultdict(list)
    for model, selector, entry in models + [(model, None, None) for model in operation.params]:
        for name, info in model.model_fields.items():
            if name not in operation.rejected_options:
                declarations[name].append(Declaration(model, info, selector, entry))
    return declarations


def _format_help(operation: Operation, declarations: list[Declaration]) -> list[str]:
    """Return one paragraph per distinct description, prefixed with the entries that take it."""
    groups = defaultdict(list)
    for declaration in declarations:
        groups[declaration.selector, declaration.field.description].append(declaration)
    paragraphs = []
    for (selector, description), group in groups.items():
        defaults = {
            d.entry: d.field.default for d in group if d.field.default not in (None, "", ())
        }
        text = f"{description}" + (f" Default: {_format_defaults(defaults)}." if defaults else "")
        if selector and len(group) == len(operation.choices[selector]):
            text = f"Every {selector}: {text}"
        elif selector:
            text = f"`{selector}={'|'.join(str(d.entry) for d in group)}`: {text}"
        paragraphs.append(text)
    return paragraphs


def _format_defaults(defaults: dict[Any, Any]) -> str:
    """Return, for example, '20 for gbs, slic; 1 for flat', or the value alone if all are equal."""
    entries = defaultdict(list)
    for entry, value in defaults.items():
        entries[str(value).lower() if isinstance(value, bool) else str(value)].append(entry)
    if len(entries) == 1:
        return next(iter(entries))
    return "; ".join(f"{value} for {', '.join(names)}" for value, names in entries.items())
