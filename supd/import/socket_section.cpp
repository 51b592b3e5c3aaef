#include "socket_section.hpp"

#include <algorithm>

#include "supd/base/text.hpp"
#include "supd/import/supervisord_paths.hpp"

namespace supd::importer {
namespace {

// A server's section may have a name, as in [unix_http_server:main].
Section* first_server(Ini& ini, std::string_view kind) {
    const auto found = std::ranges::find(ini.sections, kind, &Section::kind);
    return found == ini.sections.end() ? nullptr : &*found;
}

void import_permissions(SectionReader& reader, Table& daemon) {
    int64_t mode = reader.number("chmod", 0, 07777, 8).value_or(0700) & 0777;
    std::string owner = reader.text("chown").value_or("");
    const bool admits_others = (mode & 0022) != 0 || !owner.empty();
    if (admits_others && reader.has("password")) {
        reader.warn(
            "password",
            "supd checks no password, so only root and its own user may use the socket; remove username "
            "and password to let chmod and chown admit others");
        mode &= 0700;
        owner.clear();
    }
    daemon.set("socket_mode", fmt::format(R"("{:04o}")", mode));
    if (!owner.empty()) daemon.set("socket_owner", toml_string(owner));
}

// supd opens no port, but programs get the same variable.
std::string url_of_port(SectionReader& reader) {
    const std::string address = reader.text("port").value_or("");
    if (address.empty()) return {};
    const size_t colon = address.rfind(':');
    std::string host = colon == std::string::npos ? "" : address.substr(0, colon);
    if (!has_reference(host))
        std::ranges::transform(host, host.begin(),
                               [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
    return fmt::format("http://{}:{}", host.empty() || host == "*" ? "localhost" : host,
                       address.substr(colon + 1));
}

}  // namespace

std::string import_socket_section(Ini& ini, const Variables& environment, TreeFileBuilder& builder,
                                  Table& daemon) {
    Section* section = first_server(ini, "unix_http_server");
    if (section == nullptr) section = first_server(ini, "inet_http_server");
    if (section == nullptr) return {};
    SectionReader reader{ini, *section, builder, daemon};
    reader.define_env(environment);
    if (section->kind == "inet_http_server") return url_of_port(reader);
    const std::optional<std::string> file = reader.text("file");
    if (reader.raw_value("file").empty())
        reader.refuse_if_run("file", "it is missing; give the path of the socket");
    if (!file || file->empty()) return {};
    const std::string path = has_reference(*file) ? *file : normalized_path(*file);
    if (builder.options().as_supervisord) {
        builder.process.socket = path;
        import_permissions(reader, daemon);
    }
    return "unix://" + path;
}

}  // namespace supd::importer
