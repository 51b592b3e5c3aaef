#include "supd/logs/recent_output.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <queue>
#include <utility>

#include "supd/base/escapes.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

// A record is this header, and then its lines.
struct [[gnu::packed]] RecordHeader {
    uint64_t sequence;  // orders the records, since the wall clock may jump
    int64_t time;
    uint32_t size;
    StandardStream stream;
};

constexpr size_t header_bytes = sizeof(RecordHeader);
constexpr size_t max_record_bytes = RecentOutput::bytes_per_name - header_bytes;

struct Record {
    uint64_t sequence;
    int64_t time;
    std::string_view lines;
    StandardStream stream;
};

WallTime wall_time_of(int64_t nanoseconds) {
    return WallTime{std::chrono::duration_cast<WallTime::duration>(std::chrono::nanoseconds{nanoseconds})};
}

Record record_at(const std::vector<char>& records, size_t offset) {
    RecordHeader header{};
    std::memcpy(&header, records.data() + offset, header_bytes);
    return {
        header.sequence, header.time, {records.data() + offset + header_bytes, header.size}, header.stream};
}

void put_header(char* destination, const Record& record, size_t size) {
    const RecordHeader header{record.sequence, record.time, static_cast<uint32_t>(size), record.stream};
    std::memcpy(destination, &header, header_bytes);
}

template <typename Visit>
void for_each_record(const std::vector<char>& records, const Visit& visit) {
    for (size_t offset = 0; offset < records.size();) {
        const Record record = record_at(records, offset);
        visit(record);
        offset += header_bytes + record.lines.size();
    }
}

// As many trailing lines as fit in `bytes`, which may be none.
std::string_view last_lines_within(std::string_view lines, size_t bytes) {
    if (lines.size() <= bytes) return lines;
    lines.remove_prefix(lines.size() - bytes - 1);
    take_line(lines);
    return lines;
}

void drop_oldest(std::vector<char>& records, size_t bytes_to_keep) {
    size_t start = 0;
    while (records.size() - start > bytes_to_keep) {
        const Record record = record_at(records, start);
        const size_t excess = records.size() - start - bytes_to_keep;
        const size_t size = record.lines.size();
        const size_t kept = last_lines_within(record.lines, size - std::min(size, excess)).size();
        start += kept == 0 ? header_bytes + size : size - kept;
        if (kept > 0) put_header(records.data() + start, record, kept);
    }
    records.erase(records.begin(), records.begin() + static_cast<ptrdiff_t>(start));
}

void append_record(std::vector<char>& records, const Record& record) {
    const std::string_view lines = record.lines;
    const size_t added = header_bytes + lines.size();
    if (records.size() + added > RecentOutput::bytes_per_name) {
        // Drop at least an eighth of the buffer, so that the rest is not moved for every new line.
        drop_oldest(records,
                    RecentOutput::bytes_per_name - std::max(added, RecentOutput::bytes_per_name / 8));
    }
    const size_t end = records.size();
    if (end + added > records.capacity())
        records.reserve(std::min(2 * end + added, RecentOutput::bytes_per_name));
    records.resize(end + header_bytes);
    put_header(records.data() + end, record, lines.size());
    records.insert(records.end(), lines.begin(), lines.end());
}

constexpr auto is_newer = [](const auto& one, const auto& other) { return one.sequence > other.sequence; };

}  // namespace

WallTime Replay::next_time() const {
    return wall_time_of(record_at(*heap_.front().records, heap_.front().record_offset).time);
}

Line Replay::take() {
    Cursor& oldest = heap_.front();
    const Record record = record_at(*oldest.records, oldest.record_offset);
    std::string_view rest = record.lines.substr(oldest.line_offset);
    Line line{wall_time_of(record.time), oldest.name, std::string{take_line(rest)}, false, record.stream};
    --left_;
    oldest.line_offset = record.lines.size() - rest.size();
    if (!rest.empty()) return line;

    std::ranges::pop_heap(heap_, is_newer);
    Cursor& moved = heap_.back();
    moved.record_offset += header_bytes + std::exchange(moved.line_offset, 0);
    if (moved.record_offset == moved.records->size()) {
        heap_.pop_back();
    } else {
        moved.sequence = record_at(*moved.records, moved.record_offset).sequence;
        std::ranges::push_heap(heap_, is_newer);
    }
    return line;
}

size_t Replay::memory_used() const {
    size_t bytes = heap_.capacity() * sizeof(Cursor);
    for (const Cursor& cursor : heap_)
        bytes +=
            cursor.name.size() + cursor.records->capacity() / static_cast<size_t>(cursor.records.use_count());
    return bytes;
}

size_t RecentOutput::History::memory_used() const {
    constexpr size_t bookkeeping = 200;
    return bookkeeping + name.size() + records->capacity();
}

void RecentOutput::add(std::string_view name, WallTime time, std::string_view lines, StandardStream stream) {
    if (!lines.ends_with('\n')) return;  // a damaged snapshot's, which a Replay could not count
    std::string shortened;
    std::string_view kept = last_lines_within(lines, max_record_bytes);
    if (kept.empty()) {  // the last line alone is too long
        lines.remove_suffix(1);
        shortened = shortened_line(lines.substr(lines.rfind('\n') + 1), long_line_bytes);
        kept = shortened += '\n';
    }
    if (const auto found = by_name_.find(name); found == by_name_.end()) {
        const auto added = histories_.insert(histories_.end(), History{std::string{name}});
        by_name_.emplace(added->name, added);
    } else {
        histories_.splice(histories_.end(), histories_, found->second);
        bytes_ -= found->second->memory_used();
    }
    History& history = histories_.back();
    if (history.records.use_count() > 1)
        history.records = std::make_shared<std::vector<char>>(*history.records);
    append_record(
        *history.records,
        {++last_sequence_, std::chrono::nanoseconds{time.time_since_epoch()}.count(), kept, stream});
    bytes_ += history.memory_used();
    while (bytes_ > total_bytes) forget(histories_.front().name);
}

void RecentOutput::begin_run(std::string_view name) {
    if (const auto found = by_name_.find(name); found != by_name_.end())
        found->second->end_of_earlier_runs = last_sequence_;
}

void RecentOutput::forget(std::string_view name) {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return;
    const auto history = found->second;
    bytes_ -= history->memory_used();
    by_name_.erase(found);
    histories_.erase(history);
}

// Walks backwards through all the histories at once, a record at a time, to find where each one starts.
Replay RecentOutput::replay_of(const std::vector<const History*>& histories, size_t count, WallTime since) {
    struct Walk {
        const History* history;
        std::vector<uint16_t> earlier_offsets;
        std::optional<Replay::Cursor> start;
    };
    static_assert(bytes_per_name <= UINT16_MAX);
    std::vector<Walk> walks;
    std::priority_queue<std::pair<uint64_t, size_t>> newest;  // a sequence, and the index of its walk
    for (const History* history : histories) {
        Walk& walk = walks.emplace_back(Walk{history});
        size_t offset = 0;
        uint64_t last_sequence = 0;
        for_each_record(*history->records, [&](const Record& record) {
            walk.earlier_offsets.push_back(static_cast<uint16_t>(offset));
            offset += header_bytes + record.lines.size();
            last_sequence = record.sequence;
        });
        newest.emplace(last_sequence, walks.size() - 1);
    }

    Replay replay;
    while (!newest.empty() && replay.left_ < count) {
        const size_t index = newest.top().second;
        newest.pop();
        auto& [history, earlier_offsets, start] = walks[index];
        const Record record = record_at(*history->records, earlier_offsets.back());
        if (wall_time_of(record.time) < since) continue;
        std::string_view wanted = record.lines;
        for (replay.left_ += count_lines(wanted); replay.left_ > count; --replay.left_) take_line(wanted);
        if (!start) start = {history->name, history->records};
        start->record_offset = earlier_offsets.back();
        start->line_offset = record.lines.size() - wanted.size();
        start->sequence = record.sequence;
        earlier_offsets.pop_back();
        if (!earlier_offsets.empty())
            newest.emplace(record_at(*history->records, earlier_offsets.back()).sequence, index);
    }
    for (Walk& walk : walks) {
        if (walk.start) replay.heap_.push_back(std::move(*walk.start));
    }
    std::ranges::make_heap(replay.heap_, is_newer);
    return replay;
}

Replay RecentOutput::last(std::string_view name, size_t count, WallTime since) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? Replay{} : replay_of({&*found->second}, count, since);
}

Replay RecentOutput::last_of_run(std::string_view name, size_t count) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return {};
    const History& history = *found->second;
    size_t of_run = 0;
    for_each_record(*history.records, [&](const Record& record) {
        if (record.sequence > history.end_of_earlier_runs) of_run += count_lines(record.lines);
    });
    return replay_of({&history}, std::min(count, of_run));
}

Replay RecentOutput::last_matching(const NameFilter& accepts, size_t count, WallTime since) const {
    std::vector<const History*> accepted;
    for (const History& history : histories_) {
        if (accepts(history.name)) accepted.push_back(&history);
    }
    return replay_of(accepted, count, since);
}

std::vector<SavedOutput> RecentOutput::save() const {
    std::map<uint64_t, SavedOutput> in_order;
    for (const History& history : histories_) {
        for_each_record(*history.records, [&](const Record& record) {
            in_order[record.sequence] = {history.name, record.time, std::string{record.lines},
                                         record.sequence <= history.end_of_earlier_runs,
                                         record.stream == StandardStream::error};
        });
    }
    std::vector<SavedOutput> saved;
    saved.reserve(in_order.size());
    for (auto& entry : in_order) saved.push_back(std::move(entry.second));
    return saved;
}

void RecentOutput::restore(const std::vector<SavedOutput>& saved) {
    for (const SavedOutput& output : saved) {
        add(output.name, wall_time_of(output.time), output.lines, standard_stream(output.is_stderr));
        if (output.is_of_earlier_run) begin_run(output.name);
    }
}

}  // namespace supd::logs
