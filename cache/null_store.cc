// The store of a private daemon, which keeps counters and no records.
#include "cache/local_store.h"
#include "cache/tally.h"

namespace hlod {
namespace {

class NullStore final : public RecordStore {
 public:
  std::vector<std::optional<Record>> Lookup(std::span<const RecordId> ids, Fetch) override {
    return std::vector<std::optional<Record>>(ids.size());
  }
  Status Put(std::span<const Record>) override { return OkStatus(); }
  Status Remove(const RecordId&) override { return OkStatus(); }
  std::vector<RecordId> Recent(std::string_view, int) override { return {}; }
  StatusOr<std::vector<RecordId>> List(RecordKind, const std::optional<Digest>&, int) override {
    return std::vector<RecordId>();
  }
  void Count(std::string_view counter, int64_t amount) override { tally_.Add(counter, amount); }
  Counters counters() const override { return tally_.Read(); }
  StoreStats Stats() const override { return {}; }
  Status Clear() override {
    tally_.Reset();
    return OkStatus();
  }
  void Maintain() override {}

 private:
  Tally tally_;
};

}  // namespace

std::unique_ptr<RecordStore> MakeNullStore() { return std::make_unique<NullStore>(); }

}  // namespace hlod
