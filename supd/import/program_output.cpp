#include "program_output.hpp"

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view captured = R"("capture")";
constexpr uint64_t default_max_bytes = 50 * bounds::mib;
constexpr int64_t default_backups = 10;
constexpr int64_t max_backups = 1000;

bool names_descriptor(std::string_view path, char number, std::string_view device) {
    if (path == device) return true;
    if (!path.ends_with(number)) return false;
    path.remove_suffix(1);
    return path == "/dev/fd/" || path == "/proc/self/fd/" || path == "/proc/1/fd/";
}

std::optional<std::string> destination_without_file(std::string_view path) {
    const std::string word = keyword_form(path);
    if (word == "none" || word == "off" || path == "/dev/null") return R"("null")";
    if (names_descriptor(path, '2', "/dev/stderr")) return R"({ file = "/dev/stderr" })";
    if (word.empty() || word == "auto" || word == "syslog" || names_descriptor(path, '1', "/dev/stdout")) {
        return std::string{captured};
    }
    return std::nullopt;
}

std::string size_value(uint64_t bytes) {
    if (bytes == 0) return R"("1000TiB")";  // supervisord's way to say "never rotate"
    for (const auto& [shift, unit] : {std::pair{30, "GiB"}, {20, "MiB"}, {10, "KiB"}}) {
        if (bytes % (uint64_t{1} << shift) == 0) return fmt::format(R"("{}{}")", bytes >> shift, unit);
    }
    return std::to_string(bytes);
}

std::string destination(SectionReader& reader, const std::string& stream, const GlobalSettings& globals) {
    const std::string key = stream + "_logfile";
    const std::string path = reader.text(key).value_or("auto");
    const std::optional<uint64_t> max_bytes = reader.bytes(key + "_maxbytes");
    const std::optional<int64_t> backups = reader.number(key + "_backups", 0, max_backups);
    if (keyword_form(path) == "syslog") reader.warn_left_out(key, "supd does not write to syslog");
    if (auto plain = destination_without_file(path)) {
        if (max_bytes > 0U) reader.warn_left_out(key + "_maxbytes", "this output goes to no file");
        if (backups > 0) reader.warn_left_out(key + "_backups", "this output goes to no file");
        return std::move(*plain);
    }
    const std::string file = path.starts_with("~/") ? reference("env:HOME") + path.substr(1)
                                                    : path_from(reader, key, path, globals);
    return fmt::format("{{ file = {}, max_size = {}, keep = {} }}", toml_string(file),
                       size_value(max_bytes.value_or(default_max_bytes)), backups.value_or(default_backups));
}

void warn_unsupported_output(SectionReader& reader, const std::string& stream) {
    const auto warn_if = [&](bool wanted, const std::string& key, std::string_view reason) {
        if (wanted) reader.warn_left_out(key, reason);
    };
    const std::string syslog = stream + "_syslog";
    const std::string events = stream + "_events_enabled";
    const std::string capture = stream + "_capture_maxbytes";
    warn_if(reader.flag(syslog) == true, syslog, "supd does not write to syslog");
    warn_if(reader.flag(events) == true, events, "read supctl logs -f instead");
    warn_if(reader.bytes(capture) > 0U, capture, "supd has no capture mode");
}

}  // namespace

void import_output(SectionReader& reader, Table& worker, const GlobalSettings& globals) {
    const std::string out = destination(reader, "stdout", globals);
    if (out != captured) worker.set("output", out);
    if (reader.flag("redirect_stderr") == true) {
        for (const char* key : {"stderr_logfile", "stderr_logfile_maxbytes", "stderr_logfile_backups"}) {
            reader.warn_left_out(key, "redirect_stderr overrides it");
        }
    } else if (const std::string error = destination(reader, "stderr", globals); error != out) {
        worker.set("stderr", error);
    }
    for (const char* stream : {"stdout", "stderr"}) warn_unsupported_output(reader, stream);
}

}  // namespace supd::importer
