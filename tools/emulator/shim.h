// What CUDA gives a kernel, for g++. The kernel's own source follows this, unchanged.

#define __CUDA_ARCH__ 900
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("emulated_shared")))

extern "C" {
struct EmulatedIndex { unsigned x; };
extern EmulatedIndex threadIdx, blockIdx, gridDim;
void __syncthreads();
// Waits for the whole warp, and gives what each of its lanes offered.
const unsigned long long* emulated_exchange(unsigned mask, unsigned long long offer);

#define ONE(name) float name##f(float); double name(double);
#define TWO(name) float name##f(float, float); double name(double, double);
ONE(fabs) ONE(sqrt) ONE(floor) ONE(ceil) ONE(rint) ONE(exp) ONE(expm1) ONE(log) ONE(log1p)
ONE(sin) ONE(cos) ONE(tanh) ONE(erf) ONE(erfc) TWO(pow) TWO(fmod) TWO(copysign)
#undef ONE
#undef TWO
float fmaf(float, float, float);
double fma(double, double, double);

extern char __start_emulated_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_emulated_shared[] __attribute__((weak, visibility("hidden")));

// Shared memory starts as NaN, so that a missing barrier shows.
void emulated_new_block() {
  __builtin_memset(__start_emulated_shared, 0xFF, __stop_emulated_shared - __start_emulated_shared);
}
}

#define __uint_as_float(x) __builtin_bit_cast(float, unsigned(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __clzll __builtin_clzll

template <class T> static T __shfl_sync(unsigned mask, T x, int lane) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &x, sizeof x);
  __builtin_memcpy(&x, &emulated_exchange(mask, bits)[lane], sizeof x);
  return x;
}

template <class T> static T __shfl_xor_sync(unsigned mask, T x, int distance) {
  return __shfl_sync(mask, x, threadIdx.x % 32 ^ distance);
}

template <int... N> struct EmulatedNumbers {};

template <class... Words, int... N>
static void emulated_call(void (*kernel)(Words...), void** given, EmulatedNumbers<N...>) {
  kernel((Words)given[N]...);
}

template <class Word> constexpr int emulated_is_address = 0;
template <class Pointee> constexpr int emulated_is_address<Pointee*> = 1;

// Kernels take addresses, and then 64-bit lengths. This calls the kernel if they are `given`. It
// gives their number in the low 16 bits, and that of the addresses above those.
template <class... Words> static int emulated_entry(void (*kernel)(Words...), void** given) {
  using Numbers = EmulatedNumbers<__integer_pack(int(sizeof...(Words)))...>;
  if (given) emulated_call(kernel, given, Numbers{});
  return sizeof...(Words) + ((emulated_is_address<Words> + ...) << 16);
}

#define EMULATE(name) \
  extern "C" int name##_entry(void** given) { return emulated_entry(name, given); }
