// A connection's tasks: one reads, one writes, and one serves each request.
#include "daemon/server/connection.h"

#include "compiler/formats/common/limits.h"
#include "daemon/jobs/log.h"
#include "daemon/protocol/errors.h"

namespace hlod {
namespace {

// A connection is not read from while it is at one of these.
constexpr size_t kMaxOutstanding = 256;
constexpr int64_t kMaxRequestBytes = 256 << 20;
constexpr int64_t kMaxAnswerBytes = 16 << 20;

Task<StatusOr<Answer>> Expire(EventLoop& loop, double seconds) {
  co_await loop.Sleep(seconds);
  co_return DeadlineExceeded("the job did not finish within its deadline of {:g} s", seconds);
}

// A worker refuses a smaller module, by when the client's setup has been checked.
Status CheckModuleSize(int64_t limit, const Json& request) {
  const Json& index = Member(Member(Member(request, "params"), "module"), "attachment");
  const Json& sizes = Member(request, "attachments");
  if (!index.is_number_unsigned() || index.get<size_t>() >= sizes.size()) return OkStatus();
  const auto bytes = sizes[index.get<size_t>()].get<int64_t>();
  return bytes > std::max(limit, kLargeModuleBytes) ? formats::ModuleTooLarge(limit) : OkStatus();
}

}  // namespace

Connection::Unsent::Unsent(Json id, StatusOr<Answer> answer, bool raw, ByteBudget& budget)
    : id(std::move(id)),
      answer(std::move(answer)),
      raw(raw),
      bytes(this->answer.ok() ? this->answer->payload_bytes() : 0),
      charge(budget, bytes) {}

Connection::Connection(Shared& shared, Descriptor socket, uid_t user, bool is_owner)
    : shared_(shared),
      channel_(
          shared.loop, std::move(socket),
          {.packet = {.line_bytes = shared.settings.max_line_size,
                      .attachment_bytes = shared.settings.max_buffered_size,
                      .json_values = kMaxRequestValues,
                      .screen = std::bind_front(CheckModuleSize, shared.settings.max_module_size)},
           .stall_seconds = shared.settings.stall_timeout,
           .budget = &shared.budget}),
      caller_{.socket = channel_.socket(), .user = user, .is_owner = is_owner} {}

Task<> Connection::Run() {
  const Task<> parts[] = {WriteAnswers(), ReadRequests(), Forward(channel_.Hangup(), closed_)};
  co_await closed_;
}

void Connection::CloseIfFinished() {
  if ((input_ended_ || shared_.draining) && caller_.pending.empty() && outbox_.empty()) {
    closed_.Set();
  }
}

bool Connection::IsFull() const {
  const size_t outstanding = caller_.pending.size() + outbox_.size();
  return outstanding >= kMaxOutstanding || request_bytes_ >= kMaxRequestBytes ||
         answer_bytes_ >= kMaxAnswerBytes || (outstanding > 0 && shared_.budget.exceeded());
}

Task<> Connection::ReadRequests() {
  while (true) {
    while (IsFull()) co_await room_.Wait();
    StatusOr<std::optional<Packet>> packet = co_await channel_.Receive();
    if (packet.ok() && !packet->has_value()) break;
    ++shared_.service.traffic().requests;
    if (packet.ok()) {
      requests_.Add(Serve(**std::move(packet)));
      continue;
    }
    Reply(nullptr, packet.status(), /*raw=*/false);
    if (!Is(packet.status(), RpcCode::kParseError)) break;
  }
  input_ended_ = true;
  CloseIfFinished();
}

Task<> Connection::Serve(Packet packet) {
  const std::optional<Json> id = AnswerId(packet.json);
  const int64_t bytes = packet.wire_bytes;
  const Charge charge(shared_.budget, bytes);
  request_bytes_ += bytes;
  // `cancel` may set the outcome before the work does.
  const Promise<StatusOr<Answer>> outcome;
  const bool cancellable = id && TextOf(packet.json, "method") != "cancel";
  const auto entry =
      caller_.pending.insert(caller_.pending.end(), {cancellable ? *id : Json(), outcome});

  bool raw = false;
  Task<> work = Forward(Work(std::move(packet), raw), outcome);
  StatusOr<Answer> answer = co_await outcome;
  work = {};

  caller_.pending.erase(entry);
  request_bytes_ -= bytes;
  if (id) Reply(*id, std::move(answer), raw);
  room_.Notify();
  CloseIfFinished();
}

Task<StatusOr<Answer>> Connection::Work(Packet packet, bool& raw) {
  if (shared_.draining) co_return Busy("the daemon is stopping");
  const int64_t bytes = packet.wire_bytes;
  auto decode = [packet = std::move(packet)]() mutable { return DecodeRequest(std::move(packet)); };
  CO_ASSIGN_OR_RETURN(Request request, co_await shared_.loop.Compute(bytes, std::move(decode)));
  raw = request.raw;
  const double deadline = request.deadline.value_or(shared_.settings.deadline);
  Task<StatusOr<Answer>> job = shared_.service.Handle(std::move(request), caller_);
  if (job.running()) job = Race(std::move(job), Expire(shared_.loop, deadline));
  co_return co_await job;
}

void Connection::Reply(Json id, StatusOr<Answer> answer, bool raw) {
  // Asking by digest first is no failure.
  if (!answer.ok() && !absl::IsNotFound(answer.status())) {
    ++shared_.service.traffic().errors;
    (absl::IsInternal(answer.status()) ? LogError : LogDebug)("{}: {}", ErrorName(answer.status()),
                                                              Message(answer.status()));
  }
  answer_bytes_ +=
      outbox_.emplace_back(std::move(id), std::move(answer), raw, shared_.budget).bytes;
  answer_ready_.Notify();
}

// Answers are encoded only when their turn comes, since base64 makes a copy.
Task<> Connection::WriteAnswers() {
  while (true) {
    while (outbox_.empty()) co_await answer_ready_.Wait();
    Unsent& next = outbox_.front();
    auto encode = [id = std::move(next.id), answer = std::move(next.answer),
                   raw = next.raw]() mutable { return EncodeAnswer(id, std::move(answer), raw); };
    Outgoing outgoing = co_await shared_.loop.Compute(next.raw ? 0 : next.bytes, std::move(encode));
    if (!co_await channel_.Send(std::move(outgoing))) break;
    answer_bytes_ -= next.bytes;
    outbox_.pop_front();
    room_.Notify();
    CloseIfFinished();
  }
  closed_.Set();
}

}  // namespace hlod
