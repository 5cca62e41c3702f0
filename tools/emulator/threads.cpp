// Running a kernel. Threads are fibers that give way at barriers and shuffles.
//
// A warp runs as far as it can before the next one starts. With EMULATED_ORDER=reverse, blocks,
// warps and lanes go from the last to the first. A missing barrier shows in one of the two orders.

#include <setjmp.h>
#include <signal.h>

#include <cstdlib>

#include "emulator.h"

extern "C" {
struct {
  unsigned x;
} threadIdx, blockIdx, gridDim;
void switch_stack(void** from, void* to);
}

asm(R"(
  .text
  .hidden switch_stack
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_WORDS = 32 * 1024 + 8;

enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

struct Fiber {
  void* stack;
  State state;
  // Where it waits.
  void* site;
  unsigned long long offer;
};

Fiber fibers[MOST_THREADS];
alignas(16) void* stacks[MOST_THREADS][STACK_WORDS];
unsigned long long offers[WARP];
void* scheduler;
const CUfunc_st* running;
void** given;
bool is_reversed;
const char* fault;
sigjmp_buf escape;

void wait(State state, void* site) {
  Fiber& own = fibers[threadIdx.x];
  own.state = state, own.site = site;
  switch_stack(&own.stack, scheduler);
}

void start() {
  running->entry(given);
  wait(DONE, nullptr);
}

[[noreturn]] void stop(const char* cause, int error = CUDA_ERROR_LAUNCH_FAILED) {
  fault = cause;
  siglongjmp(escape, error);
}

void on_signal(int number) {
  if (number == SIGILL)
    stop("a misaligned access, or one beyond a shared array", CUDA_ERROR_MISALIGNED_ADDRESS);
  stop(number == SIGFPE ? "an integer division by zero" : "an access outside device memory",
       CUDA_ERROR_ILLEGAL_ADDRESS);
}

unsigned in_order(unsigned n, unsigned count) { return is_reversed ? count - 1 - n : n; }

bool are_together(const Fiber* first, unsigned count) {
  for (unsigned n = 1; n < count; ++n)
    if (first[n].state != first->state || first[n].site != first->site) return false;
  return true;
}

void run_warp(unsigned first) {
  for (;;) {
    for (unsigned n = 0; n < WARP; ++n) {
      threadIdx.x = first + in_order(n, WARP);
      switch_stack(&scheduler, fibers[threadIdx.x].stack);
    }
    if (!are_together(fibers + first, WARP))
      stop("only part of a warp reached a barrier or a shuffle");
    if (fibers[first].state != AT_SHUFFLE) return;
    for (unsigned n = 0; n < WARP; ++n) offers[n] = fibers[first + n].offer;
  }
}

void run_block(unsigned threads) {
  running->new_block();
  for (unsigned n = 0; n < threads; ++n) {
    // Six registers to restore, and then `start`, aligned as if it had been called.
    void** top = stacks[n] + STACK_WORDS - 2;
    top[0] = (void*)start;
    fibers[n] = {top - 6, READY};
  }
  do {
    for (unsigned n = 0; n < threads / WARP; ++n) run_warp(WARP * in_order(n, threads / WARP));
    if (!are_together(fibers, threads)) stop("only part of a block reached a barrier");
  } while (fibers[0].state != DONE);
}

}  // namespace

extern "C" void __syncthreads() { wait(AT_BARRIER, __builtin_return_address(0)); }

extern "C" const unsigned long long* emulated_exchange(unsigned mask, unsigned long long offer) {
  if (mask != ~0u) stop("a shuffle of part of a warp, which is not modelled");
  fibers[threadIdx.x].offer = offer;
  wait(AT_SHUFFLE, __builtin_return_address(0));
  return offers;
}

void run_kernel(const CUfunc_st& kernel, unsigned blocks, unsigned threads,
                std::vector<void*> addresses) {
  const char* order = getenv("EMULATED_ORDER");
  gridDim.x = blocks, running = &kernel, given = addresses.data(),
  is_reversed = order && std::string(order) == "reverse";
  const int signals[] = {SIGSEGV, SIGILL, SIGFPE};
  struct sigaction handler = {}, before[3];
  handler.sa_handler = on_signal;
  for (int n = 0; n < 3; ++n) sigaction(signals[n], &handler, &before[n]);
  if (int error = sigsetjmp(escape, 1)) {
    fail(CUresult(error), kernel.name + ", block " + std::to_string(blockIdx.x) + ", thread " +
                              std::to_string(threadIdx.x) + ": " + fault);
  } else {
    for (unsigned n = 0; n < blocks; ++n) {
      blockIdx.x = in_order(n, blocks);
      run_block(threads);
    }
  }
  for (int n = 0; n < 3; ++n) sigaction(signals[n], &before[n], nullptr);
}
