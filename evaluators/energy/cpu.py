"""The energy of one warm inference on a CPU core."""

from dse.evaluators.codegen.kernel import Work
from dse.evaluators.energy.technology import FP32, Energy, Technology, Width

_L1_KIB = 32
_INSTRUCTION_BYTES = 4


def cpu_energy(work: Work, instructions: float | None, technology: Technology, cache_kib: float) -> Energy:
    """Every lane's multiply-add, every instruction's fetch and every weight's load. Weights that outgrow the first
    level also come from the cache of `cache_kib`, and those that outgrow that from DRAM.

    Where nothing counted the instructions, each vector multiply-add stands for two.
    """
    fetches = _INSTRUCTION_BYTES * (instructions or 2 * work["vector_operations"])
    size = work["stored_bytes"]
    sram_pj = technology.sram_pj(work["loaded_bytes"] + fetches, _L1_KIB)
    if size > _L1_KIB * 1024:
        sram_pj += technology.sram_pj(size, cache_kib)
    dram_pj = technology.dram_pj(size) if size > cache_kib * 1024 else 0.0
    operations_pj = work["float_multiply_adds"] * technology.multiply_add_pj(FP32, FP32)
    operations_pj += work["integer_multiply_adds"] * technology.multiply_add_pj(Width(8), Width(32))
    return Energy(operations=operations_pj, sram=sram_pj, dram=dram_pj)
