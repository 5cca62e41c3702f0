"""Conversions between dtypes. 16-bit floats use integer operations, which need no runtime."""

from ngraph.util.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, UINT32, DType, is_bfloat16, is_half
from ngraph_cpu.code import Value

# From float16's exponent bias to float32's, in place in the bits of a float32.
_REBIAS = (127 - 15) << 23


def cast(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    if is_half(x.dtype):
        return cast(_from_half(x), dtype)
    if is_half(dtype):
        exact = x.dtype == FLOAT32 or x.dtype.itemsize < 4
        single = cast(x, FLOAT32) if exact else _round_to_odd(cast(x, FLOAT64))
        return _to_bfloat16(single, dtype) if is_bfloat16(dtype) else _to_float16(single)
    if dtype == BOOL:
        return x.compare("ne", 0)
    if x.dtype == BOOL:
        return x.code.constant(0, dtype, x.width).where(x, 1)
    wider = dtype.itemsize > x.dtype.itemsize
    if dtype.kind == "f":
        if x.is_float:
            return x.convert("fpext" if wider else "fptrunc", dtype)
        return x.convert("sitofp" if x.dtype.kind == "i" else "uitofp", dtype)
    if x.is_float:
        result = Value(x.code, "", dtype, x.width)
        name = f"llvm.fpto{'s' if dtype.kind == 'i' else 'u'}i.sat.{result.overload}.{x.overload}"
        return Value(x.code, x.code.call(result.type, name, [x]), dtype, x.width)
    return x.convert(("sext" if x.dtype.kind == "i" else "zext") if wider else "trunc", dtype)


def _from_half(x: Value) -> Value:
    bits = x.convert("zext", UINT32)
    if is_bfloat16(x.dtype):
        return (bits << 16).convert("bitcast", FLOAT32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + _REBIAS
    normal = normal.where(magnitude > 0x7BFF, normal | 0x7F800000)
    tiny = magnitude.convert("sitofp", FLOAT32) * 2.0**-24
    unsigned = normal.where(magnitude < 0x400, tiny.convert("bitcast", UINT32))
    return (unsigned | (bits & 0x8000) << 16).convert("bitcast", FLOAT32)


def _drop_bits(bits: Value, count: int) -> Value:
    """Shift right, rounding to the nearest and ties to even."""
    return (bits + ((bits >> count) & 1) + ((1 << count - 1) - 1)) >> count


def _to_bfloat16(x: Value, dtype: DType) -> Value:
    rounded = _drop_bits(x.convert("bitcast", UINT32), 16)
    return rounded.where(x.compare("ne", x), 0x7FC0).convert("trunc", dtype)


def _to_float16(x: Value) -> Value:
    size = x.intrinsic("fabs")
    result = _drop_bits(size.convert("bitcast", UINT32) - _REBIAS, 13)
    # Beside 0.5, the last place of a float32 is that of a subnormal float16.
    tiny = (size + 0.5).convert("bitcast", UINT32) & 0x7FF
    result = result.where(size < 2.0**-14, tiny).where(size > 65535, 0x7C00)
    result = result.where(x.compare("ne", x), 0x7E00)
    return (result | (x.convert("bitcast", UINT32) >> 16) & 0x8000).convert("trunc", FLOAT16)


def _round_to_odd(x: Value) -> Value:
    """To float32, so that rounding again gives what rounding once would."""
    nearest = cast(x, FLOAT32)
    back, bits = cast(nearest, FLOAT64), nearest.convert("bitcast", UINT32)
    truncated = bits.where(back.intrinsic("fabs") > x.intrinsic("fabs"), bits - 1)
    return bits.where(back.compare("ne", x), truncated | 1).convert("bitcast", FLOAT32)
