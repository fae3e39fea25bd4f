// Reads a file's sections, and writes them out with new names and segments.
#include "gpu/toolkit/elf_file.h"

#include <algorithm>
#include <cstring>

namespace hlod {
namespace {

size_t Append(std::string& file, std::string_view bytes, size_t alignment) {
  if (alignment > 1) file.resize((file.size() + alignment - 1) / alignment * alignment);
  file += bytes;
  return file.size() - bytes.size();
}

// The table of segments itself, the code with its constants, any shared memory, and the table
// again.
std::vector<Elf64_Phdr> Segments(const std::vector<Elf64_Shdr>& sections, Elf64_Off table_offset) {
  Elf64_Phdr code{.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_align = 8};
  Elf64_Phdr shared{.p_type = PT_LOAD, .p_flags = PF_R | PF_W, .p_align = 8};
  for (const Elf64_Shdr& section : sections) {
    if ((section.sh_flags & SHF_ALLOC) == 0) continue;
    if (section.sh_type == SHT_NOBITS) {
      shared.p_offset = section.sh_offset;
      shared.p_memsz = section.sh_size;
      continue;
    }
    if (code.p_offset == 0) code.p_offset = section.sh_offset;
    code.p_filesz = code.p_memsz = section.sh_offset + section.sh_size - code.p_offset;
  }
  std::vector<Elf64_Phdr> segments = {code, code, code};
  if (shared.p_offset != 0) segments.insert(segments.end() - 1, shared);
  for (Elf64_Phdr* table : {&segments.front(), &segments.back()}) {
    table->p_offset = table_offset;
    table->p_filesz = table->p_memsz = BytesOf(segments).size();
  }
  segments.front().p_type = PT_PHDR;
  return segments;
}

}  // namespace

std::string_view Slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

std::string_view NameAt(std::string_view table, Elf64_Word offset) {
  table = Slice(table, offset);
  return table.substr(0, table.find('\0'));
}

Elf64_Word AppendName(std::string& table, std::string_view name) {
  if (table.empty()) table.push_back('\0');
  if (name.empty()) return 0;
  table.append(name).push_back('\0');
  return table.size() - name.size() - 1;
}

ElfFile ElfFile::Read(std::string_view file) {
  ElfFile elf{.header = ValueAt<Elf64_Ehdr>(file, 0)};
  const std::string_view table =
      Slice(file, elf.header.e_shoff, elf.header.e_shnum * sizeof(Elf64_Shdr));
  const std::string_view names =
      Slice(file, ValueAt<Elf64_Shdr>(table, elf.header.e_shstrndx * sizeof(Elf64_Shdr)).sh_offset);
  // A few sections may share their bytes, but damage could make each as large as the file.
  int64_t room = 4 * std::ssize(file);
  for (const Elf64_Shdr& header : ArrayOf<Elf64_Shdr>(table)) {
    const std::string_view name = NameAt(names, header.sh_name);
    const std::string_view contents =
        Slice(file, header.sh_offset, header.sh_type == SHT_NOBITS ? 0 : header.sh_size);
    room -= std::ssize(name) + std::ssize(contents);
    if (room < 0) break;
    elf.sections.push_back({std::string(name), header, std::string(contents)});
  }
  return elf;
}

const ElfFile::Section& ElfFile::Find(std::string_view name) const {
  static const Section kMissing{};
  const auto section = std::ranges::find(sections, name, &Section::name);
  return section == sections.end() ? kMissing : *section;
}

std::string ElfFile::Write() && {
  std::string names;
  for (Section& section : sections) section.header.sh_name = AppendName(names, section.name);
  sections[header.e_shstrndx].contents = names;

  std::string file(sizeof header, '\0');
  std::vector<Elf64_Shdr> headers;
  for (const Section& section : sections) {
    Elf64_Shdr& placed = headers.emplace_back(section.header);
    if (placed.sh_type == SHT_NULL) continue;
    placed.sh_offset = Append(file, section.contents, placed.sh_addralign);
    if (placed.sh_type != SHT_NOBITS) placed.sh_size = section.contents.size();
  }
  header.e_shnum = headers.size();
  header.e_shoff = Append(file, BytesOf(headers), alignof(Elf64_Shdr));
  header.e_phoff = file.size();
  const std::vector<Elf64_Phdr> segments = Segments(headers, header.e_phoff);
  header.e_phnum = segments.size();
  file += BytesOf(segments);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

}  // namespace hlod
