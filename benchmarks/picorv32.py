"""PicoRV32's own Verilog, simulated cycle by cycle with Verilator."""

import subprocess
from pathlib import Path

import numpy as np

from dse.native.bare_metal import FLASH_START, RAM_START

STACK_BYTES = 65_536
EBREAK = 0x00100073
RETURN = 0x00008067


class Simulator:
    def __init__(self, core: Path, folder: Path):
        self.folder = folder
        bench = Path(__file__).with_name("picorv32_bench.v")
        options = ["--binary", "--timescale", "1ns/1ps", "-O3", "-Wno-fatal", "--top-module", "bench", "--Mdir", folder]
        subprocess.run(["verilator", *options, bench, core], check=True, capture_output=True)

    def run(self, image, processor, given: dict[str, bytes], output_bytes: int):
        """The cycles of a call of `entry`, and its output. Those of the reset and of the stop are taken off, as found
        with a function that only returns, whose own are then added back by the manual."""
        symbols = image["symbols"]
        ram = bytearray(STACK_BYTES + symbols["ram_end"] - RAM_START)
        for name, content in given.items():
            first = STACK_BYTES + symbols[name] - RAM_START
            ram[first : first + len(content)] = content
        output_at = STACK_BYTES + symbols["output"] - RAM_START
        waits = processor.flash.wait_states, processor.ram.wait_states
        cycles, output = self.simulate(image["flash"], symbols["entry"], ram, waits, output_at, output_bytes)
        idle, _ = self.simulate(RETURN.to_bytes(4, "little"), FLASH_START, ram, waits, 0, 0)
        return cycles - idle + processor.cycles["jalr"] + waits[0], output

    def simulate(self, flash, entry, ram, waits, output_at, output_bytes):
        start = np.array([jump_and_link(entry - FLASH_START + 8), EBREAK], "<u4").tobytes()
        for name, content in (("flash", start + flash), ("ram", bytes(ram))):
            words = np.frombuffer(content + bytes(-len(content) % 4), "<u4")
            np.savetxt(self.folder / name, words, "%08x")
        settings = {"flash": "flash", "ram": "ram", "flash_wait": waits[0], "ram_wait": waits[1]}
        settings |= {"first": output_at // 4, "words": -(-output_bytes // 4)}
        command = ["./Vbench", *(f"+{name}={value}" for name, value in settings.items())]
        printed = subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout
        cycles, *words = (int(line.split()[1]) for line in printed.splitlines() if line.startswith(("cycles", "word")))
        return cycles, np.array(words, "<u4").tobytes()[:output_bytes]


def jump_and_link(offset):
    """jal ra, forwards."""
    return (offset >> 1 & 0x3FF) << 21 | (offset >> 11 & 1) << 20 | (offset >> 12 & 0xFF) << 12 | 0x0EF
