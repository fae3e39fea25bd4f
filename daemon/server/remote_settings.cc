// Gathers the remote cache's URL, credentials and secret, and checks them.
#include "daemon/server/remote_settings.h"

#include "daemon/system/places.h"
#include "daemon/system/secrets.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod {
namespace {

// Anyone who can read the server can try guesses at the secret.
constexpr size_t kShortestSecret = 16;

// From the variable, else from the file. Editors and `echo` end a file with a line break.
StatusOr<std::optional<std::string>> Secret(std::optional<std::string> variable,
                                            const std::string& file,
                                            StatusOr<std::string> (*read)(const std::string&)) {
  if (variable || file.empty()) return variable;
  ASSIGN_OR_RETURN(std::string text, read(file));
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text;
}

// Libcurl opens the file much later, and says less about it.
StatusOr<std::string> ReadablePath(const std::string& file) {
  if (!file.empty()) RETURN_IF_ERROR(ReadFile(file).status());
  return file;
}

StatusOr<bool> IsReadOnly(const Settings& settings) {
  const std::optional<std::string> value = EnvironmentVariable("HLOD_REMOTE_READ_ONLY");
  if (!value) return settings.remote_read_only;
  if (value == "1" || value == "true") return true;
  if (value == "0" || value == "false") return false;
  return InvalidArgument("HLOD_REMOTE_READ_ONLY must be 1, 0, true or false");
}

StatusOr<std::optional<RemoteOptions>> Gather(const RemoteFlags& flags, const Settings& settings) {
  std::string url = TakeSecretVariable(kRemoteVariable).value_or("");
  std::optional<std::string> password = TakeSecretVariable("HLOD_REMOTE_PASSWORD");
  std::optional<std::string> token = TakeSecretVariable("HLOD_REMOTE_TOKEN");
  std::optional<std::string> secret = TakeSecretVariable("HLOD_REMOTE_SECRET");
  if (!flags.url.empty()) url = flags.url;
  if (url.empty()) url = settings.remote;
  if (url.empty() || url == "none") return std::nullopt;

  RemoteOptions options{
      .prefix = EnvironmentVariable("HLOD_REMOTE_PREFIX").value_or(settings.remote_prefix),
      .timeout_seconds = settings.remote_timeout,
      .first_pause_seconds = settings.remote_pause};
  ASSIGN_OR_RETURN(options.address, RemoteAddress::Parse(url));
  ASSIGN_OR_RETURN(options.read_only, IsReadOnly(settings));
  if (flags.read_only) options.read_only = true;
  if (!flags.prefix.empty()) options.prefix = flags.prefix;
  ASSIGN_OR_RETURN(options.ca_file, ReadablePath(settings.remote_ca_file));
  ASSIGN_OR_RETURN(options.certificate_file, ReadablePath(settings.remote_certificate_file));
  ASSIGN_OR_RETURN(password, Secret(password, settings.remote_password_file, ReadTextFile));
  ASSIGN_OR_RETURN(token, Secret(token, settings.remote_token_file, ReadTextFile));
  ASSIGN_OR_RETURN(secret, Secret(secret, settings.remote_secret_file, ReadFile));  // Any bytes.
  // An empty one, which is what CI systems give for a secret that a job may not see, must not turn
  // the check of signatures off.
  if (secret && secret->size() < kShortestSecret) {
    return WithHint(InvalidArgument("the secret has fewer than {} bytes", kShortestSecret),
                    "`openssl rand -hex 32` makes one");
  }
  if (options.address.password.empty()) options.address.password = password.value_or("");
  options.token = token.value_or("");
  options.secret = secret.value_or("");
  return options;
}

}  // namespace

StatusOr<std::optional<RemoteOptions>> TakeRemoteOptions(const RemoteFlags& flags,
                                                         const Settings& settings) {
  StatusOr<std::optional<RemoteOptions>> options = Gather(flags, settings);
  if (options.ok()) return options;
  return WithHint(InvalidArgument("the remote cache: {}", Message(options.status())),
                  HintOf(options.status()));
}

}  // namespace hlod
