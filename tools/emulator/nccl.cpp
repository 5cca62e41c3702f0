// The functions of NCCL that the back end calls. Ranks swap files, whose names start with the id.

#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "emulator.h"

namespace {

enum Result { SUCCESS = 0, CUDA_ERROR = 1, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4 };
enum Operation { SUM, PRODUCT, MAX, MIN };

struct UniqueId {
  char prefix[128];
};

struct Communicator {
  std::string prefix;
  int size, rank;
  long long round;

  std::string mailbox(int from, int to) const {
    return prefix + "-" + std::to_string(round) + "-" + std::to_string(from) + "-" +
           std::to_string(to);
  }

  std::vector<std::string> exchange(const std::string& own) {
    ++round;
    for (int to = 0; to < size; ++to) {
      std::ofstream(mailbox(rank, to) + ".part") << own;
      std::filesystem::rename(mailbox(rank, to) + ".part", mailbox(rank, to));
    }
    std::vector<std::string> all;
    for (int from = 0; from < size; ++from) {
      while (!std::filesystem::exists(mailbox(from, rank))) usleep(200);
      std::ifstream file(mailbox(from, rank));
      all.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
      std::filesystem::remove(mailbox(from, rank));
    }
    return all;
  }
};

template <class T>
Result reduce(void* source, void* target, size_t length, Operation operation,
              Communicator* communicator, CUstream stream) {
  size_t nbytes = length * sizeof(T);
  if (!is_on_device(CUdeviceptr(source), nbytes) || !is_on_device(CUdeviceptr(target), nbytes))
    return INVALID_ARGUMENT;
  // Queued work runs only when waited for, and another rank may be waiting for this one.
  if (cuStreamSynchronize(stream)) return CUDA_ERROR;
  auto all = communicator->exchange(std::string((char*)source, nbytes));
  T* total = (T*)all[0].data();
  for (int rank = 1; rank < communicator->size; ++rank)
    for (size_t n = 0; n < length; ++n) {
      T x = total[n], y = ((T*)all[rank].data())[n];
      total[n] = operation == SUM ? x + y : operation == PRODUCT ? x * y
                 : (x > y) == (operation == MAX) ? x : y;
    }
  count("NCCL calls");
  Work deliver = [=, result = all[0]] { memcpy(target, result.data(), nbytes); };
  return enqueue(stream, deliver) ? CUDA_ERROR : SUCCESS;
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(Result) { return "the stand-in refuses the call"; }

Result ncclGetUniqueId(UniqueId* id) {
  return snprintf(id->prefix, sizeof id->prefix, "/tmp/emulated-nccl-%d-%ld", getpid(), clock()),
         SUCCESS;
}

Result ncclCommInitRank(Communicator** communicator, int size, UniqueId id, int rank) {
  CUdevice device;
  if (cuCtxGetDevice(&device)) return CUDA_ERROR;
  *communicator = new Communicator{id.prefix, size, rank};
  auto devices = (*communicator)->exchange(std::to_string(device));
  for (int other = 0; other < size; ++other)
    if (other != rank && devices[other] == devices[rank]) return INVALID_ARGUMENT;
  return SUCCESS;
}

Result ncclAllReduce(void* source, void* target, size_t length, unsigned type, Operation operation,
                     Communicator* communicator, CUstream stream) {
  static const decltype(&reduce<float>) by_type[] = {
      reduce<int8_t>,   reduce<uint8_t>, reduce<int32_t>, reduce<uint32_t>, reduce<int64_t>,
      reduce<uint64_t>, nullptr,         reduce<float>,   reduce<double>};
  if (type >= std::size(by_type) || !by_type[type]) return INVALID_ARGUMENT;
  return by_type[type](source, target, length, operation, communicator, stream);
}

}  // extern "C"
