#include "processes.hpp"

#include <algorithm>

namespace supd::daemon {

Processes::Processes(process::DaemonId daemon_id, std::optional<process::DescriptorLimit> original_limit)
    : spawner(original_limit),
      families(spawner, daemon_id,
               {.family_exited =
                    [this](Slot slot) {
                        const Claim claim = release(slot);
                        claim.owner->family_exited(claim.key);
                    },
                .is_main = [this](pid_t pid) { return is_main(pid); }}) {}

Result<> Processes::start_reaping(loop::Loop& loop,
                                  std::function<void(const process::ReceivedSignal&)> on_signal) {
    auto reader =
        process::SignalReader::create(loop, {.signal = std::move(on_signal),
                                             .reaped = [this](const process::Exit& exit) { reaped(exit); },
                                             .batch_ended = [this] { families.batch_ended(); }});
    if (!reader) return reader.error();
    reader_ = std::move(*reader);
    return {};
}

Result<Started> Processes::spawn(ProcessOwner& owner, uint32_t key, process::Launch launch) {
    const Slot slot = free_slots_.empty() ? static_cast<Slot>(claims_.size()) : free_slots_.back();
    const Result<pid_t> pid = families.spawn(slot, std::move(launch));
    if (!pid) return pid.error();
    if (!free_slots_.empty()) free_slots_.pop_back();
    claim(slot, owner, key);
    mains_.insert(find_main(*pid), {*pid, slot});
    return Started{slot, *pid};
}

void Processes::claim(Slot slot, ProcessOwner& owner, uint32_t key) {
    if (slot >= claims_.size()) claims_.resize(slot + 1);
    claims_[slot] = {&owner, key};
}

Processes::Claim Processes::release(Slot slot) {
    free_slots_.push_back(slot);
    return std::exchange(claims_[slot], {});
}

process::SavedFamilies Processes::save_except(const ProcessOwner& left_out) const {
    process::SavedFamilies saved = families.save();
    std::erase_if(saved.families, [&](const auto& each) { return claims_[each.slot].owner == &left_out; });
    return saved;
}

void Processes::restore(const process::SavedFamilies& saved) {
    for (const process::SavedFamily& each : saved.families) {
        const auto stage = each.stage;
        if (stage == process::FamilyStage::running || stage == process::FamilyStage::killing_main) {
            mains_.insert(find_main(each.main), {each.main, each.slot});
        }
    }
    families.restore(saved);
    for (Slot slot = 0; slot < claims_.size(); ++slot) {
        if (claims_[slot].owner == nullptr) free_slots_.push_back(slot);
    }
}

std::vector<Processes::Main>::iterator Processes::find_main(pid_t pid) {
    return std::ranges::lower_bound(mains_, pid, {}, &Main::pid);
}

bool Processes::is_main(pid_t pid) {
    const auto found = find_main(pid);
    return found != mains_.end() && found->pid == pid;
}

void Processes::reaped(const process::Exit& exit) {
    if (!is_main(exit.pid)) return families.other_reaped(exit.pid);
    const auto main = find_main(exit.pid);
    const Slot slot = main->slot;
    mains_.erase(main);
    const bool family_remains = families.main_reaped(slot) > 0;
    const Claim claim = family_remains ? claims_[slot] : release(slot);
    claim.owner->main_exited(claim.key, exit, family_remains);
}

}  // namespace supd::daemon
