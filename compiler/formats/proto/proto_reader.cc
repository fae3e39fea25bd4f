// Unwraps and parses a module's message, and resolves its ids.
#include "compiler/formats/proto/proto_reader.h"

#include <algorithm>
#include <limits>

#include <absl/container/flat_hash_map.h>
#include <google/protobuf/arena.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/common/wire.h"
#include "compiler/formats/proto/proto_attributes.h"
#include "compiler/formats/proto/proto_values.h"

namespace hlod::formats {
namespace {

using google::protobuf::Arena;
using InstructionProtos = std::vector<const xla::HloInstructionProto*>;

// The high half of an instruction's id is its computation's, which references may leave out.
uint32_t LocalId(int64_t id) { return static_cast<uint32_t>(id); }

FrameTables ToFrameTables(const xla::HloModuleProto::StackFrameIndex& index) {
  FrameTables tables;
  for (int i = 0; i < index.file_names_size(); ++i) tables.file_names[i + 1] = index.file_names(i);
  for (int i = 0; i < index.file_locations_size(); ++i) {
    const auto& location = index.file_locations(i);
    tables.file_locations[i + 1] = {location.file_name_id(), location.line()};
  }
  for (int i = 0; i < index.stack_frames_size(); ++i) {
    tables.frame_locations[i + 1] = index.stack_frames(i).file_location_id();
  }
  return tables;
}

class ModuleReader {
 public:
  ModuleReader(const xla::HloModuleProto& proto, const ReadLimits& limits)
      : proto_(proto),
        limits_(limits),
        budget_(limits),
        frames_(ToFrameTables(proto.stack_frame_index())) {
    for (const auto& entry : proto.schedule().sequences()) schedules_[entry.key()] = &entry.value();
  }

  void SetLargeArrays(const SlimModule& slim, Input input) {
    for (const auto& [place, array] : slim.arrays) {
      large_arrays_[&proto_.computations(place.first).instructions(place.second)] = array;
    }
    input_ = input;
  }

  StatusOr<Module> Read() {
    if (proto_.computations().empty()) return NoComputation();
    module_.name = proto_.name();
    for (const xla::HloComputationProto& computation : proto_.computations()) {
      RETURN_IF_ERROR(ReadComputation(computation));
    }
    ASSIGN_OR_RETURN(module_.entry, FindComputation(proto_.entry_computation_id()));
    RETURN_IF_ERROR(ReadSignature());
    RETURN_IF_ERROR(ReadDonations());
    return std::move(module_);
  }

 private:
  Status ReadSignature() {
    module_.has_program_shape = proto_.has_host_program_shape();
    if (!module_.has_program_shape) {
      TakeSignatureFromEntry(module_);
      return OkStatus();
    }
    for (const xla::ShapeProto& shape : proto_.host_program_shape().parameters()) {
      ASSIGN_OR_RETURN(module_.parameter_shapes.emplace_back(), ShapeFromProto(shape, limits_));
    }
    ASSIGN_OR_RETURN(module_.result_shape,
                     ShapeFromProto(proto_.host_program_shape().result(), limits_));
    return OkStatus();
  }

  Status ReadDonations() {
    std::vector<Alias> aliases;
    for (const auto& entry : proto_.input_output_alias().entries()) {
      aliases.push_back({ToDims(entry.output_shape_index()), entry.parameter_number(),
                         ToDims(entry.parameter_shape_index())});
    }
    for (const auto& entry : proto_.buffer_donor().entries()) {
      aliases.push_back(
          {std::nullopt, entry.parameter_number(), ToDims(entry.parameter_shape_index())});
    }
    return SetDonations(module_, aliases);
  }

  // A schedule gives the order of side effects, as the order of the lines does in text.
  InstructionProtos InOrder(const xla::HloComputationProto& computation) const {
    InstructionProtos order(computation.instructions().pointer_begin(),
                            computation.instructions().pointer_end());
    const auto schedule = schedules_.find(computation.id());
    if (schedule == schedules_.end()) return order;
    absl::flat_hash_map<uint32_t, size_t> positions;
    for (const int64_t id : schedule->second->instruction_ids()) {
      positions.emplace(LocalId(id), positions.size());
    }
    std::ranges::sort(order, {}, [&](const xla::HloInstructionProto* instruction) {
      const auto found = positions.find(LocalId(instruction->id()));
      return std::pair(found == positions.end() ? positions.size() : found->second,
                       instruction->id());
    });
    return order;
  }

  Status ReadComputation(const xla::HloComputationProto& proto) {
    auto computation = std::make_unique<Computation>();
    computation->name = proto.name();
    instructions_ = {};
    for (const xla::HloInstructionProto* source : InOrder(proto)) {
      Instruction& instruction = *Append(*computation, std::make_unique<Instruction>());
      if (const Status status = ReadInstruction(*source, instruction); !status.ok()) {
        return ErrorAt(instruction, status);
      }
    }
    const auto root = instructions_.find(LocalId(proto.root_id()));
    if (root == instructions_.end()) {
      return InvalidArgument("the root of {} has id {}, which none of its instructions has",
                             Excerpt(proto.name()), proto.root_id());
    }
    computation->root = root->second;
    ASSIGN_OR_RETURN(Computation* const added, FinishComputation(module_, std::move(computation)));
    if (!computations_.emplace(proto.id(), added).second) {
      return InvalidArgument("two computations have id {}", proto.id());
    }
    return OkStatus();
  }

  Status ReadInstruction(const xla::HloInstructionProto& proto, Instruction& instruction) {
    ReadProvenance(proto, instruction.provenance);
    const std::optional<Opcode> opcode = OpcodeFromName(proto.opcode());
    if (proto.opcode().empty()) return InvalidArgument("the instruction has no opcode");
    if (!opcode) return NewerThanHlod("the operation " + Excerpt(proto.opcode()));
    instruction.opcode = *opcode;
    ASSIGN_OR_RETURN(instruction.shape, ShapeFromProto(proto.shape(), limits_));
    ASSIGN_OR_RETURN(instruction.operands, FindInstructions(proto.operand_ids()));
    ASSIGN_OR_RETURN(instruction.control_predecessors,
                     FindInstructions(proto.control_predecessor_ids()));
    RETURN_IF_ERROR(ReadCallees(proto, instruction));
    RETURN_IF_ERROR(ReadProtoAttributes(proto_, proto, limits_, budget_, instruction));
    if (*opcode == Opcode::kParameter) {
      instruction.attributes.Set(Attr::kIndex, proto.parameter_number());
    }
    if (proto.has_literal() && (*opcode == Opcode::kConstant || *opcode == Opcode::kCustomCall)) {
      ASSIGN_OR_RETURN(Literal literal, ReadLiteral(proto));
      instruction.literal = std::make_shared<Literal>(std::move(literal));
    }
    Normalize(instruction);
    if (!instructions_.emplace(LocalId(proto.id()), &instruction).second) {
      return InvalidArgument("another instruction has id {}", proto.id());
    }
    return OkStatus();
  }

  StatusOr<Literal> ReadLiteral(const xla::HloInstructionProto& proto) const {
    const auto large = large_arrays_.find(&proto);
    if (large == large_arrays_.end()) return LiteralFromProto(proto.literal(), limits_);
    return LiteralFromProto(proto.literal(), large->second, input_, limits_);
  }

  void ReadProvenance(const xla::HloInstructionProto& proto, Provenance& provenance) const {
    // Names reach messages and terminals, so they hold only what they could in text.
    provenance.name = proto.name();
    std::ranges::replace_if(provenance.name, [](char c) { return !IsNameCharacter(c); }, '_');
    provenance.op_name = proto.metadata().op_name();
    provenance.source_file = proto.metadata().source_file();
    provenance.source_line = proto.metadata().source_line();
    frames_.Resolve(proto.metadata().stack_frame_id(), provenance);
  }

  Status ReadCallees(const xla::HloInstructionProto& proto, Instruction& instruction) const {
    // Older versions of XLA repeat the start's callee on these.
    if (instruction.opcode == Opcode::kAsyncUpdate || instruction.opcode == Opcode::kAsyncDone) {
      return OkStatus();
    }
    for (const int64_t id : proto.called_computation_ids()) {
      ASSIGN_OR_RETURN(instruction.called.emplace_back(), FindComputation(id));
    }
    // XLA stores the body first.
    if (instruction.opcode == Opcode::kWhile) std::ranges::reverse(instruction.called);
    return OkStatus();
  }

  StatusOr<Computation*> FindComputation(int64_t id) const {
    const auto found = computations_.find(id);
    if (found != computations_.end()) return found->second;
    return InvalidArgument("no computation so far has id {}", id);
  }

  StatusOr<std::vector<Instruction*>> FindInstructions(
      const google::protobuf::RepeatedField<int64_t>& ids) const {
    std::vector<Instruction*> instructions;
    instructions.reserve(ids.size());
    for (const int64_t id : ids) {
      const auto found = instructions_.find(LocalId(id));
      if (found == instructions_.end())
        return InvalidArgument("no instruction so far has id {}", id);
      instructions.push_back(found->second);
    }
    return instructions;
  }

  const xla::HloModuleProto& proto_;
  const ReadLimits& limits_;
  ExpansionBudget budget_;
  FrameTables frames_;
  absl::flat_hash_map<const xla::HloInstructionProto*, LargeArray> large_arrays_;
  Input input_ = Input::kKept;
  absl::flat_hash_map<int64_t, const xla::HloModuleProto::Schedule::Sequence*> schedules_;
  absl::flat_hash_map<int64_t, Computation*> computations_;
  absl::flat_hash_map<uint32_t, Instruction*> instructions_;  // Of the computation being read.
  Module module_;
};

// Takes off an HloSnapshot and an HloProto. In them field 1 starts with a tag; in a module, with
// the first letter of a name.
std::string_view Unwrap(std::string_view bytes) {
  for (int depth = 0; depth < kMaxWrappers; ++depth) {
    const std::optional<FirstField> field = FindFirstField(bytes);
    if (!field || !field->is_whole) break;
    if (!FindFirstField(field->contents) && !StartsWithControl(field->contents)) break;
    bytes = field->contents;
  }
  return bytes;
}

// Keeps the first error. Warnings are about the fields that are skipped.
class FirstError : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, std::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    status_.Update(At({line + 1, column + 1}, InvalidArgument("{}", message)));
  }
  const Status& status() const { return status_; }

 private:
  Status status_;
};

Status ParseTextMessage(std::string_view text, const ReadLimits& limits,
                        google::protobuf::Message& message) {
  constexpr size_t kMaxBytes = std::numeric_limits<int>::max();
  if (text.size() > kMaxBytes) return ModuleTooLarge(kMaxBytes);
  google::protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstError errors;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(MessageDepthLimit(limits));
  parser.RecordErrorsTo(&errors);
  if (parser.Parse(&stream, &message)) return OkStatus();
  return errors.status().ok() ? InvalidArgument("the text proto is malformed") : errors.status();
}

// The name of the first field, if the text is a message.
std::string_view FirstFieldName(std::string_view text) {
  Scanner in(text, /*max_nesting=*/0);
  const auto next_word = [&] {
    while (in.Peek() == '#') {
      const std::string_view rest = in.rest();
      in.MoveTo(rest.data() + std::min(rest.find('\n'), rest.size()));
    }
    return in.Word();
  };
  const std::string_view name = next_word();
  if (in.Peek() == ':' || in.Peek() == '<') return name;
  // `name {` may open a computation, but then `=` follows the next word.
  const bool is_message =
      in.Accept('{') && !next_word().empty() && (in.Accept(':') || in.Accept('{'));
  return is_message ? name : "";
}

}  // namespace

StatusOr<Module> ParseBinaryProto(std::string_view bytes, const ReadLimits& limits, Input input) {
  const SlimModule slim = TakeLargeArrays(Unwrap(bytes));
  Arena arena;
  auto& proto = *xla::HloModuleProto::default_instance().New(&arena);
  if (!ParseMessage(slim.bytes, limits, proto)) {
    return WithHint(
        InvalidArgument("this is neither text nor a well-formed HloModuleProto, HloProto or "
                        "HloSnapshot"),
        fmt::format("a proto may have been cut short, been written in text mode, or nest deeper "
                    "than the limit of {}; text in UTF-16 needs a byte-order mark",
                    limits.max_nesting));
  }
  ModuleReader reader(proto, limits);
  reader.SetLargeArrays(slim, input);
  return reader.Read();
}

bool IsTextProto(std::string_view text) { return !FirstFieldName(text).empty(); }

StatusOr<Module> ParseTextProto(std::string_view text, const ReadLimits& limits) {
  Arena arena;
  auto& snapshot = *xla::HloSnapshot::default_instance().New(&arena);
  const std::string_view first = FirstFieldName(text);
  google::protobuf::Message* message = &snapshot;
  if (first != "hlo") message = snapshot.mutable_hlo();
  if (first != "hlo" && first != "hlo_module")
    message = snapshot.mutable_hlo()->mutable_hlo_module();
  RETURN_IF_ERROR(ParseTextMessage(text, limits, *message));
  return ModuleReader(snapshot.hlo().hlo_module(), limits).Read();
}

}  // namespace hlod::formats
