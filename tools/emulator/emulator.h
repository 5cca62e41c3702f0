// What the parts of the stand-in share.
#pragma once

#include <cuda.h>

#include <functional>
#include <string>
#include <vector>

struct CUfunc_st {
  std::string name;
  int (*entry)(void** addresses);
  void (*new_block)();
};

using Work = std::function<void()>;

// Whether these bytes lie within one allocation of device memory.
bool is_on_device(CUdeviceptr start, size_t nbytes);

// Leaves `work` to the next synchronisation, or to the graph that is being captured.
CUresult enqueue(CUstream stream, Work work);

// Reports a fault. As on a device, every later call fails.
void fail(CUresult error, const std::string& cause);

void count(const char* event, long long amount = 1);

void run_kernel(const CUfunc_st& kernel, unsigned blocks, unsigned threads,
                std::vector<void*> addresses);
