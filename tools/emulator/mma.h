// The part of WMMA that kernels use, with the rules that the programming guide gives for it.
//
// A fragment's elements are spread over the lanes in an order of its own here, as a kernel may
// not rely on any. A broken rule traps, which the driver reports as a misaligned access.

struct __half { unsigned short bits; };
struct __nv_bfloat16 { unsigned short bits; };

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision { struct tf32; }
enum layout_t { mem_row_major };

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
  static constexpr int rows = __is_same(Use, matrix_b) ? K : M;
  static constexpr int columns = __is_same(Use, matrix_a) ? K : N;
  static constexpr int num_elements = rows * columns / 32;
  float x[num_elements];
};

static inline float __float_to_tf32(float x) {
  return x != x ? x : __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1FFFu);
}

static inline float emulated_value(float x) { return x; }
static inline float emulated_value(__nv_bfloat16 x) { return __uint_as_float(x.bits << 16); }
static inline float emulated_value(__half x) { return widened(f16{x.bits}); }

static inline int emulated_place(int element) { return element * 32 + (threadIdx.x * 5 + 3) % 32; }

// Every lane must be here, with the same address, which like the pitch must be aligned.
static inline void emulated_require_together(const void* start, unsigned pitch_bytes) {
  const unsigned long long own = (unsigned long long)start, *all = emulated_exchange(~0u, own);
  if (own != all[0] || own % 32 || pitch_bytes % 16) __builtin_trap();
}

template <class F> static void fill_fragment(F& own, float value) {
  for (float& x : own.x) x = value;
}

template <class Use, int M, int N, int K, class T, class Layout, class Stored>
static void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& own, const Stored* start,
                             unsigned pitch) {
  emulated_require_together(start, pitch * sizeof(Stored));
  for (int n = 0; n < own.num_elements; ++n) {
    int row = emulated_place(n) / own.columns, column = emulated_place(n) % own.columns;
    own.x[n] = emulated_value(
        start[__is_same(Layout, row_major) ? row * pitch + column : column * pitch + row]);
  }
}

template <class F> static void store_matrix_sync(float* start, const F& own, unsigned pitch, layout_t) {
  emulated_require_together(start, pitch * sizeof(float));
  for (int n = 0; n < own.num_elements; ++n)
    start[emulated_place(n) / 16 * pitch + emulated_place(n) % 16] = own.x[n];
}

template <class Sums, class A, class B>
static void mma_sync(Sums& result, const A& a, const B& b, const Sums& sums) {
  // Warps take turns only at barriers, so they can share these.
  static float left[A::rows * A::columns], right[B::rows * B::columns];
  // Tensor cores drop the bits that TF32 lacks.
  const unsigned kept = A::columns == 8 ? ~0x1FFFu : ~0u;
  emulated_exchange(~0u, 0);
  for (int n = 0; n < a.num_elements; ++n) {
    left[emulated_place(n)] = __uint_as_float(__float_as_uint(a.x[n]) & kept);
    right[emulated_place(n)] = __uint_as_float(__float_as_uint(b.x[n]) & kept);
  }
  emulated_exchange(~0u, 0);
  for (int n = 0; n < sums.num_elements; ++n) {
    const int row = emulated_place(n) / 16, column = emulated_place(n) % 16;
    double total = sums.x[n];
    for (int k = 0; k < A::columns; ++k) total += double(left[row * A::columns + k]) * right[k * 16 + column];
    result.x[n] = total;
  }
}

}  // namespace nvcuda::wmma
