"""Small programs for a bare processor."""

import shutil
from pathlib import Path

import pytest

from dse.evaluators.microcontroller.bound import bound_of
from dse.evaluators.microcontroller.processor import Chip, find_processor
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.native.emulator import Emulator


def toolchain_of(name, **chip):
    processor = find_processor(Chip(processor=name, **chip), Path())
    if not shutil.which(processor.compiler):
        pytest.skip(f"needs {processor.compiler}")
    return CrossToolchain.of(processor)


def assembled(toolchain, code):
    """`entry` is that code. It has the words `input` in RAM and `table` in flash."""
    kind = ".thumb_func" if toolchain.is_thumb else ""
    lines = [".text", ".global entry", kind, "entry:", *code.splitlines()]
    text = "".join(f'"{line}\\n"' for line in lines)
    source = f"int input[64]; const int table[64] = {{1}}; __asm__({text});"
    return toolchain.link({"entry.c": source}, "O1")


def bound_of_image(toolchain, image):
    trace = Emulator(image, toolchain.processor.instruction_set).trace()
    return bound_of(image, trace, toolchain.processor)
