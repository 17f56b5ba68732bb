"""Arrays of other libraries, as Smalt's tensors and back. No library is imported unless the caller has done so."""

import sys
from collections.abc import Sequence
from typing import Any

from ._errors import Error
from ._native import Device, DType, Tensor
from ._objects import package_of

# As NumPy, ml_dtypes, PyTorch and JAX all spell them.
DTYPE_NAMES = {
    **{DType[f"i{bits}"]: f"int{bits}" for bits in (8, 16, 32, 64)},
    **{DType[f"u{bits}"]: f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{DType[f"f{bits}"]: f"float{bits}" for bits in (16, 32, 64)},
    DType.bf16: "bfloat16",
    DType.e4m3: "float8_e4m3fn",
    DType.e5m2: "float8_e5m2",
    DType.ue8m0: "float8_e8m0fnu",
    DType.e2m1x2: "float4_e2m1fn_x2",
}
_DTYPES = {name: dtype for dtype, name in DTYPE_NAMES.items()} | {dtype.name: dtype for dtype in DTYPE_NAMES}
_DTYPES["bool"] = DType.u8

_CUDA_DEVICE_TYPES = (2, 13)
_LEGACY_DEFAULT_STREAM = 1


def spelling_of(dtype: Any) -> str:
    return (dtype.__name__ if isinstance(dtype, type) else str(dtype)).rpartition(".")[2]


def dtype_of(dtype: Any) -> DType:
    """Of Smalt's, another library's, or the name of either."""
    name = spelling_of(dtype)
    if name not in _DTYPES:
        raise Error("dtype-mismatch", f"a tensor cannot hold {dtype}", f"use one of {', '.join(DTYPE_NAMES.values())}")
    return _DTYPES[name]


def _is_instance(array: object, module: str, name: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(array, getattr(library, name))


def is_torch(array: object) -> bool:
    return _is_instance(array, "torch", "Tensor")


def is_jax(array: object) -> bool:
    return _is_instance(array, "jax", "Array")


def check_gradient() -> None:
    """Called when a launch is given a tensor that requires one."""
    if sys.modules["torch"].is_grad_enabled():
        raise Error(
            "invalid-argument",
            "a tensor requires a gradient, but autograd would not see this launch",
            "call it under torch.no_grad(), or pass tensor.detach()",
        )


def _from_numpy(array: Any) -> Tensor:
    """Not through DLPack, by which NumPy refuses the types of ml_dtypes."""
    if any(stride % array.itemsize for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1):
        raise Error(
            "misaligned-tensor",
            f"an array's strides of {array.strides} bytes are not whole elements of {array.itemsize}",
            "pass numpy.ascontiguousarray(array)",
        )
    strides = [stride // max(array.itemsize, 1) for stride in array.strides]
    tensor = Tensor._of_host(array.ctypes.data, array.shape, dtype_of(array.dtype), strides, array)
    return tensor if array.flags.writeable else tensor.read_only()


def _current_stream(array: Any) -> int:
    if is_torch(array):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    return int(sys.modules["cupy"].cuda.get_current_stream().ptr) if package_of(type(array)) == "cupy" else 0


def import_array(array: Any, stream: int | None) -> tuple[Tensor, int | None]:
    """The tensor, and the stream in which it is ready, given the one that the call has settled on."""
    if _is_instance(array, "numpy", "ndarray"):
        return _from_numpy(array), stream
    if _is_instance(array, "jax.core", "Tracer"):
        raise Error("invalid-argument", "a kernel cannot store to JAX's traced arrays", "wrap it with smalt.operator")
    if not hasattr(array, "__dlpack__"):
        raise Error(
            "invalid-argument",
            f"an argument is a {type(array).__name__}, not an array or a number",
            "pass an object with __dlpack__; compile-time constants are keyword arguments",
        )
    options: dict[str, object] = {}
    if array.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES:
        stream = _current_stream(array) if stream is None else stream
        options["stream"] = stream or _LEGACY_DEFAULT_STREAM
    source = array.detach() if is_torch(array) else array
    try:
        capsule = source.__dlpack__(max_version=(1, 1), **options)
    except TypeError:  # This is how the protocol finds a producer from before version 1.
        capsule = source.__dlpack__(**options)
    tensor = Tensor._of_capsule(capsule)
    return (tensor.read_only() if is_jax(array) else tensor), stream


def empty_like(model: Any, shape: Sequence[int], dtype: Any) -> Any:
    """A new array of the model's kind, on its device."""
    kind = dtype_of(dtype)
    name = DTYPE_NAMES[kind]
    if _is_instance(model, "numpy", "ndarray"):
        if "float8" in name or name == "bfloat16":
            import ml_dtypes  # noqa: F401  It teaches NumPy the name.
        return sys.modules["numpy"].empty(shape, name)
    if hasattr(model, "__array_namespace__"):
        library = model.__array_namespace__()
        return library.empty(tuple(shape), dtype=getattr(library, name), device=model.device)
    if package_of(type(model)) == "cupy":
        with model.device:
            return sys.modules["cupy"].empty(shape, name)
    device: Device = model.device
    return Tensor.empty(shape, kind, device)
