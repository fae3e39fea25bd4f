// Gives the layouts of buffers and executables as text.
#include "clients/pjrt/layouts.h"

#include "clients/pjrt/buffer.h"
#include "clients/pjrt/entry.h"
#include "clients/pjrt/executable.h"

PJRT_Layouts_MemoryLayout::PJRT_Layouts_MemoryLayout(const hlod::Shape& shape)
    : text(fmt::format("{{{}}}", hlod::Join(shape.minor_to_major()))) {}

namespace hlod::pjrt {

void DefineLayouts(PJRT_Api& api) {
  auto& layouts = AddExtension<PJRT_Layouts_Extension>(api, PJRT_Extension_Type_Layouts);
  Define(layouts.PJRT_Layouts_MemoryLayout_Destroy, [](auto& args) { delete args.layout; });
  Define(layouts.PJRT_Layouts_MemoryLayout_Serialize, [](auto& args) {
    HandOver(args.layout->text, args.serialized_bytes, args.serialized_bytes_size,
             args.serialized_layout, args.serialized_layout_deleter);
  });
  Define(layouts.PJRT_Layouts_PJRT_Client_GetDefaultLayout, [](auto& args) {
    args.layout =
        new PJRT_Layouts_MemoryLayout(Shape{.dims = {args.dims, args.dims + args.num_dims}});
  });
  Define(layouts.PJRT_Layouts_PJRT_Topology_GetDefaultLayout, [](auto& args) {
    args.layout =
        new PJRT_Layouts_MemoryLayout(Shape{.dims = {args.dims, args.dims + args.num_dims}});
  });
  Define(layouts.PJRT_Layouts_PJRT_Buffer_MemoryLayout,
         [](auto& args) { args.layout = new PJRT_Layouts_MemoryLayout(args.buffer->shape()); });
  Define(layouts.PJRT_Layouts_PJRT_Executable_GetParameterLayouts, [](auto& args) {
    Expose(args.executable->parameters.layouts, args.layouts, args.num_parameters);
  });
  Define(layouts.PJRT_Layouts_PJRT_Executable_GetOutputLayouts, [](auto& args) {
    Expose(args.executable->results.layouts, args.layouts, args.num_outputs);
  });
}

}  // namespace hlod::pjrt
