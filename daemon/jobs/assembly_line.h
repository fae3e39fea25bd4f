// Turns the PTX of the kernels that one job generates into cubins, and stores them. It waits for
// all of them, since a worker assembles a batch in much less time than its kernels one by one.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "daemon/jobs/context.h"
#include "daemon/jobs/keys.h"
#include "daemon/scheduler/shared_work.h"

namespace hlod {

struct BuiltKernel {
  Bytes ptx;
  Bytes cubin;
  Bytes portable_ptx;      // Usually empty, and never assembled.
  bool generated = false;  // By this job.
  double ptx_ms = 0;
  double cubin_ms = 0;
};

// From the body of a kernel's record.
StatusOr<BuiltKernel> UnpackKernel(const Bytes& code);

// Other jobs may wait for its kernels, so it lives as long as any of them is wanted.
class AssemblyLine {
 public:
  // Stands for a kernel that may yet come. The line starts when the last ticket is gone.
  class Ticket {
   public:
    explicit Ticket(std::shared_ptr<AssemblyLine> line);
    Ticket(Ticket&&) = default;
    Ticket& operator=(Ticket&&) = delete;
    ~Ticket();

    const std::shared_ptr<AssemblyLine>& line() const { return line_; }

   private:
    std::shared_ptr<AssemblyLine> line_;
  };

  struct Order {
    Ticket ticket;
    Digest key;
    Bytes description;
    int64_t place = 0;  // The lowest is generated first.
  };

  AssemblyLine(JobContext& context, Recipe recipe, int64_t job)
      : context_(context), recipe_(std::move(recipe)), job_(job) {}

  // Generates the kernel on the workers. Unless the job is seeded, it is then stored under its key.
  static Task<StatusOr<BuiltKernel>> Generate(Order order, const Urgency& urgency);

 private:
  struct Item {
    Digest key;
    BuiltKernel kernel;
    Promise<size_t> batch;
  };

  void Start();
  Task<Status> AssembleBatch(size_t batch, const Urgency& urgency);
  Task<StatusOr<Packet>> RunOnWorker(std::string_view task, std::vector<Bytes> inputs,
                                     int64_t place, const Urgency& urgency);

  JobContext& context_;
  Recipe recipe_;
  int64_t job_;
  int64_t tickets_ = 0;
  Urgency urgency_;  // Whoever waits for one of its kernels waits for the PTX of all.
  std::vector<Item> items_;
  std::vector<std::vector<size_t>> batches_;  // Places in items_.
  SharedWork<Status> running_;                // By the key of a batch's first kernel.
};

}  // namespace hlod
