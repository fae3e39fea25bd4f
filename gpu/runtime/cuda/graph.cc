// Makes a graph's nodes from its outline, instantiates it and launches it.
#include "gpu/runtime/cuda/graph.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "gpu/runtime/cuda/kernel_launch.h"

namespace hlod::cuda {

// Sets `condition` to whether the unsigned value at `address`, of 1 or 4 bytes, lies in
// [low, high]. The driver supplies cudaGraphSetConditional.
const char kSetConditionPtx[] = R"(
.version 7.0
.target sm_75
.address_size 64

.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);

.visible .entry set_condition(.param .u64 condition, .param .u64 address, .param .u32 bytes,
                              .param .u32 low, .param .u32 high) {
  .reg .pred %narrow, %inside;
  .reg .b32 %bytes, %low, %high, %value;
  .reg .b64 %condition, %address;
  ld.param.u64 %condition, [condition];
  ld.param.u64 %address, [address];
  ld.param.u32 %bytes, [bytes];
  ld.param.u32 %low, [low];
  ld.param.u32 %high, [high];
  cvta.to.global.u64 %address, %address;
  setp.eq.u32 %narrow, %bytes, 1;
  @%narrow ld.global.u8 %value, [%address];
  @!%narrow ld.global.u32 %value, [%address];
  setp.ge.u32 %inside, %value, %low;
  setp.le.and.u32 %inside, %value, %high, %inside;
  selp.u32 %value, 1, 0, %inside;
  {
    .param .b64 first;
    .param .b32 second;
    st.param.b64 [first], %condition;
    st.param.b32 [second], %value;
    call.uni cudaGraphSetConditional, (first, second);
  }
  ret;
}
)";

namespace {

using Kind = Outline::Kind;
using Node = Outline::Node;

// The graphs of library calls, by the call and its addresses. An unrolled loop repeats them.
using Captures = std::map<std::pair<const DeviceOperation*, std::vector<uint64_t>>, Owned>;

CopyNode CopyOf(const Node& node) {
  return {.from = {.address = node.inputs[0].address},
          .to = {.address = node.outputs[0].address},
          .bytes = node.outputs[0].bytes};
}

}  // namespace

class GraphRecorder::Graph : public Recording {
 public:
  Graph(GraphRecorder& recorder, const Mechanisms& mechanisms, Outline outline)
      : recorder_(recorder),
        context_(recorder.context_),
        api_(context_.api),
        mechanisms_(mechanisms),
        outline_(std::move(outline)),
        counts_{.parallel_branches = outline_.branches()} {}

  // The driver frees a graph that is still running once it has finished.
  ~Graph() override {
    const Context::Scope scope(context_);
    executable_ = Owned();
    graph_ = Owned();
  }

  Status Build() {
    RETURN_IF_ERROR(api_.cuGraphCreate(graph_.Receive(api_.cuGraphDestroy), 0));
    graphs_[Outline::kTopLevel] = graph_.get();
    Captures captures;
    for (const Node& node : outline_.nodes()) {
      RETURN_IF_ERROR(Add(node, captures, handles_.emplace_back()));
    }
    return api_.cuGraphInstantiateWithFlags(executable_.Receive(api_.cuGraphExecDestroy),
                                            graph_.get(), 0);
  }

  Status Replay() override {
    const Context::Scope scope(context_);
    return api_.cuGraphLaunch(executable_.get(), context_.stream);
  }

  // Launches that are already queued keep the old addresses.
  Status Update(Device::Work work) override {
    const Context::Scope scope(context_);
    ASSIGN_OR_RETURN(Outline outline, recorder_.OutlineOf(mechanisms_, work));
    if (!std::ranges::equal(outline.nodes(), outline_.nodes(), {}, &Node::form, &Node::form)) {
      return FailedPrecondition("at other addresses, other steps share memory");
    }
    Captures captures;
    for (size_t i = 0; i < handles_.size(); ++i) {
      const Node& node = outline.nodes()[i];
      if (node != outline_.nodes()[i]) RETURN_IF_ERROR(Change(node, captures, handles_[i]));
    }
    outline_ = std::move(outline);
    return OkStatus();
  }

  MechanismCounts counts() const override { return counts_; }

 private:
  Status Add(const Node& node, Captures& captures, Handle& added) {
    const Handle graph = graphs_.at(node.form.parent);
    std::vector<Handle> after;
    after.reserve(node.form.after.size());
    for (const int earlier : node.form.after) after.push_back(handles_[earlier]);
    switch (node.form.kind) {
      case Kind::kKernel:
      case Kind::kTest:
        return WithKernel(node, [&](const KernelNode& kernel) {
          if (!StartsEarly(node)) {
            return api_.cuGraphAddKernelNode_v2(&added, graph, after.data(), after.size(), &kernel);
          }
          ++counts_.early_launches;
          RETURN_IF_ERROR(api_.cuGraphAddKernelNode_v2(&added, graph, nullptr, 0, &kernel));
          const Edge edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                             .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
          return api_.cuGraphAddDependencies_v2(graph, after.data(), &added, &edge, 1);
        });
      case Kind::kLibraryCall: {
        ASSIGN_OR_RETURN(const Handle child, Captured(node, captures));
        return api_.cuGraphAddChildGraphNode(&added, graph, after.data(), after.size(), child);
      }
      case Kind::kCopy: {
        const CopyNode copy = CopyOf(node);
        return api_.cuGraphAddMemcpyNode(&added, graph, after.data(), after.size(), &copy,
                                         context_.handle);
      }
      case Kind::kIf:
      case Kind::kWhile:
        break;
    }
    ++counts_.conditional_nodes;
    ConditionalNode conditional = {
        .condition = conditions_.at(node.form.condition),
        .type = node.form.kind == Kind::kIf ? CU_GRAPH_COND_TYPE_IF : CU_GRAPH_COND_TYPE_WHILE,
        .context = context_.handle};
    RETURN_IF_ERROR(
        api_.cuGraphAddNode_v2(&added, graph, after.data(), nullptr, after.size(), &conditional));
    graphs_[std::ssize(handles_) - 1] = conditional.bodies[0];
    return OkStatus();
  }

  // A conditional node has no addresses, and so never changes.
  Status Change(const Node& node, Captures& captures, Handle changed) {
    if (node.form.kind == Kind::kLibraryCall) {
      ASSIGN_OR_RETURN(const Handle child, Captured(node, captures));
      return api_.cuGraphExecChildGraphNodeSetParams(executable_.get(), changed, child);
    }
    if (node.form.kind == Kind::kCopy) {
      const CopyNode copy = CopyOf(node);
      return api_.cuGraphExecMemcpyNodeSetParams(executable_.get(), changed, &copy,
                                                 context_.handle);
    }
    return WithKernel(node, [&](const KernelNode& kernel) {
      return api_.cuGraphExecKernelNodeSetParams_v2(executable_.get(), changed, &kernel);
    });
  }

  // Only an edge between two kernels can be left to the second one to honour.
  bool StartsEarly(const Node& node) const {
    const Outline::Form& form = node.form;
    return form.kind == Kind::kKernel && form.operation->starts_early() && form.after.size() == 1 &&
           outline_.nodes()[form.after[0]].form.kind == Kind::kKernel;
  }

  // The parameters of a kernel or a test last only as long as the call of `use`.
  Status WithKernel(const Node& node, absl::FunctionRef<Status(const KernelNode&)> use) {
    const Outline::Form& form = node.form;
    if (form.kind == Kind::kKernel) {
      return static_cast<const KernelLaunch*>(form.operation)
          ->AsNode(node.inputs, node.outputs, use);
    }
    // A condition's first test lies in the same graph as the node that reads it.
    const auto [condition, is_new] = conditions_.try_emplace(form.condition);
    if (is_new) {
      RETURN_IF_ERROR(api_.cuGraphConditionalHandleCreate(
          &condition->second, graphs_.at(form.parent), context_.handle, 0, 0));
    }
    ASSIGN_OR_RETURN(const Handle function, recorder_.SetConditionKernel());
    uint64_t address = node.inputs[0].address;
    auto bytes = static_cast<uint32_t>(node.inputs[0].bytes);
    uint32_t low = form.low;
    uint32_t high = form.high;
    std::array<void*, 5> parameters = {&condition->second, &address, &bytes, &low, &high};
    return use({.function = function, .parameters = parameters.data()});
  }

  StatusOr<Handle> Captured(const Node& node, Captures& captures) {
    std::vector<uint64_t> addresses;
    addresses.reserve(node.inputs.size() + node.outputs.size());
    for (const DeviceSpan& span : node.inputs) addresses.push_back(span.address);
    for (const DeviceSpan& span : node.outputs) addresses.push_back(span.address);
    Owned& graph = captures[{node.form.operation, std::move(addresses)}];
    if (graph.get() == nullptr) {
      ASSIGN_OR_RETURN(graph, recorder_.Capture([&] {
        return node.form.operation->Launch(node.inputs, node.outputs);
      }));
    }
    return graph.get();
  }

  GraphRecorder& recorder_;
  const Context& context_;
  const DriverApi& api_;
  const Mechanisms mechanisms_;
  Outline outline_;
  MechanismCounts counts_;
  Owned graph_;  // An update names its nodes.
  Owned executable_;
  std::vector<Handle> handles_;         // Of the outline's nodes.
  std::map<int, Handle> graphs_;        // By the parent of their nodes.
  std::map<int, uint64_t> conditions_;  // The driver's handle for each of the outline's.
};

StatusOr<std::unique_ptr<Recording>> GraphRecorder::Record(const Mechanisms& mechanisms,
                                                           Device::Work work) {
  ASSIGN_OR_RETURN(Outline outline, OutlineOf(mechanisms, work));
  auto graph = std::make_unique<Graph>(*this, mechanisms, std::move(outline));
  RETURN_IF_ERROR(graph->Build());
  return graph;
}

StatusOr<Outline> GraphRecorder::OutlineOf(const Mechanisms& mechanisms, Device::Work work) {
  Outline outline(mechanisms.parallel_branches);
  const absl::Cleanup stop = [&] { outline_ = nullptr; };
  outline_ = &outline;
  RETURN_IF_ERROR(work());
  return outline;
}

// It uses a stream of our own, since the caller's may be the default one, which cannot capture.
StatusOr<Owned> GraphRecorder::Capture(Device::Work library_call) {
  const DriverApi& api = context_.api;
  if (capturing_stream_.get() == nullptr) {
    RETURN_IF_ERROR(api.cuStreamCreate(capturing_stream_.Receive(api.cuStreamDestroy_v2),
                                       CU_STREAM_NON_BLOCKING));
  }
  // The relaxed mode lets the library load its kernels meanwhile, and other threads allocate.
  const Handle stream = capturing_stream_.get();
  RETURN_IF_ERROR(api.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  const Handle outer = std::exchange(context_.stream, stream);
  Status status = library_call();
  context_.stream = outer;
  Owned graph;
  status.Update(api.cuStreamEndCapture(stream, graph.Receive(api.cuGraphDestroy)));
  RETURN_IF_ERROR(status);
  return graph;
}

// It is loaded when first needed, because the driver has to compile it.
StatusOr<Handle> GraphRecorder::SetConditionKernel() {
  if (!set_condition_) {
    ASSIGN_OR_RETURN(set_condition_, Kernel::Load(context_, kSetConditionPtx, "set_condition"));
  }
  return set_condition_->function();
}

}  // namespace hlod::cuda
