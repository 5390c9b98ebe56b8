"""From the name of an entry point to LLVM IR: Numba's function behind a plain C signature."""

import importlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils, types

from fastreg._backends.cpu.signatures import KERNELS, ArrayOf

from .compiling import routine
from .packers.loads import REMAINDERS_SUFFIX
from .packers.pack_columns import columns_packer
from .packers.pack_demeaned import pack_demeaned
from .packers.pack_dense import column_panel_packer, row_panel_packer
from .packers.pack_shuffled import shuffled_packer
from .packers.pack_subset import pack_subset
from .simd.vector_type import INT32, INT64

_PACKER_FACTORIES: dict[str, Callable[[str], Callable[[Any], None]]] = {
    "row_panels": row_panel_packer,
    "column_panels": column_panel_packer,
    "shuffled": shuffled_packer,
    "remainders": lambda dtype: column_panel_packer(dtype + REMAINDERS_SUFFIX),
    "columns": columns_packer,
    "subset": lambda _: pack_subset,
    "demeaned": lambda _: pack_demeaned,
}
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayOf):
        return types.Array(numba.from_dtype(kind.dtype), kind.ndim, "C")
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types([_numba_type(field) for field in kind], type(kind))
    return _NUMBERS[kind]


def _read(context: Any, builder: Any, words: Iterator[Any], kind: Any) -> Any:
    """Emit the code that makes a value of a Numba type from the next words."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_read(context, builder, words, k) for k in kind])
    if isinstance(kind, types.Array):
        array, cell = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        data = builder.inttoptr(next(words), cell.as_pointer())
        shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
        itemsize = context.get_abi_sizeof(cell)
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
        )
        return array._getvalue()
    if kind == types.boolean:
        return cgutils.is_not_null(builder, next(words))
    return builder.bitcast(next(words), context.get_value_type(kind))


def _wrapper(symbol: str, compiled: Any) -> Any:
    """Return a module with the C function that calls what Numba compiled."""
    context, parameters = compiled.target_context, compiled.signature.args
    module = context.create_module(symbol)
    function = ir.Function(module, ir.FunctionType(INT32, [INT64.as_pointer()] * 2), symbol)
    builder, (given, result) = ir.IRBuilder(function.append_basic_block()), function.args
    if parameters == (types.voidptr,):  # A packer reads its arguments itself.
        arguments = [builder.bitcast(given, cgutils.voidptr_t)]
    else:
        words = (builder.load(builder.gep(given, [INT64(at)]), align=1) for at in itertools.count())
        arguments = [_read(context, builder, words, kind) for kind in parameters]
    callee, returns = context.declare_function(module, compiled.fndesc), compiled.fndesc.restype
    status, value = context.call_conv.call_function(builder, callee, returns, parameters, arguments)
    if returns != types.none:
        builder.store(builder.bitcast(value, INT64), result)
    builder.ret(builder.zext(status.is_error, INT32))
    return module


def module_of(name: str) -> Any:
    """Return an optimised LLVM module whose only public symbol is ``fastreg_<name>``."""
    if signature := KERNELS.get(name):
        home = importlib.import_module(f".{signature.folder}.{signature.module}", __package__)
        function: Any = getattr(home, signature.function)
        parameters = tuple(map(_numba_type, signature.parameters))
    else:
        kind, variant = name.split("__")
        function, parameters = routine(_PACKER_FACTORIES[kind](variant)), (types.voidptr,)
    function.compile(parameters)
    compiled, symbol = function.overloads[parameters], f"fastreg_{name}"
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    module.link_in(llvm.parse_assembly(str(_wrapper(symbol, compiled))))
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    return module
