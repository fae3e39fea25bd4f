// Chooses a kernel's sections and symbols, and renumbers every reference to them.
#include "gpu/toolkit/separate_cubin.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <vector>

namespace hlod {
namespace {

using Section = ElfFile::Section;
using Word = Elf64_Word;

constexpr Word kDropped = ~Word{0};

constexpr std::string_view kModuleSections[] = {"",
                                                ".shstrtab",
                                                ".strtab",
                                                ".symtab",
                                                ".note.nv.tkinfo",
                                                ".note.nv.cuinfo",
                                                ".nv.info",
                                                ".nv.compat",
                                                ".nv.callgraph",
                                                ".nv.prototype",
                                                ".nv.rel.action"};
// Each is followed by the name of a function.
constexpr std::string_view kFunctionSections[] = {".text.",         ".nv.info.",      ".nv.shared.",
                                                  ".nv.constant0.", ".nv.constant2.", ".rel.text.",
                                                  ".rela.text."};

// The attributes in `.nv.info` that have contents, by whether those start with a symbol: the bank
// of parameters, and a function's frame, stack and registers. The rest are sizes and code offsets.
constexpr uint8_t kSymbolAttributes[] = {0x0A, 0x11, 0x12, 0x23, 0x2F};
constexpr uint8_t kPlainAttributes[] = {0x05, 0x10, 0x17, 0x1C, 0x1E, 0x28, 0x29,
                                        0x31, 0x36, 0x37, 0x44, 0x45, 0x55, 0x66};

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

// Empty for a section of the whole module.
std::string_view FunctionOf(const Section& section) {
  const std::string_view name = section.name;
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

class Separator {
 public:
  explicit Separator(const ElfFile& whole)
      : whole_(whole),
        symbols_(ArrayOf<Elf64_Sym>(ContentsOf(".symtab"))),
        names_(ContentsOf(".strtab")) {}

  std::optional<std::string> Separate(std::string_view kernel) {
    ChooseFunctions(kernel);
    ChooseSections();
    ChooseSymbols();
    ElfFile part{.header = whole_.header};
    RenumberHeader(part.header);
    for (size_t i = 0; i < whole_.sections.size(); ++i) {
      if (new_section_[i] == kDropped) continue;
      Section& section = part.sections.emplace_back(whole_.sections[i]);
      RenumberHeader(section.header);
      RenumberContents(section);
    }
    if (!is_safe_) return std::nullopt;
    std::ranges::find(part.sections, ".strtab", &Section::name)->contents = new_names_;
    return std::move(part).Write();
  }

 private:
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
    if (section.name.ends_with(".debug_frame")) return false;
    is_safe_ &= IsAmong(kModuleSections, section.name);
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

  void ChooseSymbols() {
    Word next = 0;
    for (const Elf64_Sym& symbol : symbols_) {
      const bool is_kept = new_section_.at(symbol.st_shndx) != kDropped;
      new_symbol_.push_back(is_kept ? next++ : kDropped);
      if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) local_symbols_ = next;
    }
  }

  // Whether the symbol is kept.
  bool Renumber(Word& symbol) const {
    symbol = new_symbol_.at(symbol);
    return symbol != kDropped;
  }

  void MoveName(Word& name) { name = AppendName(new_names_, NameAt(names_, name)); }

  void RenumberHeader(Elf64_Ehdr& header) {
    header.e_shstrndx = new_section_.at(header.e_shstrndx);
    // The top byte of the flags is the number of the section that describes the target.
    constexpr int kShift = 24;
    const Word note = header.e_flags >> kShift;
    is_safe_ &= note < whole_.sections.size() && whole_.sections[note].name == ".note.nv.cuinfo";
    if (is_safe_) header.e_flags ^= (note ^ new_section_[note]) << kShift;
  }

  void RenumberHeader(Elf64_Shdr& header) {
    header.sh_link = new_section_.at(header.sh_link);
    if (header.sh_type == SHT_SYMTAB) {
      header.sh_info = local_symbols_;
    } else if ((header.sh_flags & SHF_EXECINSTR) != 0) {
      constexpr Word kSymbolBits = 0xFFFFFF;  // The rest may count registers.
      header.sh_info =
          (header.sh_info & ~kSymbolBits) | new_symbol_.at(header.sh_info & kSymbolBits);
    } else {
      header.sh_info = new_section_.at(header.sh_info);
    }
    is_safe_ &= header.sh_link != kDropped && header.sh_info != kDropped;
  }

  void RenumberContents(Section& section) {
    std::string& contents = section.contents;
    const auto relocate = [&](auto& relocation) {
      Word symbol = ELF64_R_SYM(relocation.r_info);
      is_safe_ &= Renumber(symbol);
      relocation.r_info = ELF64_R_INFO(symbol, ELF64_R_TYPE(relocation.r_info));
      return true;
    };
    if (section.header.sh_type == SHT_REL) {
      Filter<Elf64_Rel>(contents, relocate);
    } else if (section.header.sh_type == SHT_RELA) {
      Filter<Elf64_Rela>(contents, relocate);
    } else if (section.header.sh_type == SHT_SYMTAB) {
      Filter<Elf64_Sym>(contents, [&](Elf64_Sym& symbol) {
        if (new_section_[symbol.st_shndx] == kDropped) return false;
        symbol.st_shndx = new_section_[symbol.st_shndx];
        MoveName(symbol.st_name);
        return true;
      });
    } else if (section.name == ".nv.callgraph") {
      Filter<Call>(contents, [&](Call& call) {
        return call.caller == 0 || (Renumber(call.caller) && Renumber(call.callee));
      });
    } else if (section.name == ".nv.prototype") {
      Filter<Prototype>(contents, [&](Prototype& prototype) {
        if (!Renumber(prototype.symbol)) return false;
        MoveName(prototype.signature);
        return true;
      });
    } else if (section.name.starts_with(".nv.info")) {
      contents = BytesOf(RenumberAttributes(ArrayOf<Word>(contents)));
    }
  }

  // Each starts with a word that holds its format, its kind, and a value or the size of its
  // contents.
  std::vector<Word> RenumberAttributes(std::vector<Word> words) {
    constexpr uint8_t kWithContents = 4;
    std::vector<Word> kept;
    for (size_t at = 0, end = 0; at < words.size(); at = end) {
      const uint8_t kind = words[at] >> 8;
      const size_t bytes = (words[at] & 0xFF) == kWithContents ? words[at] >> 16 : 0;
      end = at + 1 + bytes / sizeof(Word);
      const bool has_symbol = bytes > 0 && IsAmong(kSymbolAttributes, kind);
      is_safe_ &= end <= words.size() && bytes % sizeof(Word) == 0 &&
                  (bytes == 0 || has_symbol || IsAmong(kPlainAttributes, kind));
      if (!is_safe_) break;
      if (has_symbol && !Renumber(words[at + 1])) continue;
      kept.insert(kept.end(), words.begin() + at, words.begin() + end);
    }
    return kept;
  }

  const ElfFile& whole_;
  const std::vector<Elf64_Sym> symbols_;
  const std::string_view names_;  // Of the symbols.
  bool is_safe_ = true;
  std::set<std::string_view> functions_;
  std::vector<Word> new_section_;  // By the old number.
  std::vector<Word> new_symbol_;
  Word local_symbols_ = 0;
  std::string new_names_;
};

}  // namespace

std::optional<std::string> SeparateCubin(const ElfFile& cubin, std::string_view kernel) {
  return Separator(cubin).Separate(kernel);
}

}  // namespace hlod
