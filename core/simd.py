"""Eight doubles or sixteen singles at a time, for kernels.

A row has too few features for the compiler to vectorise a loop over them, so kernels do it themselves, on
rows padded to whole vectors. LLVM maps `Lanes` to the registers that the processor has. Nothing is reordered,
so a result does not depend on how rows were batched. These functions exist in kernels only.
"""

import ctypes
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bsimon.core.arrays import Floats, Singles

WIDTH, WIDE = 8, 16
"""How many doubles a vector holds, and how many singles."""
Lanes = Any
"""A vector of either kind. It supports `+ - * /`, with another of its kind and with a float."""

_LINE = 64


def padded(count: int, width: int = WIDTH) -> int:
    """The least multiple of `width` that holds `count` values."""
    return -(-count // width) * width


def aligned(shape: tuple[int, ...], kind: DTypeLike = np.float64, zeroed: bool = True) -> NDArray[Any]:
    """An array that begins on a cache line. Lanes that straddle two lines cost about double."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    memory = (np.zeros if zeroed else np.empty)(size + _LINE, np.uint8)
    return np.ndarray(shape, kind, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _LINE)


def realigned(value: Any) -> Any:
    """An array, copied if it has vectors that do not begin on a cache line; or a named tuple of such."""
    if not isinstance(value, np.ndarray):
        return value._make(map(realigned, value)) if hasattr(value, "_make") else value
    if value.nbytes < _LINE or value.ctypes.data % _LINE == 0:
        return value
    copy = aligned(value.shape, value.dtype, zeroed=False)
    copy[...] = value
    return copy


def pad(array: ArrayLike, fill: float = 0.0, width: int = WIDTH) -> Floats:
    """A C-contiguous copy of `array`, its last axis padded with `fill`."""
    array = np.asarray(array)
    if array.shape[-1] % width == 0:
        return np.array(array, float, order="C")
    result = np.full((*array.shape[:-1], padded(array.shape[-1], width)), fill, float)
    result[..., : array.shape[-1]] = array
    return result


def whole_vectors(array: Floats) -> Floats:
    """As `pad`, but the array itself if that will do."""
    return np.ascontiguousarray(array) if array.shape[-1] % WIDTH == 0 else pad(array)


def singles(array: ArrayLike, fill: float = 0.0) -> Singles:
    """The same, in single precision."""
    return pad(array, fill, WIDE).astype(np.float32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, number: Any, count: int) -> None:
        super().__init__(name=f"Lanes{count}")
        self.number, self.count = number, count

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.number == types.float64 else ir.FloatType(), self.count)


_DOUBLES, _SINGLES = _LanesType(types.float64, WIDTH), _LanesType(types.float32, WIDE)
_EIGHT = types.UniTuple(_DOUBLES, WIDTH)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, target: Any) -> Any:
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        index = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    else:
        index = zip([arguments[1]], [index_type], strict=True)
    offsets = [context.cast(builder, value, kind, types.intp) for value, kind in index]
    array = context.make_array(array_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, offsets)
    return builder.bitcast(pointer, target.as_pointer())


def _lanes_of(array: Any) -> Any:
    """The kind of vector that an array holds, or None if it is not dense."""
    return (
        {types.float64: _DOUBLES, types.float32: _SINGLES}.get(array.dtype) if array.layout == "C" else None
    )


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, kind.vector)
        return builder.load(address, align=4, typ=kind.vector)

    return (kind(array, index), generate) if (kind := _lanes_of(array)) else None


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Without the fence, LLVM makes a masked store of a running maximum, which is slow on AMD's.
        fenced = _llvm("arithmetic.fence")(builder, arguments[2])
        builder.store(fenced, _address(context, builder, signature, arguments, lanes.vector), align=4)
        return context.get_dummy_value()

    return (types.none(array, index, lanes), generate) if _lanes_of(array) == lanes else None


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # For reading, into the nearest cache, as data.
        hints = map(ir.IntType(32), (0, 3, 1))
        operands = _address(context, builder, signature, arguments, ir.IntType(8)), *hints
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)
        return context.get_dummy_value()

    return types.none(array, index), generate


def _join(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low, high = (builder.fptrunc(half, ir.VectorType(ir.FloatType(), WIDTH)) for half in arguments)
        return _select(builder, low, high, range(WIDE))

    return _SINGLES(_DOUBLES, _DOUBLES), generate


def _spread(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = kind.vector.element
        value = builder.load(_address(context, builder, signature, arguments, number), typ=number)
        return _broadcast(context, builder, value, kind.number, kind)

    return (kind(array, index), generate) if (kind := _lanes_of(array)) else None


def _part(_: Any, array: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.data = builder.gep(view.data, [arguments[1]])
        view.nitems = builder.sub(arguments[2], arguments[1])
        view.shape = cgutils.pack_array(builder, [view.nitems])
        return view._getvalue()

    return (array(array, types.intp, types.intp), generate) if _lanes_of(array) and array.ndim == 1 else None


def _of_width(_: Any, array: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.shape = builder.insert_value(view.shape, arguments[1], array.ndim - 1)
        return view._getvalue()

    return (array(array, types.intp), generate) if _lanes_of(array) else None


def _slides(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low, high = arguments
        slid = [_select(builder, low, high, range(by, by + WIDTH)) for by in range(1, WIDTH + 1)]
        return context.make_tuple(builder, _EIGHT, slid)

    return _EIGHT(_DOUBLES, _DOUBLES), generate


def _load_columns(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        first, column = cgutils.unpack_tuple(builder, arguments[1])
        last, vectors = builder.sub(builder.extract_value(view.shape, 0), first.type(1)), []
        for row in (builder.add(first, first.type(step)) for step in range(WIDTH)):
            place = builder.select(builder.icmp_signed("<", row, last), row, last), column
            pointer = cgutils.get_item_pointer(context, builder, array, view, place)
            address = builder.bitcast(pointer, _DOUBLES.vector.as_pointer())
            vectors.append(builder.load(address, align=4, typ=_DOUBLES.vector))
        # Swapping the corners of squares of two, four and eight transposes eight by eight.
        for half in (1, 2, 4):
            places = [i + (WIDTH - half) * bool(i & half) for i in range(WIDTH)]
            vectors = [
                _select(builder, vectors[i & ~half], vectors[i | half], [at + (i & half) for at in places])
                for i in range(WIDTH)
            ]
        return context.make_tuple(builder, _EIGHT, vectors)

    return (_EIGHT(array, types.UniTuple(types.intp, 2)), generate) if _lanes_of(array) == _DOUBLES else None


def _select(builder: Any, first: Any, second: Any, places: Sequence[int]) -> Any:
    """The `places` count through both vectors."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, kind: Any) -> Any:
    if given == kind:
        return value
    number = context.cast(builder, value, given, kind.number)
    first = builder.insert_element(kind.vector(ir.Undefined), number, ir.IntType(32)(0))
    return _select(builder, first, first, [0] * kind.count)


def _kind_of(*operands: Any, usual: Any = None) -> Any:
    """The kind of the lanes among them, or None if there are two kinds."""
    kind, *others = {each for each in operands if isinstance(each, _LanesType)} or {usual}
    return None if others else kind


def _operation(arity: int, emit: Callable[..., Any], result: Any = None, usual: Any = None) -> Any:
    """An intrinsic whose arguments are lanes of one kind, or numbers that stand for the same in each lane.

    It gives that kind, unless there is a `result` type. With numbers alone, the kind is the `usual` one.
    """

    def resolve(*given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_broadcast(context, builder, value, own, kind) for value, own in pairs))

        kind = _kind_of(*given, usual=usual)
        return None if kind is None else ((result or kind)(*given), generate)

    typers = {
        1: lambda _, a: resolve(a),
        2: lambda _, a, b: resolve(a, b),
        3: lambda _, a, b, c: resolve(a, b, c),
    }
    return intrinsic(typers[arity])


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        vector = values[0].type
        full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        kind = ir.FunctionType(vector, [vector] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), values)

    return emit


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _flag(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(comparison, a, b), a.type([1.0] * a.type.count), a.type(None)
    )


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        count = lanes.type.count
        for shift in (8, 4, 2, 1)[count == WIDTH :]:
            lanes = combine(builder, lanes, _select(builder, lanes, lanes, [i ^ shift for i in range(count)]))
        first = builder.extract_element(lanes, ir.IntType(32)(0))
        return first if count == WIDTH else builder.fpext(first, ir.DoubleType())

    return emit


def _any_above(builder: Any, lanes: Any, limits: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", lanes, limits), ir.IntType(lanes.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


load = intrinsic(_load)
"""`load(array, (i, j))`: the lanes from `array[i, j]` on. Bounds are not checked."""
prefetch = intrinsic(_prefetch)
"""`prefetch(array, (i, j))`: have that place fetched meanwhile. It may lie outside the array."""
spread = intrinsic(_spread)
"""`spread(array, (i, j))`: `array[i, j]` in every lane. Bounds are not checked."""
part = intrinsic(_part)
"""`part(array, start, stop)`: that slice, without the checks, which cost more than a small kernel."""
of_width = intrinsic(_of_width)
"""`of_width(array, width)`: the array, whose last axis must be that long. The compiler may know `width`."""
store = intrinsic(_store)
"""`store(array, (i, j), lanes)`."""
join = intrinsic(_join)
"""`join(first, second)`: two vectors of doubles as one of singles."""
slides = intrinsic(_slides)
"""`slides(first, second)`: what `load` would give from 1, 2... 8 places after the first of these doubles."""
load_columns = intrinsic(_load_columns)
"""`load_columns(array, (i, j))`: eight columns from `j` on, each from row `i` on. The last row repeats."""
splat = _operation(1, lambda _, value: value, usual=_DOUBLES)
splat_wide = _operation(1, lambda _, value: value, usual=_SINGLES)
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
at_most = _operation(2, _flag("<="))
where = _operation(3, lambda b, flag, yes, no: b.select(b.fcmp_ordered("!=", flag, flag.type(None)), yes, no))
total = _operation(1, _fold(ir.IRBuilder.fadd), types.float64)
largest = _operation(1, _fold(_pick(">")), types.float64)
any_above = _operation(2, _any_above, types.boolean)
"""`any_above(lanes, limits)` is quicker than to compare the `largest`. A NaN is above nothing."""


def _define_operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs, kind = zip(arguments, signature.args, strict=True), signature.return_type
        return emit(builder, *(_broadcast(context, builder, value, own, kind) for value, own in pairs))

    type_callable(symbol)(lambda _: lambda a, b: _kind_of(a, b))
    for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(symbol, *operands)(generate)


for _symbols, _emit in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv),
):
    for _symbol in _symbols:
        _define_operator(_symbol, _emit)
