"""Packs of float64 for numba, which LLVM maps onto the machine's vector registers.

numba's own vectoriser cannot keep a sum in registers across a loop over table entries; with packs it need not.
Widths are compile-time constants. Offsets count elements from the start of a contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, typeof, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from meanfield.arrays import Array
from meanfield.compute.compiling import compiled

type Lanes = Any
"""A pack, as compiled code holds it. It has no Python value."""

# Inlined code allocates nothing, so it goes without numba's atomic reference counts.
inlined = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
# Spliced code is typed as part of its caller, so it sees the caller's constants as constants.
spliced = njit(inline="always")
_LINE = 8  # numbers in a line of the cache
_FAST = ("contract", "nsz")


class Pack(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Pack{width}")

    @property
    def llvm(self) -> ir.VectorType:
        """Padded to a power of two: LLVM would take any other vector apart, number by number, at every branch."""
        return ir.VectorType(ir.DoubleType(), _padded(self.width))

    @property
    def in_memory(self) -> ir.VectorType:
        return ir.VectorType(ir.DoubleType(), self.width)


def _padded(width: int) -> int:
    return 1 << (width - 1).bit_length()


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: Pack) -> None:
        super().__init__(manager, pack, pack.llvm)


def specialised(*constants: object, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile and cache a closure under a name that holds its `constants`.

    Closures that share a name, once cached by different processes, can be given each other's machine code.
    """

    def compile_as_own(function: Callable[..., Any]) -> Any:
        function.__qualname__ = "_".join([function.__name__, *map(str, constants)])
        return compiled(error_model="numpy", fastmath={"contract"}, **options)(function)

    return compile_as_own


@compiled()
def aligned_zeros(rows: int, columns: int) -> Array:
    """An array that starts on a cache line, so that no pack straddles two."""
    room = np.zeros(rows * columns + 8)
    first = (-room.ctypes.data) % 64 // 8
    return room[first : first + rows * columns].reshape(rows, columns)


def aligned_copy(array: Array) -> Array:
    copy = aligned_zeros.py_func(1, array.size).reshape(array.shape)
    copy[...] = array
    return copy


def bound(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """The `kernel`'s machine code for arguments of just these types, which its calls then do not check."""
    return kernel.compile(tuple(map(typeof, arguments)))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Of element args[1] in the array args[0]."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)], inbounds=True)


def _as_pack(builder: Any, value: Any, pack: Pack) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(pack.llvm(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), pack.llvm.count)(None))


def _pick(builder: Any, value: Any, lanes: Array, pad: bool = True) -> Any:
    """Those `lanes` of a vector. The padding is undefined, so no work is done on it."""
    chosen = [*lanes.tolist(), *[value.type.count] * (_padded(len(lanes)) - len(lanes)) * pad]
    return builder.shuffle_vector(value, value.type(ir.Undefined), ir.VectorType(ir.IntType(32), len(chosen))(chosen))


def _unpadded(builder: Any, value: Any, pack: Pack) -> Any:
    return _pick(builder, value, np.arange(pack.width), pad=False)


@intrinsic
def peek(typing: Any, array: Any, offset: Any) -> Any:
    """One element."""
    return array.dtype(array, offset), lambda *call: call[1].load(_address(*call))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """`width` is a constant, or another pack of the same width."""
    pack = width if isinstance(width, Pack) else Pack(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), pack.in_memory.as_pointer())
        return _pick(builder, builder.load(address, align=8, typ=pack.in_memory), np.arange(pack.width))

    return pack(array, offset, width), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), pack.in_memory.as_pointer())
        builder.store(_unpadded(builder, args[2], pack), address, align=8)

    return types.void(array, offset, pack), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any, pack: Any) -> Any:
    """Ask for a pack of this width to be brought near the core. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first, number = _address(context, builder, signature, args), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [first.type, number, number, number])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for lane in range(0, pack.width, _LINE):  # for reading, into the second level, as data
            builder.call(ask, [builder.gep(first, [number(lane)]), number(0), number(2), number(1)])

    return types.void(array, offset, pack), emit


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    pack = Pack(width.literal_value)
    return pack(width), lambda *call: pack.llvm([0.0] * pack.llvm.count)


@intrinsic(prefer_literal=True)
def tile(typing: Any, pack: Any, times: Any) -> Any:
    """The pack repeated end to end, a constant number of `times`, or else to the width of that other pack."""
    lanes = np.tile(
        np.arange(pack.width), times.width // pack.width if isinstance(times, Pack) else times.literal_value
    )
    return Pack(len(lanes))(pack, times), lambda _, builder, __, args: _pick(builder, args[0], lanes)


@intrinsic(prefer_literal=True)
def fold(typing: Any, pack: Any, width: Any) -> Any:
    """The sum of the pack's consecutive pieces of this width, which is given as for `load`."""
    piece = width if isinstance(width, Pack) else Pack(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pieces = (_pick(builder, args[0], lanes) for lanes in np.arange(pack.width).reshape(-1, piece.width))
        return reduce(partial(builder.fadd, flags=_FAST), pieces)

    return piece(pack, width), emit


@intrinsic
def quotient(typing: Any, top: Any, pack: Any) -> Any:
    """The float `top` over the pack, with one division for two lanes. Their product must not overflow."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, half = np.arange(pack.width), pack.width // 2
        product = builder.fmul(_pick(builder, args[1], lanes[:half]), _pick(builder, args[1], lanes[half:]))
        shared = builder.fdiv(_as_pack(builder, args[0], Pack(half)), product)
        partners = _pick(builder, args[1], np.roll(lanes, half))
        return builder.fmul(_pick(builder, shared, lanes % half), partners, flags=_FAST)

    return pack(top, pack), emit


@intrinsic
def where_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` if left > right, else `otherwise`. Any but one of the four may be a plain float."""
    pack = next(kind for kind in (left, right, then, otherwise) if isinstance(kind, Pack))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second, *choices = (_as_pack(builder, value, pack) for value in args)
        return builder.select(builder.fcmp_ordered(">", first, second), *choices)

    return pack(left, right, then, otherwise), emit


@intrinsic
def all_below(typing: Any, pack: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(pack.width)
        below = builder.fcmp_ordered("<", args[0], _as_pack(builder, args[1], pack))
        return builder.icmp_unsigned("==", builder.bitcast(_unpadded(builder, below, pack), bits), bits(-1))

    return types.boolean(pack, limit), emit


@intrinsic
def low_bits_as_exponent(typing: Any, pack: Any) -> Any:
    """2^(k − 1023), where k is held in the lowest bits of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), pack.llvm.count)
        return builder.bitcast(
            builder.shl(builder.bitcast(args[0], integers), integers([52] * pack.llvm.count)), pack.llvm
        )

    return pack(pack), emit


@intrinsic
def total(typing: Any, pack: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), pack.in_memory])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{pack.width}f64")
        return builder.call(add, [ir.DoubleType()(0.0), _unpadded(builder, args[0], pack)], fastmath=("reassoc", "nsz"))

    return types.float64(pack), emit


@intrinsic
def square_root(typing: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(pack.llvm, [pack.llvm])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{pack.llvm.count}f64")
        return builder.call(root, [args[0]])

    return pack(pack), emit


@inlined
def larger(first: Lanes, second: Lanes) -> Lanes:
    return where_greater(first, second, first, second)


@inlined
def magnitude(pack: Lanes) -> Lanes:
    return larger(pack, 0.0 - pack)


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        pack = left if isinstance(left, Pack) else right

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*(_as_pack(builder, value, pack) for value in args), flags=_FAST)

        return pack(left, right), emit

    def implement(left, right):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        if isinstance(left, Pack) or isinstance(right, Pack):
            return lambda left, right: apply(left, right)

    for operation in operations:
        overload(operation)(implement)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
