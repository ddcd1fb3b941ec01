"""Find a layer's tile with the fewest counted cycles."""

from dataclasses import astuple
from typing import Any

import numpy as np

from dse.evaluators.microcontroller.cycles import cycles_of
from dse.evaluators.microcontroller.listing import instructions_of
from dse.evaluators.microcontroller.race import CountedRace
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.evaluators.microcontroller.walk import follow
from dse.native.emulator import Emulator


def fewest_cycles(race: CountedRace, toolchain: CrossToolchain) -> list[Any]:
    """Whatever path the race's input takes will do, since this only chooses."""
    processor = toolchain.processor
    image = toolchain.link(race.kernel().bare_sources(), "O2")
    instructions = instructions_of(image["listing"], processor.instruction_set)
    emulator = Emulator(image, processor.instruction_set)
    tiles = race.tiles()
    cycles = []
    for number in range(len(tiles)):
        emulator.write("input", np.array(number, "<f4").tobytes())
        walk = follow(emulator.trace(), instructions, image, processor.instruction_set)
        cycles.append(cycles_of(walk, instructions, processor).sum())
    return list(astuple(tiles[np.argmin(cycles)]))
