// The plans and the PTX of the hand-written programs.
#include "tests/gpu/programs/test_programs.h"

#include "compiler/launch/signature.h"
#include "tests/util/hlo.h"

namespace hlod {
namespace {

using launch::Buffer;

constexpr char kKernel[] = R"(.version 7.0
.target sm_80
.address_size 64
.visible .entry {}({}) {{
  .reg .pred %p;
  .reg .b32 %a, %b;
  .reg .b64 %at;
  {}
  ld.param.u64 %at, [{}];
  ld.global.u32 %a, [%at];
  ld.param.u64 %at, [{}];
  ld.global.u32 %b, [%at];
  ld.param.u64 %at, [{}];
  {}
  ret;
}}
)";

void Describe(const Shape& shape, launch::Array& array) {
  array.set_type(static_cast<uint32_t>(shape.type));
  for (const int64_t dim : shape.dims) array.add_dims(dim);
  for (const int64_t dim : shape.minor_to_major()) array.add_minor_to_major(dim);
}

// Returns its slot.
uint32_t AddLeaf(const Shape& shape, PlanLeaves& leaves) {
  const uint32_t slot = SlotBytes(leaves).size();
  launch::Leaf& leaf = *leaves.Add();
  leaf.set_slot(slot);
  Describe(shape, *leaf.mutable_array());
  for (const int64_t dim : shape.dynamic_dims) leaf.add_dynamic_dims(dim);
  return slot;
}

void Append(TestProgram::Steps steps, launch::Sequence& sequence) {
  for (const launch::Step& step : steps) *sequence.add_steps() = step;
}

void DescribeFeed(std::string_view shape, const std::string& queue, launch::Feed& feed) {
  feed.set_queue(queue);
  Describe(ShapeOrDie(shape), *feed.add_arrays());
}

}  // namespace

uint32_t TestProgram::AddBuffer(Buffer::Space space, uint32_t slot, uint64_t offset,
                                uint64_t bytes) {
  Buffer& buffer = *plan.add_buffers();
  buffer.set_space(space);
  buffer.set_slot(slot);
  buffer.set_offset(offset);
  buffer.set_bytes(bytes);
  return plan.buffers_size() - 1;
}

uint32_t TestProgram::Parameter(std::string_view text) {
  const Shape shape = ShapeOrDie(text);
  return AddBuffer(Buffer::PARAMETER, AddLeaf(shape, *plan.mutable_parameters()), 0,
                   shape.byte_size());
}

uint32_t TestProgram::Result(std::string_view text) {
  const Shape shape = ShapeOrDie(text);
  return AddBuffer(Buffer::RESULT, AddLeaf(shape, *plan.mutable_results()), 0, shape.byte_size());
}

uint32_t TestProgram::Temp(uint64_t bytes) {
  const uint64_t offset = RoundUp(plan.temp_bytes(), 16);
  plan.set_temp_bytes(offset + bytes);
  return AddBuffer(Buffer::TEMP, 0, offset, bytes);
}

uint32_t TestProgram::State(uint64_t bytes) {
  plan.set_state_bytes(plan.state_bytes() + bytes);
  return AddBuffer(Buffer::STATE, 0, plan.state_bytes() - bytes, bytes);
}

uint32_t TestProgram::Constant(int32_t value) {
  constants_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  plan.set_constant_bytes(constants_.size());
  return AddBuffer(Buffer::CONSTANT, 0, constants_.size() - sizeof(value), sizeof(value));
}

launch::Step TestProgram::Kernel(std::string_view body, uint32_t out, uint32_t a, uint32_t b) {
  launch::Kernel& kernel = *plan.add_kernels();
  kernel.set_name(fmt::format("kernel_{}", ptx_.size()));
  kernel.set_blocks(1);
  kernel.set_blocks_y(1);
  kernel.set_threads(1);
  kernel.set_starts_early(plan.sm() >= 90);
  const std::string_view wait = kernel.starts_early() ? "griddepcontrol.wait;" : "";
  launch::Step step = Step({a, b}, {out});
  step.set_kernel(ptx_.size());
  step.set_bytes_moved(12);
  // As the compiler does, it declares the parameters one by one or as a table.
  ptx_.push_back(ptx_.size() % 2 == 0
                     ? fmt::format(kKernel, kernel.name(),
                                   ".param .u64 a, .param .u64 b, .param .u64 out", wait, "a", "b",
                                   "out", body)
                     : fmt::format(kKernel, kernel.name(), ".param .align 8 .b8 table[24]", wait,
                                   "table", "table+8", "table+16", body));
  return step;
}

launch::Step TestProgram::Add(uint32_t sum, uint32_t a, uint32_t b) {
  return Kernel("add.s32 %a, %a, %b; st.global.u32 [%at], %a;", sum, a, b);
}

launch::Step TestProgram::Less(uint32_t predicate, uint32_t a, uint32_t b) {
  return Kernel("setp.lt.s32 %p, %a, %b; selp.u32 %a, 1, 0, %p; st.global.u8 [%at], %a;", predicate,
                a, b);
}

launch::Step TestProgram::Step(Buffers inputs, Buffers outputs) {
  launch::Step step;
  step.mutable_inputs()->Add(inputs.begin(), inputs.end());
  step.mutable_outputs()->Add(outputs.begin(), outputs.end());
  return step;
}

launch::Step TestProgram::Copy(uint32_t to, uint32_t from) {
  launch::Step step = Step({from}, {to});
  step.mutable_copy();
  return step;
}

launch::Step TestProgram::Repeat(int64_t count, Steps body) {
  launch::Step step;
  step.mutable_loop()->set_trip_count(count);
  Append(body, *step.mutable_loop()->mutable_body());
  return step;
}

launch::Step TestProgram::While(uint32_t predicate, Steps condition, Steps body) {
  launch::Step step = Step({predicate}, {});
  Append(condition, *step.mutable_loop()->mutable_condition());
  Append(body, *step.mutable_loop()->mutable_body());
  return step;
}

launch::Step TestProgram::Branch(uint32_t selector, std::initializer_list<Steps> branches) {
  launch::Step step = Step({selector}, {});
  for (const Steps branch : branches) Append(branch, *step.mutable_branch()->add_branches());
  return step;
}

launch::Step TestProgram::Infeed(uint32_t to, std::string_view shape, const std::string& queue) {
  launch::Step step = Step({}, {to});
  DescribeFeed(shape, queue, *step.mutable_infeed());
  return step;
}

launch::Step TestProgram::Outfeed(uint32_t from, std::string_view shape, const std::string& queue) {
  launch::Step step = Step({from}, {});
  DescribeFeed(shape, queue, *step.mutable_outfeed());
  return step;
}

launch::Step TestProgram::Call(const std::string& target, uint32_t result, uint32_t operand) {
  launch::Step step = Step({operand}, {result});
  launch::Call& call = *step.mutable_call();
  call.set_target(target);
  *call.add_operands() = *call.add_results() = DescribeArray(Shape::Scalar(Type::kS32));
  return step;
}

void TestProgram::Do(Steps steps) { Append(steps, *plan.mutable_steps()); }

StatusOr<std::string> TestProgram::Write(std::string_view cubin_prefix) const {
  std::vector<std::string> cubins(ptx_.size());
  std::vector<KernelCode> kernels;
  for (size_t i = 0; i < ptx_.size(); ++i) {
    if (!cubin_prefix.empty()) cubins[i] = std::string(cubin_prefix) + ptx_[i];
    kernels.push_back({ptx_[i], cubins[i]});
  }
  const ConstantBytes constants[] = {{0, constants_}};
  return WriteArtifact(plan, kernels, constants);
}

TestProgram SumUpTo() {
  TestProgram p;
  const uint32_t n = p.Parameter("s32[]");
  const uint32_t sum = p.Result("s32[]");
  const uint32_t i = p.Temp(4);
  const uint32_t more = p.Temp(1);
  const uint32_t zero = p.Constant(0);
  p.Do({TestProgram::Copy(i, zero), TestProgram::Copy(sum, zero),
        TestProgram::While(more, {p.Less(more, i, n)},
                           {p.Add(i, i, p.Constant(1)), p.Add(sum, sum, i)})});
  return p;
}

TestProgram WhichBranch(std::string_view selector_shape) {
  TestProgram p;
  const uint32_t selector = p.Parameter(selector_shape);
  const uint32_t result = p.Result("s32[]");
  const auto give = [&](int value) { return TestProgram::Copy(result, p.Constant(value)); };
  p.Do({selector_shape == "pred[]"
            ? TestProgram::Branch(selector, {{give(10)}, {give(11)}})
            : TestProgram::Branch(selector, {{give(10)}, {give(11)}, {give(12)}})});
  return p;
}

TestProgram AroundACall() {
  using P = TestProgram;
  P p;
  const uint32_t argument = p.Parameter("s32[]");
  const uint32_t x = p.Result("s32[]");
  const uint32_t y = p.Temp(4);
  p.Do({P::Copy(x, argument), P::Repeat(3, {p.Add(y, x, x), p.Add(y, y, y), P::Call("f", x, y),
                                            p.Add(x, x, x), p.Add(x, x, x)})});
  return p;
}

TestProgram Times(int64_t count) {
  TestProgram p;
  const uint32_t x = p.Parameter("s32[]");
  const uint32_t product = p.Result("s32[]");
  p.Do({TestProgram::Copy(product, p.Constant(0)),
        TestProgram::Repeat(count, {p.Add(product, product, x)})});
  return p;
}

}  // namespace hlod
