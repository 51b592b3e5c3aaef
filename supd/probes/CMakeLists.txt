supd_module(probes supd_loop supd_spec Threads::Threads)
