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

// The one segment that takes no room in the file is that of shared memory.
bool Holds(const Elf64_Phdr& segment, const Elf64_Shdr& section) {
  if ((section.sh_flags & SHF_ALLOC) == 0) return false;
  if (section.sh_type == SHT_NOBITS) return segment.p_filesz == 0;
  return section.sh_offset >= segment.p_offset &&
         section.sh_offset < segment.p_offset + segment.p_filesz;
}

// For sections that have moved from where `old` has them to `placed`.
std::vector<Elf64_Phdr> MovedSegments(const ElfFile& old, const std::vector<Elf64_Shdr>& placed,
                                      Elf64_Off table_offset) {
  std::vector<Elf64_Phdr> segments;
  for (const Elf64_Phdr& before : old.segments) {
    Elf64_Phdr segment = before;
    segment.p_offset =
        before.p_offset == old.header.e_phoff && before.p_filesz > 0 ? table_offset : 0;
    for (size_t i = 0; i < placed.size(); ++i) {
      if (!Holds(before, old.sections[i].header)) continue;
      if (segment.p_offset == 0) segment.p_offset = placed[i].sh_offset;
      segment.p_memsz = placed[i].sh_offset + placed[i].sh_size - segment.p_offset;
    }
    if (segment.p_filesz > 0) segment.p_filesz = segment.p_memsz;
    if (segment.p_offset != 0) segments.push_back(segment);
  }
  for (Elf64_Phdr& segment : segments) {
    if (segment.p_offset == table_offset && segment.p_filesz > 0) {
      segment.p_filesz = segment.p_memsz = BytesOf(segments).size();
    }
  }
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
  elf.segments =
      ArrayOf<Elf64_Phdr>(Slice(file, elf.header.e_phoff, elf.header.e_phnum * sizeof(Elf64_Phdr)));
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
  // Some releases leave room after the last name.
  std::string& old_names = sections[header.e_shstrndx].contents;
  old_names = names.append(Slice(old_names, old_names.find_last_not_of('\0') + 2));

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
  segments = MovedSegments(*this, headers, file.size());
  header.e_phoff = file.size();
  header.e_phnum = segments.size();
  file += BytesOf(segments);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

}  // namespace hlod
