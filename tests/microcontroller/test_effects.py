"""What the decoders say that an instruction reads and writes, against what it does in the emulator."""

import numpy as np
import pytest
import unicorn
from bare_programs import assembled, toolchain_of
from unicorn import arm_const, riscv_const

from dse.evaluators.microcontroller import thumb
from dse.evaluators.microcontroller.instruction import PC
from dse.evaluators.microcontroller.listing import instructions_of
from dse.native.bare_metal import FLASH_START, RAM_START

THREE = """adc add and asr bic eor lsl lsr mul orn orr pkhbt qadd qadd16 qadd8 qsub qsub16 qsub8 ror rsb sadd16 sadd8
sbc sdiv sel smmul smmulr smuad smulbb smulbt smultb smultt smulwb smulwt smusd ssub16 ssub8 sub sxtab sxtab16 sxtah
uadd16 uadd8 udiv usub16 usub8 uxtab uxtab16 uxtah adcs adds ands asrs bics eors lsls orrs rsbs sbcs subs"""
TWO = """clz mov movs mvn mvns negs rbit rev rev16 revsh rrx rrxs sxtb sxtb16 sxth uxtb uxtb16 uxth cmn cmp teq tst adcs
add ands asrs bics eors lsls lsrs muls orrs rors sbcs"""
FOUR = """mla mls smlabb smlabt smlad smladx smlatb smlatt smlawb smlawt smlsd smmla smmlar smull umull smlal smlalbb
smlald umaal umlal"""
FLOATS = "vadd vdiv vmul vnmul vsub vfma vfms vfnma vfnms vmla vmls vnmla vnmls"
OTHERS = """adds r1, #3; subs r1, r2, #1; addw r1, r2, #999; subw r1, r2, #999; movw r1, #7; movt r1, #7; add r1, sp, #8
add r1, sp; mov r1, lr; add r1, r2, r3, lsl #2; add r1, r2, r3, rrx; mov r1, r2, lsr #3; bfi r1, r2, #3, #4
bfc r1, #3, #4; ubfx r1, r2, #3, #4; sbfx r1, r2, #3, #4; ssat r1, #30, r2; usat r1, #30, r2; ssat16 r1, #15, r2
usat16 r1, #15, r2; pkhtb r1, r2, r3, asr #16; sxtb16 r1, r2, ror #8; vabs.f32 s1, s2; vneg.f32 s1, s2
vsqrt.f32 s1, s2; vcvt.f32.s32 s1, s2; vcvt.s32.f32 s1, s1, #4; vcvtb.f32.f16 s1, s2; vcvtt.f16.f32 s1, s2
vmov s1, r2; vmov r1, s2; vmov.f32 s1, s2; vmov.f32 s1, #1.0; vmov r1, r2, d3; vmov d3, r1, r2; vmov s3, s4, r1, r2
vcmp.f32 s1, s2; vcmpe.f32 s1, #0.0; vmrs APSR_nzcv, fpscr
ldr r1, [r2]; ldr r1, [r2, r3]; ldr r1, [sp, #4]; ldrb r1, [r2, #3]; ldrsb r1, [r2], #1; ldrh r1, [r2, #2]!
ldrsh r1, [r2]; ldrd r4, r1, [r2]; ldm r2, {r1, r2, r5}; ldmdb r2!, {r1, r9}; pop {r1, r4}; pop {r4, pc}
vldr s1, [r2]; vldr d3, [r2]; vldm r2!, {s1-s4}; vpop {d8-d9}
str r1, [r2]; strb r1, [r2, r3]; strh r1, [r2]; strd r4, r1, [r2, #8]; stm r2!, {r1, r5}; push {r4, lr}
push {r4, r9, lr}; vstr s1, [r2]; vstr d3, [r2]; vstm r2, {s1-s4}; vpush {d8-d9}
bx r3; blx r3; bl .+40; b .+40; bhi .+40; beq .+40; bge .+40; bvs .+40; bmi .+40; cbz r1, .+40; cbnz r1, .+40"""
THUMB = [
    *(f"{name} r1, r2, r3" for name in THREE.split()),
    *(f"{name} r1, r2" for name in TWO.split()),
    *(f"{name} r1, r2, r3, r9" for name in FOUR.split()),
    *(f"{name}.f32 s1, s2, s3" for name in FLOATS.split()),
    OTHERS,
]
RV32 = [
    *(f"{name} x5, x6, x7" for name in ["add", "sub", "and", "or", "xor", "sll", "srl", "sra", "slt", "sltu", "mul"]),
    *(f"{name} x5, x6, x7" for name in ["mulh", "mulhu", "mulhsu", "div", "divu", "rem", "remu"]),
    *(f"{name} x5, x6, 3" for name in ["addi", "andi", "ori", "xori", "slli", "srli", "srai", "slti", "sltiu"]),
    *(f"{name} x5, 4(x6)" for name in ["lb", "lbu", "lh", "lhu", "lw", "sb", "sh", "sw", "jalr"]),
    *(f"{name} x5, x6, .+40" for name in ["beq", "bne", "blt", "bge", "bltu", "bgeu"]),
    "lui x5, 0x10; auipc x5, 0x10; jal x1, .+40",
]
THUMB_REGISTERS = {
    **{1 << n: (getattr(arm_const, f"UC_ARM_REG_R{n}"), ~0) for n in range(15)},
    **{1 << 16 + n: (arm_const.UC_ARM_REG_S0 + n, ~0) for n in range(32)},
    thumb.NZ: (arm_const.UC_ARM_REG_CPSR, 0xC000_0000),
    thumb.CV: (arm_const.UC_ARM_REG_CPSR, 0x3000_0000),
    thumb.GE: (arm_const.UC_ARM_REG_CPSR, 0x000F_0000),
    thumb.FLOAT_FLAGS: (arm_const.UC_ARM_REG_FPSCR, 0xF000_0000),
}
RV32_REGISTERS = {1 << n: (riscv_const.UC_RISCV_REG_X0 + n, ~0) for n in range(1, 32)}


class Stepper:
    """Runs one instruction from a state, which gives each register's value."""

    def __init__(self, name, image):
        self.is_thumb = name == "cortex-m4"
        if self.is_thumb:
            mode = unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS
            self.engine = unicorn.Uc(unicorn.UC_ARCH_ARM, mode, arm_const.UC_CPU_ARM_CORTEX_M4)
        else:
            self.engine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        self.registers = THUMB_REGISTERS if self.is_thumb else RV32_REGISTERS
        self.counter = arm_const.UC_ARM_REG_PC if self.is_thumb else riscv_const.UC_RISCV_REG_PC
        self.engine.mem_map(FLASH_START, 4096)
        self.engine.mem_write(FLASH_START, image["flash"])
        self.engine.mem_map(0, 4096)  # for the sum of two registers that each hold a small number
        self.memory = (np.arange(1024, dtype="<u4") * 2 + 1).tobytes()
        self.kept = {arm_const.UC_ARM_REG_CPSR: 0x1F3} if self.is_thumb else {}  # the mode, and Thumb
        self.accesses = []
        self.engine.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self.note)

    def note(self, _engine, _kind, address, _size, _value, _data):
        self.accesses.append(address)

    def step(self, instruction, state):
        engine = self.engine
        engine.mem_write(0, self.memory)
        whole = {}
        for bit, (register, mask) in self.registers.items():
            whole[register] = whole.get(register, 0) | state[bit] & mask
        for register, value in whole.items():
            engine.reg_write(register, value | self.kept.get(register, 0))
        self.accesses.clear()
        engine.emu_start(instruction.address | self.is_thumb, RAM_START, count=1)
        after = {bit: engine.reg_read(register) & mask for bit, (register, mask) in self.registers.items()}
        return after | {PC: engine.reg_read(self.counter)}


def random_state(stepper, effect, rng):
    state = {bit: int(rng.integers(2**32)) & mask for bit, (_, mask) in stepper.registers.items()}
    for bit in state:
        if bit & thumb.FLOATS and stepper.is_thumb:
            state[bit] = int(np.float32(rng.uniform(1, 9)).view(np.uint32))
        if (effect.transfer and bit & effect.transfer.address) or (stepper.is_thumb and bit == thumb.STACK):
            state[bit] = 8 * int(rng.integers(8, 200))
        if effect.writes & PC and bit & effect.reads:
            state[bit] = 8 * int(rng.integers(8, 200)) | stepper.is_thumb
    return state


@pytest.mark.parametrize(("name", "lines"), [("cortex-m4", THUMB), ("rv32im", RV32)])
def test_an_instruction_depends_on_and_changes_only_what_its_effect_says(name, lines):
    toolchain = toolchain_of(name)
    image = assembled(toolchain, "\n".join(lines))
    stepper = Stepper(name, image)
    rng = np.random.default_rng(0)
    instructions = instructions_of(image["listing"], toolchain.processor.instruction_set)
    assert len(instructions) >= len("\n".join(lines).replace(";", "\n").splitlines())
    for instruction in instructions:
        effect, transfer = instruction.effect, instruction.effect.transfer
        assert effect.name in toolchain.processor.cycles, instruction
        addressing = transfer.address if transfer else 0
        inputs = effect.uses | effect.guard | addressing
        stepper.step(instruction, random_state(stepper, effect, rng))  # the first use of floats resets their flags
        for _ in range(6):
            state, other = random_state(stepper, effect, rng), random_state(stepper, effect, rng)
            after = stepper.step(instruction, state)
            if transfer:
                assert_transferred(stepper, transfer, state, after, instruction)
            state[PC] = instruction.address + instruction.size
            changed = sum(bit for bit in after if after[bit] != state[bit])
            assert not changed & ~(effect.changes | effect.touches | addressing), instruction

            again = stepper.step(instruction, {bit: state[bit] if bit & inputs else other[bit] for bit in other})
            differing = sum(bit for bit in after if after[bit] != again[bit])
            assert not differing & (effect.changes | PC), instruction


def assert_transferred(stepper, transfer, before, after, instruction):
    first, mask = stepper.accesses[0], 256**transfer.width - 1
    for place, register in enumerate(transfer.registers):
        in_memory = int.from_bytes(stepper.engine.mem_read(first + place * transfer.width, transfer.width), "little")
        value = before[register] if transfer.is_store else after[register] | (register == PC)
        assert value & mask == in_memory, instruction
