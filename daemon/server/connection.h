// One client: reads its requests, has them carried out side by side, and writes the answers as they
// come. It stops reading while the client has much outstanding, so that one that floods the daemon
// or never reads holds a bounded amount of memory.
#pragma once

#include <cstdint>
#include <list>

#include "config/settings/settings.h"
#include "daemon/async/channel.h"
#include "daemon/server/service.h"

namespace hlod {

class Connection {
 public:
  struct Shared {
    EventLoop& loop;
    const Settings& settings;
    Service& service;
    ByteBudget budget;
    bool draining = false;  // New requests are refused, and a connection closes once it is idle.
  };

  Connection(Shared& shared, Descriptor socket, uid_t user, bool is_owner);

  // Ends when the client has every answer that it can still receive. Destroying the connection
  // cancels the rest.
  Task<> Run();
  void CloseIfFinished();

 private:
  struct Unsent {
    Unsent(Json id, StatusOr<Answer> answer, bool raw, ByteBudget& budget);

    Json id;
    StatusOr<Answer> answer;
    bool raw;
    int64_t bytes;
    Charge charge;
  };

  Task<> ReadRequests();
  Task<> Serve(Packet packet);
  Task<StatusOr<Answer>> Work(Packet packet, bool& raw);
  void Reply(Json id, StatusOr<Answer> answer, bool raw);
  Task<> WriteAnswers();
  bool IsFull() const;

  Shared& shared_;
  Channel channel_;
  Caller caller_;
  std::list<Unsent> outbox_;
  int64_t request_bytes_ = 0;
  int64_t answer_bytes_ = 0;
  bool input_ended_ = false;
  Condition answer_ready_;
  Condition room_;
  Promise<> closed_;
  TaskSet requests_;
};

}  // namespace hlod
