// The driver's graphs: building, capturing, instantiating, updating and launching them.

#include <algorithm>
#include <optional>
#include <set>

#include "tests/gpu/cuda/mock/driver.h"

using hlod::Gpu;
using hlod::MockGpu;
using hlod::OkStatus;
using hlod::Status;
using namespace hlod::mock;

namespace {

struct Condition {
  CUgraph graph = nullptr;
  bool has_node = false;
  std::optional<bool> value;  // Without a default, it is undefined when a launch begins.
};

// What a node does, which an executable graph has its own copy of.
struct Action {
  CUgraphNodeType type{};
  MockGpu::Task task;
  CUfunction function = nullptr;
  size_t size = 0;  // The bytes of a copy, or the nodes of a child graph.
};

}  // namespace

struct CUgraphNode_st {
  Action action;
  CUgraph graph = nullptr;
  size_t position = 0;
  std::vector<size_t> after;
  // Of a conditional node.
  Condition* condition = nullptr;
  bool repeats = false;
  std::unique_ptr<CUgraph_st> body;
  CUgraph body_handle = nullptr;
};

struct CUgraph_st {
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
  std::vector<std::shared_ptr<Condition>> conditions;
};

struct CUgraphExec_st {
  MockGpu::Task run;
  std::optional<CUstream> stream;  // Of its latest launch, which no later change may reach.
  // By the node of the graph that was instantiated, which may be gone.
  std::map<CUgraphNode, std::pair<std::weak_ptr<CUgraphNode_st>, std::shared_ptr<Action>>> actions;
  std::vector<std::shared_ptr<Condition>> conditions;
};

namespace {

Condition& ConditionOf(CUgraphConditionalHandle handle) {
  return *reinterpret_cast<Condition*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

void AddEdge(CUgraph graph, CUgraphNode from, CUgraphNode to) {
  RULE(from->graph == graph && to->graph == graph);
  RULE(std::ranges::count(to->after, from->position) == 0);
  to->after.push_back(from->position);
}

CUresult Add(CUgraphNode* added, CUgraph graph, const CUgraphNode* after, size_t count,
             Action action) {
  *added = graph->nodes.emplace_back(std::make_shared<CUgraphNode_st>()).get();
  **added = {.action = std::move(action), .graph = graph, .position = graph->nodes.size() - 1};
  for (CUgraphNode earlier : std::span(after, count)) AddEdge(graph, earlier, *added);
  return CUDA_SUCCESS;
}

// The order furthest from that in which the nodes were added, so that a missing edge shows.
std::vector<size_t> AwkwardOrder(const CUgraph_st& graph) {
  std::vector<int> waiting(graph.nodes.size());
  std::vector<std::vector<size_t>> followers(graph.nodes.size());
  std::set<size_t, std::greater<>> ready;
  for (const auto& node : graph.nodes) {
    waiting[node->position] = std::ssize(node->after);
    for (const size_t earlier : node->after) followers[earlier].push_back(node->position);
    if (node->after.empty()) ready.insert(node->position);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const size_t follower : followers[order.back()]) {
      if (--waiting[follower] == 0) ready.insert(follower);
    }
  }
  RULE(order.size() == graph.nodes.size());
  return order;
}

// The result owes nothing to later changes of the graph.
MockGpu::Task Instantiate(const CUgraph_st& graph, CUgraphExec_st& executable) {
  for (const auto& condition : graph.conditions) {
    RULE(condition->has_node);
    executable.conditions.push_back(condition);
  }
  std::vector<std::shared_ptr<Action>> actions;
  for (const size_t position : AwkwardOrder(graph)) {
    const std::shared_ptr<CUgraphNode_st>& node = graph.nodes[position];
    actions.push_back(std::make_shared<Action>(node->action));
    executable.actions[node.get()] = {node, actions.back()};
    if (node->body == nullptr) continue;
    RULE(!node->body->nodes.empty());  // An empty one needs a driver for CUDA 12.8.
    actions.back()->task = [condition = node->condition, repeats = node->repeats,
                            body = Instantiate(*node->body, executable)] {
      RULE(condition->value.has_value());
      for (bool first = true; condition->value == true && (first || repeats); first = false) {
        RETURN_IF_ERROR(body());
      }
      return OkStatus();
    };
  }
  return [actions = std::move(actions)] {
    for (const auto& action : actions) RETURN_IF_ERROR(action->task());
    return OkStatus();
  };
}

Action KernelAction(const CUDA_KERNEL_NODE_PARAMS& launch) {
  return {CU_GRAPH_NODE_TYPE_KERNEL, KernelTask(launch), launch.func};
}

Action CopyAction(const CUDA_MEMCPY3D& c, CUcontext context) {
  RULE(context == &primary_context);
  RULE(c.srcMemoryType == CU_MEMORYTYPE_DEVICE && c.dstMemoryType == CU_MEMORYTYPE_DEVICE);
  RULE((c.srcXInBytes | c.srcY | c.srcZ | c.srcLOD | c.dstXInBytes | c.dstY | c.dstZ | c.dstLOD) ==
       0);
  RULE(c.reserved0 == nullptr && c.reserved1 == nullptr);
  RULE(c.WidthInBytes != 0 && c.Height == 1 && c.Depth == 1);
  const auto copy = [c] {
    return Gpu().emulator->Copy({c.dstDevice, c.WidthInBytes}, {c.srcDevice, c.WidthInBytes});
  };
  return {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .task = copy, .size = c.WidthInBytes};
}

Action ChildAction(CUgraph handle) {
  const auto& child = Gpu().Get<CUgraph_st>(handle);
  RULE(child.conditions.empty());
  CUgraphExec_st clone;
  return {.type = CU_GRAPH_NODE_TYPE_GRAPH,
          .task = Instantiate(child, clone),
          .size = child.nodes.size()};
}

CUresult Change(CUgraphExec executable, CUgraphNode node, Action action) {
  const auto& [original, current] = Gpu().Get<CUgraphExec_st>(executable).actions.at(node);
  RULE(!original.expired());
  RULE(action.type == current->type && action.size == current->size);
  const auto change = [current, action = std::move(action)] {
    *current = action;
    return OkStatus();
  };
  executable->stream ? Gpu().InOrder(*executable->stream, change) : Gpu().Run(change);
  return Count("updated nodes");
}

}  // namespace

namespace hlod::mock {

void AppendToCapture(CUgraph graph, MockGpu::Task task) {
  CUgraphNode last = graph->nodes.empty() ? nullptr : graph->nodes.back().get();
  CUgraphNode added = nullptr;
  Add(&added, graph, &last, last == nullptr ? 0 : 1, {.task = std::move(task)});
}

void SetCondition(CUgraphConditionalHandle handle, bool value) {
  ConditionOf(handle).value = value;
}

}  // namespace hlod::mock

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  RULE(stream != nullptr && !IsCapturing(stream));
  stream->capturing = Gpu().New<CUgraph_st>();
  return Count("captures");
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  RULE(IsCapturing(stream));
  *graph = std::exchange(stream->capturing, nullptr);
  if (!std::exchange(stream->spoiled, false)) return CUDA_SUCCESS;
  Destroy(std::exchange(*graph, nullptr));
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  RULE(flags == 0);
  return Give(graph, Gpu().New<CUgraph_st>());
}
CUresult cuGraphDestroy(CUgraph graph) { return Destroy(graph); }
CUresult cuGraphAddKernelNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return Add(added, graph, after, count, KernelAction(*launch));
}
CUresult cuGraphAddMemcpyNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMCPY3D* copy, CUcontext context) {
  return Add(added, graph, after, count, CopyAction(*copy, context));
}
CUresult cuGraphAddChildGraphNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* after,
                                  size_t count, CUgraph child) {
  return Add(added, graph, after, count, ChildAction(child));
}
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                const CUgraphEdgeData* edges, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    AddEdge(graph, from[i], to[i]);
    RULE(edges[i].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
    RULE(edges[i].from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC && edges[i].to_port == 0);
    RULE(std::ranges::count(edges[i].reserved, 0) == std::ssize(edges[i].reserved));
    RULE(from[i]->action.function != nullptr && to[i]->action.function != nullptr);
    RULE(Gpu().sm >= 90 && WaitsForTheOneBefore(to[i]->action.function));
    Count("early edges");
  }
  return CUDA_SUCCESS;
}
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph,
                                        CUcontext context, unsigned, unsigned flags) {
  MAY_FAIL(cuGraphConditionalHandleCreate);
  RULE(context == &primary_context && flags == 0);
  Condition* condition = graph->conditions.emplace_back(std::make_shared<Condition>()).get();
  condition->graph = graph;
  return Give(handle, reinterpret_cast<uint64_t>(condition));
}
CUresult cuGraphAddNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* after,
                        const CUgraphEdgeData* edges, size_t count, CUgraphNodeParams* parameters) {
  CUDA_CONDITIONAL_NODE_PARAMS& conditional = parameters->conditional;
  RULE(parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && edges == nullptr);
  RULE(conditional.size == 1 && conditional.ctx == &primary_context);
  const std::span unused = std::span(parameters->reserved1).subspan(sizeof(conditional) / 8);
  RULE(std::ranges::count(unused, 0) == std::ssize(unused) && parameters->reserved2 == 0);
  Condition& condition = ConditionOf(conditional.handle);
  RULE(condition.graph == graph && !std::exchange(condition.has_node, true));
  Add(added, graph, after, count, {CU_GRAPH_NODE_TYPE_CONDITIONAL});
  CUgraphNode_st& node = **added;
  node.condition = &condition;
  node.repeats = conditional.type == CU_GRAPH_COND_TYPE_WHILE;
  node.body = std::make_unique<CUgraph_st>();
  node.body_handle = node.body.get();
  return Give(&conditional.phGraph_out, &node.body_handle);
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  MAY_FAIL(cuGraphInstantiate);
  *executable = Gpu().New<CUgraphExec_st>();
  (*executable)->run = Instantiate(Gpu().Get<CUgraph_st>(graph), **executable);
  return Count("graphs");
}
CUresult cuGraphExecDestroy(CUgraphExec executable) { return Destroy(executable); }
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  MAY_FAIL(cuGraphExecKernelNodeSetParams);
  return Change(executable, node, KernelAction(*launch));
}
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMCPY3D* copy, CUcontext context) {
  return Change(executable, node, CopyAction(*copy, context));
}
CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            CUgraph child) {
  return Change(executable, node, ChildAction(child));
}
CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  RULE(!IsCapturing(stream));
  auto& executable = Gpu().Get<CUgraphExec_st>(handle);
  executable.stream = stream;
  return Enqueue(stream, [conditions = executable.conditions, run = executable.run] {
    for (const auto& condition : conditions) condition->value.reset();
    return run();
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
