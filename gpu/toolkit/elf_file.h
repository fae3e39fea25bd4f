// A cubin's container, taken apart so that sections can be read, changed and dropped.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <elf.h>

namespace hlod {

template <typename T>
std::vector<T> ArrayOf(std::string_view bytes) {
  std::vector<T> array(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(array.data()), array.size() * sizeof(T));
  return array;
}

template <typename T>
std::string_view BytesOf(const std::vector<T>& array) {
  return {reinterpret_cast<const char*>(array.data()), array.size() * sizeof(T)};
}

// As much of it as lies within `bytes`.
std::string_view Slice(std::string_view bytes, uint64_t offset, uint64_t size = UINT64_MAX);

// Zeros stand for whatever lies outside `bytes`.
template <typename T>
T ValueAt(std::string_view bytes, uint64_t offset) {
  T value{};
  Slice(bytes, offset).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view NameAt(std::string_view table, Elf64_Word offset);
// Gives the name's offset.
Elf64_Word AppendName(std::string& table, std::string_view name);

struct ElfFile {
  struct Section {
    std::string name;
    Elf64_Shdr header;
    std::string contents;
  };

  // Takes any bytes. What a damaged file places outside itself is left out.
  static ElfFile Read(std::string_view file);
  // One that is missing is empty.
  const Section& Find(std::string_view name) const;
  // Closes the gaps that dropped sections have left. A segment shrinks to those that remain of it.
  std::string Write() &&;

  Elf64_Ehdr header;
  std::vector<Section> sections;
  std::vector<Elf64_Phdr> segments;
};

}  // namespace hlod
