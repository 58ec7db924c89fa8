// The kernel, and its twin for batches and the daemon. It runs the plans that Go made, and knows no
// algorithm. Its roles are described in gocore/gpu/abi.
#include "serve.cuh"

// Peers are usually close behind, and serving polls more slowly than this.
__device__ __forceinline__ bool reached_soon(const Engine &engine, const Goal &goal) {
  for (Patience patience(2 * Patience::kStalled); !goal.reached(engine);) {
    if (patience.spent()) return false;
  }
  admit_next_kernel();
  return true;
}

// Returns whether every seat has arrived, and otherwise leaves that as the goal. A gate begins
// only when the kernel before it is about to end, so it can meet its peers meanwhile.
__device__ __forceinline__ bool pass_gate(const Engine &engine, const Launch &launch, Goal &goal) {
  const bool runs = launch.role == kRoleRunGate;
  const bool ahead = runs && !(launch.op.flags & kFlagCaptured);
  if (!ahead) await_previous_kernel();
  Job job = {launch.op, launch.op.first_tag, launch.op.rows[0], 0};
  enter_replay(engine, job);
  goal = {&launch.op, !runs, job.row, job.tag};
  if (runs) send_header(job, kOfferSoon << kOfferShift);
  const bool met = ahead && reached_soon(engine, goal);
  await_previous_kernel();
  if (met) return true;
  // The host takes this news to mean that the kernel before has ended.
  if (runs && first_thread()) {
    block.news_address = launch.op.state;
    block.news = job.state(kArriving);
  }
  return reached_soon(engine, goal);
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
    dfccl_single(const __grid_constant__ Launch launch) {
  const Engine engine = {*reinterpret_cast<Scheduler *>(launch.scheduler),
                         *reinterpret_cast<Mailbox *>(launch.mailbox)};
  const Op &op = launch.op;
  const u32 role = launch.role;
  Goal goal = {&op, true, 0, 0};
  bool anchor = blockIdx.x == 0;
  if (role <= kRolePost) {
    Job job = {op, op.first_tag, op.rows[0], 0};
    const bool posts = role == kRolePost;
    u64 ended;
    if (!start(engine, job, gridDim.x, posts ? Reach::kEager : Reach::kEnd,
               posts ? 0 : Patience::kMost, ended)) {
      return;
    }
    if (is_over(job, ended)) admit_next_kernel();
    settle(engine, job, gridDim.x, ended);
    if (posts || is_over(job, ended)) return;
    anchor = true;
  } else if (role == kRoleRunGate || role == kRoleAwaitGate) {
    if (first_thread()) block.news_address = 0;
    if (pass_gate(engine, launch, goal)) return;
  } else {
    await_previous_kernel();
    if (role == kRoleSettle) {
      const u64 ended = address_of(&engine.record(op).ended);
      if (!__syncthreads_or(first_thread() && load_acquire(ended) == op.ticket - 1)) return;
    } else if (role == kRoleAttempt) {
      const bool over = goal.reached(engine);
      if (anchor && first_thread()) store_relaxed(op.wakes[0] + op.route.seat * op.wakes[1], over);
      if (over) return;
      anchor = false;
      goal.attempt = true;
    } else if (role == kRoleProbe) {
      return send_header({op, op.first_tag, op.rows[0], 0}, 0);
    }
  }
  if (first_thread()) block.news_address = 0;
  serve(engine, goal, anchor);

  if (role == kRoleAttempt && goal.reached(engine))
    wake(op, true);  // Its end may have come before the clearing.
}

// Starts this block's share of block.op, which is operation `index` of a batch or has come from
// the submission queue. In the last block of a batch, it returns a bit for each that was queued.
__device__ __forceinline__ u32 start_share(const Engine &engine, const Batch &batch, u32 index,
                                           u32 blocks, u32 budget) {
  Job job = {block.op, block.op.first_tag, block.op.rows[0], 0};
  u64 ended;
  if (!start(engine, job, blocks, budget ? Reach::kEndBeside : Reach::kEager, budget, ended))
    return 0;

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
  const bool daemon = batch.role == kRoleDaemon;
  bool starts = batch.role <= kRolePost;
  u32 queued = (1 << batch.count) - 1, index = 0, blocks = 1;
  u32 budget = batch.role == kRoleRun ? Patience::kMost : 0;
  if (starts) {
    u32 first = 0;
    while (blockIdx.x >= batch.ends[index]) first = batch.ends[index++];
    blocks = batch.ends[index] - first;
    copy_words(&block.op, &batch.ops[index], sizeof(Op));
    __syncthreads();
  } else if (daemon) {
    if (first_thread()) atomicAdd(&engine.scheduler.daemon_blocks, 1ull);
  } else {
    await_previous_kernel();
  }
#pragma unroll 1
  for (;; queued &= queued - 1) {
    if (starts) queued = start_share(engine, batch, index, blocks, budget);
    if (!daemon && queued == 0) return;
    __syncthreads();
    if (first_thread()) block.news_address = 0;
    const Goal goal = {daemon ? nullptr : &batch.ops[__ffs(queued) - 1], true, 0, 0};
    const Mail mail = serve(engine, goal, !daemon || blockIdx.x == 0);
    starts = mail.taken;
    if (daemon && !starts) break;
    // Queueing costs more than a small operation, whose peers are usually close behind.
    const bool waits = starts && !mail.more && block.op.lanes == 1 && offers_eager(block.op);
    budget = waits ? 2 * Patience::kStalled : 0;
  }
  if (first_thread()) leave_daemon(engine);
}
