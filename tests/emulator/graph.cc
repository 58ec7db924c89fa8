// Captured graphs, and the user objects that live as long as they do.
#include "context.h"
#include "stream.h"

using namespace emulator;

namespace {

// Stands for the creator's one reference. dfccl never counts higher.
using UserObject = std::shared_ptr<void>;

template <typename T>
T *from_handle(uintptr_t handle) {
  return reinterpret_cast<T *>(handle);
}

}  // namespace

extern "C" {

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, uint64_t) {
  TRY(need_context());
  if (!graph) return CUDA_ERROR_INVALID_VALUE;
  *executable = reinterpret_cast<CUgraphExec>(new Graph(*from_handle<Graph>(graph)));
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  TRY(need_context());
  const Graph *graph = from_handle<Graph>(executable);
  if (!graph || graph->device != current_device()) return CUDA_ERROR_INVALID_VALUE;
  if (is_capturing(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  auto objects = std::make_shared<std::vector<UserObject>>(graph->user_objects);
  bool first = true;
  for (Work node : graph->nodes) {
    node.keep = objects;
    if (first) node.overlap = false;  // Overlap is an edge within the graph.
    first = false;
    TRY(submit(stream, std::move(node)));
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete from_handle<Graph>(graph);
  return graph ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return cuGraphDestroy(executable); }

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  if (count != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
  *object = reinterpret_cast<CUuserObject>(new UserObject(data, destroy));
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  if (!object || count != 1) return CUDA_ERROR_INVALID_VALUE;
  delete from_handle<UserObject>(object);
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  if (!graph || !object || count != 1) return CUDA_ERROR_INVALID_VALUE;
  from_handle<Graph>(graph)->user_objects.push_back(*from_handle<UserObject>(object));
  return flags & CU_GRAPH_USER_OBJECT_MOVE ? cuUserObjectRelease(object, count) : CUDA_SUCCESS;
}

}  // extern "C"
