// Answers for an event from its moment.
#include "clients/pjrt/event.h"

#include "clients/pjrt/entry.h"

namespace hlod::pjrt {
namespace {

Status Await(const PJRT_Event& event) {
  return event.failure.ok() ? event.moment.Await() : event.failure;
}

void OnReady(const PJRT_Event_OnReady_Args& args) {
  const PJRT_Event& event = *args.event;
  if (!event.failure.ok()) return args.callback(NewError(event.failure), args.user_arg);
  // The callback may destroy the event.
  event.watcher.After(Moment(event.moment),
                      [callback = args.callback, argument = args.user_arg](const Status& outcome) {
                        callback(NewError(outcome), argument);
                      });
}

}  // namespace

void DefineEvents(PJRT_Api& api) {
  Define(api.PJRT_Event_Destroy, [](auto& args) { delete args.event; });
  Define(api.PJRT_Event_IsReady,
         [](auto& args) { args.is_ready = args.event->moment.HasPassed(); });
  Define(api.PJRT_Event_Error, [](auto& args) { return Await(*args.event); });
  Define(api.PJRT_Event_Await, [](auto& args) { return Await(*args.event); });
  Define(api.PJRT_Event_OnReady, [](auto& args) { OnReady(args); });
}

}  // namespace hlod::pjrt
