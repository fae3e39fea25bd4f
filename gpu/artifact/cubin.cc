// Finds a kernel's attributes in the section .nv.info.
#include "gpu/artifact/cubin.h"

#include <string>
#include <vector>

#include "gpu/toolkit/elf_file.h"

namespace hlod {
namespace {

// A cubin is an ELF file, whose section .nv.info is a list of these. `cuobjdump -elf` names them.
struct Attribute {
  static constexpr uint8_t kHasBody = 4;
  static constexpr uint8_t kMinStackSize = 0x12;
  static constexpr uint8_t kRegisterCount = 0x2f;

  uint8_t format;
  uint8_t kind;
  uint16_t body_bytes;
};

// The body of an attribute that gives a number for one function.
struct FunctionValue {
  uint32_t symbol;
  uint32_t value;
};

std::optional<uint64_t> SymbolNumber(const ElfFile& file, std::string_view name) {
  const std::vector<Elf64_Sym> symbols = ArrayOf<Elf64_Sym>(file.Find(".symtab").contents);
  const std::string_view names = file.Find(".strtab").contents;
  for (uint64_t i = 0; i < symbols.size(); ++i) {
    if (NameAt(Slice(names, symbols[i].st_name, name.size() + 1), 0) == name) return i;
  }
  return std::nullopt;
}

std::optional<int64_t> FindValue(std::string_view attributes, uint8_t kind, uint64_t symbol) {
  for (uint64_t offset = 0; offset < attributes.size();) {
    const auto attribute = ValueAt<Attribute>(attributes, offset);
    offset += sizeof attribute;
    if (attribute.format != Attribute::kHasBody) continue;
    const auto body = ValueAt<FunctionValue>(attributes, offset);
    if (attribute.kind == kind && body.symbol == symbol) return body.value;
    offset += attribute.body_bytes;
  }
  return std::nullopt;
}

}  // namespace

std::optional<KernelUsage> ReadKernelUsage(std::string_view cubin, std::string_view kernel) {
  if (!cubin.starts_with(ELFMAG)) return std::nullopt;
  const ElfFile file = ElfFile::Read(cubin);
  const std::optional<uint64_t> symbol = SymbolNumber(file, kernel);
  if (!symbol) return std::nullopt;
  const std::string_view attributes = file.Find(".nv.info").contents;
  const auto registers = FindValue(attributes, Attribute::kRegisterCount, *symbol);
  if (!registers) return std::nullopt;
  const Elf64_Shdr shared = file.Find(".nv.shared." + std::string(kernel)).header;
  return KernelUsage{
      .registers = *registers,
      .stack_bytes = FindValue(attributes, Attribute::kMinStackSize, *symbol).value_or(0),
      .shared_bytes = static_cast<uint32_t>(shared.sh_size)};
}

}  // namespace hlod
