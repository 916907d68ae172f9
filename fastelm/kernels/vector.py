"""Explicit SIMD vectors.

LLVM leaves `exp` scalar and prefers narrow vectors when it vectorises a loop by itself. So inner
loops are Python functions that run at compile time: each operator on a `Vector` emits one
instruction, and a Python `for` unrolls.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .host import TILE

Builder = Any  # llvmlite.ir.IRBuilder
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _call_llvm(builder: Builder, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, operands)


class Vector:
    """Lanes of float32 or float64. Lanes of int32 only hold pairs of int16, and their sums."""

    def __init__(self, builder: Builder, value: Any) -> None:
        self.builder, self.value = builder, value
        self.lanes: int = value.type.count
        self.bits = 64 if value.type.element == ir.DoubleType() else 32

    def _operand(self, other: Vector | float) -> Any:
        if isinstance(other, Vector):
            return other.value
        return ir.Constant(self.value.type, [float(other)] * self.lanes)

    def _emit(self, instruction: str, left: Vector | float, right: Vector | float) -> Vector:
        emit = getattr(self.builder, instruction)
        return Vector(self.builder, emit(self._operand(left), self._operand(right)))

    def __add__(self, other: Vector | float) -> Vector:
        return self._emit("fadd", self, other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._emit("fsub", self, other)

    def __rsub__(self, other: float) -> Vector:
        return self._emit("fsub", other, self)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._emit("fmul", self, other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._emit("fdiv", self, other)

    def __rtruediv__(self, other: float) -> Vector:
        return self._emit("fdiv", other, self)

    def __abs__(self) -> Vector:
        return self.call("fabs")

    def call(self, name: str, *others: Vector | float) -> Vector:
        """One of LLVM's math functions, on every lane."""
        name, operands = f"{name}.v{self.lanes}f{self.bits}", map(self._operand, (self, *others))
        return Vector(self.builder, _call_llvm(self.builder, name, self.value.type, *operands))

    def fma(self, factor: Vector | float, addend: Vector | float) -> Vector:
        """`self * factor + addend`, in one instruction where the CPU has it."""
        return self.call("fmuladd", factor, addend)

    def compare(self, operator: str, other: Vector | float) -> Any:
        return self.builder.fcmp_ordered(operator, self.value, self._operand(other))

    def where(self, mask: Any, yes: Vector | float, no: Vector | float) -> Vector:
        chosen = self.builder.select(mask, self._operand(yes), self._operand(no))
        return Vector(self.builder, chosen)

    def at_most(self, limit: Vector | float) -> Vector:
        return self.where(self.compare("<", limit), self, limit)

    def at_least(self, limit: Vector | float) -> Vector:
        return self.where(self.compare(">", limit), self, limit)

    def patched(self, mask: Any, slow: Callable[[], Vector]) -> Vector:
        """These lanes, with `slow()` in the masked ones. It runs only if there are any."""
        builder, before = self.builder, self.builder.block
        packed = builder.bitcast(mask, ir.IntType(self.lanes))
        with builder.if_then(cgutils.is_true(builder, packed), likely=False):
            mended, inside = self.where(mask, slow(), self), builder.block
        result = builder.phi(self.value.type)
        result.add_incoming(self.value, before)
        result.add_incoming(mended.value, inside)
        return Vector(builder, result)

    def plus_bits(self, source: Vector, shift: int) -> Vector:
        """Integer `self + (source << shift)` on the bit patterns: it moves exponents and signs."""
        builder, integers = self.builder, ir.VectorType(ir.IntType(self.bits), self.lanes)
        moved = builder.shl(
            builder.bitcast(source.value, integers), ir.Constant(integers, [shift] * self.lanes)
        )
        total = builder.add(builder.bitcast(self.value, integers), moved)
        return Vector(builder, builder.bitcast(total, self.value.type))

    def paired(self, other: Vector) -> Vector:
        """Both rounded to int16, and side by side in each lane."""
        builder, kind = self.builder, ir.VectorType(_INT32, self.lanes)
        low, high = (builder.bitcast((v + 1.5 * 2**23).value, kind) for v in (self, other))
        mask, shift = (ir.Constant(kind, [number] * self.lanes) for number in (0xFFFF, 16))
        return Vector(builder, builder.or_(builder.and_(low, mask), builder.shl(high, shift)))

    def pair_products(self, other: Vector, addend: Vector) -> Vector:
        """`fma` for pairs. LLVM knows this pattern as x86's `vpmaddwd` or `vpdpwssd`."""
        builder, n = self.builder, 2 * self.lanes
        halves = (builder.bitcast(v.value, ir.VectorType(ir.IntType(16), n)) for v in (self, other))
        products = builder.mul(*(builder.sext(half, ir.VectorType(_INT32, n)) for half in halves))
        picks = (ir.Constant(self.value.type, list(range(first, n, 2))) for first in (0, 1))
        sums = builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))
        return Vector(builder, builder.add(addend.value, sums))

    def to_float32(self) -> Vector:
        kind = ir.VectorType(ir.FloatType(), self.lanes)
        return Vector(self.builder, self.builder.sitofp(self.value, kind))

    def converted(self, element: Any) -> Vector:
        if element == self.value.type.element:
            return self
        convert = self.builder.fpext if self.bits == 32 else self.builder.fptrunc
        return Vector(self.builder, convert(self.value, ir.VectorType(element, self.lanes)))

    def total(self) -> Any:
        """The sum of the lanes, as a scalar."""
        parts = [self.builder.extract_element(self.value, _INT32(i)) for i in range(self.lanes)]
        while len(parts) > 1:
            half = len(parts) // 2
            parts = list(map(self.builder.fadd, parts[:half], parts[half:]))
        return parts[0]


def splat(builder: Builder, scalar: Any, lanes: int) -> Vector:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT32(0))
    zeros = ir.Constant(ir.VectorType(_INT32, lanes), None)
    return Vector(builder, builder.shuffle_vector(first, blank, zeros))


def lanes_between(builder: Builder, start: Any, stop: Any, lanes: int) -> Any:
    """A mask of the lanes from `start`, if there is one, to `stop`. Both may be out of range."""
    numbers = ir.Constant(ir.VectorType(_INT32, lanes), list(range(lanes)))

    def compare(operator: str, bound: Any) -> Any:
        bounds = splat(builder, builder.trunc(bound, _INT32), lanes).value
        return builder.icmp_signed(operator, numbers, bounds)

    below = compare("<", stop)
    return below if start is None else builder.and_(below, compare(">=", start))


class Pointer:
    """A place in a contiguous array. `pointer + n` is n elements further."""

    def __init__(self, builder: Builder, value: Any, element: Any) -> None:
        self.builder, self.value, self.element = builder, value, element
        self.itemsize = 8 if element == ir.DoubleType() else 4
        self.lanes, self.holds_pairs = TILE.vector_bytes // self.itemsize, element == _INT32

    def __add__(self, offset: Any) -> Pointer:
        offset = _INT64(offset) if isinstance(offset, int) else offset
        return Pointer(self.builder, self.builder.gep(self.value, [offset]), self.element)

    def _as(self, kind: Any) -> Any:
        return self.builder.bitcast(self.value, kind.as_pointer())

    def as_float32(self) -> Pointer:
        return Pointer(self.builder, self._as(ir.FloatType()), ir.FloatType())

    def load(self, lanes: int | None = None) -> Vector:
        kind = ir.VectorType(self.element, lanes or self.lanes)
        return Vector(self.builder, self.builder.load(self._as(kind), align=1, typ=kind))

    def broadcast(self) -> Vector:
        return splat(self.builder, self.builder.load(self.value, typ=self.element), self.lanes)

    def store(self, vector: Vector) -> None:
        self.builder.store(vector.value, self._as(vector.value.type), align=1)

    def store_first(self, vector: Vector, count: Any) -> None:
        """Store `count` lanes, or all of them if there are fewer."""
        whole = self.builder.icmp_signed(">=", count, _INT64(vector.lanes))
        with self.builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                self.store(vector)
            with some_lanes:
                self.store_where(lanes_between(self.builder, None, count, vector.lanes), vector)

    def load_where(self, mask: Any, other: float = 0.0, lanes: int | None = None) -> Vector:
        """The masked lanes, with `other` in the rest, whose memory is not touched. None is all."""
        if mask is None:
            return self.load(lanes)
        kind = ir.VectorType(self.element, mask.type.count)
        name = f"masked.load.v{kind.count}f{8 * self.itemsize}.p0"
        operands = self._as(kind), _INT32(1), mask, ir.Constant(kind, [other] * kind.count)
        return Vector(self.builder, _call_llvm(self.builder, name, kind, *operands))

    def store_where(self, mask: Any, vector: Vector) -> None:
        if mask is None:
            return self.store(vector)
        name = f"masked.store.v{vector.lanes}f{vector.bits}.p0"
        operands = vector.value, self._as(vector.value.type), _INT32(1), mask
        _call_llvm(self.builder, name, ir.VoidType(), *operands)

    def prefetch(self, level: int) -> None:
        """Into the cache of this level. Any address will do."""
        options = _INT32(0), _INT32(4 - level), _INT32(1)
        _call_llvm(self.builder, "prefetch.p0", ir.VoidType(), self._as(ir.IntType(8)), *options)


class Register:
    """A vector that starts at 0 and lives across the turns of a `loop`."""

    def __init__(self, like: Pointer) -> None:
        self.builder, self.kind = like.builder, ir.VectorType(like.element, like.lanes)
        self.slot = cgutils.alloca_once_value(self.builder, ir.Constant(self.kind, None))

    def get(self) -> Vector:
        return Vector(self.builder, self.builder.load(self.slot, typ=self.kind))

    def set(self, vector: Vector) -> None:
        self.builder.store(vector.value, self.slot)

    def add_product(self, left: Vector, right: Vector) -> None:
        multiply_add = left.pair_products if self.kind.element == _INT32 else left.fma
        self.set(multiply_add(right, self.get()))


@contextmanager
def loop(builder: Builder, stop: Any, step: int = 1) -> Iterator[Any]:
    """A run-time `range(0, stop, step)`."""
    with cgutils.for_range_slice(builder, _INT64(0), stop, _INT64(step)) as (index, _):
        yield index


def over_vectors(
    builder: Builder, count: Any, lanes: int, emit: Callable[[Any, Any], None]
) -> None:
    """`emit(offset, None)` for each whole vector, and `emit(offset, mask)` for any rest."""
    rest = builder.urem(count, _INT64(lanes))
    whole = builder.sub(count, rest)
    with loop(builder, whole, lanes) as offset:
        emit(offset, None)
    with builder.if_then(cgutils.is_true(builder, rest)):
        emit(whole, lanes_between(builder, None, rest, lanes))


def emitted(emit: Callable[..., Any]) -> Any:
    """Make `emit(builder, *arguments)` callable from kernels, as `emit(*arguments)`.

    A pair `(array, flat offset)` arrives as a `Pointer`, and a number as an LLVM value. If `emit`
    has a result, it is a scalar of the first array's type.
    """
    returns = inspect.signature(emit).return_annotation not in (None, "None")

    def typer(_: Any, *arguments: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in arguments]

        def generate(context: Any, builder: Builder, _: Any, values: Any) -> Any:
            def unwrap(kind: Any, value: Any) -> Any:
                if not isinstance(kind, types.BaseTuple):
                    return value
                array, offset = cgutils.unpack_tuple(builder, value)
                bare = isinstance(kind[0], types.CPointer)
                data = array if bare else context.make_array(kind[0])(context, builder, array).data
                return Pointer(builder, data, context.get_data_type(kind[0].dtype)) + offset

            result = emit(builder, *map(unwrap, kinds, cgutils.unpack_tuple(builder, values[0])))
            return result if returns else context.get_dummy_value()

        result = kinds[0][0].dtype if returns else types.void
        return result(types.StarArgTuple.from_types(kinds)), generate

    typer.__name__ = emit.__name__
    return intrinsic(typer)


@emitted
def call_address(builder: Builder, z: Pointer, out: Pointer, count: Any, address: Any) -> None:
    """Call the C function `(z, out, count)` that is at `address`."""
    kind = ir.FunctionType(ir.VoidType(), [z.value.type, out.value.type, _INT64])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [z.value, out.value, count])


@intrinsic  # type: ignore[untyped-decorator]
def itemsize(_: Any, array: Any) -> Any:
    """`array.itemsize` as a compile-time constant, so that strides fold into addresses."""
    return types.intp(array), lambda *_: _INT64(array.dtype.bitwidth // 8)
