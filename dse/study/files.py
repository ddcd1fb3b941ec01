"""The files that a study's own code needs on a machine that has none of them."""

import os
import sys
from pathlib import Path

from dse.execution.code_digest import is_users_module, own_sources, script_sources
from dse.study.command import command_files
from dse.study.definition import Study


def study_files(study: Study) -> list[Path]:
    """Its inputs, its command's files, and the user's modules with all that they import of the user's."""
    command = command_files(study.command, study.folder) if study.command else []
    named = [file for file in command if not any(map(Path(file).is_relative_to, (sys.prefix, sys.base_prefix)))]
    files = [*(study.folder / name for name in study.inputs), *named]
    files += [source for file in named if file.suffix == ".py" for source in script_sources(file, study.folder)]
    for name, module in list(sys.modules.items()):
        if is_users_module(module):
            files += own_sources(name)
    return [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100  links stay as the code names them
