// What generated kernels call. NVRTC has no standard headers, so this needs none.

#define DEVICE static __device__ __forceinline__

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_float = same<T, f32> || same<T, f64>;
template <class T>
constexpr bool is_signed = same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;

// Elements that move in one instruction.
template <class T, int N> struct __align__(sizeof(T) * N) Pack { T at[N]; };

// Conversions

DEVICE u32 drop_bits(u32 bits, int count) {  // to the nearest, and ties to even
  return (bits + (bits >> count & 1) + (1u << (count - 1)) - 1) >> count;
}

DEVICE f32 widened(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

DEVICE f32 widened(f16 x) {
  u32 size = x.bits & 0x7FFF, normal = (size << 13) + (112u << 23);
  u32 tiny = __float_as_uint(f32(size) * 0x1p-24f);
  u32 bits = size < 0x400 ? tiny : size > 0x7BFF ? normal | 0x7F800000 : normal;
  return __uint_as_float(bits | u32(x.bits & 0x8000) << 16);
}

DEVICE bf16 to_bf16(f32 x) { return {u16(x != x ? 0x7FC0 : drop_bits(__float_as_uint(x), 16))}; }

DEVICE f16 to_f16(f32 x) {
  f32 size = fabsf(x);
  u32 bits = drop_bits(__float_as_uint(size) - (112u << 23), 13);
  // Beside 0.5, the last place of a float32 is that of a subnormal float16.
  if (size < 0x1p-14f) bits = __float_as_uint(size + 0.5f) & 0x7FF;
  if (size > 65535.f) bits = 0x7C00;
  return {u16((x != x ? 0x7E00 : bits) | (__float_as_uint(x) >> 16 & 0x8000))};
}

// Rounding this again gives what rounding `x` once would.
DEVICE f32 rounded_to_odd(f64 x) {
  f32 nearest = f32(x);
  u32 bits = __float_as_uint(nearest);
  return f64(nearest) == x ? nearest : __uint_as_float((bits - (fabs(f64(nearest)) > fabs(x))) | 1);
}

template <class To, class From> DEVICE To cast(From x) {
  if constexpr (same<To, From>) {
    return x;
  } else if constexpr (same<From, f16> || same<From, bf16>) {
    return cast<To>(widened(x));
  } else if constexpr (same<To, f16> || same<To, bf16>) {
    f32 single = same<From, f32> || sizeof(From) < 4 ? f32(x) : rounded_to_odd(f64(x));
    if constexpr (same<To, f16>) return to_f16(single);
    else return to_bf16(single);
  } else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) {
    constexpr To most = To(~0ull >> (64 - 8 * sizeof(To) + is_signed<To>)), least = To(~most);
    return x != x ? To(0) : x <= From(least) ? least : x >= From(most) ? most : To(x);
  } else {
    return To(x);
  }
}

// The scalar functions of the IR. Integers wrap, so their arithmetic is unsigned.

template <class T> DEVICE auto wrapping(T x) {
  if constexpr (is_float<T>) return x;
  else if constexpr (sizeof(T) == 8) return u64(x);
  else return u32(x);
}

#define UNARY(name, value) template <class T> DEVICE T f_##name(T x) { return T(value); }
#define BINARY(name, value) template <class T> DEVICE T f_##name(T x, T y) { return T(value); }
#define TEST(name, value) template <class T> DEVICE bool f_##name(T x, T y) { return value; }
#define LIBRARY(name, function) \
  DEVICE f32 f_##name(f32 x) { return function##f(x); } \
  DEVICE f64 f_##name(f64 x) { return function(x); }

UNARY(neg, -wrapping(x))
UNARY(abs, x < T(0) ? f_neg(x) : x)
UNARY(sign, x > T(0) ? T(1) : x < T(0) ? T(-1) : x == T(0) ? T(0) : x)
BINARY(add, wrapping(x) + wrapping(y))
BINARY(sub, wrapping(x) - wrapping(y))
BINARY(mul, wrapping(x) * wrapping(y))
BINARY(absorbing_mul, x == T(0) || y == T(0) ? T(0) : f_mul(x, y))
BINARY(div, x / y)
BINARY(max, x > y || x != x ? x : y)
BINARY(min, x < y || x != x ? x : y)
BINARY(and, x & y)
BINARY(or, x | y)
BINARY(xor, x ^ y)
BINARY(shl, wrapping(x) << y)
BINARY(shr, x >> y)
TEST(eq, x == y)
TEST(ne, x != y)
TEST(lt, x < y)
TEST(le, x <= y)
LIBRARY(abs, fabs) LIBRARY(sqrt, sqrt) LIBRARY(floor, floor) LIBRARY(ceil, ceil)
LIBRARY(round, rint) LIBRARY(exp, exp) LIBRARY(expm1, expm1) LIBRARY(log, log)
LIBRARY(log1p, log1p)
LIBRARY(sin, sin) LIBRARY(cos, cos) LIBRARY(tanh, tanh) LIBRARY(erf, erf) LIBRARY(erfc, erfc)

template <class T> DEVICE T f_select(bool condition, T x, T y) { return condition ? x : y; }
DEVICE f32 multiply_add(f32 x, f32 y, f32 z) { return fmaf(x, y, z); }
DEVICE f64 multiply_add(f64 x, f64 y, f64 z) { return fma(x, y, z); }
DEVICE f32 f_pow(f32 x, f32 y) { return powf(x, y); }
DEVICE f64 f_pow(f64 x, f64 y) { return pow(x, y); }

template <class T> DEVICE T f_pow(T x, T y) {
  if (y < T(0) && f_abs(x) != T(1)) return 0;
  T result = 1;
  for (auto bits = wrapping(y); bits; bits >>= 1, x = f_mul(x, x))
    if (bits & 1) result = f_mul(result, x);
  return result;
}

// NumPy's floor division and remainder.
template <class T> DEVICE Pack<T, 2> divided(T x, T y) {
  T quotient, rest;
  if constexpr (is_float<T>) {
    rest = same<T, f32> ? T(fmodf(x, y)) : T(fmod(f64(x), f64(y)));
    quotient = (x - rest) / y;
  } else {
    if (y == T(0)) return {{0, 0}};
    if (is_signed<T> && y == T(-1)) return {{f_neg(x), 0}};
    quotient = x / y, rest = x % y;
  }
  bool is_exact = rest == T(0);
  if (!is_exact && (rest < T(0)) != (y < T(0))) quotient -= 1, rest += y;
  if constexpr (is_float<T>) {
    T whole = f_floor(quotient);
    if (quotient - whole > T(0.5)) whole += 1;
    if (quotient == T(0)) whole = T(copysign(0.0, f64(x / y)));
    return {{y == T(0) ? x / y : whole, is_exact ? T(copysign(0.0, f64(y))) : rest}};
  } else {
    return {{quotient, rest}};
  }
}

BINARY(floordiv, divided(x, y).at[0])
BINARY(mod, divided(x, y).at[1])

// Folds across threads. Every thread of the block must take part.

// Over each run of `COUNT` lanes.
template <int COUNT, class T, class F> DEVICE T reduce_in_warp(T x, F combine) {
#pragma unroll
  for (int distance = COUNT / 2; distance; distance /= 2) {
    if constexpr (sizeof(T) < 4) x = combine(x, T(__shfl_xor_sync(~0u, int(x), distance)));
    else x = combine(x, __shfl_xor_sync(~0u, x, distance));
  }
  return x;
}

// Over threads that are `PITCH` apart. Only the first of them gets the result.
template <int COUNT, int PITCH, class T, class F>
DEVICE T reduce_in_block(T x, F combine, bool is_first, T* shared) {
  shared[threadIdx.x] = x;
  __syncthreads();
  if (is_first)
    for (int n = 1; n < COUNT; ++n) x = combine(x, shared[threadIdx.x + n * PITCH]);
  __syncthreads();
  return x;
}

template <class T> DEVICE T from_lane(T x, int lane) {
  if constexpr (sizeof(T) < 4) return T(__shfl_sync(~0u, int(x), lane));
  else return __shfl_sync(~0u, x, lane);
}

// The sum over this lane and those before it.
template <class T> DEVICE T running_sum_in_warp(T x) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    T earlier = from_lane(x, (lane - distance) & 31);
    if (lane >= distance) x = f_add(earlier, x);
  }
  return x;
}

// Sorting keys that all differ.

DEVICE int rank_in_block(u64 key, u64* shared) {
  shared[threadIdx.x] = key;
  __syncthreads();
  int rank = 0;
#pragma unroll 8
  for (int n = 0; n < 256; ++n) rank += shared[n] < key;
  __syncthreads();
  return rank;
}

DEVICE i64 first_at_least(const u64* keys, i64 start, i64 stop, u64 key) {
  while (start < stop) {
    i64 middle = (start + stop) / 2;
    if (keys[middle] < key) start = middle + 1;
    else stop = middle;
  }
  return start;
}

// Moves one key to its place, so that each `ways` sorted runs become one.
DEVICE void merge_runs(const u64* from, u64* to, i64 count, i64 run, int ways, i64 own) {
  const i64 first = own - own % (run * ways), stop = f_min(first + run * ways, count);
  i64 place = first;
  for (i64 start = first; start < stop; start += run)
    place += first_at_least(from, start, f_min(start + run, stop), from[own]) - start;
  to[place] = from[own];
}

// For open lengths.
template <typename A, typename B> __device__ inline A floordiv(A a, B b) {
  const A quotient = a / A(b);
  return quotient - (a % A(b) != 0 && (a < 0) != (b < 0));
}
