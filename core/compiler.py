"""Numba's compiler, without the work that kernels have no use for.

Numba optimises each function and makes machine code of it, and then does both again within each caller.
Here a helper is only translated. The kernel that Python calls is optimised once, with all its helpers.
"""

import gc
from collections.abc import Callable
from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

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


class _Code(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout


class _HelperCode(_Code):
    def finalize(self) -> None:
        self._finalized = True


class _KernelCode(_Code):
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
        return [pipeline]


class HelperCompiler(_Compiler):
    code = _HelperCode

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        # Numba looks up what a call leads to by its entry point, so any object that is its own will do.
        result = super().compile_extra(function)._replace(entry_point=object())
        self.state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class KernelCompiler(_Compiler):
    code = _KernelCode

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes millions of objects, and searching them for garbage takes an eighth of its time.
        collects = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()
