"""Numba's compiler, without the work that kernels have no use for.

Numba optimises each function and makes machine code of it, and then does both again within each caller.
Here a helper is only translated. The kernel that Python calls is optimised once, with all its helpers.
"""

import gc
import operator
from collections.abc import Callable
from typing import Any

from numba.core import ir, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.extending import intrinsic

_NEEDLESS_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
}
"""Kernels have no `with`, closures, comprehensions, `literally` or array expressions."""
_WRAPPER = "_ZN7cpython"
"""So begins the name of the code that unpacks a kernel's arguments. It is long, and does little but call."""


def _second_if(beats: Callable[[Any, Any], Any]) -> Any:
    def resolve(context: Any, first: Any, second: Any) -> Any:
        def generate(target: Any, builder: Any, _: Any, pair: Any) -> Any:
            wins = target.get_function(beats, types.boolean(kind, kind))(builder, pair[::-1])
            return builder.select(wins, pair[1], pair[0])

        kind = context.unify_types(first, second)
        return kind(kind, kind), generate

    return intrinsic(resolve)


STAND_INS = {(max, 2): _second_if(operator.gt), (min, 2): _second_if(operator.lt)}
"""What kernels call in place of a function with so many arguments.

Numba would take that through its whole compiler, once for each set of types and options.
"""


@register_pass(mutates_CFG=False, analysis_only=False)
class _CallStandIns(FunctionPass):  # type: ignore[misc]
    _name = "bsimon_call_stand_ins"

    def __init__(self) -> None:  # Numba's is abstract.
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                for called in state.func_ir._definitions[call.func.name]:
                    if isinstance(called, ir.Global):
                        called.value = STAND_INS.get((called.value, len(call.args)), called.value)
        return True


def _mark(module: Any, prefix: str, *attributes: str) -> None:
    """The functions whose names begin so. Once it has parsed them, llvmlite 0.45 would mark their results."""
    for function in module.functions:
        for attribute in attributes if function.name.startswith(prefix) and function.blocks else ():
            function.attributes.add(attribute)


class _Code(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout


class _HelperCode(_Code):
    def finalize(self) -> None:
        self._finalized = True


class _SeldomCode(_HelperCode):
    def add_ir_module(self, module: Any) -> None:
        _mark(module, "", "noinline", "optsize")
        super().add_ir_module(module)


class _KernelCode(_Code):
    def add_ir_module(self, module: Any) -> None:
        _mark(module, _WRAPPER, "noinline", "optnone")
        super().add_ir_module(module)

    def finalize(self) -> None:
        self._exported = {each.name for each in self._final_module.functions if not each.is_declaration}
        called = self._linking_libraries
        for library in called:  # It grows, until it has the helpers of helpers too.
            if isinstance(library, _HelperCode):
                called += [each for each in library._linking_libraries if each not in called]
        super().finalize()

    def _optimize_final_module(self) -> None:
        # LLVM may then drop the arguments that a helper does not use, which are most of a named tuple.
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._exported:
                function.linkage = "internal"
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Compiler(Compiler):  # type: ignore[misc]
    code: type[_Code]

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.code(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS_PASSES]
        pipeline.add_pass_after(_CallStandIns, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


class HelperCompiler(_Compiler):
    code = _HelperCode

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        # Numba looks up what a call leads to by its entry point, so any object that is its own will do.
        result = super().compile_extra(function)._replace(entry_point=object())
        self.state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class SeldomCompiler(HelperCompiler):
    code = _SeldomCode


def _with_roomy_stack(work: Callable[[Any], Any], argument: Any) -> Any:
    """CPython maps its stack in chunks, and unmaps each when it falls empty. In the compiler's deep recursion
    that is half of all page faults. A frame this large gets a chunk with as much room again."""
    return work(argument)


_with_roomy_stack.__code__ = _with_roomy_stack.__code__.replace(co_stacksize=1 << 16)


class KernelCompiler(_Compiler):
    code = _KernelCode

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes millions of objects, and searching them for garbage takes an eighth of its time.
        collects = gc.isenabled()
        gc.disable()
        try:
            return _with_roomy_stack(super().compile_extra, function)
        finally:
            if collects:
                gc.enable()
