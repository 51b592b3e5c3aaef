#include "processes.hpp"

#include <algorithm>

namespace supd::daemon {

Processes::Processes(process::DaemonId daemon_id, std::optional<process::DescriptorLimit> original_limit)
    : spawner(original_limit),
      families(spawner, daemon_id,
               {.emptied = [this](Slot slot) { owner_of(slot).emptied(slot); },
                .is_main = [this](pid_t pid) { return is_main(pid); }}) {}

Result<> Processes::listen(loop::Loop& loop, std::function<void(const process::ReceivedSignal&)> signal) {
    auto reader =
        process::SignalReader::create(loop, {.signal = std::move(signal),
                                             .reaped = [this](const process::Exit& exit) { reaped(exit); },
                                             .batch_ended = [this] { families.batch_ended(); }});
    if (!reader) return reader.error();
    reader_ = std::move(*reader);
    return {};
}

Result<pid_t> Processes::spawn(Slot slot, process::Launch launch) {
    Result<pid_t> pid = families.spawn(slot, std::move(launch));
    if (pid) mains_.insert(place_of(*pid), {*pid, slot});
    return pid;
}

process::SavedFamilies Processes::save() const {
    process::SavedFamilies saved = families.save();
    std::erase_if(saved.families, [](const process::SavedFamily& each) { return is_errand_slot(each.slot); });
    return saved;
}

void Processes::restore(const process::SavedFamilies& saved) {
    for (const process::SavedFamily& each : saved.families) {
        const auto stage = static_cast<process::FamilyStage>(each.stage);
        if (stage == process::FamilyStage::running || stage == process::FamilyStage::killing_main) {
            mains_.insert(place_of(each.main), {each.main, each.slot});
        }
    }
    families.restore(saved);
}

Processes::Owner& Processes::owner_of(Slot slot) {
    if (slot == command_slot) return command;
    return is_errand_slot(slot) ? errands : workers;
}

std::vector<Processes::Main>::iterator Processes::place_of(pid_t pid) {
    return std::ranges::lower_bound(mains_, pid, {}, &Main::pid);
}

bool Processes::is_main(pid_t pid) {
    const auto place = place_of(pid);
    return place != mains_.end() && place->pid == pid;
}

void Processes::reaped(const process::Exit& exit) {
    if (!is_main(exit.pid)) return families.other_reaped(exit.pid);
    const auto place = place_of(exit.pid);
    const Slot slot = place->slot;
    mains_.erase(place);
    owner_of(slot).exited(slot, exit, families.main_reaped(slot) > 0);
}

}  // namespace supd::daemon
