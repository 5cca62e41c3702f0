// Follows the prelude where a kernel uses tensor cores.

#include <mma.h>

namespace wmma = nvcuda::wmma;

// For a factor: what a fragment and memory call its type, and the terms in one instruction.
template <class T> struct Operand;
template <> struct Operand<f16> { using Held = __half; using Stored = Held; enum { TERMS = 16 }; };
#if __CUDA_ARCH__ >= 800
template <> struct Operand<bf16> { using Held = __nv_bfloat16; using Stored = Held; enum { TERMS = 16 }; };
template <> struct Operand<f32> { using Held = wmma::precision::tf32; using Stored = f32; enum { TERMS = 8 }; };
#endif

template <bool IS_ROW_MAJOR> struct Order { using Type = wmma::row_major; };
template <> struct Order<false> { using Type = wmma::col_major; };

// A warp's M by N fragments of 16 by 16 sums. Every lane must take part, with the same arguments.
template <class T, int M, int N, bool A_ALONG_TERMS, bool B_ALONG_TERMS> struct WarpSums {
  enum { K = Operand<T>::TERMS };
  template <class Use, bool IS_ROW_MAJOR>
  using Fragment =
      wmma::fragment<Use, 16, 16, K, typename Operand<T>::Held, typename Order<IS_ROW_MAJOR>::Type>;

  wmma::fragment<wmma::accumulator, 16, 16, K, f32> sums[M][N];

  __device__ __forceinline__ WarpSums() {
#pragma unroll
    for (int n = 0; n < M * N; ++n) wmma::fill_fragment(sums[n / N][n % N], 0.f);
  }

  template <class F> DEVICE void load(F& fragment, const T* start, int pitch) {
    wmma::load_matrix_sync(fragment, (const typename Operand<T>::Stored*)start, pitch);
#if __CUDA_ARCH__ >= 800
    if constexpr (same<T, f32>) {
#pragma unroll
      for (int n = 0; n < fragment.num_elements; ++n)
        fragment.x[n] = wmma::__float_to_tf32(fragment.x[n]);
    }
#endif
  }

  __device__ __forceinline__ void add(const T* a, int a_pitch, const T* b, int b_pitch) {
    Fragment<wmma::matrix_b, !B_ALONG_TERMS> columns[N];
#pragma unroll
    for (int n = 0; n < N; ++n) load(columns[n], b + 16 * n * (B_ALONG_TERMS ? b_pitch : 1), b_pitch);
#pragma unroll
    for (int m = 0; m < M; ++m) {
      Fragment<wmma::matrix_a, A_ALONG_TERMS> rows;
      load(rows, a + 16 * m * (A_ALONG_TERMS ? a_pitch : 1), a_pitch);
#pragma unroll
      for (int n = 0; n < N; ++n) wmma::mma_sync(sums[m][n], rows, columns[n], sums[m][n]);
    }
  }

  // Writes one row of fragments. An index that is not a constant would move all to local memory.
  __device__ __forceinline__ void store(int row, f32* start, int pitch) {
#pragma unroll
    for (int n = 0; n < M * N; ++n)
      if (n / N == row)
        wmma::store_matrix_sync(start + 16 * (n % N), sums[n / N][n % N], pitch, wmma::mem_row_major);
  }
};
