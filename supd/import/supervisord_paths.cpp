#include "supd/import/supervisord_paths.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "ini.hpp"
#include "supd/base/text.hpp"
#include "value_syntax.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view unix_scheme = "unix://";

// Empty if the key is absent.
Result<std::string> address_in(Section* section, std::string_view key) {
    const Entry* entry = section != nullptr ? section->find(key) : nullptr;
    if (entry == nullptr) return std::string{};
    Result<std::string> value = expand(entry->value, [&](const std::string& name) -> Result<std::string> {
        if (name == "here") return entry->directory;
        if (!name.starts_with("ENV_")) return failure("%({})s is not known here", name);
        if (const char* variable = std::getenv(name.substr(4).c_str())) return std::string{variable};
        return failure("{} is not set", name.substr(4));
    });
    if (value) return value;
    return Error{printable(
        fmt::format("{}: {} in {}: {}", entry->location, key, section->title(), value.error().message))};
}

}  // namespace

std::vector<std::string> usual_config_files(std::string_view program) {
    const std::filesystem::path prefix = std::filesystem::path{program}.parent_path().parent_path();
    return {prefix / "etc/supervisord.conf", prefix / "supervisord.conf", "supervisord.conf",
            "etc/supervisord.conf",          "/etc/supervisord.conf",     "/etc/supervisor/supervisord.conf"};
}

std::optional<std::string> find_config_file(std::string_view program) {
    for (const std::string& path : usual_config_files(program)) {
        if (::access(path.c_str(), F_OK) == 0) return path;
    }
    return std::nullopt;
}

std::string normalized_path(std::string_view path) {
    std::string expanded{path};
    const char* home = std::getenv("HOME");
    if (home != nullptr && (path == "~" || path.starts_with("~/"))) expanded.replace(0, 1, home);
    std::error_code ignored;
    return std::filesystem::absolute(expanded, ignored).lexically_normal();
}

Result<ServerAddresses> read_server_addresses(const std::string& file) {
    const Result<Source> source = read_source(file);
    if (!source) return source.error();
    Ini ini;
    if (const Result<> read = ini.read(*source); !read) return read.error();
    const Result<std::string> url = address_in(ini.find("supervisorctl"), "serverurl");
    if (!url) return url.error();

    ServerAddresses addresses{.server_url = *url};
    if (url->starts_with(unix_scheme)) {
        addresses.sockets.push_back(normalized_path(url->substr(unix_scheme.size())));
        addresses.server_url = std::string{unix_scheme} + addresses.sockets.front();
    }
    const Result<std::string> socket = address_in(ini.find("unix_http_server"), "file");
    if (socket && !socket->empty() && std::ranges::count(addresses.sockets, normalized_path(*socket)) == 0)
        addresses.sockets.push_back(normalized_path(*socket));
    return addresses;
}

}  // namespace supd::importer
