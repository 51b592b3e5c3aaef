supd_module(process supd_loop supd_spec Threads::Threads)
