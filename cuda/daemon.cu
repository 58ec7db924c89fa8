// The one kernel. It runs the plans that Go made, and knows no algorithm. Its roles
// are described in gocore/gpu/abi.
#include "serve.cuh"

namespace {

__device__ __forceinline__ Goal end_of(const Op &op) { return {&op, true, 0, 0}; }

__device__ __forceinline__ void run_daemon() {
  serve({}, blockIdx.x == 0);
  Scheduler &scheduler = *block.scheduler;
  if (first_thread() && atomicAdd(&scheduler.daemon_gone, 1u) == gridDim.x - 1) {
    store_relaxed32(address_of(&scheduler.daemon_gone), 0);
    store_relaxed32(address_of(&block.mailbox->daemon_exits),
                    atomicAdd(&scheduler.daemon_exits, 1u) + 1);
  }
}

__device__ __forceinline__ void run_gate(const Launch &launch) {
  enter_replay();
  const Goal goal = {&launch.op, launch.role == kRoleAwaitGate, block.op.rows[0], block.op.tag};
  if (launch.role == kRoleRunGate) {
    send_header(kOfferSoon << kUseBits);
    if (first_thread()) report_phase(kArriving);
  }
  // Peers are usually close behind, and serving polls more slowly than this.
  for (Patience patience(8 * Patience::kLeast); !goal.reached();) {
    if (patience.spent()) return serve(goal, true);
  }
  admit_next_kernel();
}

// A graph that posts an operation need not wait for it, and the next replay must.
__device__ __forceinline__ void finish_last_replay(const Op &op) {
  const u64 ended = address_of(&record_of(op).ended);
  if (!__syncthreads_or(first_thread() && load_acquire(ended) == op.ticket - 1)) return;
  serve(end_of(op), true);
  copy_words(&block.op, &op, sizeof(Op));
  __syncthreads();
  load_plan();
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    dfccl_daemon(const __grid_constant__ Launch launch) {
  const u32 role = launch.role;
  copy_words(&block.op, &launch.op, sizeof(Op));
  if (first_thread()) {
    block.scheduler = reinterpret_cast<Scheduler *>(launch.scheduler);
    block.mailbox = reinterpret_cast<Mailbox *>(launch.mailbox);
  }
  __syncthreads();
  if (role <= kRolePost) load_plan();
  await_previous_kernel();

  if (role <= kRolePost) {
    const bool posts = role == kRolePost;
    if (posts && launch.op.flags & kFlagCaptured) finish_last_replay(launch.op);
    enter_replay();
    const bool queued = start(blockIdx.x, gridDim.x, posts ? 0 : Patience::kMost,
                              posts ? Reach::kEager : Reach::kEnd);
    if (queued && !posts) serve(end_of(launch.op), true);
  } else if (role == kRoleAwait) {
    serve(end_of(launch.op), blockIdx.x == 0);
  } else if (role == kRoleDaemon) {
    run_daemon();
  } else if (role == kRoleProbe) {
    send_header(0);
  } else {
    run_gate(launch);
  }
}
