#include "stream.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "context.h"

namespace emulator {
namespace {

constexpr CUstream kLegacyHandle = 1, kPerThreadHandle = 2;
constexpr int kHighestPriority = -5;

struct Stream {
  CUdevice device;
  Ordering ordering;
  Queue *queue;
  uint64_t id;
};

struct Capture {
  Stream stream;
  uint64_t id;
  int mode;
  std::thread::id thread;
  std::unique_ptr<Graph> graph;
  bool ruined;
};

struct Streams {
  std::mutex mutex;  // Never held while waiting for work.
  std::map<CUstream, Stream> created;
  std::map<CUdevice, Stream> legacy;
  std::list<Capture> captures;
  CUstream last_handle = 0x57e0000;
  uint64_t last_capture = 0, last_id = 0;
};

using Lock = std::unique_lock<std::mutex>;

Streams &streams = immortal<Streams>();
thread_local std::map<CUdevice, Stream> per_thread;
thread_local int capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

Stream new_stream(Ordering ordering, int priority) {
  return {current_device(), ordering, new_queue(current_device(), ordering, priority),
          ++streams.last_id};
}

CUresult find(CUstream handle, Stream *stream) {
  if (handle > kPerThreadHandle) {
    auto found = streams.created.find(handle);
    if (found == streams.created.end()) return CUDA_ERROR_INVALID_HANDLE;
    *stream = found->second;
    return CUDA_SUCCESS;
  }
  TRY(need_context());
  bool legacy = handle <= kLegacyHandle;
  Stream &implicit = (legacy ? streams.legacy : per_thread)[current_device()];
  if (!implicit.queue) implicit = new_stream(legacy ? Ordering::kLegacy : Ordering::kBlocking, 0);
  *stream = implicit;
  return CUDA_SUCCESS;
}

Capture *capture_of(const Stream &stream) {
  for (Capture &capture : streams.captures) {
    if (capture.stream.queue == stream.queue) return &capture;
  }
  return nullptr;
}

// Whether using a stream would implicitly wait for a capture.
bool entangled(const Stream &stream, const Capture &capture) {
  return stream.ordering == Ordering::kLegacy && capture.stream.ordering == Ordering::kBlocking &&
         stream.device == capture.stream.device;
}

template <typename Conflicts>
CUresult ruin_captures(CUresult error, Conflicts conflicts) {
  CUresult result = CUDA_SUCCESS;
  for (Capture &capture : streams.captures) {
    if (!conflicts(capture)) continue;
    capture.ruined = true;
    result = error;
  }
  return result;
}

CUresult use(CUstream handle, Stream *stream) {
  TRY(find(handle, stream));
  return ruin_captures(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                       [&](Capture &capture) { return entangled(*stream, capture); });
}

bool forbids_unsafe_calls(const Capture &capture) {
  if (capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  }
  return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult observe(CUstream handle, Stream *stream) {
  Lock lock(streams.mutex);
  TRY(use(handle, stream));
  return ruin_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](Capture &capture) {
    return capture.stream.queue == stream->queue || forbids_unsafe_calls(capture);
  });
}

}  // namespace

CUresult submit(CUstream handle, Work work) {
  TRY(need_context());
  Stream stream;
  Lock lock(streams.mutex);
  TRY(use(handle, &stream));
  if (stream.device != current_device()) return CUDA_ERROR_INVALID_HANDLE;
  if (Capture *capture = capture_of(stream)) {
    if (capture->ruined) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    capture->graph->nodes.push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  lock.unlock();
  enqueue(stream.queue, std::move(work));
  return CUDA_SUCCESS;
}

bool is_capturing(CUstream handle) {
  Stream stream;
  Lock lock(streams.mutex);
  return find(handle, &stream) == CUDA_SUCCESS && capture_of(stream);
}

CUresult unsafe_call() {
  TRY(need_context());
  Lock lock(streams.mutex);
  return ruin_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, forbids_unsafe_calls);
}

}  // namespace emulator

using namespace emulator;

extern "C" {

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = kHighestPriority;
  return need_context();
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int priority) {
  TRY(need_context());
  Ordering ordering = flags & CU_STREAM_NON_BLOCKING ? Ordering::kNonBlocking : Ordering::kBlocking;
  Lock lock(streams.mutex);
  *handle = ++streams.last_handle;
  streams.created[*handle] = new_stream(ordering, std::clamp(priority, kHighestPriority, 0));
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  return cuStreamCreateWithPriority(handle, flags, 0);
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  Lock lock(streams.mutex);
  return streams.created.erase(handle) ? 0 : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamSynchronize(CUstream handle) {
  Stream stream;
  TRY(observe(handle, &stream));
  wait_for_queue(stream.queue);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
  Lock lock(streams.mutex);
  Stream stream;
  TRY(find(handle, &stream));
  *id = stream.id;
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle) {
  Stream stream;
  TRY(observe(handle, &stream));
  return is_idle(stream.queue) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuCtxSynchronize() {
  TRY(unsafe_call());
  Lock lock(streams.mutex);
  TRY(ruin_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    [](Capture &capture) { return capture.stream.device == current_device(); }));
  lock.unlock();
  wait_for_device(current_device());
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, int mode) {
  Stream stream;
  Lock lock(streams.mutex);
  TRY(find(handle, &stream));
  if (stream.ordering == Ordering::kLegacy) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (capture_of(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  streams.captures.push_back({stream, ++streams.last_capture, mode, std::this_thread::get_id(),
                              std::make_unique<Graph>(Graph{stream.device, {}, {}}), false});
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *result) {
  std::unique_ptr<Graph> graph;  // Outlives the lock, since it may destroy a user object.
  Stream stream;
  Lock lock(streams.mutex);
  TRY(find(handle, &stream));
  Capture *capture = capture_of(stream);
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  graph = std::move(capture->graph);
  *result = capture->ruined ? 0 : reinterpret_cast<CUgraph>(graph.release());
  streams.captures.remove_if([&](Capture &other) { return &other == capture; });
  return *result ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream handle, int *status, uint64_t *id, CUgraph *graph,
                                   const void **dependencies, size_t *count) {
  if (dependencies || count) fatal("a capture's dependencies are not emulated");
  Stream stream;
  Lock lock(streams.mutex);
  TRY(find(handle, &stream));
  for (Capture &capture : streams.captures) {
    if (entangled(stream, capture)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  }
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (Capture *capture = capture_of(stream)) {
    *status =
        capture->ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id) *id = capture->id;
    if (graph) *graph = reinterpret_cast<CUgraph>(capture->graph.get());
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
