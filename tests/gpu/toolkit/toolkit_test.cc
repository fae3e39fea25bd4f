// The assembler is found, and a kernel's cubin does not depend on its company.
#include "gpu/toolkit/toolkit.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include <absl/strings/escaping.h>
#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "gpu/artifact/cubin.h"
#include "gpu/toolkit/assembler_faults.h"
#include "gpu/toolkit/elf_file.h"
#include "gpu/toolkit/joined_module.h"
#include "gpu/toolkit/separate_cubin.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "tests/util/assembly.h"
#include "tests/util/cubin_judge.h"
#include "tests/util/temporary_folder.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::MatchesRegex;
using Strings = std::vector<std::string>;

// Division calls a helper function, which has its own lines in the assembler's report.
constexpr std::string_view kPtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry divide(.param .u64 data) {
  .reg .b64 %p;
  .reg .f32 %x, %y;
  .shared .align 4 .b8 tile[512];
  ld.param.u64 %p, [data];
  ld.global.v2.f32 {%x, %y}, [%p];
  st.shared.f32 [tile], %y;
  bar.sync 0;
  ld.shared.f32 %y, [tile+4];
  div.rn.f32 %x, %x, %y;
  st.global.f32 [%p], %x;
  ret;
}
)";

// Keeps 64 values alive in a kernel that may have 24 registers.
std::string SpillingPtx() {
  std::string loads;
  std::string stores;
  for (int i = 0; i < 64; ++i) {
    loads += fmt::format("ld.volatile.global.f32 %x{}, [%p+{}];\n", i, 4 * i);
    stores += fmt::format("st.volatile.global.f32 [%p+{}], %x{};\n", 4 * i, 63 - i);
  }
  return ".version 8.0\n.target sm_75\n.address_size 64\n"
         ".visible .entry spill(.param .u64 data) .maxnreg 24 {\n"
         ".reg .b64 %p;\n.reg .f32 %x<64>;\nld.param.u64 %p, [data];\n" +
         loads + stores + "ret;\n}\n";
}

// Laid out as LLVM prints it. The body turns %x and %n into new values.
std::string KernelPtx(std::string_view name, std::string_view body, std::string_view before = "") {
  return fmt::format(
      ".version 8.0\n.target sm_75\n.address_size 64\n// A comment.\n{}\n"
      ".visible .entry {}(.param .u64 data)\n{{\n"
      " .reg .b64 %p, %n, %m;\n .reg .b32 %x, %y;\n .reg .pred %q;\n ld.param.u64 %p, [data];\n"
      " mov.u32 %x, %tid.x;\n mad.wide.u32 %p, %x, 32, %p;\n"
      " ld.global.v2.b32 {{%x, %y}}, [%p];\n ld.global.v2.b64 {{%n, %m}}, [%p+16];\n {}\n"
      " st.global.b32 [%p], %x;\n st.global.b64 [%p+8], %n;\n ret;\n}}\n",
      before, name, body);
}

// Kernels that share, or do not share, the assembler's helper functions and constants.
Strings Neighbours() {
  return {
      KernelPtx("plain", "add.f32 %x, %x, %y;"),
      KernelPtx("divide_root", "div.rn.f32 %x, %x, %y; sqrt.rn.f32 %x, %x;"),
      KernelPtx("tiles",
                ".shared .align 4 .b8 a[512]; .shared .align 4 .b8 b[512];"
                "st.shared.b32 [a], %x; st.shared.b32 [b], %y; bar.sync 0;"
                "ld.shared.b32 %x, [a+4]; ld.shared.b64 %n, [b+8];"),
      KernelPtx("divide", "div.rn.f32 %x, %x, %y;"),
      KernelPtx("root", "sqrt.rn.f32 %x, %x;"),
      KernelPtx("root_divide", "sqrt.rn.f32 %x, %x; div.rn.f32 %x, %x, %y;"),
      KernelPtx("table", "ld.global.b32 %x, [primes];", ".global .b32 primes[2] = {2, 3};"),
      KernelPtx("wide", "rem.u64 %n, %n, %m; sqrt.rn.f32 %x, %x;"),
      KernelPtx("doubles", "mul.f64 %n, %n, 0d3FF123456789ABCD; div.rn.f64 %n, %n, %m;"),
      KernelPtx("dynamic", "ld.shared.b32 %x, [all];", ".extern .shared .align 4 .b8 all[];"),
      KernelPtx("shuffle",
                "setp.eq.u32 %q, %y, 0; @%q bra END;"
                "shfl.sync.bfly.b32 %x, %x, 1, 31, %y; END: div.rn.f32 %x, %x, %y;"),
      KernelPtx("power", "ex2.approx.f32 %x, %x;"),
      KernelPtx("plain", "sub.f32 %x, %x, %y;"),
  };
}

constexpr Target kOneOfEachLayout[] = {{.sm = 80}, {.sm = 90}, {.sm = 100}, {.sm = 120}};

StatusOr<std::unique_ptr<Toolkit>> FindOnlyIn(const fs::path& place) {
  const char* variable = std::getenv("HLOD_CUDA_DIR");
  const std::string before = variable != nullptr ? variable : "";
  setenv("HLOD_CUDA_DIR", place.c_str(), 1);
  auto toolkit = Toolkit::Find();
  setenv("HLOD_CUDA_DIR", before.c_str(), 1);
  return toolkit;
}

void ExpectAssembles(const Toolkit& toolkit, const Target& target) {
  const StatusOr<Assembly> assembly = AssembleAndReport(toolkit, kPtx, target);
  ASSERT_EQ(assembly.status(), OkStatus());
  Elf64_Ehdr header{};
  ASSERT_GT(assembly->cubin.size(), sizeof header);
  std::memcpy(&header, assembly->cubin.data(), sizeof header);
  EXPECT_EQ(header.e_machine, EM_CUDA);
  EXPECT_EQ(header.e_type, ET_EXEC) << "the driver loads no relocatable cubin";
  EXPECT_EQ(JudgeCubin(assembly->cubin), OkStatus());
  EXPECT_EQ(toolkit.Assemble({&kPtx, 1}, target).value_or(Strings()), Strings{assembly->cubin});

  ASSERT_EQ(assembly->kernels.size(), 1);
  const KernelResources& kernel = assembly->kernels[0];
  EXPECT_EQ(kernel.name, "divide");
  EXPECT_GT(kernel.registers, 0);
  EXPECT_EQ(kernel.spill_bytes, 0);
  EXPECT_EQ(kernel.shared_bytes, 512);
}

void ExpectQuotesErrors(const Toolkit& toolkit) {
  const Status status =
      AssembleAndReport(toolkit, ".version 8.0\n.target sm_75\nnonsense", {}).status();
  EXPECT_EQ(status.code(), StatusCode::kInternal);
  EXPECT_THAT(Message(status), HasSubstr("failed to assemble for sm_80: "));
  EXPECT_THAT(Message(status), HasSubstr("near 'nonsense'"));
}

class ToolkitTest : public testing::Test {
 protected:
  void SetUp() override {
    auto found = Toolkit::Find();
    ASSERT_EQ(found.status(), OkStatus());
    toolkit_ = *std::move(found);
  }

  void AddLibdevice() {
    fs::create_directories(folder_.path() / "nvvm/libdevice");
    ASSERT_EQ(WriteFile(folder_.path() / "nvvm/libdevice/libdevice.10.bc", "BC"), OkStatus());
  }

  std::unique_ptr<Toolkit> toolkit_;
  TemporaryFolder folder_;
};

TEST_F(ToolkitTest, FindsBitcodeAndAVersion) {
  EXPECT_EQ(toolkit_->libdevice().substr(0, 4), "BC\xC0\xDE");
  EXPECT_THAT(toolkit_->assembler_version(), MatchesRegex("(nvJitLink|ptxas) [0-9]+\\.[0-9.]+"));
}

TEST_F(ToolkitTest, AssemblesTheSameBytesEachTimeForEveryTarget) {
  for (const Target& target : KnownTargets()) {
    SCOPED_TRACE(target.name());
    ExpectAssembles(*toolkit_, target);
  }
}

TEST_F(ToolkitTest, ACubinDoesNotDependOnWhatIsAssembledWithIt) {
  const Strings modules = Neighbours();
  for (const Target& target : kOneOfEachLayout) {
    std::vector<std::string_view> batch(modules.begin(), modules.end());
    const Strings forwards = toolkit_->Assemble(batch, target).value();
    std::ranges::reverse(batch);
    const Strings backwards = toolkit_->Assemble(batch, target).value();
    for (size_t i = 0; i < modules.size(); ++i) {
      const Assembly alone = AssembleAndReport(*toolkit_, modules[i], target).value();
      SCOPED_TRACE(alone.kernels.at(0).name + " for " + target.name());
      EXPECT_TRUE(forwards.at(i) == alone.cubin);
      EXPECT_TRUE(backwards.at(modules.size() - 1 - i) == alone.cubin);
    }
  }
}

// There the assembler's own link from a function's frame to its common entry may miss that entry.
void IgnoreFrameLinksOfSm90(ElfFile& file) {
  if ((file.header.e_flags >> 8 & 0xFF) != 90) return;
  const auto frames = std::ranges::find(file.sections, ".debug_frame", &ElfFile::Section::name);
  for (const Elf64_Rela& address : ArrayOf<Elf64_Rela>(file.Find(".rela.debug_frame").contents)) {
    frames->contents.replace(address.r_offset - 8, 8, 8, '\0');
  }
}

// All of a cubin, but for where its sections and names lie in the file.
Strings Describe(std::string_view cubin) {
  ElfFile file = ElfFile::Read(cubin);
  IgnoreFrameLinksOfSm90(file);
  const auto name_at = [&](Elf64_Word offset) {
    return NameAt(file.Find(".strtab").contents, offset);
  };
  Strings lines = {
      fmt::format("flags {}, names in {}", file.header.e_flags, file.header.e_shstrndx)};
  for (const auto& [name, header, contents] : file.sections) {
    std::string& line = lines.emplace_back(
        fmt::format("{} {} {} {} {} {} {}: ", name, header.sh_type, header.sh_flags, header.sh_link,
                    header.sh_info, header.sh_addralign, header.sh_entsize));
    if (name.ends_with(".symtab")) {
      for (const Elf64_Sym& each : ArrayOf<Elf64_Sym>(contents)) {
        line += fmt::format("{} {} {} {} {} {}; ", name_at(each.st_name), each.st_info,
                            each.st_other, each.st_shndx, each.st_value, each.st_size);
      }
    } else if (name == ".nv.prototype") {
      const std::vector<Elf64_Word> words = ArrayOf<Elf64_Word>(contents);
      for (size_t i = 0; i + 1 < words.size(); i += 2) {
        line += fmt::format("{} {}; ", words[i], name_at(words[i + 1]));
      }
    } else if (header.sh_type != SHT_STRTAB) {
      line += fmt::format("{} bytes {}", header.sh_size, absl::BytesToHexString(contents));
    }
  }
  for (const Elf64_Phdr& segment : file.segments) {
    std::string& line =
        lines.emplace_back(fmt::format("segment {} {}:", segment.p_type, segment.p_flags));
    if (segment.p_filesz == 0 || segment.p_offset == file.header.e_phoff) {
      line += fmt::format(" {} bytes", segment.p_memsz);
    }
    for (const auto& [name, header, contents] : file.sections) {
      if (contents.empty() || header.sh_offset < segment.p_offset) continue;
      if (header.sh_offset + header.sh_size <= segment.p_offset + segment.p_filesz)
        line += " " + name;
    }
  }
  return lines;
}

std::string AssembleWhole(const Toolkit& toolkit, const std::string& ptx, const Target& target) {
  const std::string unjoinable = ptx + "/* Not as LLVM ends a module. */\n";
  EXPECT_FALSE(AsLoneKernel(unjoinable));
  return AssembleAndReport(toolkit, unjoinable, target).value().cubin;
}

TEST_F(ToolkitTest, ASeparatedKernelIsWhatTheAssemblerGivesItsOwnModule) {
  const Strings modules = Neighbours();
  const std::vector<std::string_view> batch(modules.begin(), modules.end());
  for (const Target& target : kOneOfEachLayout) {
    const Strings separated = toolkit_->Assemble(batch, target).value();
    for (size_t i = 0; i < modules.size(); ++i) {
      EXPECT_THAT(Describe(separated.at(i)),
                  testing::ElementsAreArray(Describe(AssembleWhole(*toolkit_, modules[i], target))))
          << "kernel " << i << " for " << target.name();
    }
  }
}

TEST_F(ToolkitTest, CutsOutOfBothFormsOfACubin) {
  if (!toolkit_->assembler_version().starts_with("nvJitLink"))
    GTEST_SKIP() << "ptxas joins nothing";
  const Strings modules = Neighbours();
  JoinedModule joined;
  for (const size_t i : {0, 2, 3}) joined.Add(*AsLoneKernel(modules[i]), i);
  for (const Target& target : {Target{.sm = 90}, Target{.sm = 120}}) {
    const ElfFile all = ElfFile::Read(AssembleWhole(*toolkit_, joined.ptx(), target));
    EXPECT_TRUE(AsksTheLeast(all, target));
    for (const auto& [name, i] : joined.kernels()) {
      EXPECT_EQ(Describe(SeparateCubin(all, name).value_or("")),
                Describe(AssembleWhole(*toolkit_, modules[i], target)));
    }
  }
}

TEST_F(ToolkitTest, AKernelDoesNotInheritWhatItsNeighbourAsksOfTheGpu) {
  Strings modules = {KernelPtx("plain", ""),
                     KernelPtx("narrow",
                               ".reg .b16 %h; cvt.rn.satfinite.e4m3x2.f32 %h, %x, %y;"
                               "cvt.u32.u16 %x, %h;")};
  for (std::string& ptx : modules) ptx.replace(ptx.find("sm_75"), 5, "sm_90");
  const Target target{.sm = 90};
  EXPECT_FALSE(AsksTheLeast(ElfFile::Read(AssembleWhole(*toolkit_, modules[1], target)), target));
  const std::vector<std::string_view> batch(modules.begin(), modules.end());
  EXPECT_EQ(Describe(toolkit_->Assemble(batch, target).value().at(0)),
            Describe(AssembleWhole(*toolkit_, modules[0], target)));
}

TEST_F(ToolkitTest, NvidiasReaderAcceptsEveryCubin) {
  const Strings modules = Neighbours();
  const std::vector<std::string_view> batch(modules.begin(), modules.end());
  for (const Target& target : KnownTargets()) {
    const Strings cubins = toolkit_->Assemble(batch, target).value();
    for (const std::string& cubin : cubins) {
      EXPECT_EQ(JudgeCubin(cubin), OkStatus()) << target.name();
    }
  }
}

TEST_F(ToolkitTest, NvidiasReaderRefusesAHeaderThatNamesTheWrongSection) {
  for (const auto& [sm, complaint] : {std::pair{80, "toolkit=0.0"}, {90, "Invalid ELF"}}) {
    std::string cubin = AssembleAndReport(*toolkit_, Neighbours().at(0), {.sm = sm}).value().cubin;
    ++cubin[offsetof(Elf64_Ehdr, e_flags) + 3];
    EXPECT_THAT(Message(JudgeCubin(cubin)), HasSubstr(complaint));
  }
}

TEST_F(ToolkitTest, ReportsSpills) {
  const StatusOr<Assembly> assembly = AssembleAndReport(*toolkit_, SpillingPtx(), {});
  ASSERT_EQ(assembly.status(), OkStatus());
  ASSERT_EQ(assembly->kernels.size(), 1);
  EXPECT_EQ(assembly->kernels[0].registers, 24);
  EXPECT_GE(assembly->kernels[0].spill_bytes, 4 * (64 - 24));
  EXPECT_GE(assembly->kernels[0].stack_bytes, 4 * (64 - 24));
}

void ExpectCubinAgreesWithReport(const Assembly& assembly, const Target& target) {
  const KernelResources& reported = assembly.kernels.at(0);
  SCOPED_TRACE(reported.name + " for " + target.name());
  const KernelUsage usage = ReadKernelUsage(assembly.cubin, reported.name).value_or(KernelUsage());
  EXPECT_EQ(usage.registers, reported.registers);
  EXPECT_EQ(usage.stack_bytes, reported.stack_bytes);
  const int64_t reserved = target.sm >= 90 && usage.shared_bytes > 0 ? 1024 : 0;
  EXPECT_EQ(usage.shared_bytes, reported.shared_bytes + reserved);
}

TEST_F(ToolkitTest, ACubinTellsWhatTheAssemblerReports) {
  for (const Target& target : KnownTargets()) {
    for (const std::string& ptx : {std::string(kPtx), SpillingPtx(), Neighbours().at(2)}) {
      ExpectCubinAgreesWithReport(AssembleAndReport(*toolkit_, ptx, target).value(), target);
    }
  }
}

TEST_F(ToolkitTest, ADamagedCubinIsReadWithinItsBounds) {
  const std::string cubin = AssembleAndReport(*toolkit_, kPtx, {}).value().cubin;
  EXPECT_EQ(ReadKernelUsage(cubin, "divid"), std::nullopt);
  EXPECT_EQ(ReadKernelUsage(cubin.substr(0, sizeof(Elf64_Ehdr)), "divide"), std::nullopt);
  size_t unaffected = 0;
  for (size_t i = 0; i < cubin.size(); ++i) {
    std::string damaged = cubin;
    damaged[i] = static_cast<char>(~damaged[i]);
    unaffected += ReadKernelUsage(damaged, "divide") == ReadKernelUsage(cubin, "divide") ? 1 : 0;
  }
  EXPECT_GT(unaffected, cubin.size() / 2);
  EXPECT_LT(unaffected, cubin.size());
}

TEST_F(ToolkitTest, QuotesTheAssemblersErrors) { ExpectQuotesErrors(*toolkit_); }

TEST_F(ToolkitTest, FallsBackOnPtxasAndOutlivesItsRemoval) {
  const fs::path ptxas = fs::path(toolkit_->location()) / "bin/ptxas";
  if (!fs::exists(ptxas)) GTEST_SKIP() << "this toolkit has no ptxas";
  AddLibdevice();
  fs::create_directories(folder_.path() / "bin");
  fs::create_symlink(ptxas, folder_.path() / "bin/ptxas");
  fs::create_directories(folder_.path() / "lib64");
  ASSERT_EQ(WriteFile(folder_.path() / "lib64/libnvJitLink.so.13", "broken"), OkStatus());

  const auto toolkit = FindOnlyIn(folder_.path());
  ASSERT_EQ(toolkit.status(), OkStatus());
  fs::remove(folder_.path() / "bin/ptxas");
  EXPECT_THAT((*toolkit)->assembler_version(), MatchesRegex("ptxas [0-9]+\\.[0-9]+\\.[0-9]+"));
  ExpectAssembles(**toolkit, {});
  ExpectQuotesErrors(**toolkit);
}

TEST(AssemblerFaultsTest, DivergenceIsMiscompiledFromSm100OnUntilTheFix) {
  const struct {
    std::string_view banner;
    bool is_affected;
  } kReleases[] = {{"12.8, V12.8.61", true},  {"13.0, V13.0.88", true},  {"13.1, V13.1.115", true},
                   {"13.2, V13.2.78", true},  {"13.2, V13.2.86", false}, {"13.3, V13.3.33", false},
                   {"13.10, V13.10.1", false}};
  for (const auto& [banner, is_affected] : kReleases) {
    const Release release =
        ReleaseIn(fmt::format("Cuda compilation tools, release {}", banner)).value_or(Release());
    for (const Target& target : KnownTargets()) {
      EXPECT_EQ(MiscompilesDivergence(release, target), is_affected && target.sm >= 100) << banner;
    }
  }
}

TEST_F(ToolkitTest, SaysWhatEachPlaceLacks) {
  const auto expect_lacks = [](const fs::path& place, std::string_view what) {
    const Status status = FindOnlyIn(place).status();
    EXPECT_EQ(status.code(), StatusCode::kUnavailable);
    EXPECT_EQ(Message(status), fmt::format("no CUDA Toolkit in {} ({})", place.string(), what));
    EXPECT_THAT(HintOf(status), HasSubstr("./dev build"));
  };
  expect_lacks(folder_.path() / "absent", "no such folder");
  expect_lacks(folder_.path(), "no libdevice.10.bc");
  AddLibdevice();
  expect_lacks(folder_.path(), "neither nvJitLink nor ptxas");
}

}  // namespace
}  // namespace hlod
