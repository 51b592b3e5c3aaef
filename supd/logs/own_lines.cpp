// The part of Destinations that writes the lines that supd itself logs.

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/logs/destinations.hpp"

namespace supd::logs {
namespace {

constexpr size_t own_lines_batch_bytes = 4 * bounds::kib;

}  // namespace

void Destinations::direct_own_lines(const spec::Daemon& keys) {
    least_level_ = keys.log_level;
    if (keys.own_lines == own_stream_ && keys.log_file == own_file_keys_) return;
    flush_own_lines();
    if (own_file_ != nullptr) release(*std::exchange(own_file_, nullptr));
    own_stream_ = keys.own_lines;
    own_file_keys_ = keys.log_file;
}

Destination* Destinations::own_stream() {
    switch (own_stream_) {
    case spec::OwnLines::stderr_: return &error();
    case spec::OwnLines::stdout_: return &out_;
    case spec::OwnLines::null: break;
    }
    return nullptr;
}

Destination* Destinations::own_file() {
    if (own_file_ == nullptr && own_file_keys_) {
        // With a `real_path` the file is reopened, so that no planted link is followed.
        const std::string path = path_of(*own_file_keys_);
        own_file_ = &open_file(path, settings_of(*own_file_keys_), {.real_path = path});
        ++own_file_->users;
    }
    return own_file_ == own_stream() ? nullptr : own_file_;
}

void Destinations::log(std::string_view text, const Topic& topic) {
    log_at(WallTime::clock::now(), text, topic);
}

void Destinations::log_at(WallTime time, std::string_view text, const Topic& topic) {
    own_file();  // which is made even if no line reaches the level
    while (!text.empty() && topic.level >= least_level_) {
        const std::string message = printable(take_line(text));
        if (Destination* stream = own_stream()) append_own(own_lines_, *stream, time, message, topic);
        if (Destination* file = own_file()) append_own(own_file_lines_, *file, time, message, topic);
    }
    if (std::max(own_lines_.size(), own_file_lines_.size()) >= own_lines_batch_bytes)
        return flush_own_lines();
    schedule_deferred_work();
}

void Destinations::append_own(std::string& out, Destination& destination, WallTime time,
                              const std::string& message, const Topic& topic) {
    const bool is_redirected = own_stream_ != spec::OwnLines::stderr_ || &destination != &error();
    if (destination.is_journald) {
        formatter.append_own_for_journald(out, time, message, topic);
    } else if (is_pretty(out_) && !destination.file && formatter.name_prefix.empty()) {
        pretty.append_own(out, *destination.sink(), time, message, topic);
    } else if (formatter.format == spec::LogFormat::raw && is_redirected) {
        Formatter{spec::LogFormat::text, formatter.name_prefix}.append_own(out, time, message, topic);
    } else {
        formatter.append_own(out, time, message, topic);
    }
}

// A report that went to a file which loses lines would be lost too, and bring about the next one.
void Destinations::log_losses(std::string_view text) {
    if (std::exchange(own_file_has_lost_lines_, false)) {
        flush_own_lines();
        std::string line;
        append_own(line, error(), WallTime::clock::now(), printable(text), {});
        return error().sink()->write(line, own_lines_queue_bytes);
    }
    log(text);
    flush_own_lines();
}

void Destinations::flush_own_lines() {
    const auto flush = [](std::string& pending, Destination& destination) {
        std::string lines;
        lines.swap(pending);
        if (Sink* sink = destination.sink()) sink->end_unfinished_line();
        destination.file ? destination.file->write(lines, own_lines_queue_bytes)
                         : destination.standard_stream->write(lines, own_lines_queue_bytes);
    };
    if (!own_lines_.empty()) flush(own_lines_, *own_stream());
    if (!own_file_lines_.empty()) flush(own_file_lines_, *own_file_);
}

}  // namespace supd::logs
