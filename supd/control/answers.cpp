#include "answers.hpp"

#include <algorithm>

namespace supd::control {
namespace {

using Kind = Outbox::Kind;

constexpr size_t past_items_batch_bytes = 32 * bounds::kib;

}  // namespace

void Answers::queue(const request::Id& request_id, Kind kind, std::string line) {
    line = protocol::with_request_id(std::move(line), request_id);
    const auto history = std::ranges::find(histories_, request_id, &History::request_id);
    if (history == histories_.end()) return outbox_.push(kind, std::move(line));
    history->behind += line;
    behind_bytes_ += line.size();
}

void Answers::queue_reply(const OpenRequest& request, std::string line) {
    queue_missed_count(request.id);
    queue(request.request_id, Kind::reply, std::move(line));
    last_active = loop::now();
}

void Answers::queue_progress(const OpenRequest& request, std::string_view message) {
    if (!is_socket_full_ && backlog() < limits_.backlog_bytes / 2)
        queue(request.request_id, Kind::live, protocol::progress_line(message));
}

void Answers::queue_item(const OpenRequest& request, std::string_view json) {
    // Try to send first: a burst within one loop iteration must not count against a reader that is keeping
    // up.
    if (backlog() >= limits_.backlog_bytes && !missed_.contains(request.id)) send();
    // A stream that has missed items waits until half of the backlog has drained. Otherwise every other line
    // would be `missed`, and a busy stream would leave no room for the quiet ones beside it.
    if (backlog() >= limits_.backlog_bytes / (missed_.contains(request.id) ? 2 : 1)) {
        ++missed_.try_emplace(request.id, Missed{request.request_id}).first->second.count;
        return;
    }
    queue_missed_count(request.id);
    queue(request.request_id, Kind::live, protocol::item_line(json));
}

void Answers::queue_missed(const OpenRequest& request, uint64_t count) {
    queue(request.request_id, Kind::live, protocol::missed_line(count));
}

void Answers::queue_missed_count(ClientId id) {
    if (const auto missed = missed_.extract(id))
        queue(missed.mapped().request_id, Kind::live, protocol::missed_line(missed.mapped().count));
}

// The first batch is taken at once, so that only long histories count against the limit on them.
void Answers::queue_past_items(const OpenRequest& request, std::unique_ptr<PastItems> items) {
    histories_.push_front({request.request_id, std::move(items)});
    take_past_items(past_items_batch_bytes);
}

// From the history whose turn it is.
void Answers::take_past_items(size_t bytes) {
    History& history = histories_.front();
    std::string lines;
    while (history.items->left() > 0 && lines.size() < bytes)
        lines +=
            protocol::with_request_id(protocol::item_line(history.items->take_json()), history.request_id);
    outbox_.push(Kind::past, std::move(lines));
    if (history.items->left() == 0) return end_history(histories_.begin());
    histories_.splice(histories_.end(), histories_, histories_.begin());
}

std::string Answers::History::last_lines() const {
    if (items->left() == 0) return behind;
    return protocol::with_request_id(protocol::missed_line(items->left()), request_id) + behind;
}

void Answers::end_history(std::list<History>::iterator history) {
    outbox_.push(Kind::live, history->last_lines());
    behind_bytes_ -= history->behind.size();
    histories_.erase(history);
}

void Answers::end_history(const request::Id& request_id) {
    const auto history = std::ranges::find(histories_, request_id, &History::request_id);
    if (history != histories_.end()) end_history(history);
}

void Answers::end_histories() {
    while (!histories_.empty()) end_history(histories_.begin());
}

bool Answers::has_history(const request::Id& request_id) const {
    return std::ranges::count(histories_, request_id, &History::request_id) > 0;
}

size_t Answers::history_memory() const {
    size_t bytes = 0;
    for (const History& history : histories_) bytes += history.items->memory_used();
    return bytes;
}

void Answers::flush() {
    const size_t before = unsent();
    const Outbox::Sent sent = outbox_.send(fd_);
    is_socket_full_ = sent == Outbox::Sent::socket_full;
    hung_up |= sent == Outbox::Sent::hung_up;
    if (unsent() < before) last_active = loop::now();
}

void Answers::send() {
    if (hung_up) end_histories();
    if (!histories_.empty() && outbox_.unsent(Kind::past) < past_items_batch_bytes)
        take_past_items(past_items_batch_bytes);
    flush();
    if (missed_.empty() || backlog() >= limits_.backlog_bytes / 2) return;
    while (!missed_.empty()) queue_missed_count(missed_.begin()->first);
    flush();
}

std::string Answers::save() {
    while (!histories_.empty() && outbox_.unsent(Kind::past) < limits_.backlog_bytes)
        take_past_items(past_items_batch_bytes);
    std::string text = outbox_.unsent_text();
    for (const History& history : histories_) text += history.last_lines();
    return text;
}

uint64_t Answers::missed_by(ClientId id) const {
    const auto found = missed_.find(id);
    return found == missed_.end() ? 0 : found->second.count;
}

void Answers::restore_missed(const OpenRequest& request, uint64_t count) {
    if (count > 0) missed_[request.id] = {request.request_id, count};
}

}  // namespace supd::control
