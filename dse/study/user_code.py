"""Load the functions that a study names, and keep track of the code behind them."""

import importlib
import inspect
import os
import sys
import time
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

from dse.core.digests import stamp_of
from dse.core.errors import InputError, suggest
from dse.core.failures import failure_from
from dse.core.imports import Origin, file_of, origin_of, reach_of
from dse.execution.code import Code, code_of
from dse.execution.file_function import FileFunction
from dse.execution.libraries import forget_libraries
from dse.execution.live_code import Describer
from dse.execution.recorder import Recorder
from dse.study.own_function import OwnFunction, arguments_of

_STARTED_NS = time.time_ns()


def load_function(folder: Path, key: str, given: Any, *arguments: str) -> tuple[Callable[..., Any], str]:
    """For a problem whose setting `key` is a function or 'file.py:function': that, and a hash of its code."""
    return _code_in(folder).load(key, given, *arguments, settings={})


def load_own_function(folder: Path, key: str, given: Any, offered: Collection[str]) -> OwnFunction:
    """The same for a function that takes any of the `offered` names."""
    function, signed, digest = _code_in(folder).find(key, given)
    name = getattr(signed, "__name__", type(signed).__name__)
    try:
        return OwnFunction(name, digest, arguments_of(signed, offered), function)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def recording_users_code(folder: Path) -> AbstractContextManager[None]:
    """For a problem that calls a user's function as it opens. What that reads and keeps, later calls rest on."""
    return _code_in(folder).recorder.recording(loading=True)


def _code_in(folder: Path) -> "UserCode":
    current = UserCode.current
    return current if current and current.folder == folder else UserCode(folder)


class UserCode:
    """The code of one study. A new one forgets the modules of the last, so that a long-lived process sees edits,
    and two studies may each have a `model.py`."""

    current: ClassVar["UserCode | None"] = None

    def __init__(self, folder: Path, inputs: Sequence[str] = ()) -> None:
        if UserCode.current:
            UserCode.current._leave()
        UserCode.current = self
        importlib.invalidate_caches()
        forget_libraries()
        self.folder = folder
        self.recorder = Recorder(folder, inputs)
        self.describer = Describer()
        self.code = Code()
        """All that has been identified so far."""

        self._module_folders: list[str] = []
        self._callers_modules = set(sys.modules)

    def include(self, code: Code) -> str:
        self.code |= code
        return code.digest

    def identify(self, function: Any) -> str:
        """A hash of a live function."""
        return self.include(self.describer.function(function))

    def load(self, key: str, given: Any, *arguments: str, settings: dict[str, Any]) -> tuple[Callable[..., Any], str]:
        """The function and a hash of its code, after checking that it takes the arguments and the settings."""
        function, signed, digest = self.find(key, given)
        try:
            inspect.signature(signed).bind(*arguments, **settings)
        except TypeError as error:
            call = ", ".join([*arguments, *(f"{name}=..." for name in settings)])
            raise InputError(f"{key}: the function will be called with ({call}), but: {error}") from None
        return function, digest

    def find(self, key: str, given: Any) -> tuple[Callable[..., Any], Callable[..., Any], str]:
        """The function as it travels to a worker, the function itself, and a hash of its code."""
        if callable(given):
            return given, given, self.identify(given)
        function = self._in_file(key, given)
        signed = self._import(key, function)  # first, since importing it may extend the module path
        return function, signed, f"{function.name} {self.include(code_of([function.module]))}"

    def _in_file(self, key: str, given: Any) -> FileFunction:
        path, _, name = str(given).rpartition(":")
        if not path.endswith(".py") or not name:
            raise InputError(f"{key}: should be written as 'file.py:function', but is {given!r}")
        file = (self.folder / path).resolve()
        if not file.is_file():
            raise InputError(f"{key}: {file} does not exist")
        other = getattr(sys.modules[file.stem], "__file__", "") if file.stem in sys.modules else file
        if "." in file.stem or Path(other or "").resolve() != file:
            raise InputError(f"{key}: {file.name} cannot be imported as {file.stem!r}, which is taken; rename the file")
        folder = f"{file.parent}/"
        if folder not in sys.path:
            sys.path.insert(0, folder)
            self._module_folders.append(folder)
        return FileFunction(folder, file.stem, name)

    def _import(self, key: str, function: FileFunction) -> Any:
        # The caller may have imported some of it before an edit.
        reach = reach_of([function.module])
        suspects = self._callers_modules if reach.computed_imports else self._callers_modules & reach.files.keys()
        self._callers_modules -= _forget(suspects, [function.folder], edited_among=reach.files)
        try:
            with self.recorder.recording(loading=True):
                module = function.imported()
        except (Exception, SystemExit) as error:
            raise InputError(f"{key}: importing {function.module}.py failed: {failure_from(error)}") from None
        functions = [name for name, value in vars(module).items() if callable(value) and not name.startswith("__")]
        if function.name not in functions:
            advice = suggest(function.name, functions)
            raise InputError(f"{key}: {function.module}.py has no function {function.name!r}; {advice}")
        return getattr(module, function.name)

    def _leave(self) -> None:
        _forget(sys.modules.keys() - self._callers_modules, self._module_folders, edited_among=())
        _forget(self.recorder.modules, [f"{self.folder.resolve()}/"], edited_among=self.recorder.modules)
        sys.path[:] = [entry for entry in sys.path if entry not in self._module_folders]


def _forget(names: Iterable[str], folders: Sequence[str], edited_among: Container[str]) -> set[str]:
    """Make Python import the user's modules anew: those within the folders, and certain others if they were edited."""
    forgotten = set()
    for name in names:
        file = file_of(sys.modules.get(name))
        if not file.endswith(".py") or origin_of(file) is not Origin.USER or name == "__main__":
            continue
        stamp = stamp_of(file)
        edited = name in edited_among and (stamp is None or stamp.changed_ns > _STARTED_NS)
        if edited or os.path.realpath(file).startswith(tuple(folders)):
            forgotten.add(name)
    for name in list(forgotten):
        while name := name.rpartition(".")[0]:
            if name in sys.modules and not file_of(sys.modules[name]):  # a package without an __init__.py
                forgotten.add(name)
    for name in forgotten:
        package, _, member = name.rpartition(".")
        if package in sys.modules:  # or `from package import member` would find the old one
            vars(sys.modules[package]).pop(member, None)
        del sys.modules[name]
    return forgotten
