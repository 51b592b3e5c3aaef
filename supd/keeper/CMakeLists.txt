supd_module(keeper supd_process supd_probes)
