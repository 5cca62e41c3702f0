// The five functions of cuBLAS that the back end calls, with the checks that its manual lists.

#include "emulator.h"

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { R_32F = 0, R_64F = 1, R_16F = 2, R_16BF = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };

struct Handle {
  CUstream stream;
  bool has_workspace;
};

// Columns are contiguous. `rows` and `columns` are those after any transposition.
struct Matrix {
  void* start;
  int is_transposed, rows, columns, pitch;
  long long stride;
  int type;

  long long at(long long batch, long long row, long long column) const {
    return batch * stride + (is_transposed ? row * pitch + column : column * pitch + row);
  }

  double get(long long n) const {
    if (type == R_64F) return ((double*)start)[n];
    if (type == R_32F) return ((float*)start)[n];
    if (type == R_16F) return double(((_Float16*)start)[n]);
    return __builtin_bit_cast(float, unsigned(((unsigned short*)start)[n]) << 16);
  }

  void set(long long n, double x) const {
    const unsigned bits = __builtin_bit_cast(unsigned, float(x));
    if (type == R_64F) ((double*)start)[n] = x;
    if (type == R_32F) ((float*)start)[n] = x;
    if (type == R_16F) ((_Float16*)start)[n] = _Float16(float(x));
    if (type == R_16BF)
      ((unsigned short*)start)[n] = x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }

  bool is_valid(int batches) const {
    const size_t itemsize = type == R_64F ? 8 : type == R_32F ? 4 : 2;
    size_t nbytes = (at(batches - 1, rows - 1, columns - 1) + 1) * itemsize;
    return pitch >= (is_transposed ? columns : rows) && uintptr_t(start) % itemsize == 0 &&
           is_on_device(CUdeviceptr(start), nbytes);
  }
};

float to_tf32(float x) {
  return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, x) & ~0x1FFFu);
}

template <class T>
Work product(Matrix a, Matrix b, Matrix c, int batches, const void* alpha, const void* beta,
             bool tf32) {
  return [=, alpha = *(T*)alpha, beta = *(T*)beta] {
    for (int batch = 0; batch < batches; ++batch)
      for (int column = 0; column < c.columns; ++column)
        for (int row = 0; row < c.rows; ++row) {
          T total = 0;
          for (int term = 0; term < a.columns; ++term) {
            T x = a.get(a.at(batch, row, term)), y = b.get(b.at(batch, term, column));
            total += tf32 ? to_tf32(x) * to_tf32(y) : x * y;
          }
          const long long place = c.at(batch, row, column);
          c.set(place, beta ? alpha * total + beta * T(c.get(place)) : alpha * total);
        }
  };
}

}  // namespace

extern "C" {

Status cublasCreate_v2(Handle** handle) { return *handle = new Handle{}, SUCCESS; }
Status cublasSetMathMode(Handle*, int mode) { return mode & ~16 ? NOT_SUPPORTED : SUCCESS; }
Status cublasSetStream_v2(Handle* handle, CUstream stream) {
  return *handle = {stream, false}, SUCCESS;
}

Status cublasSetWorkspace_v2(Handle* handle, void* start, size_t nbytes) {
  if (uintptr_t(start) % 256 || !is_on_device(CUdeviceptr(start), nbytes)) return INVALID_VALUE;
  return handle->has_workspace = true, SUCCESS;
}

Status cublasGemmStridedBatchedEx(Handle* handle, int turns_a, int turns_b, int m, int n, int k,
                                  const void* alpha, void* a, int type_a, int pitch_a,
                                  long long stride_a, void* b, int type_b, int pitch_b,
                                  long long stride_b, const void* beta, void* c, int type_c,
                                  int pitch_c, long long stride_c, int batches, int compute,
                                  int algorithm) {
  bool is_double = type_c == R_64F;
  bool suits = is_double ? compute == COMPUTE_64F && type_a == R_64F
                         : compute == COMPUTE_32F || (compute == COMPUTE_TF32 && type_a == R_32F);
  bool is_widened = (type_a == R_16F || type_a == R_16BF) && type_c == R_32F;
  // Without a workspace, the real library may allocate during a capture.
  if (!suits || type_a != type_b || !(type_a == type_c || is_widened) || algorithm != -1 ||
      !handle->has_workspace)
    return NOT_SUPPORTED;
  Matrix x{a, turns_a, m, k, pitch_a, stride_a, type_a},
      y{b, turns_b, k, n, pitch_b, stride_b, type_b}, z{c, 0, m, n, pitch_c, stride_c, type_c};
  for (const Matrix& own : {x, y, z})
    if (!own.is_valid(batches)) return INVALID_VALUE;
  count("cuBLAS calls");
  auto make = is_double ? product<double> : product<float>;
  return enqueue(handle->stream, make(x, y, z, batches, alpha, beta, compute == COMPUTE_TF32))
             ? EXECUTION_FAILED
             : SUCCESS;
}

}  // extern "C"
