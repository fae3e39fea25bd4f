// Stores a note under the topics that relate modules, and picks the nearest ones.
#include "daemon/jobs/history.h"

#include <algorithm>
#include <ctime>

#include "daemon/jobs/keys.h"
#include "daemon/protocol/params.h"
#include "daemon/protocol/parts.h"

namespace hlod {
namespace {

constexpr int kCompilesOfOneModule = 64;
constexpr int kCompilesOfOneTopic = 8;

std::string ModuleTopic(const Key& key) { return fmt::format("module {}", key.Find("module")); }

std::vector<std::string> KinshipTopics(const ModuleTraits& traits) {
  return {"file " + traits.file, "name " + traits.name, "signature " + traits.signature, "any"};
}

std::optional<Note> ReadNote(std::optional<Record> record) {
  if (!record) return std::nullopt;
  const auto parts = UnpackParts(Bytes(std::move(record->metadata)));
  if (!parts || parts->size() != 2) return std::nullopt;
  StatusOr<Key> key = Key::Parse(parts->front().view());
  const StatusOr<Json> facts = ParseJson(parts->back().view());
  if (!key.ok() || !facts.ok()) return std::nullopt;
  return Note{*std::move(key), std::string(TextOf(*facts, "file")), IntegerOf(*facts, "time"),
              record->body};
}

std::vector<Note> RecentNotes(RecordStore& store, std::string_view topic, int limit, Fetch fetch) {
  std::vector<Note> notes;
  for (auto& record : store.Lookup(store.Recent(topic, limit), fetch)) {
    if (auto note = ReadNote(std::move(record))) notes.push_back(*std::move(note));
  }
  return notes;
}

}  // namespace

ModuleTraits ModuleTraits::From(const Json& identity, std::string file) {
  return {.fingerprint = std::string(TextOf(identity, "fingerprint")),
          .name = std::string(Excerpt(TextOf(identity, "name"))),
          .signature = std::string(TextOf(identity, "signature")),
          .file = std::move(file)};
}

Record MakeNote(const Key& key, const ModuleTraits& traits, Bytes outline) {
  const std::string facts = Dump({{"file", traits.file}, {"time", std::time(nullptr)}});
  Record note{.id = {RecordKind::kNote, key.digest()},
              .metadata = std::string(PackParts({{key.Serialize(), facts}}).view()),
              .body = std::move(outline),
              .topics = KinshipTopics(traits)};
  note.topics.push_back(ModuleTopic(key));
  return note;
}

std::optional<Note> NearestCompile(RecordStore& store, const Key& key) {
  const std::vector<Note> notes =
      RecentNotes(store, ModuleTopic(key), kCompilesOfOneModule, Fetch::kMetadata);
  if (notes.empty()) return std::nullopt;
  return std::ranges::min(notes, {},
                          [&](const Note& note) { return Changes(note.key, key).size(); });
}

std::vector<Note> RelatedCompiles(RecordStore& store, const Key& key, const ModuleTraits& traits) {
  std::vector<Note> related;
  for (const std::string& topic : KinshipTopics(traits)) {
    for (Note& note : RecentNotes(store, topic, kCompilesOfOneTopic, Fetch::kWhole)) {
      const auto same = std::ranges::find(related, note.key.Find("module"),
                                          [](const Note& seen) { return seen.key.Find("module"); });
      if (same == related.end()) {
        related.push_back(std::move(note));
      } else if (Changes(note.key, key).size() < Changes(same->key, key).size()) {
        *same = std::move(note);
      }
    }
  }
  return related;
}

std::string_view MissReason(const std::optional<Note>& nearest, const Key& key) {
  if (!nearest) return "module";
  const std::vector<KeyChange> changes = Changes(nearest->key, key);
  return changes.empty() ? "evicted" : GroupOfPart(changes.front().name);
}

}  // namespace hlod
