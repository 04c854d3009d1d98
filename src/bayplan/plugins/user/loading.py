"""From files, modules and entry points to plugin classes."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from bayplan.api.errors import InputError
from bayplan.api.kinds import REPLACEABLE_KINDS
from bayplan.api.meta import group_of
from bayplan.config.extension_points import DEFAULT_WEIGHTS
from bayplan.config.schema import Configuration
from bayplan.framework import KINDS, Object, Plugin
from bayplan.plugins.registry import BUILT_IN
from bayplan.plugins.user.checked import checked
from bayplan.plugins.user.configuration import check_arguments, enabled_names
from bayplan.plugins.user.faults import described

PluginSource: TypeAlias = str | Path | type[Plugin]
"""A `.py` file, the name of a module, or the class itself."""

_ENTRY_POINT_GROUP = "bayplan.plugins"
_BUILT_IN_NAMES = frozenset(DEFAULT_WEIGHTS) | {plugin.name for plugin in BUILT_IN}


def load_plugins(sources: Iterable[PluginSource], configs: Mapping[str, Configuration]) -> tuple[type[Plugin], ...]:
    """Those in the sources, and those installed ones that the configurations enable; each ready for the engine.

    The configurations are given by the name of their file, for messages.
    """
    found: dict[type[Plugin], str] = {}
    for source in dict.fromkeys(map(_normalized, sources)):
        found |= dict.fromkeys(_plugins_from(source), source.__name__ if isinstance(source, type) else str(source))
    plugins = _checked_by_name(found)
    # Looking through the installed packages is slow, so it is done only for a name that is still unknown.
    if missing := enabled_names(*configs.values()) - _BUILT_IN_NAMES - plugins.keys():
        plugins |= _checked_by_name(dict(_installed(missing)))
    custom_kinds(plugins.values())
    for file, config in configs.items():
        try:
            check_arguments(config, list(plugins.values()))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    return tuple(plugins.values())


def custom_kinds(plugins: Iterable[type[Plugin]]) -> list[type[Object]]:
    """The custom resources that these plugins, or the built-in ones, read."""
    readers = {kind: plugin.name for plugin in (*BUILT_IN, *plugins) for kind in plugin.kinds}
    structs = {_identity(kind): kind for kind in KINDS.values() if kind.kind not in REPLACEABLE_KINDS}
    for kind, name in readers.items():
        first = structs.setdefault(_identity(kind), kind)
        if first is not kind:
            is_built_in = first in KINDS.values()
            instead = f'KINDS["{kind.kind}"] from bayplan.framework' if is_built_in else f"that of {readers[first]}"
            raise InputError(f"plugin {name}: kinds: only one struct may stand for {kind.kind}; use {instead}")
    return [kind for kind in readers if kind not in KINDS.values()]


def modules_of(plugins: Sequence[type[Plugin]]) -> set[ModuleType]:
    """Those that define the user's plugins and their bases."""
    classes = (base for plugin in plugins for base in getattr(plugin, "wrapped", plugin).__mro__)
    modules = (sys.modules.get(base.__module__) for base in classes if base not in Plugin.__mro__)
    return {module for module in modules if module and getattr(module, "__file__", None)}


def _identity(kind: type[Object]) -> tuple[str, str]:
    return group_of(kind.api_version), kind.kind


def _normalized(source: PluginSource) -> PluginSource:
    return Path(source) if isinstance(source, str) and (source.endswith(".py") or "/" in source) else source


def _checked_by_name(origins: dict[type[Plugin], str]) -> dict[str, type[Plugin]]:
    plugins, taken = {}, dict.fromkeys(_BUILT_IN_NAMES, "a built-in plugin")
    for plugin, origin in origins.items():
        try:
            wrapper = checked(plugin)
        except InputError as error:
            raise InputError(f"{origin}: class {plugin.__name__}: {error}") from None
        if plugin.name in taken:
            raise InputError(f"{origin}: the name {plugin.name!r} is taken by {taken[plugin.name]}; choose another")
        plugins[plugin.name], taken[plugin.name] = wrapper, f"class {plugin.__name__} in {origin}"
    return plugins


def _plugins_from(source: object) -> list[type[Plugin]]:
    if isinstance(source, type) and issubclass(source, Plugin):
        return [source]
    if isinstance(source, Path):
        return _plugins_in(_run_file(source), str(source))
    if not isinstance(source, str):
        raise InputError(f"{source!r:.80} is not a plugin; give a subclass of bayplan.framework.Plugin, or its file")
    with _importing(source):
        return _plugins_in(importlib.import_module(source), source)


def _plugins_in(module: ModuleType, origin: str) -> list[type[Plugin]]:
    """Its subclasses of `Plugin`, but for those with no name of their own that serve only as a base."""
    classes = [member for member in vars(module).values() if isinstance(member, type) and issubclass(member, Plugin)]
    plugins = [
        member
        for member in classes
        if member not in BUILT_IN and member is not Plugin and ("name" in vars(member) or not member.__subclasses__())
    ]
    if not plugins:
        raise InputError(f"{origin}: has no plugin in it; define a subclass of bayplan.framework.Plugin")
    return plugins


def _run_file(path: Path) -> ModuleType:
    try:
        code = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a plugin's .py file, or the name of its module") from None
    whole_path = path.resolve()
    module = ModuleType(f"<plugin {whole_path}>")
    module.__file__ = str(whole_path)
    sys.modules[module.__name__] = module
    # Like a script, it may import the files beside it; but they hide no installed package.
    if str(whole_path.parent) not in sys.path:
        sys.path.append(str(whole_path.parent))
    with _importing(str(path)):
        exec(compile(code, whole_path, "exec", dont_inherit=True), vars(module))
    return module


def _installed(names: Collection[str]) -> Iterator[tuple[type[Plugin], str]]:
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=_ENTRY_POINT_GROUP):
        if entry_point.name not in names:
            continue
        origin = f"the entry point {entry_point.name} = {entry_point.value}"
        with _importing(origin):
            target = entry_point.load()
        offered: Sequence[type[Plugin]] = (
            _plugins_in(target, origin) if isinstance(target, ModuleType) else _plugins_from(target)
        )
        named = [plugin for plugin in offered if getattr(plugin, "name", None) == entry_point.name]
        if not named:
            raise InputError(f"{origin}: gives no plugin named {entry_point.name!r}; make the two names the same")
        yield named[0], origin


@contextmanager
def _importing(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{origin}.".startswith(f"{error.name}."):
            raise InputError(f"{origin}: there is no such module; install it, or give the path of a .py file") from None
        raise InputError(f"{origin}: could not be loaded: {described(error)}") from None
