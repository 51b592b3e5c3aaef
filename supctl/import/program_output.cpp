#include "program_output.hpp"

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view captured = R"("capture")";
constexpr uint64_t usual_max_bytes = 50 * bounds::mib;
constexpr int64_t usual_backups = 10;
constexpr int64_t most_backups = 1000;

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

std::string destination(Settings& settings, const std::string& stream, const Common& common) {
    const std::string key = stream + "_logfile";
    const std::string path = settings.text(key).value_or("auto");
    const std::optional<uint64_t> max_bytes = settings.bytes(key + "_maxbytes");
    const std::optional<int64_t> backups = settings.number(key + "_backups", 0, most_backups);
    if (keyword_form(path) == "syslog") settings.leave_out(key, "supd does not write to syslog");
    if (auto plain = destination_without_file(path)) {
        if (max_bytes > 0U) settings.leave_out(key + "_maxbytes", "this output goes to no file");
        if (backups > 0) settings.leave_out(key + "_backups", "this output goes to no file");
        return std::move(*plain);
    }
    const std::string file = path.starts_with("~/") ? reference("env:HOME") + path.substr(1)
                                                    : path_from(settings, key, path, common);
    return fmt::format("{{ file = {}, max_size = {}, keep = {} }}", toml_string(file),
                       size_value(max_bytes.value_or(usual_max_bytes)), backups.value_or(usual_backups));
}

void leave_out_other_readers(Settings& settings, const std::string& stream) {
    const auto leave_out_if = [&](bool wanted, const std::string& key, std::string_view reason) {
        if (wanted) settings.leave_out(key, reason);
    };
    const std::string syslog = stream + "_syslog";
    const std::string events = stream + "_events_enabled";
    const std::string capture = stream + "_capture_maxbytes";
    leave_out_if(settings.flag(syslog) == true, syslog, "supd does not write to syslog");
    leave_out_if(settings.flag(events) == true, events, "read supctl logs -f instead");
    leave_out_if(settings.bytes(capture) > 0U, capture, "supd has no capture mode");
}

}  // namespace

void carry_output(Settings& settings, Table& worker, const Common& common) {
    const std::string out = destination(settings, "stdout", common);
    if (out != captured) worker.set("output", out);
    if (settings.flag("redirect_stderr") == true) {
        for (const char* key : {"stderr_logfile", "stderr_logfile_maxbytes", "stderr_logfile_backups"}) {
            settings.leave_out(key, "redirect_stderr overrides it");
        }
    } else if (const std::string error = destination(settings, "stderr", common); error != out) {
        worker.set("stderr", error);
    }
    for (const char* stream : {"stdout", "stderr"}) leave_out_other_readers(settings, stream);
}

}  // namespace supd::importer
