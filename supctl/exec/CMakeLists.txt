supd_module(exec supd_client supd_process supd_snapshot)
supd_favour_size(supd_exec)
