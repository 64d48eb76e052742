"""Numba settings and machine instructions for the boosting and probit loops.

These functions allocate nothing, so they are compiled without reference counting, whose atomic updates would
cause thread contention. `_nrt` is not a documented option, but without it small fits take
twice as long.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from icuboost.jit import compile_kernel

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

# Functions that only compiled code calls. A summing one may reorder its additions, so that they vectorise.
compile_routine = register_jitable(fastmath=False, **_OPTIONS)
compile_reduction = register_jitable(fastmath={"reassoc", "nsz"}, **_OPTIONS)
compile_inline = register_jitable(fastmath=False, forceinline=True, **_OPTIONS)
# Callers omit an intrinsic's first parameter (the typing context), which its declared type would require.
_define_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _compute_source_digest() -> str:
    module_path = Path(__file__)
    sources = [
        module_path,
        module_path.with_name("probit.py"),
        *sorted(module_path.with_name("boosting").glob("*.py")),
    ]
    texts = (path.read_bytes() for path in sources)
    return hashlib.sha256(b"".join(text for text in texts if b"compiled" in text)).hexdigest()[:12]


_SOURCE_DIGEST = _compute_source_digest()


def compile_cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and cache it on disk.

    Numba detects changes only in the function's own file. The digest in its name covers those that it calls.
    """
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    return compile_kernel(**_OPTIONS)(function)


def _emit_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@_define_intrinsic
def evaluate_polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule over a tuple, highest power first. It is unrolled, so a loop around it can vectorise."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, *remaining = cgutils.unpack_tuple(builder, arguments[0])
        for coefficient in remaining:
            value = _emit_call(builder, "llvm.fmuladd.f64", value.type, value, arguments[1], coefficient)
        return value

    return types.float64(coefficients, types.float64), generate_code


@_define_intrinsic
def prefetch_element(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the second-level cache. The index may lie beyond the array."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _emit_element_pointer(context, builder, signature, arguments), cgutils.voidptr_t
        )
        read, locality, data = (cgutils.int32_t(flag) for flag in (0, 2, 1))
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, locality, data)

    return types.void(array, types.intp), generate_code


@_define_intrinsic
def block_optimization(_: Any, value: Any) -> Any:
    """The same value, at no cost. The compiler cannot merge what computed it with what uses it."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value_type = arguments[0].type
        return builder.asm(
            ir.FunctionType(value_type, [value_type]), "", "=r,0", arguments, side_effect=False
        )

    return types.uint64(types.uint64), generate_code


def _emit_vector_load(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """64 elements from `array[index]` on, as one vector."""
    address = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    vector = ir.VectorType(context.get_data_type(array_type.dtype), 64)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _emit_broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, 64)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, 64)(None))


@_define_intrinsic
def match_bytes(_: Any, leaf: Any, index: Any, value: Any) -> Any:
    """One bit for each of the 64 bytes from `leaf[index]` on, set where the byte equals `value`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = _emit_vector_load(context, builder, leaf, *arguments[:2])
        equal = builder.icmp_unsigned("==", loaded, _emit_broadcast(builder, arguments[2]))
        return builder.bitcast(equal, ir.IntType(64))

    return types.int64(leaf, types.intp, types.uint8), generate_code


@_define_intrinsic
def split_rows(
    _: Any,
    leaf: Any,
    values: Any,
    index: Any,
    threshold: Any,
    missing_right: Any,
    parent_leaf: Any,
    right_leaf: Any,
) -> Any:
    """Among 64 rows from `index` on, move those of `parent_leaf` that go right to `right_leaf`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        leaf_vector = _emit_vector_load(context, builder, leaf, arguments[0], arguments[2])
        value_vector = _emit_vector_load(context, builder, values, arguments[1], arguments[2])
        threshold_vector, parent_vector, right_vector = (
            _emit_broadcast(builder, arguments[position]) for position in (3, 5, 6)
        )
        in_leaf = builder.icmp_unsigned("==", leaf_vector, parent_vector)
        with builder.if_else(arguments[4]) as branches:
            for branch, compare in zip(branches, (builder.fcmp_unordered, builder.fcmp_ordered), strict=True):
                with branch:
                    goes_right = builder.and_(in_leaf, compare(">", value_vector, threshold_vector))
                    builder.store(
                        builder.select(goes_right, right_vector, leaf_vector),
                        leaf_vector.operands[0],
                        align=1,
                    )

    return types.void(
        leaf, values, types.intp, values.dtype, types.bool_, types.uint8, types.uint8
    ), generate_code


@_define_intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """The index of the lowest set bit."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate_code


@_define_intrinsic
def load_atomically(_: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_element_pointer(context, builder, signature, arguments)
        return builder.load_atomic(address, "acquire", align=8)

    return types.int64(array, types.intp), generate_code


def _define_atomic_update(operation: str) -> Any:
    @_define_intrinsic
    def update_atomically(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _emit_element_pointer(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, address, arguments[2], "acq_rel")

        return types.int64(array, types.intp, types.int64), generate_code

    return update_atomically


# Both return the previous value.
fetch_and_add = _define_atomic_update("add")
fetch_and_store = _define_atomic_update("xchg")

yield_processor = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)
