#include "supd/process/second_thread.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>

namespace supd::process {

int run_on_second_thread(const std::function<int()>& body) {
    struct Call {
        const std::function<int()>& body;
        int parent_death_signal = 0;
        int result = 0;
    } call{body};

    ::mallopt(M_ARENA_MAX, 1);  // a second malloc arena would waste the first one's pages
    // The parent-death signal is set per thread, and only the thread that calls exec keeps it through an
    // upgrade.
    ::prctl(PR_GET_PDEATHSIG, &call.parent_death_signal);
    const auto run = [](void* argument) -> void* {
        Call& call = *static_cast<Call*>(argument);
        if (call.parent_death_signal != 0) ::prctl(PR_SET_PDEATHSIG, call.parent_death_signal);
        call.result = call.body();
        return nullptr;
    };
    pthread_t thread{};
    if (::pthread_create(&thread, nullptr, run, &call) != 0) return body();
    if (call.parent_death_signal != 0) ::prctl(PR_SET_PDEATHSIG, 0);
    ::pthread_join(thread, nullptr);
    return call.result;
}

}  // namespace supd::process
