// The one kernel. It runs the plans that Go made, and knows no algorithm. Its roles
// are described in gocore/gpu/abi.
#include "serve.cuh"

// Returns whether the launch has waited for all that it should.
__device__ __forceinline__ bool pass_gate(const Launch &launch, Goal &goal) {
  enter_replay();
  goal = {&launch.op, launch.role == kRoleAwaitGate, block.op.rows[0], block.op.tag};
  if (launch.role == kRoleRunGate) {
    send_header(kOfferSoon << kUseBits);
    if (first_thread()) report_phase(kArriving);
  }
  // Peers are usually close behind, and serving polls more slowly than this.
  for (Patience patience(8 * Patience::kLeast); !goal.reached();) {
    if (patience.spent()) return false;
  }
  admit_next_kernel();
  return true;
}

// For one thread.
__device__ __forceinline__ void leave_daemon() {
  Scheduler &scheduler = *block.scheduler;
  if (atomicAdd(&scheduler.daemon_gone, 1u) != gridDim.x - 1) return;
  store_relaxed32(address_of(&scheduler.daemon_gone), 0);
  store_relaxed32(address_of(&block.mailbox->daemon_exits),
                  atomicAdd(&scheduler.daemon_exits, 1u) + 1);
}

// Nearly everything is inlined, since a call saves registers to the stack. So `start` and
// `serve` are each called from one place, or the kernel would take minutes to compile.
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

  Goal goal = {role == kRoleDaemon ? nullptr : &launch.op, true, 0, 0};
  bool anchor = blockIdx.x == 0;
  if (role <= kRolePost) {
    const bool posts = role == kRolePost;
    enter_replay();
    anchor = start(blockIdx.x, gridDim.x, posts ? 0 : Patience::kMost,
                   posts ? Reach::kEager : Reach::kEnd);
    if (posts || !anchor) return;
  } else if (role == kRoleRunGate || role == kRoleAwaitGate) {
    if (pass_gate(launch, goal)) return;
  } else if (role == kRoleSettle) {
    const u64 ended = address_of(&record_of(launch.op).ended);
    if (!__syncthreads_or(first_thread() && load_acquire(ended) == launch.op.ticket - 1)) return;
  } else if (role == kRoleProbe) {
    return send_header(0);
  }
  serve(goal, anchor);
  if (role == kRoleDaemon && first_thread()) leave_daemon();
}
