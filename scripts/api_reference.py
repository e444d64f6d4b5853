"""Write docs/api.md from the signatures and docstrings of everything that `octcadx` exports.

The page is made from the source text, not from imported objects, so it is the same on every
machine. Only the fields of exported pydantic models are looked up at run time.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from pydantic.fields import FieldInfo

import octcadx

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "api.md"
LINE_LENGTH = 96
INTRODUCTION = """\
# API reference

<!-- Made by scripts/api_reference.py. Edit the docstrings, then run that script. -->

This page lists everything that `import octcadx` offers, and the results that you get back. \
[Commands and Python](commands.md#python) has a complete example."""
SECTIONS = {
    "Studies": "Study Settings UserError back_up set_second_disk restore_study",
    "Scans and masks": "read_volume import_scans import_table import_masks find_duplicates lbp",
    "Labels": "suggest write_worksheet import_patch_labels count_labels doubtful_labels",
    "Training": "finetune FinetuneConfig pretrain PretrainConfig resume",
    "Using a model": "load_model import_model score segment cross_vote",
    "Exams": "watch Intake score_exams worklist find_exam read_exam join_visits separate_visits "
    "overrule sign amend write_report enter_pathology import_pathology",
    "Evaluation": "evaluate compare_models tune compare plan_comparison run_comparison "
    "start_reader_study reader_studies answer_item",
    "Exporting": "export_labels export_patches export_model export_results export_anonymous",
}
# An attribute that holds a type from one of these modules is of no use to a script, so is left out.
INTERNAL_MODULES = {
    "octcadx.experiments.directory",
    "octcadx.experiments.grid",
    "octcadx.imaging.grid",
    "octcadx.study.provenance",
}

type Node = ast.FunctionDef | ast.ClassDef | ast.Assign | ast.TypeAlias


@dataclass(frozen=True)
class Definition:
    """A function, class or type alias at the top level of one of the engine's modules."""

    module: str
    name: str
    node: Node

    @property
    def title(self) -> str:
        return f"class `{self.name}`" if isinstance(self.node, ast.ClassDef) else f"`{self.name}`"

    @property
    def link(self) -> str:
        return f"[`{self.name}`](#{self.title.replace('`', '').replace(' ', '-').lower()})"


@dataclass(frozen=True)
class Attribute:
    """A field or property of a class, with the types that its annotation names."""

    name: str
    annotation: str
    types: list[Definition]
    text: str


@cache
def source_of(module: str) -> tuple[str, ast.Module]:
    """Return a module's package and its syntax tree."""
    path = ROOT.joinpath("training", *module.split("."))
    files = path / "__init__.pyi", path / "__init__.py", path.with_suffix(".py")
    file = next(file for file in files if file.is_file())
    package = module if path.is_dir() else module.rpartition(".")[0]
    return package, ast.parse(file.read_text("utf-8"))


@cache
def find(module: str, name: str) -> Definition | None:
    """Follow a name to its definition. Return None if it comes from outside the engine."""
    package, tree = source_of(module)
    guarded = (inner for node in tree.body if isinstance(node, ast.If) for inner in node.body)
    for node in (*tree.body, *guarded):
        match node:
            case (
                ast.FunctionDef(name=defined)
                | ast.ClassDef(name=defined)
                | ast.Assign(targets=[ast.Name(id=defined)])
                | ast.TypeAlias(name=ast.Name(id=defined))
            ) if defined == name:
                return Definition(module, name, node)
            case ast.ImportFrom():
                origin = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    if (alias.asname or alias.name) == name and origin.startswith("octcadx."):
                        return find(origin, alias.name)
    return None


def types_in(module: str, *expressions: ast.expr | None) -> list[Definition]:
    nodes = (node for expression in expressions if expression for node in ast.walk(expression))
    found = (find(module, node.id) for node in nodes if isinstance(node, ast.Name))
    types = (one for one in found if one and not isinstance(one.node, ast.FunctionDef))
    return list(dict.fromkeys(types))


def decorators_of(function: ast.FunctionDef) -> set[str]:
    return {ast.unparse(decorator) for decorator in function.decorator_list}


def is_property(function: ast.FunctionDef) -> bool:
    return bool(decorators_of(function) & {"property", "cached_property"})


def option_fields(export: Definition) -> dict[str, FieldInfo]:
    """Return the fields of an exported pydantic model, and nothing for any other class."""
    return getattr(getattr(octcadx, export.name), "model_fields", {})


def attributes_of(owner: Definition) -> dict[str, Attribute]:
    """Return a class's public fields and properties, with the inherited ones first."""
    assert isinstance(owner.node, ast.ClassDef)
    found = {}
    for base in types_in(owner.module, *owner.node.bases):
        if isinstance(base.node, ast.ClassDef):
            found |= attributes_of(base)
    body = owner.node.body
    for node, following in zip(body, [*body[1:], None], strict=True):
        match node, following:
            case ast.AnnAssign(ast.Name(name), annotation), ast.Expr(ast.Constant(str(text))):
                pass
            case ast.AnnAssign(ast.Name(name), annotation), _:
                text = ""
            case ast.FunctionDef(name=name, returns=annotation), _ if is_property(node):
                text = ast.get_docstring(node) or ""
            case _:
                continue
        types = types_in(owner.module, annotation)
        is_internal = name.startswith("_") or any(one.module in INTERNAL_MODULES for one in types)
        if annotation and not is_internal:
            found[name] = Attribute(name, ast.unparse(annotation), types, text)
    return found


def functions_of(export: Definition) -> Iterator[tuple[str, ast.FunctionDef]]:
    """Yield an exported function, or the constructor and public methods of a class."""
    if isinstance(export.node, ast.FunctionDef):
        yield export.name, export.node
    elif isinstance(export.node, ast.ClassDef) and not option_fields(export):
        for node in export.node.body:
            if not isinstance(node, ast.FunctionDef) or is_property(node):
                continue
            if node.name == "__init__":
                yield export.name, node
            elif not node.name.startswith("_"):
                yield f"{export.name}.{node.name}", node


def types_used_by(definition: Definition, is_exported: bool) -> Iterator[Definition]:
    """Yield the classes that a definition gives back, and the aliases that it mentions."""
    module, node = definition.module, definition.node
    if isinstance(node, ast.Assign | ast.TypeAlias):
        yield from types_in(module, node.value)
    if isinstance(node, ast.ClassDef):
        for attribute in attributes_of(definition).values():
            yield from attribute.types
    for _, function in functions_of(definition) if is_exported else ():
        yield from types_in(module, function.returns)
        arguments = *function.args.args, *function.args.kwonlyargs
        accepted = types_in(module, *(argument.annotation for argument in arguments))
        yield from (one for one in accepted if not isinstance(one.node, ast.ClassDef))


def reachable_types(exports: list[Definition]) -> list[Definition]:
    found = list(exports)
    for definition in found:  # the list grows as types are discovered
        used = dict.fromkeys(types_used_by(definition, definition in exports))
        found += [one for one in used if one not in found]
    return sorted(found[len(exports) :], key=lambda one: (one.name.lower(), one.module))


def signature(name: str, function: ast.FunctionDef) -> str:
    def parameter(argument: ast.arg, default: ast.expr | None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parts = list(map(parameter, positional, defaults, strict=True))
    if parts and parts[0] in ("self", "cls"):
        del parts[0]
    if arguments.vararg or arguments.kwonlyargs:
        parts.append(f"*{ast.unparse(arguments.vararg)}" if arguments.vararg else "*")
    parts += map(parameter, arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    if arguments.kwarg:
        parts.append(f"**{ast.unparse(arguments.kwarg)}")
    has_result = function.returns and function.name != "__init__"
    result = f" -> {ast.unparse(function.returns)}" if has_result else ""
    text = f"{name}({', '.join(parts)}){result}"
    if len(text) > LINE_LENGTH:
        text = "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])
    return f"```py\n{text}\n```"


def docstring(node: ast.FunctionDef | ast.ClassDef) -> str:
    """Return the docstring as Markdown. The entries of a section such as `Args:` become a list."""
    text = ast.get_docstring(node) or ""
    text = re.sub(r"(?m)^    (\**\w+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^(\w+:)\n(?=- )", r"\1\n\n", text)
    return re.sub(r"\n +", " ", text)


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        return f"| {' | '.join(' '.join(cell.split()).replace('|', r'\|') for cell in cells)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)]) if rows else ""


def class_links(types: list[Definition]) -> str:
    links = ", ".join(one.link for one in types if isinstance(one.node, ast.ClassDef))
    return f"See {links}." if links else ""


def attribute_table(owner: Definition) -> str:
    rows = [
        (f"`{one.name}`", f"`{one.annotation}`", f"{one.text} {class_links(one.types)}")
        for one in attributes_of(owner).values()
    ]
    return table(("attribute", "type", "notes"), rows)


def option_table(owner: Definition) -> str:
    """Describe the keywords that an exported pydantic model accepts."""
    attributes, rows = attributes_of(owner), []
    for name, field in option_fields(owner).items():
        default = "required" if field.is_required() else f"`{field.default!r}`"
        text = field.description or attributes[name].text
        rows.append((f"`{name}`", f"`{attributes[name].annotation}`", default, text))
    return table(("keyword", "type", "default", "notes"), rows)


def describe(definition: Definition, is_exported: bool) -> Iterator[str]:
    yield f"### {definition.title}"
    if isinstance(definition.node, ast.ClassDef):
        yield docstring(definition.node)
        takes_options = is_exported and option_fields(definition)
        yield option_table(definition) if takes_options else attribute_table(definition)
    for name, function in functions_of(definition) if is_exported else ():
        yield signature(name, function)
        yield docstring(function)
        yield class_links(types_in(definition.module, function.returns))


def render() -> str:
    """Return the text of the page."""
    exports = {name: export for name in octcadx.__all__ if (export := find("octcadx", name))}
    sections = {title: names.split() for title, names in SECTIONS.items()}
    listed = [name for names in sections.values() for name in names]
    if misplaced := set(listed) ^ set(exports):
        raise SystemExit(f"SECTIONS and octcadx's exports differ in: {sorted(misplaced)}")

    contents = [
        (title, ", ".join(exports[name].link for name in names))
        for title, names in sections.items()
    ]
    blocks = [INTRODUCTION, table(("subject", "names"), contents)]
    for title, names in sections.items():
        blocks.append(f"## {title}")
        for name in names:
            blocks += describe(exports[name], is_exported=True)

    blocks += [
        "## Results",
        "The functions above return these classes, or pass them to `progress`.",
    ]
    aliases = []
    for one in reachable_types(list(exports.values())):
        if isinstance(one.node, ast.Assign | ast.TypeAlias):
            aliases.append((f"`{one.name}`", f"`{ast.unparse(one.node.value)}`"))
        else:
            blocks += describe(one, is_exported=False)
    blocks += ["## Type aliases", table(("name", "stands for"), aliases)]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8", newline="\n")
