// Puts a program's parts into sections, merges artifacts, and reads the program for a GPU.
#include "gpu/artifact/artifact.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "gpu/artifact/container.h"
#include "gpu/artifact/messages.h"
#include "gpu/artifact/names.pb.h"
#include "gpu/artifact/validate.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

std::vector<int> TargetsOf(std::span<const Section> sections) {
  std::set<int> targets;
  for (const Section& section : sections) {
    if (section.kind == SectionKind::kPlan) targets.insert(static_cast<int>(section.sm));
  }
  return {targets.begin(), targets.end()};
}

StatusOr<int> ChooseTarget(const std::vector<int>& targets, int device_sm) {
  if (targets.empty()) return DataLoss("the artifact holds no program");
  if (device_sm == 0) return targets.back();
  const auto newer = std::ranges::upper_bound(targets, device_sm);
  if (newer != targets.begin()) return *std::prev(newer);
  return WithHint(
      FailedPrecondition("the artifact needs a GPU of sm_{} or later, and this is sm_{}",
                         targets.front(), device_sm),
      fmt::format("compile it with `--target sm_{}`", device_sm));
}

Status ReadNames(std::string_view contents, std::vector<InstructionName>& names) {
  artifact::Names stored;
  if (!ParseMessage(contents, stored)) return DataLoss("the artifact's names cannot be parsed");
  for (const artifact::Names::Instruction& name : stored.instructions()) {
    names.push_back({name.name(), name.op_name(), name.source_file(), name.source_line(),
                     name.text(), name.line()});
  }
  return OkStatus();
}

Status ReadSection(const Section& section, std::string_view contents, Artifact& artifact) {
  switch (section.kind) {
    case SectionKind::kPlan:
      if (ParseMessage(contents, artifact.plan)) return OkStatus();
      return DataLoss("the artifact's plan cannot be parsed");
    case SectionKind::kPtx:
    case SectionKind::kCubin:
    case SectionKind::kPortablePtx: {
      if (section.index >= artifact.kernels.size()) {
        return DataLoss("the artifact has code for kernel {}, which it lacks", section.index);
      }
      KernelCode& code = artifact.kernels[section.index];
      (section.kind == SectionKind::kPtx     ? code.ptx
       : section.kind == SectionKind::kCubin ? code.cubin
                                             : code.portable_ptx) = contents;
      break;
    }
    case SectionKind::kConstants:
      artifact.constants = contents;
      break;
    case SectionKind::kNames:
      return ReadNames(contents, artifact.names);
  }
  return OkStatus();
}

Status CheckParts(const launch::Plan& plan, std::span<const KernelCode> kernels) {
  if (kernels.size() != plan.kernels_size() ||
      std::ranges::any_of(kernels, [](const KernelCode& code) { return code.ptx.empty(); })) {
    return DataLoss("a kernel has no PTX");
  }
  for (int i = 0; i < plan.kernels_size(); ++i) {
    if (plan.kernels(i).has_portable() == kernels[i].portable_ptx.empty())
      return DataLoss("kernel {} and its portable PTX do not go together", i);
  }
  return ValidatePlan(plan);
}

}  // namespace

StatusOr<std::string> WriteArtifact(const launch::Plan& plan, std::span<const KernelCode> kernels,
                                    std::span<const ConstantBytes> constants, Input constants_are) {
  if (const Status status = CheckParts(plan, kernels); !status.ok()) {
    return Internal("the compiler made an invalid plan: {}", Message(status));
  }
  const std::string plan_bytes = plan.SerializeAsString();
  uint64_t content_bytes = plan_bytes.size() + plan.constant_bytes();
  for (const KernelCode& code : kernels)
    content_bytes += code.ptx.size() + code.cubin.size() + code.portable_ptx.size();

  ContainerWriter writer(kArtifactVersion, 2 + 3 * kernels.size(), content_bytes);
  writer.Begin(SectionKind::kPlan, plan.sm());
  writer.Append(plan_bytes);
  std::map<std::string_view, uint32_t> first_with;
  for (uint32_t i = 0; i < kernels.size(); ++i) {
    if (const uint32_t first = first_with.emplace(kernels[i].ptx, i).first->second; first != i) {
      writer.Share(1 + 2 * first, SectionKind::kPtx, plan.sm(), i);
      writer.Share(2 + 2 * first, SectionKind::kCubin, plan.sm(), i);
      continue;
    }
    writer.Begin(SectionKind::kPtx, plan.sm(), i);
    writer.Append(kernels[i].ptx);
    writer.Begin(SectionKind::kCubin, plan.sm(), i);
    writer.Append(kernels[i].cubin);
  }
  for (uint32_t i = 0; i < kernels.size(); ++i) {
    if (kernels[i].portable_ptx.empty()) continue;
    writer.Begin(SectionKind::kPortablePtx, plan.sm(), i);
    writer.Append(kernels[i].portable_ptx);
  }
  writer.Begin(SectionKind::kConstants, plan.sm());
  uint64_t end = 0;
  for (const auto& [offset, bytes] : constants) {
    if (bytes.empty()) continue;
    if (offset < end || offset + bytes.size() > plan.constant_bytes()) {
      return Internal("the compiler misplaced a constant at offset {}", offset);
    }
    writer.PadTo(offset);
    ForEachPiece(bytes, constants_are, [&](std::string_view piece) { writer.Append(piece); });
    end = offset + bytes.size();
  }
  writer.PadTo(plan.constant_bytes());
  return std::move(writer).Finish();
}

StatusOr<std::string> AddNames(std::string artifact, std::span<const InstructionName> names) {
  ASSIGN_OR_RETURN(std::vector<Section> sections, ReadSections(artifact));
  if (std::ranges::count(sections, SectionKind::kNames, &Section::kind) != 0) {
    return InvalidArgument("the artifact already has names");
  }
  artifact::Names stored;
  for (const InstructionName& name : names) {
    artifact::Names::Instruction& instruction = *stored.add_instructions();
    instruction.set_name(name.name);
    instruction.set_op_name(name.op_name);
    instruction.set_source_file(name.source_file);
    instruction.set_source_line(name.source_line);
    instruction.set_text(name.text);
    instruction.set_line(name.line);
  }
  ContainerWriter writer(std::move(artifact), std::move(sections));
  writer.Begin(SectionKind::kNames, /*sm=*/0);
  writer.Append(stored.SerializeAsString());
  return std::move(writer).Finish();
}

StatusOr<std::string> MergeArtifacts(std::span<const std::string_view> artifacts) {
  // Sorted, so that the order of the arguments does not count; and equal names collapse.
  std::map<std::tuple<uint32_t, SectionKind, uint32_t>, std::string_view> parts;
  uint32_t version = 1;
  for (const std::string_view artifact : artifacts) {
    ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(artifact));
    version = std::max(version, VersionOf(artifact));
    for (const Section& section : sections) {
      ASSIGN_OR_RETURN(const std::string_view contents, ReadContents(artifact, section));
      const auto [part, added] =
          parts.insert({{section.sm, section.kind, section.index}, contents});
      if (!added && part->second != contents) {
        return InvalidArgument("the artifacts to merge hold different programs");
      }
    }
  }
  std::map<std::string_view, size_t> first_with;
  uint64_t content_bytes = 0;
  size_t position = 0;
  for (const auto& [key, contents] : parts) {
    if (first_with.emplace(contents, position++).second) content_bytes += contents.size();
  }
  ContainerWriter writer(version, parts.size(), content_bytes);
  position = 0;
  for (const auto& [key, contents] : parts) {
    const auto [sm, kind, index] = key;
    if (const size_t first = first_with[contents]; first != position++) {
      writer.Share(first, kind, sm, index);
    } else {
      writer.Begin(kind, sm, index);
      writer.Append(contents);
    }
  }
  return std::move(writer).Finish();
}

StatusOr<std::vector<int>> ArtifactTargets(std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(bytes));
  return TargetsOf(sections);
}

StatusOr<Artifact> ReadArtifact(std::string_view bytes, int device_sm) {
  ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(bytes));
  ASSIGN_OR_RETURN(const int sm, ChooseTarget(TargetsOf(sections), device_sm));
  Artifact artifact;
  artifact.kernels.resize(std::ranges::count_if(sections, [&](const Section& section) {
    return section.sm == sm && section.kind == SectionKind::kPtx;
  }));
  for (const Section& section : sections) {
    if (section.sm != sm && section.sm != 0) continue;
    ASSIGN_OR_RETURN(const std::string_view contents, ReadContents(bytes, section));
    RETURN_IF_ERROR(ReadSection(section, contents, artifact));
  }
  if (artifact.plan.sm() != sm || artifact.constants.size() != artifact.plan.constant_bytes()) {
    return DataLoss("the artifact's sections do not belong to its plan");
  }
  if (const Status status = CheckParts(artifact.plan, artifact.kernels); !status.ok()) {
    return DataLoss("the artifact's plan is invalid: {}", Message(status));
  }
  return artifact;
}

}  // namespace hlod
