"""Eight floats at a time, for kernels.

A row has too few features for the compiler to vectorise a loop over them, so kernels do it themselves, on
rows padded to a multiple of `WIDTH`. LLVM maps `Lanes` to the registers that the processor has. Nothing is
reordered, so a result does not depend on how rows were batched. These functions exist in kernels only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bsimon.core.arrays import Floats

WIDTH = 8
Lanes = Any
"""`WIDTH` floats. They support `+ - * /`, with each other and with a float."""

_LINE = 64
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)


def padded(count: int) -> int:
    """The least multiple of `WIDTH` that holds `count` values."""
    return -(-count // WIDTH) * WIDTH


def aligned(shape: tuple[int, ...], kind: DTypeLike = np.float64, zeroed: bool = True) -> NDArray[Any]:
    """An array that begins on a cache line. Lanes that straddle two lines cost about double."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    memory = (np.zeros if zeroed else np.empty)(size + _LINE, np.uint8)
    return np.ndarray(shape, kind, memory, -memory.ctypes.data % _LINE)


def realigned(value: Any) -> Any:
    """An array, copied if it does not begin on a cache line; or a named tuple of such."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(realigned, value))
    if not isinstance(value, np.ndarray) or value.ctypes.data % _LINE == 0:
        return value
    copy = aligned(value.shape, value.dtype, zeroed=False)
    copy[...] = value
    return copy


def pad(array: ArrayLike, fill: float = 0.0) -> Floats:
    """A C-contiguous copy of `array`, its last axis padded with `fill`."""
    array = np.asarray(array)
    result = np.full((*array.shape[:-1], padded(array.shape[-1])), fill)
    result[..., : array.shape[-1]] = array
    return result


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        index = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    else:
        index = zip([arguments[1]], [index_type], strict=True)
    offsets = [context.cast(builder, value, kind, types.intp) for value, kind in index]
    array = context.make_array(array_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, offsets)
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _is_dense(array: Any) -> bool:
    return bool(array.dtype == types.float64 and array.layout == "C")


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return (_LANES(array, index), generate) if _is_dense(array) else None


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return (types.none(array, index, _LANES), generate) if _is_dense(array) else None


def _spread(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(
            _address(context, builder, signature, arguments), ir.DoubleType().as_pointer()
        )
        return _broadcast(context, builder, builder.load(pointer, typ=ir.DoubleType()), types.float64)

    return (_LANES(array, index), generate) if _is_dense(array) else None


def _part(_: Any, array: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.data = builder.gep(view.data, [arguments[1]])
        view.nitems = builder.sub(arguments[2], arguments[1])
        view.shape = cgutils.pack_array(builder, [view.nitems])
        return view._getvalue()

    return (array(array, types.intp, types.intp), generate) if _is_dense(array) and array.ndim == 1 else None


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES([0] * WIDTH))


def _operation(arity: int, emit: Callable[..., Any], result: Any = _LANES) -> Any:
    """An intrinsic whose arguments are lanes, or numbers that stand for the same value in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, kind) for value, kind in pairs))

    typers = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        3: lambda _, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(typers[arity])


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, values)

    return emit


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _flag(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(comparison, a, b), _VECTOR([1.0] * WIDTH), _VECTOR(None)
    )


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        for shift in (4, 2, 1):
            swapped = builder.shuffle_vector(lanes, lanes, _INDICES([i ^ shift for i in range(WIDTH)]))
            lanes = combine(builder, lanes, swapped)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return emit


load = intrinsic(_load)
"""`load(array, (i, j))`: the lanes from `array[i, j]` on. Bounds are not checked."""
spread = intrinsic(_spread)
"""`spread(array, (i, j))`: `array[i, j]` in every lane. Bounds are not checked."""
part = intrinsic(_part)
"""`part(array, start, stop)`: that slice, without the checks, which cost more than a small kernel."""
store = intrinsic(_store)
"""`store(array, (i, j), lanes)`."""
splat = _operation(1, lambda _, value: value)
fma = _operation(3, _llvm("fmuladd"))
"""`fma(a, b, c)` is `a * b + c`."""
root = _operation(1, _llvm("sqrt"))
absolute = _operation(1, _llvm("fabs"))
minimum = _operation(2, _pick("<"))
"""Like `maximum`, it gives its second argument where either is NaN."""
maximum = _operation(2, _pick(">"))
equal = _operation(2, _flag("=="))
"""1.0 where equal, else 0.0; so `equal(x, x)` is 0.0 at a NaN."""
less = _operation(2, _flag("<"))
where = _operation(3, lambda b, flag, yes, no: b.select(b.fcmp_ordered("!=", flag, _VECTOR(None)), yes, no))
total = _operation(1, _fold(ir.IRBuilder.fadd), types.float64)
largest = _operation(1, _fold(_pick(">")), types.float64)


def _define_operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    apply = _operation(2, emit)
    overload(symbol, jit_options={"forceinline": True, "_nrt": False})(
        lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None
    )


for _symbols, _emit in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv),
):
    for _symbol in _symbols:
        _define_operator(_symbol, _emit)
