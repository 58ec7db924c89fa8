// The kernel, and its twin for batches. It runs the plans that Go made, and knows no algorithm.
// Its roles are described in gocore/gpu/abi.
#include "serve.cuh"

// Returns whether every seat has arrived, and otherwise leaves that as the goal.
__device__ __forceinline__ bool pass_gate(const Engine &engine, const Launch &launch, Goal &goal) {
  Job job = {launch.op, launch.op.first_tag, launch.op.rows[0], 0};
  enter_replay(engine, job);
  goal = {&launch.op, launch.role == kRoleAwaitGate, job.row, job.tag};
  if (launch.role == kRoleRunGate) {
    send_header(job, kOfferSoon << kOfferShift);
    if (first_thread()) {
      block.news_address = launch.op.state;
      block.news = job.state(kArriving);
    }
  }
  // Peers are usually close behind, and serving polls more slowly than this.
  for (Patience patience(2 * Patience::kStalled); !goal.reached(engine);) {
    if (patience.spent()) return false;
  }
  admit_next_kernel();
  return true;
}

// For one thread.
__device__ __forceinline__ void leave_daemon(const Engine &engine) {
  Scheduler &scheduler = engine.scheduler;
  atomicAdd(&scheduler.daemon_blocks, ~0ull);
  if (atomicAdd(&scheduler.daemon_gone, 1u) != gridDim.x - 1) return;
  store_relaxed32(address_of(&scheduler.daemon_gone), 0);
  store_relaxed32(address_of(&engine.mailbox.daemon_exits),
                  atomicAdd(&scheduler.daemon_exits, 1u) + 1);
}

// Nearly everything is inlined, since a call saves registers to the stack. So `start` and
// `serve` are each called once per kernel, or it would take minutes to compile.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    dfccl_daemon(const __grid_constant__ Launch launch) {
  const Engine engine = {*reinterpret_cast<Scheduler *>(launch.scheduler),
                         *reinterpret_cast<Mailbox *>(launch.mailbox)};
  const Op &op = launch.op;
  const u32 role = launch.role;
  Goal goal = {role == kRoleDaemon ? nullptr : &op, true, 0, 0};
  bool anchor = blockIdx.x == 0;
  if (role <= kRolePost) {
    Job job = {op, op.first_tag, op.rows[0], 0};
    const Reach reach = role == kRolePost ? Reach::kEager : Reach::kEnd;
    u64 ended;
    if (!start(engine, job, gridDim.x, reach, ended)) return;
    if (is_over(job, ended)) admit_next_kernel();
    settle(engine, job, gridDim.x, ended);
    if (role == kRolePost || is_over(job, ended)) return;
    anchor = true;
  } else {
    await_previous_kernel();
    if (first_thread()) block.news_address = 0;
    if (role == kRoleRunGate || role == kRoleAwaitGate) {
      if (pass_gate(engine, launch, goal)) return;
    } else if (role == kRoleSettle) {
      const u64 ended = address_of(&engine.record(op).ended);
      if (!__syncthreads_or(first_thread() && load_acquire(ended) == op.ticket - 1)) return;
    } else if (role == kRoleAttempt) {
      const bool over = goal.reached(engine);
      if (anchor && first_thread()) store_relaxed(op.wakes[0] + op.route.seat * op.wakes[1], over);
      if (over) return;
      anchor = false;
      goal.attempt = true;
    } else if (role == kRoleDaemon) {
      if (first_thread()) atomicAdd(&engine.scheduler.daemon_blocks, 1ull);
    } else if (role == kRoleProbe) {
      return send_header({op, op.first_tag, op.rows[0], 0}, 0);
    }
  }
  if (first_thread()) block.news_address = 0;
  serve(engine, goal, anchor);
  if (role == kRoleDaemon && first_thread()) leave_daemon(engine);
  if (role == kRoleAttempt && goal.reached(engine))
    wake(op, true);  // Its end may have come before the clearing.
}

// Starts one block's share of a batch. In the last block of all, it returns a bit for each
// operation that was queued.
__device__ __forceinline__ u32 start_batch(const Engine &engine, const Batch &batch) {
  u32 index = 0, first = 0;
  while (blockIdx.x >= batch.ends[index]) first = batch.ends[index++];
  const Op &op = batch.ops[index];
  const u32 blocks = batch.ends[index] - first;
  const Reach reach = batch.role == kRolePost ? Reach::kEager : Reach::kEndBeside;
  Job job = {op, op.first_tag, op.rows[0], 0};
  u64 ended;
  if (!start(engine, job, blocks, reach, ended)) return 0;

  // Counted first, since the host may reuse the count's record once all have ended.
  u32 queued = 0;
  if (batch.role == kRoleRun) {
    u64 *count = &engine.record(batch.ops[0]).settled;
    const u64 mine = 1 << kMaxFused | u32(!is_over(job, ended)) << index;
    const u64 settled = broadcast(first_thread() ? atomicAdd(count, mine) + mine : 0);
    if (settled >> kMaxFused == batch.count) {
      queued = settled % (1 << kMaxFused);
      if (queued == 0) admit_next_kernel();
      if (first_thread()) {
        store_relaxed(address_of(count), 0);
        fence_device();
      }
    }
  }
  settle(engine, job, blocks, ended);
  return queued;
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    dfccl_batch(const __grid_constant__ Batch batch) {
  const Engine engine = {*reinterpret_cast<Scheduler *>(batch.scheduler),
                         *reinterpret_cast<Mailbox *>(batch.mailbox)};
  u32 queued = (1 << batch.count) - 1;
  if (batch.role == kRoleAwait) {
    await_previous_kernel();
  } else {
    queued = start_batch(engine, batch);
  }
  if (first_thread()) block.news_address = 0;
#pragma unroll 1
  for (; queued != 0; queued &= queued - 1) {
    serve(engine, {&batch.ops[__ffs(queued) - 1], true, 0, 0}, true);
  }
}
