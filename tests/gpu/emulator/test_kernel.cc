// Wraps lines of PTX in a kernel, and launches it on the emulator.
#include "tests/gpu/emulator/test_kernel.h"

namespace hlod {

std::string PtxOf(const TestKernel& kernel) {
  return ".version 8.8 .target sm_100 .address_size 64\n" + kernel.declarations +
         ".visible .entry k(.param .u64 input, .param .u64 .ptr .global .align 16 output) {"
         ".reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>; .reg .b64 %rd<16>;"
         ".reg .b32 %t, %b, %i, %tile, %my_tile; .reg .b64 %in, %out, %my_in, %my_out;"
         ".shared .align 16 .b8 tile[4096];"
         "ld.param.u64 %in, [input]; ld.param.u64 %out, [output];"
         "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %i, %ntid.x;"
         "mad.lo.u32 %i, %b, %i, %t;"
         "mad.wide.u32 %my_in, %i, 4, %in; mad.wide.u32 %my_out, %i, 4, %out;"
         "mov.u32 %tile, tile; mad.lo.u32 %my_tile, %t, 4, %tile;" +
         kernel.body + "\n}\n";
}

StatusOr<Words> RunKernel(const TestKernel& kernel) {
  const std::unique_ptr<Device> device = CreateEmulator(kernel.options);
  launch::Kernel description;
  description.set_name("k");
  description.set_blocks(kernel.blocks);
  description.set_threads(kernel.threads);
  description.set_dynamic_shared_bytes(kernel.dynamic_shared_bytes);
  ASSIGN_OR_RETURN(const auto operation, device->LoadKernel(description, 100, PtxOf(kernel), ""));

  ASSIGN_OR_RETURN(const DeviceSpan input, device->Allocate(4 * kernel.input.size()));
  RETURN_IF_ERROR(device->CopyToDevice(
      input, {reinterpret_cast<const char*>(kernel.input.data()), input.bytes}));
  DeviceSpan output = input;
  if (!kernel.in_place) {
    ASSIGN_OR_RETURN(
        output, device->Allocate(kernel.output_bytes != 0 ? kernel.output_bytes
                                                          : 4 * kernel.blocks * kernel.threads));
    if (kernel.clear_output) RETURN_IF_ERROR(device->Fill(output, 0));
  }
  RETURN_IF_ERROR(operation->Launch({&input, 1}, {&output, 1}));
  Words words((output.bytes + 3) / 4);
  RETURN_IF_ERROR(
      device->CopyToHost({reinterpret_cast<char*>(words.data()), output.bytes}, output));
  return words;
}

Words MakeWords(int count, const std::function<uint32_t(uint32_t)>& word) {
  Words words;
  for (int i = 0; i < count; ++i) words.push_back(word(i));
  return words;
}

Words Iota(int count) {
  return MakeWords(count, [](uint32_t i) { return i; });
}

}  // namespace hlod
