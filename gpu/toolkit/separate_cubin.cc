// Chooses a kernel's sections and symbols, and renumbers every reference to them.
#include "gpu/toolkit/separate_cubin.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

namespace hlod {
namespace {

using Section = ElfFile::Section;
using Word = Elf64_Word;

constexpr Word kDropped = ~Word{0};

// From sm_100 on a cubin holds each function twice: as machine code, and in a capsule from which
// the driver can make it anew. The capsules have their own symbols, attributes and relocations, in
// sections whose names have this prefix and whose formats are the usual ones.
constexpr std::string_view kSecondFormPrefix = ".nv.merc";
constexpr std::string_view kCapsulePrefix = ".nv.capmerc.text.";

// The assembler declares it if any kernel has shared memory.
constexpr std::string_view kSharedMemorySymbol = ".nv.reservedSmem.cap";

constexpr std::string_view kModuleSections[] = {
    "",           ".debug_frame",  ".rel.debug_frame", ".rela.debug_frame", ".shstrtab",
    ".strtab",    ".symtab",       ".note.nv.tkinfo",  ".note.nv.cuinfo",   ".nv.info",
    ".nv.compat", ".nv.callgraph", ".nv.prototype",    ".nv.rel.action"};
// Each is followed by the name of a function.
constexpr std::string_view kFunctionSections[] = {".text.",         ".nv.info.",      ".nv.shared.",
                                                  ".nv.constant0.", ".nv.constant2.", ".rel.text.",
                                                  ".rela.text.",    kCapsulePrefix};

// The attributes in `.nv.info` that have contents, by whether those start with a symbol: the bank
// of parameters, and a function's frame, stack and registers. The rest are sizes, code offsets and
// a digest that is the same for all kernels.
constexpr uint8_t kSymbolAttributes[] = {0x0A, 0x11, 0x12, 0x23, 0x2F};
constexpr uint8_t kPlainAttributes[] = {0x05, 0x10, 0x17, 0x1C, 0x1E, 0x28, 0x29, 0x31,
                                        0x36, 0x37, 0x44, 0x45, 0x55, 0x5A, 0x66};

// An entry of `.nv.callgraph`. Those with no caller are headings.
struct Call {
  Word caller;
  Word callee;
};

struct Prototype {
  Word symbol;
  Word signature;  // A name.
};

template <typename List, typename Value>
bool IsAmong(const List& list, const Value& value) {
  return std::ranges::find(list, value) != std::end(list);
}

std::string_view RoleOf(const Section& section) {
  const std::string_view name = section.name;
  return name.substr(name.starts_with(kSecondFormPrefix) ? kSecondFormPrefix.size() : 0);
}

// Empty for a section of the whole module.
std::string_view FunctionOf(const Section& section) {
  const std::string_view name = RoleOf(section);
  for (const std::string_view prefix : kFunctionSections) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return {};
}

// Keeps the entries for which `change`, which may alter them, is true.
template <typename Entry, typename Change>
void Filter(std::string& contents, Change change) {
  std::vector<Entry> kept;
  for (Entry entry : ArrayOf<Entry>(contents)) {
    if (change(entry)) kept.push_back(entry);
  }
  contents = BytesOf(kept);
}

// A list of attributes, each of which starts with a word that holds its format, its kind, and a
// value or the size of its contents.
struct Attribute {
  uint8_t kind;
  uint16_t value;
  std::string_view contents;
  std::string_view whole;
};

std::vector<Attribute> AttributesIn(std::string_view bytes) {
  constexpr uint8_t kWithContents = 4;
  std::vector<Attribute> attributes;
  while (!bytes.empty()) {
    const auto head = ValueAt<Word>(bytes, 0);
    const uint16_t value = head >> 16;
    const std::string_view whole =
        bytes.substr(0, sizeof head + ((head & 0xFF) == kWithContents ? value : 0));
    attributes.push_back(
        {static_cast<uint8_t>(head >> 8), value, Slice(whole, sizeof head), whole});
    bytes.remove_prefix(whole.size());
  }
  return attributes;
}

template <typename T>
void Overwrite(std::string& bytes, size_t offset, T value) {
  bytes.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

class Separator {
 public:
  explicit Separator(const ElfFile& whole)
      : whole_(whole),
        symbols_(ArrayOf<Elf64_Sym>(ContentsOf(".symtab"))),
        names_(ContentsOf(".strtab")) {}

  std::optional<std::string> Separate(std::string_view kernel) {
    ChooseFunctions(kernel);
    ChooseSections();
    ChooseSymbols(whole_.Find(".nv.shared." + std::string(kernel)).header.sh_type == SHT_NOBITS);
    ElfFile part{.header = whole_.header, .segments = whole_.segments};
    RenumberHeader(part.header);
    if (!is_safe_) return std::nullopt;
    for (size_t i = 0; i < whole_.sections.size(); ++i) {
      if (new_section_[i] == kDropped) continue;
      Section& section = part.sections.emplace_back(whole_.sections[i]);
      const SymbolTable& table = tables_[tables_.contains(i) ? i : section.header.sh_link];
      RenumberContents(section, table, part);
      RenumberHeader(section, table);
    }
    if (!is_safe_) return std::nullopt;
    std::ranges::find(part.sections, ".strtab", &Section::name)->contents = new_names_;
    return std::move(part).Write();
  }

 private:
  struct SymbolTable {
    std::vector<Word> new_symbol;  // By the old number.
    Word locals = 0;

    // Whether the symbol is kept.
    bool Renumber(Word& symbol) const {
      symbol = new_symbol.at(symbol);
      return symbol != kDropped;
    }
  };

  std::string_view ContentsOf(std::string_view name) const { return whole_.Find(name).contents; }

  std::string_view NameOf(Word symbol) const { return NameAt(names_, symbols_.at(symbol).st_name); }

  // A kernel may call the assembler's own functions, such as the slow path of a division. Several
  // would keep the order that they have in the whole module.
  void ChooseFunctions(std::string_view kernel) {
    functions_ = {kernel};
    const std::vector<Call> calls = ArrayOf<Call>(ContentsOf(".nv.callgraph"));
    for (int depth = 0; depth < 2; ++depth) {
      for (const auto& [caller, callee] : calls) {
        if (!functions_.contains(NameOf(caller))) continue;
        is_safe_ &= callee < symbols_.size();
        if (is_safe_) functions_.insert(NameOf(callee));
      }
    }
    is_safe_ &= functions_.size() <= 2 && !ContentsOf(".text." + std::string(kernel)).empty();
  }

  bool IsWanted(const Section& section) {
    if (!FunctionOf(section).empty()) return functions_.contains(FunctionOf(section));
    is_safe_ &= IsAmong(kModuleSections, RoleOf(section));
    return section.name != ".nv.prototype" ||
           std::ranges::any_of(ArrayOf<Prototype>(section.contents), [&](const Prototype& each) {
             return functions_.contains(NameOf(each.symbol));
           });
  }

  void ChooseSections() {
    Word next = 0;
    for (const Section& section : whole_.sections) {
      new_section_.push_back(IsWanted(section) ? next++ : kDropped);
    }
  }

  void ChooseSymbols(bool has_shared_memory) {
    for (size_t i = 0; i < whole_.sections.size(); ++i) {
      if (RoleOf(whole_.sections[i]) != ".symtab") continue;
      SymbolTable& table = tables_[i];
      Word next = 0;
      for (const Elf64_Sym& symbol : ArrayOf<Elf64_Sym>(whole_.sections[i].contents)) {
        const bool is_kept =
            new_section_.at(symbol.st_shndx) != kDropped &&
            (has_shared_memory || NameAt(names_, symbol.st_name) != kSharedMemorySymbol);
        table.new_symbol.push_back(is_kept ? next++ : kDropped);
        if (is_kept && ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) table.locals = next;
      }
    }
  }

  void MoveName(Word& name) {
    const auto [moved, is_new] = moved_names_.try_emplace(name);
    if (is_new) moved->second = AppendName(new_names_, NameAt(names_, name));
    name = moved->second;
  }

  void RenumberHeader(Elf64_Ehdr& header) {
    header.e_shstrndx = new_section_.at(header.e_shstrndx);
    // The top byte of the flags is the number of the section that describes the target.
    constexpr int kShift = 24;
    const Word note = header.e_flags >> kShift;
    is_safe_ &= note < whole_.sections.size() && whole_.sections[note].name == ".note.nv.cuinfo";
    if (is_safe_) header.e_flags ^= (note ^ new_section_[note]) << kShift;
  }

  void RenumberHeader(Section& section, const SymbolTable& table) {
    Elf64_Shdr& header = section.header;
    header.sh_link = new_section_.at(header.sh_link);
    if (RoleOf(section) == ".symtab") {
      header.sh_info = table.locals;
    } else if ((header.sh_flags & SHF_EXECINSTR) != 0 || section.name.starts_with(kCapsulePrefix)) {
      constexpr Word kSymbolBits = 0xFFFFFF;  // The rest may count registers.
      header.sh_info =
          (header.sh_info & ~kSymbolBits) | table.new_symbol.at(header.sh_info & kSymbolBits);
    } else {
      header.sh_info = new_section_.at(header.sh_info);
    }
    is_safe_ &= header.sh_link != kDropped && header.sh_info != kDropped;
  }

  // `part` has the sections so far.
  void RenumberContents(Section& section, const SymbolTable& table, ElfFile& part) {
    std::string& contents = section.contents;
    const std::string_view role = RoleOf(section);
    if (role.starts_with(".rel.")) {
      RenumberRelocations<Elf64_Rel>(section, table, part);
    } else if (role.starts_with(".rela.")) {
      RenumberRelocations<Elf64_Rela>(section, table, part);
    } else if (role == ".symtab") {
      Filter<Elf64_Sym>(contents, [&, number = 0](Elf64_Sym& symbol) mutable {
        if (table.new_symbol[number++] == kDropped) return false;
        symbol.st_shndx = new_section_[symbol.st_shndx];
        MoveName(symbol.st_name);
        return true;
      });
    } else if (role == ".nv.callgraph") {
      Filter<Call>(contents, [&](Call& call) {
        return call.caller == 0 || (table.Renumber(call.caller) && table.Renumber(call.callee));
      });
    } else if (role == ".nv.prototype") {
      Filter<Prototype>(contents, [&](Prototype& prototype) {
        if (!table.Renumber(prototype.symbol)) return false;
        MoveName(prototype.signature);
        return true;
      });
    } else if (role.starts_with(".nv.info")) {
      contents = RenumberAttributes(contents, table);
    } else if (role.starts_with(kCapsulePrefix)) {
      // It starts with the number of the section that has the function's machine code.
      const auto code = ValueAt<Word>(contents, 0);
      is_safe_ &= code < whole_.sections.size() &&
                  whole_.sections[code].name == ".text." + std::string(FunctionOf(section));
      if (is_safe_) Overwrite(contents, 0, new_section_[code]);
    }
  }

  template <typename Relocation>
  void RenumberRelocations(Section& section, const SymbolTable& table, ElfFile& part) {
    const bool of_frames = section.name.ends_with(".debug_frame");
    std::string frames;
    Filter<Relocation>(section.contents, [&](Relocation& relocation) {
      Word symbol = ELF64_R_SYM(relocation.r_info);
      const bool is_kept = table.Renumber(symbol);
      is_safe_ &= is_kept || of_frames;
      relocation.r_info = ELF64_R_INFO(symbol, ELF64_R_TYPE(relocation.r_info));
      if (is_kept && of_frames) {
        MoveFrame(whole_.sections.at(section.header.sh_info).contents, relocation.r_offset, frames);
      }
      return is_kept;
    });
    if (!of_frames) return;
    const Word number = new_section_.at(section.header.sh_info);
    is_safe_ &= number < part.sections.size() && cut_frames_.insert(number).second;
    if (is_safe_) part.sections[number].contents = frames;
  }

  // Call frame information is 64-bit DWARF, with two entries for each function: a common one, and
  // one that holds the offset of that and then the function's `address`.
  void MoveFrame(std::string_view from, Elf64_Addr& address, std::string& to) {
    constexpr size_t kLengthAt = 4;
    constexpr size_t kBodyAt = kLengthAt + sizeof(uint64_t);
    const auto next = [&](size_t at) {
      return at + kBodyAt + ValueAt<uint64_t>(from, at + kLengthAt);
    };
    size_t start = 0;
    while (start < from.size() && next(next(start)) <= address) start = next(next(start));
    is_safe_ &=
        next(start) + kBodyAt + sizeof(uint64_t) == address && next(next(start)) <= from.size();
    if (!is_safe_) return;
    const uint64_t new_start = to.size();
    to += from.substr(start, next(next(start)) - start);
    address = address - start + new_start;
    Overwrite(to, address - sizeof new_start, new_start);
  }

  std::string RenumberAttributes(std::string_view bytes, const SymbolTable& table) {
    std::string kept;
    for (const auto& [kind, value, contents, whole] : AttributesIn(bytes)) {
      const bool has_symbol = contents.size() >= sizeof(Word) && IsAmong(kSymbolAttributes, kind);
      is_safe_ &= contents.empty() || has_symbol || IsAmong(kPlainAttributes, kind);
      auto symbol = ValueAt<Word>(contents, 0);
      if (has_symbol && !table.Renumber(symbol)) continue;
      kept += whole;
      if (has_symbol) Overwrite(kept, kept.size() - contents.size(), symbol);
    }
    return kept;
  }

  const ElfFile& whole_;
  const std::vector<Elf64_Sym> symbols_;
  const std::string_view names_;  // Of the symbols.
  bool is_safe_ = true;
  std::set<std::string_view> functions_;
  std::vector<Word> new_section_;         // By the old number.
  std::map<size_t, SymbolTable> tables_;  // By the old number of their sections.
  std::set<Word> cut_frames_;
  std::map<Word, Word> moved_names_;
  std::string new_names_;
};

}  // namespace

std::optional<std::string> SeparateCubin(const ElfFile& cubin, std::string_view kernel) {
  return Separator(cubin).Separate(kernel);
}

bool AsksTheLeast(const ElfFile& cubin, const Target& target) {
  constexpr uint8_t kInstructionClass = 0x02;
  constexpr uint8_t kTensorMaps = 0x03;
  constexpr uint8_t kFamilyMembers = 0x0B;  // A bit for each GPU that the machine code suits.
  const uint64_t family = target.sm == 100 ? 0x09 : target.sm == 120 ? 0x50 : 0;
  return std::ranges::all_of(
      AttributesIn(cubin.Find(".nv.compat").contents), [&](const Attribute& attribute) {
        return (attribute.kind != kInstructionClass || attribute.value == 1) &&
               (attribute.kind != kTensorMaps || attribute.value == 0) &&
               (attribute.kind != kFamilyMembers ||
                ValueAt<uint64_t>(attribute.contents, 0) == family);
      });
}

}  // namespace hlod
