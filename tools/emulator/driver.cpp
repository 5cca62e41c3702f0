// The driver API. Work waits in its stream until something synchronises, so a missing wait shows.
// Waiting for an event runs its stream no further than that, and leaves other streams alone.
// New memory holds NaN and ends at an inaccessible page.

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "emulator.h"

struct CUstream_st {
  std::deque<Work> queue;
  std::vector<Work> captured;
  enum { OPEN, CAPTURING, INVALIDATED } mode = OPEN;
};
struct CUgraph_st {
  std::vector<Work> works;
};
struct CUgraphExec_st {
  std::shared_ptr<std::vector<Work>> works;
};
// A place in a stream. A wait keeps the one that its event had at the time.
struct Mark {
  CUstream stream;
  bool is_done;
  std::chrono::steady_clock::time_point time;
};
struct CUevent_st {
  bool is_timed;
  std::shared_ptr<Mark> mark;
};
struct CUmod_st {
  void* twin;
  std::map<std::string, CUfunc_st> kernels;
};
// There is one, so a process can use only one of the devices.
struct CUctx_st {
  CUdevice device;
};

namespace {

constexpr size_t PAGE = 4096;
using Allocations = std::map<uintptr_t, size_t>;

// Never destroyed, as Python may still call in while the process ends.
auto& mutex = *new std::recursive_mutex;
auto& device_memory = *new Allocations;
auto& pinned_memory = *new Allocations;
auto& streams = *new std::set<CUstream>;
auto& counts = *new std::map<std::string, long long>;
CUctx_st primary;
CUresult sticky_error;
bool is_initialized;
size_t used_bytes;
thread_local int context_depth;
thread_local CUstream capturing;

size_t setting(const char* name, size_t usual) {
  const char* text = getenv(name);
  return text ? strtoull(text, nullptr, 10) : usual;
}

size_t total_bytes() { return setting("EMULATED_MEMORY", size_t(1) << 32); }

size_t rounded(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

bool holds(const Allocations& allocations, uintptr_t start, size_t nbytes) {
  auto next = allocations.upper_bound(start);
  return next != allocations.begin() &&
         start + nbytes <= std::prev(next)->first + std::prev(next)->second;
}

uintptr_t allocate(Allocations& allocations, size_t nbytes) {
  size_t inner = rounded(nbytes, PAGE);
  char* start =
      (char*)mmap(nullptr, inner + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
  mprotect(start, inner, PROT_READ | PROT_WRITE);
  memset(start, 0xFF, inner);
  // A device aligns to 256 bytes. Kernels rely on 16, and this leaves an overrun less room.
  uintptr_t address = uintptr_t(start) + inner - rounded(nbytes, 16);
  allocations[address] = nbytes;
  return address;
}

void run_next(CUstream stream) {
  Work work = std::move(stream->queue.front());
  stream->queue.pop_front();
  if (!sticky_error) work();
}

void drain(CUstream stream) {
  while (!stream->queue.empty()) run_next(stream);
}

void drain_all() { std::for_each(streams.begin(), streams.end(), drain); }

CUresult release(Allocations& allocations, uintptr_t address) {
  auto found = allocations.find(address);
  if (found == allocations.end()) return CUDA_ERROR_INVALID_VALUE;
  drain_all();
  munmap((char*)(address / PAGE * PAGE) - PAGE, rounded(found->second, PAGE) + 2 * PAGE);
  allocations.erase(found);
  return CUDA_SUCCESS;
}

CUresult refuse_capture() {
  if (!capturing) return CUDA_SUCCESS;
  capturing->mode = CUstream_st::INVALIDATED;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

bool is_default(CUstream stream) { return uintptr_t(stream) <= 2; }

// A twin is named by the CRC-32 of its cubin up to the section headers.
std::string twin_of(const void* cubin) {
  auto bytes = (const unsigned char*)cubin;
  size_t length = ((const Elf64_Ehdr*)cubin)->e_shoff;
  uint32_t crc = ~0u;
  for (size_t n = 0; n < length; ++n) {
    crc ^= bytes[n];
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
  }
  return std::string(getenv("EMULATED_TWINS")) + "/" + std::to_string(length) + "-" +
         std::to_string(~crc) + ".so";
}

}  // namespace

#define REQUIRE(condition, error) \
  if (!(condition)) return CUDA_ERROR_##error
#define TRY(call) \
  if (CUresult status = call) return status
#define INITIALIZED            \
  std::lock_guard held(mutex); \
  REQUIRE(is_initialized, NOT_INITIALIZED)
#define IN_CONTEXT                         \
  INITIALIZED;                             \
  REQUIRE(context_depth, INVALID_CONTEXT); \
  TRY(sticky_error)
#define NOT_CAPTURED \
  IN_CONTEXT;        \
  TRY(refuse_capture())

bool is_on_device(CUdeviceptr start, size_t nbytes) {
  std::lock_guard held(mutex);
  return holds(device_memory, start, nbytes);
}

void count(const char* event, long long amount) {
  std::lock_guard held(mutex);
  counts[event] += amount;
}

void fail(CUresult error, const std::string& cause) {
  fprintf(stderr, "emulated GPU: %s\n", cause.c_str());
  sticky_error = error;
}

CUresult enqueue(CUstream stream, Work work) {
  IN_CONTEXT;
  if (is_default(stream)) return work(), sticky_error;
  REQUIRE(streams.count(stream), INVALID_HANDLE);
  REQUIRE(stream->mode != CUstream_st::INVALIDATED, STREAM_CAPTURE_INVALIDATED);
  if (stream->mode == CUstream_st::OPEN)
    stream->queue.push_back(std::move(work));
  else
    stream->captured.push_back(std::move(work));
  return CUDA_SUCCESS;
}

extern "C" {

// How often something has happened, by the names given to `count`. Only the stand-in has this.
long long emulated_count(const char* event) {
  std::lock_guard held(mutex);
  return counts[event];
}

CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult* result) {
  static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = dlsym(self, (std::string(name) + "_v2").c_str());
  if (!*function) *function = dlsym(self, name);
  if (result)
    *result = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  thread_local std::string own;
  *text = (own = "error " + std::to_string(error)).c_str();
  return CUDA_SUCCESS;
}

// The device

CUresult cuInit(unsigned) {
  REQUIRE(setting("EMULATED_DEVICES", 1), NO_DEVICE);
  // Twins find their symbols here and in the maths library.
  for (const char* name : {"libcuda.so.1", "libm.so.6"}) dlopen(name, RTLD_NOW | RTLD_GLOBAL);
  is_initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* devices) {
  INITIALIZED;
  return *devices = setting("EMULATED_DEVICES", 1), CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t* nbytes, CUdevice) {
  return *nbytes = total_bytes(), CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int number) {
  INITIALIZED;
  REQUIRE(size_t(number) < setting("EMULATED_DEVICES", 1), INVALID_DEVICE);
  return *device = number, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  return snprintf(name, length, "the emulated GPU"), CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return snprintf(id, length, "0000:%02x:00.0", device), CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice) {
  return *major = 9, *minor = 0, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  static const std::map<int, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
  };
  REQUIRE(known.count(attribute), NOT_SUPPORTED);
  return *value = known.at(attribute), CUDA_SUCCESS;
}

// Contexts

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  INITIALIZED;
  primary.device = device;
  return *context = &primary, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxDetach(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* device) {
  IN_CONTEXT;
  return *device = primary.device, CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = context_depth ? &primary : nullptr, CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
  NOT_CAPTURED;
  return drain_all(), sticky_error;
}
// `cuGetProcAddress` gives this one for both versions, so it may not look at its argument.
CUresult cuCtxSynchronize_v2(CUcontext) { return cuCtxSynchronize(); }

CUresult cuCtxPushCurrent(CUcontext context) {
  REQUIRE(context == &primary, INVALID_CONTEXT);
  return ++context_depth, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  REQUIRE(context_depth, INVALID_CONTEXT);
  if (context) *context = &primary;
  return --context_depth, CUDA_SUCCESS;
}

// Memory

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  IN_CONTEXT;
  return *free = (*total = total_bytes()) - used_bytes, CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t nbytes) {
  NOT_CAPTURED;
  REQUIRE(nbytes, INVALID_VALUE);
  REQUIRE(nbytes <= total_bytes() - used_bytes, OUT_OF_MEMORY);
  used_bytes += nbytes;
  return *address = allocate(device_memory, nbytes), CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  NOT_CAPTURED;
  if (device_memory.count(address)) used_bytes -= device_memory[address];
  return release(device_memory, address);
}

CUresult cuMemHostAlloc(void** address, size_t nbytes, unsigned) {
  NOT_CAPTURED;
  return *address = (void*)allocate(pinned_memory, nbytes), CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
  NOT_CAPTURED;
  return release(pinned_memory, uintptr_t(address));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t nbytes, CUstream stream) {
  IN_CONTEXT;
  REQUIRE(is_on_device(target, nbytes), INVALID_VALUE);
  count("bytes uploaded", nbytes);
  if (holds(pinned_memory, uintptr_t(source), nbytes))
    return enqueue(stream, [=] { memcpy((void*)target, source, nbytes); });
  // Other memory is staged before the call returns.
  return enqueue(stream, [=, staged = std::string((const char*)source, nbytes)] {
    memcpy((void*)target, staged.data(), nbytes);
  });
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t nbytes, CUstream stream) {
  IN_CONTEXT;
  REQUIRE(is_on_device(source, nbytes), INVALID_VALUE);
  count("bytes downloaded", nbytes);
  return enqueue(stream, [=] { memcpy(target, (void*)source, nbytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t nbytes, CUstream stream) {
  REQUIRE(is_on_device(target, nbytes) && is_on_device(source, nbytes), INVALID_VALUE);
  return enqueue(stream, [=] { memcpy((void*)target, (void*)source, nbytes); });
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void* source, size_t nbytes) {
  return cuMemcpyHtoDAsync(target, source, nbytes, nullptr);
}
CUresult cuMemcpyDtoH(void* target, CUdeviceptr source, size_t nbytes) {
  return cuMemcpyDtoHAsync(target, source, nbytes, nullptr);
}

// Streams, events and graphs

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  IN_CONTEXT;
  return streams.insert(*stream = new CUstream_st), CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  NOT_CAPTURED;
  if (is_default(stream)) return CUDA_SUCCESS;
  REQUIRE(streams.count(stream), INVALID_HANDLE);
  return drain(stream), sticky_error;
}

CUresult cuStreamDestroy(CUstream stream) {
  TRY(cuStreamSynchronize(stream));
  return streams.erase(stream), delete stream, CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  IN_CONTEXT;
  return *event = new CUevent_st{!(flags & CU_EVENT_DISABLE_TIMING)}, CUDA_SUCCESS;
}
CUresult cuEventDestroy(CUevent event) {
  IN_CONTEXT;
  return delete event, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT;
  // A device would make an edge of the graph of it.
  REQUIRE(!capturing, NOT_SUPPORTED);
  auto mark = event->mark = std::make_shared<Mark>(Mark{stream});
  return enqueue(stream, [=] { *mark = {stream, true, std::chrono::steady_clock::now()}; });
}

CUresult cuEventSynchronize(CUevent event) {
  NOT_CAPTURED;
  while (event->mark && !event->mark->is_done && !sticky_error) run_next(event->mark->stream);
  return sticky_error;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  IN_CONTEXT;
  REQUIRE(!capturing, NOT_SUPPORTED);
  // The other stream runs as far ahead as it can, which shows if it overwrites something too soon.
  return enqueue(stream, [mark = event->mark] {
    if (mark && !mark->is_done) drain(mark->stream);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  REQUIRE(start->is_timed && end->is_timed && start->mark && end->mark, INVALID_HANDLE);
  REQUIRE(start->mark->is_done && end->mark->is_done, NOT_READY);
  std::chrono::duration<float, std::milli> time = end->mark->time - start->mark->time;
  return *milliseconds = time.count(), CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  IN_CONTEXT;
  REQUIRE(!is_default(stream), STREAM_CAPTURE_UNSUPPORTED);
  REQUIRE(stream->mode == CUstream_st::OPEN, ILLEGAL_STATE);
  return (capturing = stream)->mode = CUstream_st::CAPTURING, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  IN_CONTEXT;
  REQUIRE(stream == capturing, ILLEGAL_STATE);
  capturing = nullptr, *graph = nullptr;
  auto works = std::exchange(stream->captured, {});
  REQUIRE(std::exchange(stream->mode, CUstream_st::OPEN) == CUstream_st::CAPTURING,
          STREAM_CAPTURE_INVALIDATED);
  return *graph = new CUgraph_st{works}, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  IN_CONTEXT;
  return *ready = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->works)},
         CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec ready) { return delete ready, CUDA_SUCCESS; }

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  count("graph launches");
  return enqueue(stream, [works = ready->works] {
    for (const Work& work : *works)
      if (!sticky_error) work();
  });
}

// Kernels

CUresult cuModuleLoadData(CUmodule* module, const void* cubin) {
  NOT_CAPTURED;
  REQUIRE(!memcmp(cubin, ELFMAG, SELFMAG), INVALID_IMAGE);
  void* twin = dlopen(twin_of(cubin).c_str(), RTLD_NOW);
  if (!twin)
    fprintf(stderr, "emulated GPU: this cubin was not compiled under the emulator: %s\n",
            dlerror());
  REQUIRE(twin, NO_BINARY_FOR_GPU);
  return *module = new CUmod_st{twin}, CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* cubin, unsigned, CUjit_option*, void**) {
  return cuModuleLoadData(module, cubin);
}

CUresult cuModuleUnload(CUmodule module) {
  NOT_CAPTURED;
  return drain_all(), dlclose(module->twin), delete module, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
  IN_CONTEXT;
  auto entry = (int (*)(void**))dlsym(module->twin, (std::string(name) + "_entry").c_str());
  REQUIRE(entry, NOT_FOUND);
  auto new_block = (void (*)())dlsym(module->twin, "emulated_new_block");
  return *kernel = &(module->kernels[name] = {name, entry, new_block}), CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction kernel, size_t number, size_t* offset, size_t* size) {
  REQUIRE(number < size_t(kernel->entry(nullptr)), INVALID_VALUE);
  return *offset = number * sizeof(void*), *size = sizeof(void*), CUDA_SUCCESS;
}

// PyCUDA still calls this, though a launch names its own shape.
CUresult cuFuncSetBlockShape(CUfunction, int, int, int) { return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void** each, void** packed) {
  REQUIRE(blocks && blocks < 1u << 31 && threads && threads <= 1024, INVALID_VALUE);
  REQUIRE(blocks_y * blocks_z * threads_y * threads_z == 1 && threads % 32 == 0 && !shared,
          NOT_SUPPORTED);
  const size_t counts = kernel->entry(nullptr);
  std::vector<void*> addresses(counts & 0xffff);
  REQUIRE(each || (packed && *(size_t*)packed[3] == addresses.size() * sizeof(void*)),
          INVALID_VALUE);
  for (size_t n = 0; n < addresses.size(); ++n) {
    addresses[n] = each ? *(void**)each[n] : ((void**)packed[1])[n];
    REQUIRE(n >= counts >> 16 || is_on_device(CUdeviceptr(addresses[n]), 0), INVALID_VALUE);
  }
  count("kernel launches");
  return enqueue(stream, [=] { run_kernel(*kernel, blocks, threads, addresses); });
}

}  // extern "C"
