"""Follow a block of threads through a kernel's SASS, and count the instructions that warps issue.

Only integers are computed, since they decide the branches and the addresses. Each float is taken to
be positive. Threads that have parted go on from the lowest address, and so meet again. An
instruction that is not known here is an error.
"""

import functools
import operator
import re
import subprocess
import tempfile
from importlib.metadata import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

WARP, WORD = 32, 2**32 - 1

_WITHOUT_EFFECT = {"NOP", "BSSY", "BSYNC", "WARPSYNC", "CCTL", "STG", "FSEL", "F2F"}
_WITHOUT_EFFECT |= {"DADD", "DMUL", "DFMA", "DMMA"}
_SAME_AS = {"S2UR": "MOV", "S2R": "MOV", "R2UR": "MOV", "CS2R": "MOV", "LDC": "MOV"}
_PREDICATE = re.compile(r"!?U?P[T\d]")


class Instruction(NamedTuple):
    guard: str | None
    name: str
    modifiers: list[str]
    operands: list[str]


@functools.cache
def disassemble(cubin):
    """Return the instructions of a kernel, and the place of each label among them."""
    (tool,) = (path for path in files("nvidia-cuda-nvdisasm") if path.name == "nvdisasm")
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        sass = subprocess.check_output([tool.locate(), "-c", file.name], text=True)
    code, labels = [], {}
    for line in sass.replace(".reuse", "").splitlines():
        if label := re.fullmatch(r"(\.L_\w+):", line.strip()):
            labels[f"`({label[1]})"] = len(code)
        elif found := re.match(r"\s*/\*\w+\*/\s+(?:@(\S+) )?([\w.]+) ?(.*?) ?;", line):
            # An instruction on uniform registers does what its namesake does.
            name, *modifiers = found[2].removeprefix("U").split(".")
            modifiers += ["64"] * (name == "CS2R")
            code.append(
                Instruction(found[1], _SAME_AS.get(name, name), modifiers, found[3].split(", "))
            )
    return code, labels


def _wait_at(waiting, place, threads):
    if threads.any():
        waiting[place] = waiting.get(place, False) | threads


def _signed(value):
    return ((value & WORD) ^ 2**31) - 2**31


def _looked_up(table, a, b, c):
    """Apply a truth table to each bit."""
    terms = (
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        for row in range(8)
        if table >> row & 1
    )
    return functools.reduce(operator.or_, terms, a ^ a)


def _single(bits):
    return bits.astype(np.uint32).view(np.float32)


def _bits(single):
    return single.astype(np.float32).view(np.uint32).astype(np.int64)


class Block:
    """The registers of a block's threads, each as an array, and a method for each instruction.

    `constant` gives a word of the kernel's constants. `load` gives the words at some addresses of
    global memory.
    """

    def __init__(self, index, threads, constant, load):
        self._constant, self._load = constant, load
        self._zero, self._active = np.zeros(threads, np.int64), np.ones(threads, bool)
        self._shared = np.zeros(1 << 14, np.int64)
        self._registers = {"SR_TID.X": np.arange(threads), "PT": self._active, "UPT": self._active}
        self._registers |= {
            "SR_CTAID.X": self._zero + index[0],
            "SR_CTAID.Y": self._zero + index[1],
        }

    def run(self, code, labels):
        """Return how many instructions all warps issue."""
        waiting, alive, issued = {0: self._active}, self._active, 0
        while waiting:
            threads = waiting.pop(at := min(waiting))
            warps = int(threads.reshape(-1, WARP).any(axis=1).sum())
            while at not in waiting:
                guard, name, modifiers, operands = code[at]
                at, issued = at + 1, issued + warps
                self._active = threads & self._holds(guard) if guard else threads
                if name == "BRA":
                    *conditions, label = operands
                    going = np.logical_and.reduce([self._active, *map(self._holds, conditions)])
                    _wait_at(waiting, labels[label], going)
                    threads = threads & ~going
                    break
                if name == "EXIT":
                    threads, alive = threads & ~self._active, alive & ~self._active
                    break
                if name == "BAR":
                    assert (threads == alive).all(), "Threads have not met again."
                elif name not in _WITHOUT_EFFECT:
                    getattr(self, name)(modifiers, *operands)
            _wait_at(waiting, at, threads)
        return issued

    def _holds(self, predicate):
        if predicate[0] == "!":
            return ~self._holds(predicate[1:])
        return self._registers.get(predicate, self._zero) != 0

    def _value(self, operand):
        """Return 32 bits. A negation may have a 33rd, which an addition carries."""
        if operand in self._registers:
            return self._registers[operand]
        if operand.lstrip("-").startswith("0x"):
            return self._zero + (int(operand, 16) & WORD)
        if operand[0] in "-~":
            return (self._value(operand[1:]) ^ WORD) + (operand[0] == "-")
        if operand.startswith("c[0x0]"):
            return self._zero + self._constant(int(operand[7:-1].replace("RZ", "0"), 16))
        assert re.fullmatch(r"U?R(\d+|Z)|SRZ|SR_CgaCtaId", operand), operand
        return self._zero

    @staticmethod
    def _after(operand, words):
        """Name the register or the constant that lies some words further on."""
        if constant := re.fullmatch(r"c\[0x0\]\[(0x\w+)\]", operand):
            return f"c[0x0][{int(constant[1], 16) + 4 * words:#x}]"
        return re.sub(r"(?<=R)\d+", lambda number: str(int(number[0]) + words), operand)

    def _wide(self, operand):
        if operand[0] in "-~":
            return ~self._wide(operand[1:]) + (operand[0] == "-")
        return self._value(operand) | self._value(self._after(operand, 1)) << 32

    def _address(self, operand):
        """Add up the terms of ``[R2.64+UR4+0x8]``."""
        terms = operand[operand.rindex("[") + 1 : -1].split("+")
        return sum(
            self._wide(term[:-3]) if term.endswith(".64") else _signed(self._value(term))
            for term in terms
        )

    def _set(self, register, value, words=1):
        if not register.endswith(("Z", "T")):
            for word in range(words):
                own = self._after(register, word) if word else register
                old = self._registers.get(own, self._zero)
                self._registers[own] = np.where(self._active, value >> 32 * word & WORD, old)

    def _add(self, operands, terms, words=1):
        """Write a sum to the first operand. Predicates after it get carries, and later ones add."""
        out, *others = operands
        carries = []
        while _PREDICATE.fullmatch(others[0]):
            carries.append(others.pop(0))
        total = 0
        while _PREDICATE.fullmatch(others[-1]):
            total = total + self._holds(others.pop())
        total = total + terms(*others)
        assert words == 1 or not carries
        self._set(out, total, words)
        for count, carry in enumerate(carries):
            self._set(carry, total >> 32 > count)

    @staticmethod
    def _words(modifiers):
        return 4 if "128" in modifiers else 2 if "64" in modifiers else 1

    def MOV(self, modifiers, out, source):
        for word in range(self._words(modifiers)):
            self._set(self._after(out, word), self._value(self._after(source, word)))

    def HFMA2(self, _, out, *operands):
        """Move a constant, which is all that these kernels use this for."""
        assert operands[:2] == ("-RZ", "RZ")
        halves = np.array([float(half) for half in operands[:1:-1]], np.float16)
        self._set(out, int(halves.view(np.uint32)[0]))

    def SEL(self, _, out, a, b, predicate):
        self._set(out, np.where(self._holds(predicate), self._value(a), self._value(b)))

    def IADD3(self, _, *operands):
        self._add(operands, lambda *terms: sum(map(self._value, terms)))

    VIADD = IADD3

    def IMAD(self, modifiers, *operands):
        def terms(a, b, c):
            a, b = self._value(a), self._value(b)
            product = a * b if "U32" in modifiers else _signed(a) * _signed(b)
            if "HI" in modifiers:
                return (product + self._wide(c)) >> 32 & WORD
            return product + (self._wide(c) if "WIDE" in modifiers else self._value(c))

        self._add(operands, terms, 2 if "WIDE" in modifiers else 1)

    def LEA(self, modifiers, *operands):
        def terms(*values):
            low, added, *high, shift = map(self._value, values)
            if "HI" not in modifiers:
                return (low << shift & WORD) + added
            whole = _signed(low) if "SX32" in modifiers else low | high[0] << 32
            return (whole << shift >> 32 & WORD) + added

        self._add(operands, terms)

    def SHF(self, modifiers, out, *operands):
        low, shift, high = map(self._value, operands)
        whole, shift = low | high << 32, np.minimum(shift, 63 if "64" in modifiers[1] else 32)
        if modifiers[0] == "L":
            whole = whole << shift
        elif modifiers[1][0] == "S":
            whole = whole >> shift
        else:
            whole = (whole.view(np.uint64) >> shift.view(np.uint64)).view(np.int64)
        self._set(out, whole >> 32 if "HI" in modifiers else whole)

    def VIMNMX(self, modifiers, out, *operands):
        *terms, b = map(self._value, operands[:-1])
        a, b = (value & WORD if "U32" in modifiers else _signed(value) for value in (sum(terms), b))
        self._set(out, np.where(self._holds(operands[-1]), np.minimum(a, b), np.maximum(a, b)))

    VIADDMNMX = VIMNMX

    def LOP3(self, _, *operands):
        *flags, out, a, b, c, table, _ = operands
        value = _looked_up(int(table, 16), *map(self._value, (a, b, c))) & WORD
        self._set(out, value)
        for flag in flags:
            self._set(flag, value != 0)

    def PLOP3(self, _, out, __, a, b, c, table, ___):
        self._set(out, _looked_up(int(table, 16), *map(self._holds, (a, b, c))))

    def P2R(self, _, out, __, other, mask):
        held = sum(self._holds(f"P{bit}") << bit for bit in range(7))
        self._set(out, held & self._value(mask) | self._value(other) & ~self._value(mask))

    def _join(self, modifiers, out, found, other):
        join = (
            operator.or_
            if "OR" in modifiers
            else operator.xor
            if "XOR" in modifiers
            else operator.and_
        )
        self._set(out, join(found, self._holds(other)))

    def ISETP(self, modifiers, out, _, a, b, other, low_words=None):
        a, b = (v & WORD if "U32" in modifiers else _signed(v) for v in map(self._value, (a, b)))
        found = getattr(operator, modifiers[0].lower())(a, b)
        if low_words:
            found = np.where(a == b, self._holds(low_words), found)
        self._join(modifiers, out, found, other)

    def DSETP(self, modifiers, out, _, __, zero, other):
        assert zero == "RZ"
        self._join(modifiers, out, getattr(operator, modifiers[0][:2].lower())(1, 0), other)

    # A division of integers starts from a reciprocal in float32.

    def I2F(self, modifiers, out, source):
        if "F64" not in modifiers:
            self._set(out, _bits(self._value(source)))

    def MUFU(self, _, out, source):
        self._set(out, _bits(1 / _single(self._value(source))))

    def F2I(self, _, out, source):
        self._set(out, _single(self._value(source)).astype(np.int64))

    def LDG(self, modifiers, out, address):
        addresses = self._address(address)[self._active]
        for word in range(self._words(modifiers)):
            values = self._zero.copy()
            values[self._active] = self._load(addresses + 4 * word)
            self._set(self._after(out, word), values)

    def LDS(self, modifiers, out, address):
        places = self._address(address) // 4
        for word in range(self._words(modifiers)):
            self._set(self._after(out, word), self._shared.take(places + word, mode="clip"))

    def STS(self, modifiers, address, source):
        places = self._address(address)[self._active] // 4
        for word in range(self._words(modifiers)):
            self._shared[places + word] = self._value(self._after(source, word))[self._active]
