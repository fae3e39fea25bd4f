// The words that C++, its libraries and the generated class have already taken.
#include "clients/hloc/class_names.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "support/shared_library.h"

namespace hlod {
namespace {

// Each list has a space before and after every word.
constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq ";
// Of the compiler's and the standard library's macros, those that look like names.
constexpr std::string_view kMacros =
    " BUFSIZ EOF HLOD_API_VERSION INFINITY NAN NULL alloca assert errno linux offsetof unix ";
constexpr std::string_view kMembers = " RunInto artifact device_ program program_ scratch_ ";
constexpr std::string_view kGlobalTypes =
    " FILE hlod_array hlod_buffer hlod_code hlod_device hlod_error hlod_program timespec tm ";
constexpr std::string_view kRuntimeNames =
    " Array BF16 Device Error F16 Memory Program ThrowIfError View v1 ";

bool IsIn(std::string_view list, const std::string& word) {
  return list.find(" " + word + " ") != std::string_view::npos;
}

bool IsIdentifier(const std::string& word) {
  return !word.empty() && !absl::ascii_isdigit(word[0]) && std::ranges::all_of(word, [](char each) {
    return absl::ascii_isalnum(each) || each == '_';
  });
}

bool IsReserved(const std::string& word) {
  return word == "std" || IsIn(kMacros, word) ||
         (word.starts_with('_') && (word[1] == '_' || absl::ascii_isupper(word[1])));
}

// Arg0, Out12 and so on are the types of its arrays.
bool IsMember(const std::string& word) {
  const bool is_numbered = word.size() > 3 && word.find_last_not_of("0123456789") == 2;
  return IsIn(kMembers, word) ||
         (is_numbered && (word.starts_with("Arg") || word.starts_with("Out")));
}

// A class may share its name with a function of the C library, but a namespace may not.
bool IsTakenGlobally(std::span<const std::string> name) {
  const std::string& first = name.front();
  if (first == "hlod") return name.size() == 1 || IsIn(kRuntimeNames, name[1]);
  return IsIn(kGlobalTypes, first) || first.ends_with("_t") ||
         (name.size() > 1 && (first == "main" || SharedLibrary().Find(first) != nullptr));
}

}  // namespace

Status CheckClassName(std::span<const std::string> name) {
  for (const std::string& word : name) {
    if (!IsIdentifier(word)) return InvalidArgument("`{}` is no identifier", word);
    if (IsIn(kKeywords, word)) return InvalidArgument("`{}` is a keyword", word);
    if (IsReserved(word)) return InvalidArgument("C++ reserves `{}`", word);
  }
  if (IsMember(name.back())) return InvalidArgument("it has a member `{}`", name.back());
  if (IsTakenGlobally(name)) return InvalidArgument("the headers that it includes use that name");
  return OkStatus();
}

}  // namespace hlod
